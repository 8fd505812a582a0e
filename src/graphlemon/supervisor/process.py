"""The supervisor's life as a process: check what it was given, take the port, and stop on a signal."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from graphlemon import signals
from graphlemon.attempts.record import load
from graphlemon.domain.errors import Conflict, Refusal
from graphlemon.domain.values import Value
from graphlemon.home import Home
from graphlemon.repo.repository import Repo
from graphlemon.settings import Settings
from graphlemon.store.journal import Journal, write_durably
from graphlemon.supervisor import installation
from graphlemon.supervisor.branch import Branch
from graphlemon.supervisor.ledger import Ledger
from graphlemon.supervisor.live import Live, Stopped
from graphlemon.supervisor.port import Listen, Port
from graphlemon.supervisor.processes import Child, first
from graphlemon.supervisor.releases import Releases
from graphlemon.supervisor.steps import Supervisor
from graphlemon.supervisor.stores import Store

_NEEDED = ("src/graphlemon/__main__.py", "pyproject.toml", "requirements/run.txt")
Say = Callable[[str], None]


class Charge(Value):
    """What a home's supervisor looks after."""

    checkout: Path
    branch: str
    first_commit: str


def supervise(home: Home, settings: Settings, checkout: Path | None, listen: Listen, say: Say) -> None:
    """Run until stopped."""
    with installation.alone(home):
        asyncio.run(_supervise(home, settings, checkout, listen, say))


async def _supervise(home: Home, settings: Settings, checkout: Path | None, listen: Listen, say: Say) -> None:
    journal = Journal(home)
    run, charge_file = journal.root / "run", journal.root / "charge.json"
    run.mkdir(exist_ok=True)
    stored = load(charge_file, Charge)
    branch, charge = await _charge(checkout or settings.supervised_checkout, stored, journal)
    store = Store.of(home, settings)
    await store.check_can_be_copied()
    if installation.is_held(home.lock) and not Child.find(run / "hub.json"):
        message = (
            f"A hub is running on {home.root} without a supervisor. End it with `graphlemon stop` first."
        )
        raise Conflict(message, code="HUB_RUNNING")

    ledger = Ledger(journal, lambda: live.announce(), say)
    releases = Releases(journal.root / "releases", run, charge.checkout)
    port = Port(home, run, listen)
    live = Live(home, port, run / "hub.json", charge.checkout, settings.supervisor.health_check_seconds)
    supervisor = Supervisor(home, settings, run, charge.first_commit, branch, releases, store, live, ledger)

    async def work() -> None:
        if not stored:
            # Only a commit that has started is remembered, so a first one that is broken can be replaced.
            say(f"Staging {charge.first_commit[:10]} of {charge.checkout}")
            await live.hand_over()
            await supervisor.bring_up()
            await branch.hold(charge.first_commit)
        if charge != stored:
            write_durably(charge_file, charge)
        say(f"graphlemon is supervising {charge.branch} in {charge.checkout}")
        say(f"Console: {port.url}/?token={home.token()}")
        live.announce()
        await supervisor.run()

    stopping, leaving = asyncio.Event(), asyncio.Event()
    signals.on_stop(stopping.set)
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, leaving.set)
    try:
        with suppress(Stopped):
            await first(work(), live.keep_informed(), stopping.wait(), leaving.wait())
    except Exception:
        # A fault of the supervisor's own is no reason to end a hub that works.
        if not (stored and live.hub and live.hub.process.is_alive()):
            await live.close()
        raise
    if not leaving.is_set():
        await live.close()


async def _charge(given: Path | None, stored: Charge | None, journal: Journal) -> tuple[Branch, Charge]:
    if not (folder := given or (stored and stored.checkout)):
        raise Refusal(
            "Name a git checkout of graphlemon: `graphlemon supervise --checkout DIR`, "
            "or `supervised_checkout` in config.toml."
        )
    if not folder.is_dir():
        raise Refusal(f"There is no folder {folder}. Name the checkout with `--checkout`.")
    repo = await Repo.open(folder)
    if stored:
        newest = next(reversed(journal.all()), None)
        if not await repo.resolve(serving := newest.serving if newest else stored.first_commit):
            raise Refusal(
                f"{repo.path} does not hold {serving[:10]}, which this home runs. "
                f"To start afresh with it, move {journal.root} away."
            )
        if repo.path == stored.checkout and await repo.tip(stored.branch):
            return Branch(repo, stored.branch), stored
    if not (name := await repo.branch()) or not (tip := await repo.tip(name)):
        raise Conflict(
            f"{repo.path} has no branch checked out. Switch to the one to deploy.", code="DETACHED_HEAD"
        )
    for file in _NEEDED:
        if await repo.read(tip, file) is None:
            raise Refusal(f"{repo.path} is not a checkout of graphlemon: {name} has no {file}.")
    charge = Charge(checkout=repo.path, branch=name, first_commit=stored.first_commit if stored else tip)
    return Branch(repo, name), charge
