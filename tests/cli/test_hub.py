import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import commands
from support.scripts import code

from graphlemon.client.hub_client import HubClient, NoHub
from graphlemon.home import Home
from graphlemon.server.listening import listen


def serve(home, *options, **popen):
    process = commands.start(home, "serve", *options, **popen)
    printed = process.stdout.readline() + process.stdout.readline()
    assert f"?token={home.token()}" in printed
    return process


def test_racing_commands_share_one_hub_that_stop_ends(cli, home):
    with ThreadPoolExecutor() as pool:
        clients = list(pool.map(lambda _: HubClient.connect(home, start=True), range(2)))
    assert sorted(client.started for client in clients) == [False, True]

    # Another home's token is never sent to this hub, as it would be after a crash left an old address.
    other = Home(home.root.parent / "other")
    other.create()
    other.address.write_bytes(home.address.read_bytes())
    with pytest.raises(NoHub):
        HubClient(other).request("GET", "/api/hub")

    assert "Another hub" in commands.finish(commands.start(home, "serve"), 1)
    assert "cannot go with" in cli("serve", "--detach", "--fd=0", status=1)
    assert "has stopped" in cli("stop")
    assert not home.address.exists() and "No hub" in cli("stop")
    assert "without being stopped" not in cli("status")
    home.address.write_bytes(other.address.read_bytes())
    assert "without being stopped" in cli("status")


def test_a_taken_port_is_named_or_passed_over(home):
    with listen("127.0.0.1", 0) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} is taken" in commands.finish(commands.start(home, "serve", "--port", port), 1)
        with listen("127.0.0.1", port, or_any_port=True) as free:
            assert free.getsockname()[1] != port


def test_no_auth_is_refused_off_loopback(home):
    with socket.socket() as unbound:  # Its address is 0.0.0.0, and it never listens.
        process = commands.start(
            home, "serve", "--no-auth", "--fd", unbound.fileno(), pass_fds=[unbound.fileno()]
        )
        assert "loopback only" in commands.finish(process, 1)


def test_run_outlasts_a_handover_and_its_agent_is_not_called_again(cli, home, script, user_repo):
    script.goal().on("code", code(hold="go"))
    with listen("127.0.0.1", 0) as listener:
        fd = listener.fileno()
        first = serve(home, "--fd", fd, pass_fds=[fd])
        assert json.loads(home.address.read_text())["pid"] == first.pid
        running = commands.start(
            home, "run", "Greet", "--repo", user_repo, env={"GRAPHLEMON_LOG_LIMIT_MB": "9"}
        )
        while not script.calls("code"):
            time.sleep(0.02)
        first.send_signal(signal.SIGUSR1)
        assert commands.finish(first) == ""
        os.kill(script.calls("code")[0].pid, 0)
        second = serve(home, "--fd", fd, pass_fds=[fd])
    script.release("go")
    printed = commands.finish(running)
    assert "Landed" in printed and "does not have your GRAPHLEMON_LOG_LIMIT_MB" in printed
    assert len(script.calls("code")) == 1

    script.goal("bye").on("code", code("bye", hold="never"))
    cli("run", "Leave", "--repo", user_repo, "--detach")
    stream = HubClient(home).stream("/events")
    next(stream)
    second.terminate()
    list(stream)
    assert commands.finish(second) == ""
    assert "stopped with work under way" in cli("show", status=1)


@pytest.mark.parametrize("arguments", [["--help"], ["status"]])
def test_quick_commands_import_nothing_heavy(home, arguments):
    imported = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "graphlemon", *arguments],
        env={**os.environ, "GRAPHLEMON_HOME": str(home.root)},
        capture_output=True,
        text=True,
        check=True,
    ).stderr
    modules = {line.rpartition("|")[2].strip() for line in imported.splitlines()}
    assert "typer" in modules and not modules & {"pydantic", "sqlalchemy", "httpx", "rich", "asyncio"}


def test_a_reader_that_leaves_early_is_no_error(home):
    reader, writer = os.pipe()
    os.close(reader)
    process = commands.start(home, "status", stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert process.communicate()[1] == ""
