"""Landing: one commit, and a fast-forward that overwrites nothing."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from graphlemon.domain.wording import some_of
from graphlemon.repo.git import GitError, run, split, start, threaded
from graphlemon.repo.merging import is_ancestor
from graphlemon.repo.repository import Repo, find
from graphlemon.repo.signing import SigningFailed, user_commit
from graphlemon.repo.updating import InTheWay, update_files

_UNFINISHED = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase or `git am`",
}
_SAFE = "The branch has not moved, and the work is kept."
_NAMED_FILES = 20


class LandingRefused(Exception):
    """Its message says what happened, what is safe and what to do."""

    def __init__(self, message: str, files: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.files = list(files)


@threaded
def landing_commit(repo: Repo, commit: str, parent: str | None, message: str) -> str:
    """Exactly `commit`'s tree, with the user's identity and signature."""
    try:
        return user_commit(repo.path, repo.objects.commit(commit).tree, parent, message)
    except SigningFailed as error:
        raise LandingRefused(str(error)) from error


@threaded
def advance(repo: Repo, branch: str, expected: str | None, commit: str) -> bool:
    """True once `commit` is on the branch, now or already. False if the branch is not at `expected`."""
    ref = f"refs/heads/{branch}"

    def settled() -> bool | None:
        tip = repo.objects.resolve(ref)
        if tip == expected:
            return True if tip == commit else None
        return tip is not None and is_ancestor(repo.path, repo.objects, commit, tip)

    if (answer := settled()) is not None:
        return answer
    _refuse_during_rebase(repo, ref)
    try:
        move(_checkouts_of(repo, ref), repo, ref, expected, commit)
    except GitError as error:
        if (answer := settled()) is not None:
            return answer
        raise LandingRefused(
            f"git could not move {branch}: {error.stderr}\n{_SAFE} Put that right, then resume."
        ) from error
    return True


def move(checkouts: Sequence[Repo], repo: Repo, ref: str, old: str | None, new: str) -> None:
    """Move a ref, and the files of its checkouts. The ref goes last, so a kill leaves a step to repeat."""
    with _moving((checkouts[0] if checkouts else repo).path, ref, old, new):
        for checkout in checkouts:
            for marker, operation in _UNFINISHED.items():
                if (checkout.own_dir / marker).exists():
                    raise _unfinished(operation, checkout.path)
            try:
                update_files(checkout, old, new)
            except InTheWay as error:
                names = some_of(error.files, _NAMED_FILES)
                raise LandingRefused(
                    f"Landing would overwrite uncommitted files in {checkout.path}: {names}. They are "
                    f"untouched. {_SAFE} Commit them or move them away, then resume.",
                    error.files,
                ) from error


@contextmanager
def _moving(folder: Path, ref: str, old: str | None, new: str) -> Iterator[None]:
    """Hold the ref's lock, so nobody commits while files change. If we die, git sees its input end and
    lets go."""
    command = ("update-ref", "-m", "graphlemon: fast-forward", "-z", "--stdin")
    with start(folder, *command) as process:
        assert process.stdin and process.stdout and process.stderr
        change = f"update {ref}\0{new}\0{old}\0" if old else f"create {ref}\0{new}\0"
        with suppress(BrokenPipeError):
            process.stdin.write(f"start\0{change}prepare\0".encode(errors="surrogateescape"))
            process.stdin.flush()
        if b"prepare: ok\n" not in process.stdout:
            raise GitError(command, process.stderr.read().decode(errors="replace"))
        yield
        _, stderr = process.communicate(b"commit\0")
        if process.returncode:
            raise GitError(command, stderr.decode(errors="replace"))


def _checkouts_of(repo: Repo, ref: str) -> list[Repo]:
    found, folder = [], repo.path
    for item in split(run(repo.path, "worktree", "list", "--porcelain", "-z")):
        if item.startswith("worktree "):
            folder = Path(item.removeprefix("worktree "))
            if folder == repo.git_dir == repo.own_dir:  # How git lists a checkout whose `.git` is elsewhere.
                folder = repo.path
        elif item == f"branch {ref}" and (folder / ".git").exists():
            found.append(find(folder))
    return found


def _refuse_during_rebase(repo: Repo, ref: str) -> None:
    """A rebase detaches HEAD, and at its end sets the branch whatever has happened to it."""
    for own_dir in (repo.git_dir, *repo.git_dir.glob("worktrees/*")):
        for name in own_dir.glob("rebase-*/head-name"):
            if name.read_text(errors="surrogateescape").strip() == ref:
                link = own_dir / "gitdir"
                folder = Path(link.read_text().strip()).parent if link.exists() else repo.path
                raise _unfinished("rebase", folder)


def _unfinished(operation: str, folder: Path) -> LandingRefused:
    return LandingRefused(
        f"A {operation} is in progress in {folder}. {_SAFE} Finish or abort it, then resume."
    )
