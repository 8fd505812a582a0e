"""What the manual names exists, and its tables leave nothing out."""

import re
import shlex

import pytest
import typer
from manual.pages import PAGES, blocks_of, text_of

from graphlemon.cli.main import COMMANDS, build
from graphlemon.domain.states import BlockedReason
from graphlemon.engine.library_files import STEPS
from graphlemon.mcp import goal_tools, lane_tools
from graphlemon.settings import AgentSettings, Settings, SupervisorSettings, TemporalSettings


def test_links_lead_to_pages_and_headings():
    for page, path in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
            linked = path.parent / target if target else path
            assert linked.exists(), (page, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", text_of(linked.stem), re.M)
                anchors = {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}
                assert anchor in anchors, (page, target)


def test_the_readme_leads_to_every_page():
    assert {"README", *re.findall(r"^\| \[.*?\]\(docs/(.*?)\.md\)", text_of("README"), re.M)} == set(PAGES)


def test_commands_and_their_options_exist():
    """Also those in prose and in blocks that are not run."""
    root = typer.main.get_command(build(COMMANDS))
    for page in PAGES:
        typed = "".join(block.text for block in blocks_of(page) if block.language == "sh")
        lines = re.findall(r"^graphlemon (.*)", typed, re.M) + re.findall(
            r"`graphlemon ([a-z][^`]*)`", text_of(page)
        )
        for line in lines:
            command, words = root, shlex.split(line, comments=True)
            while words and hasattr(command, "get_command"):
                command = command.get_command(typer.Context(command), words.pop(0))
                assert command, (page, line)
            known = {name for param in command.params for name in (*param.opts, *param.secondary_opts)}
            assert {word for word in words if word.startswith("--")} <= {"--help", *known}, (page, line)


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("configuration", Settings.model_fields),
        ("agents", [*AgentSettings.model_fields, *STEPS]),
        ("cluster", TemporalSettings.model_fields),
        ("supervisor", SupervisorSettings.model_fields),
        ("concepts", BlockedReason),
    ],
)
def test_every_setting_step_and_blocked_reason_is_explained(page, names):
    assert [name for name in names if f"`{name}`" not in text_of(page)] == []


async def test_the_routes_are_those_of_the_hub(driver):
    paths = (await driver.get("/openapi.json"))["paths"]
    served = {f"{method.upper()} {re.sub(r'{.*?}', ':', path)}" for path in paths for method in paths[path]}
    rows = "\n".join(re.findall(r"^\|.*", text_of("api") + text_of("lanes"), re.M))
    listed = {re.sub(r":\w+", ":", route) for route in re.findall(r"`((?:GET|POST|PUT|DELETE) /\S*)`", rows)}
    assert listed - {"GET /", "GET /pico.css"} == served  # Those two are the console's.


def test_the_tools_are_those_of_the_mcp_server():
    def row(tool):
        schema, hints = tool.input_schema, tool.annotations
        arguments = ", ".join(
            name
            if name in schema.get("required", ())
            else f"{name}?"
            if field["default"] is None
            else f"{name}={field['default']}".lower()
            for name, field in schema["properties"].items()
        )
        effect = "reads" if hints.read_only_hint else "destructive" if hints.destructive_hint else "writes"
        return tool.name, arguments, effect

    listed = re.findall(r"^\| `(\w+)` \| (?:`(.*?)` )?\| (reads|writes|destructive) \|", text_of("api"), re.M)
    assert set(listed) == {row(tool.described()) for tool in (*lane_tools.tools, *goal_tools.tools)}
