"""Running git. The package works in threads, a whole operation at a time: `subprocess` starts a process
for less than asyncio does, and thread locks hold across event loops."""

import asyncio
import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Callable, Coroutine, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache, wraps
from pathlib import Path
from typing import IO, Any, ParamSpec, TypeVar

from graphlemon.domain.errors import Unavailable

P = ParamSpec("P")
T = TypeVar("T")
Env = Mapping[str, str]

NAME, EMAIL = "graphlemon", "graphlemon@localhost"
INSTALL_HINT = "graphlemon needs git 2.38 or newer on PATH. Install it from https://git-scm.com/downloads."

# These say where git and the user's settings are. Any other GIT_* could point it at another repository.
_INHERITED = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH", "GIT_SS")
_VARIABLES = {
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "LANGUAGE": "en",
}
_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.fsync=objects,reference",
    "core.filesRefLockTimeout=1000",
    "core.packedRefsTimeout=5000",
    "core.quotePath=false",
    "core.safecrlf=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
)
_OPTIONS = ("--no-pager", *(word for setting in _SETTINGS for word in ("-c", setting)))


class GitError(Exception):
    def __init__(self, args: Iterable[object], stderr: str) -> None:
        self.stderr = stderr.strip()
        super().__init__(f"`git {shlex.join(map(str, args))[:300]}` failed: {self.stderr}")


class GitTimeout(GitError):
    pass


def start(
    cwd: Path, *args: str | Path, env: Env | None = None, stderr: int | IO[bytes] = subprocess.PIPE
) -> subprocess.Popen[bytes]:
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k.startswith(_INHERITED)}
    return subprocess.Popen(
        [program(), "-C", cwd, *_OPTIONS, *args],
        env={**inherited, **_VARIABLES, **(env or {})},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
        start_new_session=True,  # Ctrl-C at the hub must not stop git halfway through the user's files.
    )


def call(
    cwd: Path,
    *args: str | Path,
    stdin: str | bytes | None = None,
    env: Env | None = None,
    ok: tuple[int, ...] = (0,),
    timeout: float | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """Run git to its end. An exit code outside `ok` raises GitError."""
    with start(cwd, *args, env=env) as process:
        try:
            out, err = process.communicate(os.fsencode(stdin or b""), timeout)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise GitTimeout(args, f"no answer in {timeout:g} seconds") from None
    if process.returncode not in ok:
        raise GitError(args, err.decode(errors="replace") or f"exit code {process.returncode}")
    return subprocess.CompletedProcess(args, process.returncode, out, err)


def run(cwd: Path, *args: str | Path, **options: Any) -> str:
    """Like `call`, for the output alone, less its last newline."""
    return os.fsdecode(call(cwd, *args, **options).stdout).removesuffix("\n")


def split(output: str) -> list[str]:
    """The items of `-z` output."""
    return output.split("\0")[:-1]


def join(items: Iterable[str]) -> str:
    """Items as `-z` input."""
    return "".join(f"{item}\0" for item in items)


def threaded(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """Make a blocking function awaitable. Once called it runs to its end: cancelling waits for that."""

    @wraps(function)
    async def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        loop, ended = asyncio.get_running_loop(), asyncio.Event()
        future = _threads().submit(function, *args, **kwargs)
        future.add_done_callback(lambda _: loop.is_closed() or loop.call_soon_threadsafe(ended.set))
        try:
            await ended.wait()
        except asyncio.CancelledError:
            await ended.wait()
            raise
        return future.result()

    return wrapper


git = threaded(run)


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(32, "git")


def program() -> str:
    return _program(os.environ.get("PATH"))


@lru_cache(maxsize=8)
def _program(search_path: str | None) -> str:
    if found := shutil.which("git", path=search_path):
        return found
    raise Unavailable(f"git was not found. {INSTALL_HINT}")
