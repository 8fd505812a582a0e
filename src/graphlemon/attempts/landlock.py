"""Confinement on Linux. Landlock binds a thread and what it starts, so no helper program is needed."""

import ctypes
import errno
import os
import struct
import sys
from collections.abc import Callable, Iterable, Set
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from graphlemon.attempts.kernel import checked, libc, syscall
from graphlemon.attempts.policy import Policy

T = TypeVar("T")

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
PATH_BENEATH, ASK_VERSION, NO_NEW_PRIVS, DROP_CAPABILITY = 1, 1, 38, 24
# SYS_MODULE, SYS_RAWIO, SYS_PTRACE, SYS_ADMIN, PERFMON and BPF. With them, root reads the environment of
# any process, an agent's key included, in spite of Landlock.
ROOT_POWERS = (16, 17, 19, 21, 38, 39)

WRITE_FILE, READ_FILE, REFER, TRUNCATE = 1 << 1, 1 << 2, 1 << 13, 1 << 14
MAKE_DEVICE = 1 << 6 | 1 << 11
CHANGE_FOLDER = sum(1 << bit for bit in range(4, 13))  # Removing and making each kind of entry.
FILE_RIGHTS = WRITE_FILE | READ_FILE | TRUNCATE
SCOPE_SOCKETS_AND_SIGNALS = 0b11
SCOPES_SINCE = 6


@cache
def abi() -> int:
    """The kernel's Landlock version; 0 if it has none."""
    try:
        return syscall(CREATE_RULESET, None, 0, ASK_VERSION) if sys.platform == "linux" else 0
    except OSError:
        return 0


def confined(policy: Policy, start: Callable[[], T]) -> T:
    """Call `start` on a thread that is bound by `policy`, and that is gone when this returns."""
    ruleset = _ruleset(policy)

    def bound() -> T:
        checked(libc().prctl(NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))
        for capability in ROOT_POWERS if os.geteuid() == 0 else ():
            libc().prctl(DROP_CAPABILITY, *map(ctypes.c_ulong, (capability, 0, 0, 0)))
        syscall(RESTRICT_SELF, ruleset, 0)
        return start()

    try:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(bound).result()
    finally:
        os.close(ruleset)


def _ruleset(policy: Policy) -> int:
    version = abi()
    handled = WRITE_FILE | READ_FILE | CHANGE_FOLDER
    handled |= (REFER if version >= 2 else 0) | (TRUNCATE if version >= 3 else 0)
    attributes = struct.pack("QQQ", handled, 0, SCOPE_SOCKETS_AND_SIGNALS if version >= SCOPES_SINCE else 0)
    ruleset = syscall(CREATE_RULESET, attributes, len(attributes), 0)
    try:
        hidden = {str(path) for path in policy.hidden}
        above = {parent for path in hidden for parent in _parents(path)}
        inside_hidden = (root for root in map(str, policy.sources) if not hidden.isdisjoint(_parents(root)))
        for root in ("/", *inside_hidden):
            _allow(ruleset, _around(root, hidden, above), READ_FILE)
        _allow(ruleset, map(str, policy.readable), READ_FILE)
        for path in policy.writable:
            _allow(ruleset, [str(path)], handled & (~MAKE_DEVICE if path.is_dir() else FILE_RIGHTS))
    except BaseException:
        os.close(ruleset)
        raise
    return ruleset


def _parents(path: str) -> list[str]:
    return [path[:at] or "/" for at, letter in enumerate(path) if letter == "/"]


def _around(root: str, hidden: Set[str], above: Set[str]) -> list[str]:
    """Landlock can only allow, so hiding a path means allowing its siblings, and those of its parents."""
    allowed: list[str] = []
    level = {root}
    while level := level - hidden:
        allowed += level - above
        level = {entry for folder in level & above for entry in _entries(folder, above)}
    return allowed


def _entries(folder: str, above: Set[str]) -> list[str]:
    try:
        return [entry.path for entry in os.scandir(folder) if not entry.is_symlink()]
    except OSError:  # A folder that can be entered but not listed: follow the known ways through it.
        return [known for known in above if known != folder and _parents(known)[-1] == folder]


def _allow(ruleset: int, paths: Iterable[str], rights: int) -> None:
    """There are hundreds, and `os.open` would give up the interpreter's lock for each."""
    kernel = libc()
    for path in paths:
        if (descriptor := kernel.open(os.fsencode(path), os.O_PATH | os.O_NOFOLLOW | os.O_CLOEXEC)) >= 0:
            # It fails for a path on a file system that Landlock does not cover, which then needs no rule.
            kernel.syscall(ADD_RULE, ruleset, PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
            kernel.close(descriptor)
        elif ctypes.get_errno() not in (errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.EPERM):
            checked(descriptor)
