"""The one door for every change to a deployment: it is on disk before the supervisor acts on it."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from graphlemon.domain.deployments import (
    DEPLOY_MOVES,
    DeployStatus,
    Entered,
    Rollout,
    Signal,
    SignalStatus,
    SignalType,
)
from graphlemon.domain.ids import new_id, short
from graphlemon.domain.states import check_move
from graphlemon.store.journal import Journal


def now() -> datetime:
    return datetime.now(UTC)


class Ledger:
    def __init__(self, journal: Journal, changed: Callable[[], None], say: Callable[[str], None]) -> None:
        self.journal = journal
        self.newest = next(reversed(journal.all()), None)
        self._changed = changed
        self._say = say

    @property
    def current(self) -> Rollout:
        assert self.newest
        return self.newest

    def open(self, **fields: Any) -> None:
        status, at = DeployStatus.STAGED, now()
        history = [Entered(status=status, at=at)]
        self._save(Rollout(deployment_id=new_id(), status=status, started_at=at, history=history, **fields))
        self._tell(f"staging {self.current.git_commit_hash[:10]}")

    def change(self, **fields: Any) -> None:
        self._save(self.current.model_copy(update=fields))

    def move(self, to: DeployStatus, **fields: Any) -> None:
        check_move(DEPLOY_MOVES, "The deployment", self.current.status, to)
        fields = {"blocked_detail": None, **fields}
        self.change(status=to, history=[*self.current.history, Entered(status=to, at=now())], **fields)
        self._tell("\n".join(filter(None, [to, fields.get("rollback_reason"), fields["blocked_detail"]])))

    def halt(self, to: DeployStatus, detail: str, tip: str | None, **fields: Any) -> None:
        self.move(to, blocked_detail=detail, halts=self.current.halts + 1, halted_tip=tip, **fields)

    def signal(self, signal_type: SignalType, status: SignalStatus, detail: str) -> None:
        """A sample that says the same as the last of its type is not kept."""
        same_type = [each for each in self.current.signals if each.signal_type == signal_type]
        if not same_type or (same_type[-1].status, same_type[-1].detail) != (status, detail):
            self.change(signals=self._with(signal_type, status, detail))

    def fail(self, to: DeployStatus | None, signal_type: SignalType, detail: str) -> None:
        """The signal and the verdict are one write, so a kill gives a bad version no second chance."""
        signals, reason = self._with(signal_type, "fail", detail), f"{signal_type} failed: {detail}"
        if to:
            self.move(to, signals=signals, rollback_reason=reason)
        else:
            self.change(signals=signals, rollback_reason=reason)

    def _with(self, signal_type: SignalType, status: SignalStatus, detail: str) -> list[Signal]:
        new = Signal(
            signal_id=new_id(), sampled_at=now(), signal_type=signal_type, status=status, detail=detail
        )
        return [*self.current.signals, new]

    def _save(self, rollout: Rollout) -> None:
        self.journal.save(rollout)
        self.newest = rollout
        self._changed()

    def _tell(self, news: str) -> None:
        self._say(f"{now().astimezone():%H:%M:%S} deployment {short(self.current.deployment_id)}: {news}")
