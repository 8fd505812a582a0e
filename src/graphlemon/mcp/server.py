"""Serves the tools and the workflow prompt on stdio."""

import json
from functools import partial
from importlib.metadata import version
from importlib.resources import files
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError

from graphlemon.domain.errors import Refusal
from graphlemon.mcp import goal_tools, lane_tools
from graphlemon.mcp.session import Session
from graphlemon.mcp.stdio import streams

PROMPT = "laneward_workflow"
_NEXT_STEP = {
    400: "Correct the arguments and call again.",
    404: "Check the id: laneward_status, lane_list and plan_show give them.",
    409: "The present state rules this out. See laneward_status, and tell the human.",
}


def build(session: Session) -> Server[Any]:
    tools = {tool.name: tool for tool in (*lane_tools.tools, *goal_tools.tools)}
    workflow = files("graphlemon.mcp").joinpath("workflow.md").read_text(encoding="utf-8")

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[tool.described() for tool in tools.values()])

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        if not (tool := tools.get(call.name)):
            raise MCPError(types.INVALID_PARAMS, f"Unknown tool: {call.name}")
        try:
            work = partial(tool.function, session, **tool.arguments(call.arguments or {}))
            return _result(*await session.run(work, reads=tool.effect == "reads"))
        except Refusal as refusal:
            advice = _NEXT_STEP.get(refusal.status, "Tell the human.")
            return _result(refusal.message, {**refusal.extra, "next": advice}, failed=True)

    async def list_prompts(*_: object) -> types.ListPromptsResult:
        return types.ListPromptsResult(
            prompts=[types.Prompt(name=PROMPT, description="How to drive graphlemon.")]
        )

    async def get_prompt(_: object, asked: types.GetPromptRequestParams) -> types.GetPromptResult:
        if asked.name != PROMPT:
            raise MCPError(types.INVALID_PARAMS, f"Unknown prompt: {asked.name}")
        return types.GetPromptResult(messages=[types.PromptMessage(role="user", content=_text(workflow))])

    return Server(
        "graphlemon",
        version=version("graphlemon"),
        instructions=workflow,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_prompts=list_prompts,
        on_get_prompt=get_prompt,
    )


async def serve(session: Session) -> None:
    server = build(session)
    async with streams() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def _result(summary: str, payload: Any, failed: bool = False) -> types.CallToolResult:
    body = payload if isinstance(payload, str) else json.dumps(payload, ensure_ascii=False)
    return types.CallToolResult(content=[_text(f"{summary}\n\n{body}")], is_error=failed)


def _text(text: str) -> types.TextContent:
    return types.TextContent(type="text", text=text)
