"""The client's kept connection, against a listener of the test's own."""

import asyncio
import json
import threading
from contextlib import suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socket import SHUT_RDWR

import pytest

from graphlemon.client import hub_client
from graphlemon.client.hub_client import HubClient, NoHub
from graphlemon.domain import tokens
from graphlemon.domain.errors import Refusal, Unavailable
from graphlemon.mcp import session
from graphlemon.mcp.goal_tools import goal_follow, goal_submit


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        server, (path, _, challenge) = self.server, self.path.partition("?challenge=")
        server.seen.append((path, "authorization" in self.headers))
        server.sockets.append(self.connection)
        server.awake.wait()
        body = json.dumps({"proof": tokens.proof(server.token, server.server_port, challenge)}).encode()
        with suppress(ConnectionError):
            self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body))

    do_POST = do_GET


@pytest.fixture
def listener(home):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.token, server.seen, server.sockets, server.awake = home.token(), [], [], threading.Event()
        server.awake.set()
        home.address.write_text(json.dumps({"url": f"http://127.0.0.1:{server.server_port}"}))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.awake.set()
        server.shutdown()


GREETING = ("/api/health", False)


def test_reads_share_one_greeting_and_a_later_write_has_its_own(listener, home, monkeypatch):
    monkeypatch.setattr(hub_client, "_FRESH_SECONDS", 0)
    client = HubClient(home)
    for method, path in (("GET", "/a"), ("GET", "/b"), ("POST", "/c")):
        client.request(method, path)
    assert listener.seen == [GREETING, ("/a", True), ("/b", True), GREETING, ("/c", True)]


def test_a_closed_connection_is_replaced_and_a_new_owner_of_the_port_gets_no_token(listener, home):
    client = HubClient.connect(home, start=False)
    listener.sockets[-1].shutdown(SHUT_RDWR)
    client.request("GET", "/a")
    listener.sockets[-1].shutdown(SHUT_RDWR)
    listener.token = "another"
    with pytest.raises(NoHub):
        client.request("GET", "/b")
    assert listener.seen == [GREETING, GREETING, ("/a", True), GREETING]


async def test_a_tool_does_not_hang_on_a_hub_that_falls_silent(listener, home, monkeypatch):
    hub = session.Session(home, None)
    await hub.run(partial(hub.get, "/a"), reads=True)
    monkeypatch.setattr(session, "SILENCE_SECONDS", 0.1)
    listener.awake.clear()
    for ask, reads in ((hub.get, True), (hub.post, False)):
        with pytest.raises(Unavailable, match="did not answer"):
            await hub.run(partial(ask, f"/{ask.__name__}"), reads=reads)
    assert ("/post", True) not in listener.seen


async def test_a_wait_that_runs_out_leaves_no_stream_open(site, driver, home, user_repo):
    driver.hub.conducts = False
    task_id, subscribers = await driver.submit(user_repo), len(driver.hub.db.subscribers)
    home.address.write_text(json.dumps({"url": site.url}))
    hub = session.Session(home, None)
    assert "is queued" in (await goal_follow(hub, task_id, wait_seconds=0.2))[0]
    async with asyncio.timeout(20):
        while len(driver.hub.db.subscribers) > subscribers:
            await asyncio.sleep(0.01)


async def test_a_repository_under_an_unknown_user_is_refused_by_the_hub(site, home):
    home.address.write_text(json.dumps({"url": site.url}))
    with pytest.raises(Refusal, match="~no-such-user"):
        await goal_submit(session.Session(home, None), "Greet", "~no-such-user/repo")
