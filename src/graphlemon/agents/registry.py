"""Which adapter drives an agent."""

from graphlemon.agents.acp import Acp
from graphlemon.agents.adapter import Adapter
from graphlemon.agents.claude import Claude
from graphlemon.agents.codex import Codex
from graphlemon.agents.command import Command
from graphlemon.settings import AgentKind, AgentSettings

ADAPTERS: dict[AgentKind, type[Adapter]] = {
    "claude": Claude,
    "codex": Codex,
    "acp": Acp,
    "command": Command,
}


def adapter_for(agent: AgentSettings) -> Adapter:
    return ADAPTERS[agent.kind](agent)
