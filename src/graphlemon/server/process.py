"""The hub's life as a process: take the home, listen, say where, and stop cleanly on a signal."""

import asyncio
import fcntl
import gc
import json
import logging
import os
import signal
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from fastapi import FastAPI

from graphlemon.domain.errors import Refusal
from graphlemon.domain.states import TASK_ACTIVE, LaneStatus
from graphlemon.engine.conductor import conducting
from graphlemon.engine.deployments import standing_by
from graphlemon.engine.hub import Hub, open_hub
from graphlemon.engine.views import tasks
from graphlemon.files import write_whole
from graphlemon.home import Home
from graphlemon.server.listening import is_loopback, listen, url_of
from graphlemon.server.memory import economise
from graphlemon.settings import Settings, load_settings
from graphlemon.signals import on_stop
from graphlemon.store.tables.lanes import Lane


@dataclass(frozen=True)
class Options:
    host: str = "127.0.0.1"
    port: int | None = None
    fd: int | None = None  # A listening socket, inherited from a supervisor.
    conducts: bool = True
    auth: bool = True
    detached: bool = False  # Nobody chose the port, so any free one will do if the default is taken.
    standby: bool = False


def serve(home: Home, options: Options, ready: Callable[[str], None]) -> None:
    """Run until stopped. `ready` is given the URL once requests are taken."""
    settings = load_settings(home)
    home.create()
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    economise()
    asyncio.run(_serve(home, settings, options, ready))


async def _serve(home: Home, settings: Settings, options: Options, ready: Callable[[str], None]) -> None:
    from graphlemon.server.http import whole_app

    # Starts and stops take turns. So a hub that is refused the home knows that its holder is taking requests.
    # The descriptor is never closed: `graphlemon stop` waits for the exit to release it.
    turn = os.open(home.turn_lock, os.O_CREAT | os.O_RDWR, 0o600)
    fcntl.flock(turn, fcntl.LOCK_EX)
    async with open_hub(home, settings) as hub:
        with _listener(settings, options) as listener:
            url = url_of(listener)
            hub.conducts, hub.address = options.conducts, url
            app = whole_app(hub, home.token() if options.auth else None)
            _on_signals(hub, app.state.stopping)
            try:
                async with _running(hub, app, listener, options.standby):
                    _write_address(home, url)
                    home.paused.unlink(missing_ok=True)
                    fcntl.flock(turn, fcntl.LOCK_UN)
                    gc.freeze()  # What start-up made is here to stay, so no collection need walk it.
                    gc.set_threshold(10_000)  # A long list is built without being walked again and again.
                    ready(url)
                    await app.state.stopping.wait()
                    await asyncio.to_thread(fcntl.flock, turn, fcntl.LOCK_EX)
                    if not hub.handing_over and _has_work(hub):
                        home.paused.touch()
            finally:
                # In a handover the socket stays open, and requests wait in it for the next hub.
                if not hub.handing_over:
                    home.address.unlink(missing_ok=True)


@asynccontextmanager
async def _running(hub: Hub, app: FastAPI, listener: socket.socket, standby: bool) -> AsyncIterator[None]:
    from graphlemon.server.http import serving

    async with AsyncExitStack() as conductor:
        await conductor.enter_async_context(standing_by(hub) if standby else conducting(hub))
        async with serving(app, listener):
            yield
            if hub.settings.temporal.address and not hub.handing_over:
                await conductor.aclose()  # Workers send in their stopped agents' files over HTTP.


def _listener(settings: Settings, options: Options) -> socket.socket:
    if options.fd is not None:
        listener = socket.socket(fileno=options.fd)
        listener.set_inheritable(False)
    else:
        chosen = options.port is not None or "port" in settings.model_fields_set
        port = settings.port if options.port is None else options.port
        listener = listen(options.host, port, or_any_port=options.detached and not chosen)
    if not options.auth and not is_loopback(listener):
        listener.close()
        raise Refusal("The API runs code, so `--no-auth` is for loopback only. Drop it, or drop `--host`.")
    # asyncio sets this only on sockets that it made; without it, a reply's body waits 40 ms behind its head.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _on_signals(hub: Hub, stopping: asyncio.Event) -> None:
    def hand_over() -> None:
        hub.handing_over = True
        stopping.set()

    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, hand_over)
    on_stop(stopping.set)


def _write_address(home: Home, url: str) -> None:
    write_whole(home.address, json.dumps({"url": url, "pid": os.getpid()}).encode())


def _has_work(hub: Hub) -> bool:
    return bool(
        TASK_ACTIVE & tasks.counts(hub).keys() or hub.db.count(Lane, Lane.status == LaneStatus.RUNNING)
    )
