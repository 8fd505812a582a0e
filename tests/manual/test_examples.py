"""Every fenced block of the manual is run or loaded here, or is listed with the reason why it is not."""

import json
import os
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from manual.pages import PAGES, Block, blocks_of
from manual.shop import make_shop, rehearse
from manual.terminal import Terminal
from support import commands
from support.programs import need
from uv import find_uv_bin

from graphlemon.checks.declared import parse
from graphlemon.engine.library import ORG_GRAPH, PACKAGED
from graphlemon.engine.library_files import parse_org_graph, parse_skill
from graphlemon.home import Home
from graphlemon.settings import load_settings

# The pages of a walk are read in order, in one terminal and with one hub.
WALKS = {
    "first_goals": ["getting-started", "concepts", "git", "operations", "skills", "agents"],
    "interfaces": ["api", "security", "graphs", "lanes", "cluster"],
    "evaluation": ["evaluation"],
    "fresh_clone": ["README"],
}

# By page, and how the block starts.
NOT_RUN = {
    ("README", "scripts/test"): "It is this suite.",
    ("getting-started", "pipx install"): "It installs for the user. test_installing.py installs elsewhere.",
    ("concepts", "goal (task)"): "It is a diagram.",
    ("api", "claude mcp add"): "It changes the reader's own Claude Code.",
    ("operations", "graphlemon service"): "It needs systemd or launchd. tests/service has stand-ins.",
    ("cluster", "sudo -u postgres"): "It needs root, and the system's server.",
    ("cluster", "temporal server"): "It needs a private network. tests/cluster does the same on loopback.",
    ("cluster", "graphlemon serve"): "It needs that Temporal server.",
    ("cluster", "hub.example.com"): "It needs a public name and a certificate.",
    ("cluster", "export GRAPHLEMON_WORKER_TOKEN"): "It needs a second host.",
    ("cluster", "$ graphlemon workers"): "It needs those workers.",
    ("supervisor", "graphlemon supervise"): "It never ends. tests/supervisor runs it.",
    ("cli", "Usage:"): "It is generated, and tests/cli compares it with the commands.",
    ("benchmarks", ""): "Timings need an idle machine.",
}

# All that an example finds on its PATH, besides Python and graphlemon. No agent's CLI is among them.
PROGRAMS = "bash cat cksum curl cut dirname env git grep jq node npm sed sh tail true uniq"
# What pip needs to reach its index from a fresh clone.
INSTALLING = ("PIP_", "SSL_CERT_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")

BLOCKS = [block for page in PAGES for block in blocks_of(page)]


def excuses_of(block):
    return {(page, start) for page, start in NOT_RUN if page == block.page and block.text.startswith(start)}


def is_typed(block):
    return (block.language in ("sh", "console") or block.file.startswith("~/")) and not excuses_of(block)


def is_loaded(block):
    return block.file.endswith(("config.toml", "graphlemon.toml", "SKILL.md", ORG_GRAPH))


def test_no_block_is_left_out():
    walked = {page for pages in WALKS.values() for page in pages}
    run = [block for block in BLOCKS if is_loaded(block) or (is_typed(block) and block.page in walked)]
    assert [str(block) for block in BLOCKS if block not in run and not excuses_of(block)] == []
    assert set().union(*map(excuses_of, BLOCKS)) == set(NOT_RUN)


@pytest.mark.parametrize("block", list(filter(is_loaded, BLOCKS)), ids=str)
def test_a_file_loads(block, home):
    if block.file.endswith("config.toml"):
        home.config.write_text(block.text)
        assert load_settings(home).model_fields_set
    elif block.file == "graphlemon.toml":
        assert parse(block.file, block.text.encode()).model_fields_set
    elif block.file.endswith("SKILL.md"):
        assert parse_skill(Path(block.file), block.text).description
    else:
        assert parse_org_graph(block.text) == parse_org_graph((PACKAGED / ORG_GRAPH).read_text())


@pytest.fixture
def ada(tmp_path, script):
    """The environment of the manual's reader: a home folder with the shop in it, and a scripted agent."""
    folder, programs = tmp_path.resolve() / "ada", tmp_path / "bin"
    make_shop(folder / "shop")
    programs.mkdir()
    for name in PROGRAMS.split():
        (programs / name).symlink_to(need(name, "the manual's examples use it"))
    (programs / "python3").symlink_to(sys.executable)
    (programs / "graphlemon").symlink_to(Path(sys.executable).with_name("graphlemon"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # In variables, so that config.toml is left to the pages.
    settings = rehearse(script).settings()
    environ = {
        "HOME": str(folder),
        "PATH": str(programs),
        "BROWSER": "true",
        "GIT_CONFIG_NOSYSTEM": "1",
        "GRAPHLEMON_HOME": str(folder / ".local/share/graphlemon"),
        "GRAPHLEMON_PORT": str(port),
        "GRAPHLEMON_AGENTS": json.dumps(settings["agents"]),
        "GRAPHLEMON_SANDBOX": json.dumps(settings["sandbox"]),
        "TMPDIR": str(tmp_path),
    }
    yield environ
    commands.stop(Home(Path(environ["GRAPHLEMON_HOME"])))


def walk(name, environ, folder=None, stand_ins=()):
    shown = {"/home/ada": environ["HOME"], "127.0.0.1:8787": f"127.0.0.1:{environ['GRAPHLEMON_PORT']}"}
    terminal = Terminal(folder or Path(environ["HOME"], "shop"), environ, shown | dict(stand_ins))
    with closing(terminal):
        for page in WALKS[name]:
            for block in filter(is_typed, blocks_of(page)):
                terminal.follow(block)


def test_first_goals(ada):
    walk("first_goals", ada)


def test_interfaces(ada, postgres, script):
    database = "postgresql://graphlemon@db.example.com/graphlemon?sslmode=verify-full"
    walk("interfaces", ada, stand_ins={database: postgres.url(postgres.new_database())})
    # Both of the example graph's agents found this file, and its edges drop the repeat.
    (planned,) = [call.prompt for call in script.calls("plan") if "euros" in call.prompt]
    assert planned.count("src/price.js") == 1


def test_evaluation(ada):
    walk("evaluation", ada)


def test_fresh_clone(ada, clone):
    # pip takes half a minute over the pinned dependencies, so `scripts/run` finds those already there.
    for words in (
        ["venv", "--seed", "-p", sys.executable],
        ["pip", "install", "-p", ".venv", "-r", "requirements/run.txt"],
    ):
        subprocess.run([find_uv_bin(), "--quiet", *words], cwd=clone, check=True)
    pip = {name: value for name, value in os.environ.items() if name.upper().startswith(INSTALLING)}
    walk("fresh_clone", ada | pip, clone)


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("sh", "false\ntrue\n"),
        ("console", "$ false\n"),
        ("console", "$ false | cat\n"),
        ("console", "$ echo one; echo two\none\n"),
        ("console", "$ echo aaaa1111\nbbbb2222\n$ echo cccc3333\nbbbb2222\n"),
    ],
)
def test_a_wrong_example_fails(language, text, tmp_path):
    terminal = Terminal(tmp_path, {"HOME": str(tmp_path), "PATH": os.defpath}, {})
    with closing(terminal), pytest.raises(AssertionError, match=r"page\.md:1"):
        terminal.follow(Block("page", 1, language, "", text))
