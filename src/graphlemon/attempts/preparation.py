"""Setting a worktree up, whenever what it was last set up from has changed."""

import hashlib
import shlex
import shutil
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from graphlemon.attempts.masking import in_file
from graphlemon.attempts.policy import UNSEARCHED
from graphlemon.attempts.site import Rights, Site
from graphlemon.attempts.watch import watch
from graphlemon.checks.setup import fingerprint, is_environment_fault, setup_commands
from graphlemon.domain.outcomes import EnvironmentFault, Interrupted, Prepared, SetupFailed
from graphlemon.domain.project import Setup
from graphlemon.repo.git import threaded

Preparation = Prepared | SetupFailed | EnvironmentFault | Interrupted

_FAILED = "failed"  # Equal to no fingerprint.
_MOST_FILES_SEARCHED = 100
_FIRST_BYTES, _LAST_BYTES = 1200, 2400


async def prepare(site: Site) -> Preparation:
    worktree, slot = site.worktree, site.slot
    if slot is None:
        return Prepared()
    note = slot / "fingerprint"
    known = worktree.setup_fingerprint if worktree else note.read_text() if note.exists() else None
    if site.place.setup == Setup():
        if worktree and known:
            await worktree.forget_setup()
        return Prepared()
    if known == await _survey(site):
        return Prepared()

    if not worktree:  # A person may work in this folder too, so nothing in it is deleted.
        slot.mkdir(parents=True, exist_ok=True)
        note.unlink(missing_ok=True)
    elif known or (slot / "env").exists():
        await worktree.forget_setup()
    await _copy(site)
    outcome = await _run_commands(site, slot / "env")

    if isinstance(outcome, SetupFailed) and worktree:
        # An agent may go on here. What setup left, a copied `.env` included, is not that agent's work.
        await worktree.record_setup(_FAILED)
    elif isinstance(outcome, Prepared):
        # Taken afresh, because setup may write a lock file, and recording puts tracked ones back.
        after = await _survey(site)
        if not worktree:
            note.write_text(after)
        else:
            await worktree.record_setup(after)
            if after != (restored := await _survey(site)):
                await worktree.record_setup(restored)
    return outcome


async def is_prepared(site: Site) -> bool:
    """Whether a worktree that was prepared for the same place still is. It is left untouched."""
    known = site.worktree.setup_fingerprint if site.worktree else None
    return site.place.setup == Setup() or known == await _survey(site)


async def _run_commands(site: Site, env_dir: Path) -> Preparation:
    log, limits = site.record.setup_log, site.limits(site.settings.setup_timeout_seconds)
    for command in setup_commands(site.place.setup, site.path, env_dir):
        if site.stop.requested:
            return Interrupted()
        env_dir.mkdir(exist_ok=True)
        process = await site.launch("setup", command, Rights(writes_env=True), {}, log=log)
        ending = await watch(process, limits, site.stop)
        if ending.exit_code == 0:
            continue
        if ending.reason == "log_failed":
            return site.log_fault()
        if ending.exit_code is None and ending.reason not in ("wall", "log_limit"):
            return Interrupted()
        how = {
            "wall": f"ran past setup_timeout_seconds ({limits.wall:g})",
            "log_limit": "passed the log limit",
        }.get(ending.reason or "", f"exited {ending.exit_code}")
        # The command that makes a Python environment is a page long, and nobody wrote it.
        name = f"command `{shlex.join(command)}`" if command in site.place.setup.commands else "install"
        output = site.tail(log, since=process.state.log_offset)
        detail = f"The setup {name} {how}.\n{_both_ends(site, process.state.log_offset)}"
        if (process.start_error() and "/" not in command[0]) or is_environment_fault(output):
            return EnvironmentFault(detail=detail)
        return SetupFailed(detail=detail)
    return Prepared()


def _both_ends(site: Site, since: int) -> str:
    """Some installers give the cause first, and then pages of help."""
    log = site.record.setup_log
    if (last := log.stat().st_size - _LAST_BYTES) <= since + _FIRST_BYTES:
        return site.tail(log, since=since)
    return f"{site.tail(log, since=since, until=since + _FIRST_BYTES)}\n[...]\n{site.tail(log, since=last)}"


@threaded
def _survey(site: Site) -> str:
    """The fingerprint of all that setup depends on. The secrets in what it copies are noted on the way."""
    sources = [source for source, _ in _copies(site)]
    files = [file for source in sources for file in _files_of(source)]
    site.hide(secret for file in files for secret in in_file(file))
    stamps = [(str(path), path.stat().st_mtime_ns) for path in (*sources, *files)]
    # An agent may install a package in the environment, and the next one must not inherit it.
    installed = site.slot.glob("env/lib/*/site-packages/*") if site.slot else ()
    names = sorted(path.name for path in installed if path.name != "__pycache__")
    inputs = ascii([fingerprint(site.place.setup, site.path), stamps, names])
    return hashlib.sha256(inputs.encode()).hexdigest()


@threaded
def _copy(site: Site) -> None:
    for source, target in _copies(site):
        # A tracked file is the commit's, and a link in the tree could lead anywhere.
        if target.exists() or target.is_symlink() or not target.resolve().is_relative_to(site.path):
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            shutil.copytree(source, target, symlinks=True)
        else:
            shutil.copy2(source, target)


def _copies(site: Site) -> Iterator[tuple[Path, Path]]:
    """From the user's checkout, to the worktree."""
    if root := site.place.repo:
        for name in site.place.setup.copied:
            for source in [root / name] if (root / name).exists() else sorted(root.glob(name)):
                if source.is_file() or source.is_dir():
                    yield source, site.path / source.relative_to(root)


def _files_of(source: Path) -> list[Path]:
    """Those that may hold secrets. A folder of dependencies holds none, and is too large to search."""
    if not source.is_dir():
        return [source]
    if source.name.lstrip(".") in UNSEARCHED:
        return []
    return sorted(filter(Path.is_file, islice(source.rglob("*"), _MOST_FILES_SEARCHED)))
