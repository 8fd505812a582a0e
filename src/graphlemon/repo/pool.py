"""Worktrees that are lent out and reused. Leases are on disk, so they outlive the hub.

Each holder is an empty file in its slot, so that one of several comes and goes without rewriting any.
"""

import asyncio
import copy
import fcntl
import hashlib
import json
import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from graphlemon.files import write_whole
from graphlemon.repo.checkout import Checkout
from graphlemon.repo.git import threaded
from graphlemon.repo.leftovers import Record, remove
from graphlemon.repo.repository import NotARepository, Repo, find

Kind = Literal["work", "proof"]

_SLOT = re.compile(r".*-[0-9a-f]{8}-(work|proof)-[0-9a-f]{6}")


@dataclass
class _Lease:
    repo: str
    commit: str  # While held, where its holders started; while free, what its files were last known to be.
    since: float
    holders: list[str]  # Several only if none of them can write to it.


class Worktree:
    def __init__(self, repo: Repo, slot: Path, commit: str, holder: str) -> None:
        self.repo = repo
        self.slot = slot  # Private. Git run in the worktree reads `slot/"git"`, and needs no write there.
        self.path = slot / "tree"
        self.commit = commit
        self.holder = holder
        self.latest = commit
        self.setup_fingerprint: str | None = None
        self._output: Record = {}
        self._checkout = Checkout(repo, self.path, slot / "git")
        self._setup_file = slot / "setup.json"
        self._unready = slot / "unready"  # There while the files are on their way to `commit`.
        with suppress(OSError, ValueError):
            self.setup_fingerprint, self._output = json.loads(self._setup_file.read_bytes())

    @threaded
    def forget_setup(self) -> None:
        """Remove earlier setup output, the environment in `slot/"env"` included."""
        self._forget_setup()

    @threaded
    def record_setup(self, fingerprint: str) -> None:
        """Whatever is untracked now survives reuse and is never snapshotted. Tracked files are put back."""
        output = self._checkout.untracked(self.commit)
        self._checkout.reset(self.commit, output)
        _write(self._setup_file, [fingerprint, output])
        self.setup_fingerprint, self._output = fingerprint, output

    @threaded
    def snapshot(self, ref: str, message: str) -> str:
        """The files as a child of `commit`, or `commit` itself if nothing changed, kept at `ref`."""
        if self._checkout.exists() and not self._unready.exists():
            self.latest = self._checkout.snapshot(self.commit, self._output, ref, message)
            return self.latest
        # Deleted by hand, or never filled: the missing files are nobody's work.
        saved = self.repo.objects.resolve(ref) or self.commit
        self.repo.objects.update_refs({ref: saved})
        return saved

    def _fill(self) -> None:
        if not self._checkout.reset(self.commit, self._output):
            self._forget_setup()
        self._unready.unlink()

    def _forget_setup(self) -> None:
        remove(self._setup_file)
        remove(self.slot / "env")
        self.setup_fingerprint, self._output = None, {}
        self._checkout.reset(self.commit, {})


class Pool:
    def __init__(self, root: Path, idle_limit: int) -> None:
        self.root = root.resolve()
        self.idle_limit = idle_limit

    async def acquire(
        self, repo: Repo, commit: str, kind: Kind, holder: str, prefer: Path | None = None
    ) -> Worktree:
        """A worktree that holds exactly `commit` and recorded setup output. `prefer` is an earlier `path`."""
        try:
            return await self._acquire(repo, commit, kind, holder, prefer)
        except (Exception, asyncio.CancelledError):
            await self._free(holder)
            raise

    @threaded
    def join(self, worktree: Worktree, holder: str) -> Worktree | None:
        """Hold it too, just as it is. None if it is gone or released, or if `holder` has one already."""
        with self._locked():
            leases = self._leases()
            lease = leases.get(worktree.slot)
            if not lease or worktree.holder not in lease.holders or not worktree._checkout.exists():
                return None
            if any(holder in each.holders for each in leases.values()):
                return None
            (worktree.slot / "holders" / holder).touch()
        joined = copy.copy(worktree)
        joined.holder = holder
        return joined

    @threaded
    def held_by(self, holder: str) -> Worktree | None:
        for slot, lease in self._leases().items():
            if holder in lease.holders:
                try:
                    return Worktree(find(lease.repo), slot, lease.commit, holder)
                except NotARepository:
                    remove(slot)  # Without its repository it is no worktree, and could never be released.
        return None

    def holders(self) -> list[str]:
        return sorted({holder for lease in self._leases().values() for holder in lease.holders})

    async def release(self, worktree: Worktree) -> None:
        await self._free(worktree.holder, worktree)

    @threaded
    def _acquire(self, repo: Repo, commit: str, kind: Kind, holder: str, prefer: Path | None) -> Worktree:
        commit = repo.objects.commit(commit).id
        name = re.sub(r"[^A-Za-z0-9_]+", "-", repo.path.name).strip("-")[:24] or "repo"
        family = f"{name}-{hashlib.sha256(os.fsencode(repo.path)).hexdigest()[:8]}-{kind}-"
        wanted = self.root / prefer.parent.name if prefer and prefer.parent.name.startswith(family) else None
        with self._locked():
            leases = self._leases()
            for slot, lease in leases.items():
                if holder in lease.holders and len(lease.holders) > 1:  # Not to be reset under the others.
                    _leave(slot, lease, holder)

            def merit(slot: Path) -> tuple[bool, bool, bool, bool, float]:
                lease, set_up = leases[slot], (slot / "setup.json").exists()
                return bool(lease.holders), slot == wanted, set_up, lease.commit == commit, lease.since

            free = [s for s, lease in leases.items() if s.name.startswith(family) and not lease.holders]
            own = [s for s, lease in leases.items() if s.name.startswith(family) and holder in lease.holders]
            if wanted and not own and not wanted.exists():
                slot = wanted  # An agent finds its conversation by its folder's path.
            else:
                slot = max(free + own, key=merit, default=self.root / f"{family}{secrets.token_hex(3)}")
            (slot / "holders").mkdir(parents=True, exist_ok=True)
            (slot / "unready").touch()
            _write(slot / "lease.json", [str(repo.path), commit, time.time()])
            (slot / "holders" / holder).touch()
        worktree = Worktree(repo, slot, commit, holder)
        worktree._fill()
        return worktree

    @threaded
    def _free(self, holder: str, worktree: Worktree | None = None) -> None:
        with self._locked():
            leases = self._leases()
            for slot, lease in leases.items():
                if holder in lease.holders and (worktree is None or worktree.slot == slot):
                    _leave(slot, lease, holder)
                    if not lease.holders:
                        lease.since = time.time()
                        commit = worktree.latest if worktree else lease.commit
                        _write(slot / "lease.json", [lease.repo, commit, lease.since])
            idle = sorted((s for s in leases if not leases[s].holders), key=lambda s: -leases[s].since)
            broken = [slot for slot in self._slots() if slot not in leases]
            # While many are held, what is free is about to be asked for again.
            held = len(leases) - len(idle)
            for slot in idle[self.idle_limit + held :] + broken:
                slot.rename(self.root / f"trash-{secrets.token_hex(8)}")
        for trash in self.root.glob("trash-*"):
            with suppress(OSError):  # Another release may be deleting it too. What stays goes next time.
                remove(trash)

    def _slots(self) -> list[Path]:
        with suppress(FileNotFoundError):
            return [slot for slot in self.root.iterdir() if _SLOT.fullmatch(slot.name)]
        return []

    def _leases(self) -> dict[Path, _Lease]:
        leases = {}
        for slot in self._slots():
            with suppress(FileNotFoundError, NotADirectoryError, ValueError, TypeError):
                repo, commit, since = json.loads((slot / "lease.json").read_bytes())
                leases[slot] = _Lease(repo, commit, since, os.listdir(slot / "holders"))  # noqa: PTH208
        return leases

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Keeps out other threads and other processes, and dies with its holder."""
        self.root.mkdir(parents=True, exist_ok=True)
        handle = os.open(self.root, os.O_RDONLY)
        try:
            fcntl.flock(handle, fcntl.LOCK_EX)
            yield
        finally:
            fcntl.flock(handle, fcntl.LOCK_UN)
            os.close(handle)


def _leave(slot: Path, lease: _Lease, holder: str) -> None:
    (slot / "holders" / holder).unlink()
    lease.holders.remove(holder)


def _write(path: Path, value: object) -> None:
    write_whole(path, json.dumps(value).encode())
