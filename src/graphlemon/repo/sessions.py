"""Git processes that answer many requests, since a request costs far less than a process.

One ends when it has been idle for a moment, when too many are open, or when we do: its input closes.
"""

import os
import subprocess
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import IO, TypeVar

from graphlemon.repo.git import GitError, start

T = TypeVar("T")

IDLE_SECONDS = 2.0
MAX_OPEN = 16

_open: dict["Session", threading.Event] = {}  # Oldest first. Setting the event ends the process.
_open_lock = threading.Lock()


class Session:
    def __init__(self, git_dir: Path, *args: str) -> None:
        self._git_dir = git_dir
        self._args = args
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], IO[bytes]] | None = None
        self._used = False

    def ask(self, request: str, read: Callable[[IO[bytes]], T]) -> T:
        """Send a request that is safe to repeat. `read` takes the answer, and raises EOFError without one."""
        with self._lock:
            self._used = True
            while True:
                fresh = self._running is None
                process, _ = self._running or self._start()
                assert process.stdin and process.stdout
                try:
                    process.stdin.write(os.fsencode(request))
                    process.stdin.flush()
                    return read(process.stdout)
                except (EOFError, BrokenPipeError):
                    stderr = self._end()
                    if fresh:
                        raise GitError(self._args, stderr) from None

    def _start(self) -> tuple[subprocess.Popen[bytes], IO[bytes]]:
        errors = tempfile.TemporaryFile()  # noqa: SIM115 - a pipe that nobody reads would fill up
        process = start(Path("/"), *self._args, env={"GIT_DIR": str(self._git_dir)}, stderr=errors)
        self._running = process, errors
        with _open_lock:
            ending = _open[self] = threading.Event()
            if len(_open) > MAX_OPEN:
                _open.pop(next(iter(_open))).set()
        threading.Thread(target=self._watch, args=(process, ending), name="git-idle", daemon=True).start()
        return self._running

    def _watch(self, process: subprocess.Popen[bytes], ending: threading.Event) -> None:
        while not ending.wait(IDLE_SECONDS) and self._used:
            self._used = False
        with self._lock:
            if self._running and self._running[0] is process:
                self._end()

    def _end(self) -> str:
        assert self._running
        (process, errors), self._running = self._running, None
        with _open_lock:
            if ending := _open.pop(self, None):
                ending.set()
        with suppress(BrokenPipeError), process:
            pass
        with errors:
            errors.seek(0)
            return errors.read().decode(errors="replace")


session = lru_cache(maxsize=256)(Session)


def line(stream: IO[bytes]) -> bytes:
    if answer := stream.readline():
        return answer
    raise EOFError
