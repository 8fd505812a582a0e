"""Commands of the Deploy Supervisor."""

import os
import socket
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from graphlemon.cli import inputs, output
from graphlemon.domain.deployments import Rollout
from graphlemon.domain.errors import Refusal
from graphlemon.domain.ids import short
from graphlemon.home import Home, expand
from graphlemon.store.journal import Journal
from graphlemon.supervisor import installation


def supervise(
    checkout: Annotated[
        Path | None, typer.Option(help="A git checkout of graphlemon. It is remembered.", metavar="DIR")
    ] = None,
    port: inputs.PortOption = None,
    host: inputs.HostOption = inputs.LOOPBACK,
    renew: Annotated[
        bool, typer.Option("--renew", help="Replace the supervisor's own code with this installation's.")
    ] = False,
) -> None:
    """Run the hub from a git checkout, and deploy each commit that its branch gains.

    A version that fails its checks is rolled back and reverted. SIGINT, SIGTERM and `graphlemon stop` end the
    supervisor and the hub. SIGUSR1 ends the supervisor alone, and the next one takes the hub over.
    """
    home = Home()
    checkout = checkout and expand(checkout).resolve()
    if not installation.is_running_copy(home):
        installation.install(home, renew=renew)
        options = inputs.passed_on(checkout=checkout, port=port, host=host)
        command = [*installation.command(home), "supervise", *options]
        os.execv(command[0], command)
    if renew:
        raise Refusal("This is the supervisor's own copy. Run `--renew` from the installation to copy.")

    from graphlemon.server.listening import listen, url_of
    from graphlemon.settings import load_settings
    from graphlemon.supervisor import process

    settings = load_settings(home)

    def open_port() -> tuple[socket.socket, str]:
        listener = listen(host, settings.port if port is None else port)
        return listener, url_of(listener)

    def say(news: str) -> None:
        with suppress(OSError):  # A terminal that has gone must not stop a rollback.
            output.say(news)

    process.supervise(home, settings, checkout, open_port, say)


def deployments(
    deployment: Annotated[
        str | None, typer.Argument(metavar="[DEPLOYMENT]", help="Show this one's states and signals.")
    ] = None,
    finalize: Annotated[
        bool, typer.Option("--finalize", help="End the watch early, and keep the new version.")
    ] = False,
    retry: Annotated[
        bool, typer.Option("--retry", help="Try again after a failure that needed you.")
    ] = False,
    as_json: output.JsonOption = False,
) -> None:
    """List the supervisor's deployments, newest first. This needs no hub."""
    home = Home()
    journal = Journal(home)
    if finalize and retry:
        raise Refusal("Give either `--finalize` or `--retry`.")
    if finalize or retry:
        rollout = journal.find(deployment)
        if rollout != journal.find(None):
            raise Refusal("A newer deployment has replaced that one.", code="INVALID_STATE")
        journal.wish(rollout, "finalize" if finalize else "retry")
        when = "now" if installation.is_supervised(home) else "once `graphlemon supervise` runs"
        said = f"The supervisor will {'end the watch' if finalize else 'try again'} {when}."
        output.tell(rollout.model_dump(mode="json"), as_json, said)
    elif deployment:
        rollout = journal.find(deployment)
        output.show(rollout.model_dump(mode="json"), as_json, lambda _: _show_one(rollout))
    else:
        rollouts = journal.all()[::-1]
        listing = {"items": [each.model_dump(mode="json") for each in rollouts], "total": len(rollouts)}
        output.show(listing, as_json, lambda _: _show_all(rollouts))


def _gist(text: str | None) -> str:
    """The first line and the last, which is where a traceback names its cause."""
    first, _, rest = (text or "").partition("\n")
    return " ".join([first, *rest.splitlines()[-1:]])


def _show_all(rollouts: list[Rollout]) -> None:
    rows = [
        [
            short(each.deployment_id),
            output.moment(each.started_at.isoformat()),
            each.git_commit_hash[:10],
            each.status,
            _gist(each.rollback_reason),
        ]
        for each in rollouts
    ]
    empty = "No deployment yet. `graphlemon supervise` makes one for each commit that its checkout gains."
    output.table(["id", "began", "commit", "status", "reason"], rows, empty)
    if rollouts and rollouts[0].blocked_detail:
        output.say(f"\n{rollouts[0].blocked_detail}", "red")


def _show_one(rollout: Rollout) -> None:
    commits = f"{rollout.previous_commit_hash[:10]} -> {rollout.git_commit_hash[:10]}"
    output.say(f"Deployment {short(rollout.deployment_id)}, {commits}: {rollout.status}\n", bold=True)
    states = [(each.at, str(each.status), "") for each in rollout.history]
    signals = [
        (each.sampled_at, f"  {each.signal_type}: {each.status}", _gist(each.detail))
        for each in rollout.signals
    ]
    rows = [(f"{at.astimezone():%Y-%m-%d %H:%M:%S}", *rest) for at, *rest in sorted(states + signals)]
    output.table(["time", "state or signal", "detail"], rows)
    reverted = rollout.rollback_at and rollout.revert_commit and f"Reverted by {rollout.revert_commit[:10]}."
    for text in filter(None, [rollout.rollback_reason, reverted, rollout.blocked_detail]):
        output.say(f"\n{text}")
