"""The user's repository. Nothing here touches their index, their files or HEAD."""

import os
import re
import stat
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from weakref import WeakValueDictionary

from graphlemon.domain.errors import Refusal, Unavailable
from graphlemon.repo import merging, staging
from graphlemon.repo.contents import FILE, SUBMODULE, Entry
from graphlemon.repo.git import INSTALL_HINT, GitError, call, run, split, threaded
from graphlemon.repo.merging import Merge as Merge
from graphlemon.repo.objects import Objects, check_path
from graphlemon.repo.signing import SigningFailed, user_commit

STATE_FOLDER = ".graphlemon"
_PATHS_PER_COMMAND = 500
_DIFF = (
    *("-c", "diff.suppressBlankEmpty=false", "-c", "core.attributesFile=/dev/null", "-c", "core.abbrev=12"),
    *("diff-tree", "-r", "--no-renames", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none"),
)
_MOST_FOUND = 128
_found: dict[object, "Repo"] = {}
_in_use: WeakValueDictionary[object, "Repo"] = WeakValueDictionary()
_in_use_lock = threading.Lock()


class NotARepository(Refusal):
    code = "NOT_A_REPOSITORY"


@dataclass(frozen=True)
class FileStat:
    path: str
    added: int  # Both are 0 for a binary file.
    removed: int


class Repo:
    def __init__(self, path: Path, own_dir: Path, git_dir: Path, algorithm: str) -> None:
        self.path = path  # The top level; for a bare repository, the repository itself.
        self.own_dir = own_dir  # Holds this checkout's HEAD and index.
        self.git_dir = git_dir  # Shared by all its worktrees.
        self.objects = Objects(own_dir, git_dir, algorithm)
        self.worktrees_lock = threading.Lock()  # Two `git worktree` commands trip over each other's files.
        self._artifacts_lock = threading.Lock()

    @classmethod
    async def open(cls, path: Path | str) -> "Repo":
        """The repository that holds `path`."""
        return _recall(path) or await threaded(find)(path)

    @classmethod
    async def init(cls, path: Path | str) -> "Repo":
        """Make a folder a repository whose first commit holds its files, less ignored ones and `.env*`."""
        return await threaded(_init)(Path(path).resolve())

    @threaded
    def branch(self) -> str | None:
        """The checked-out branch, even one with no commit yet. None if HEAD is detached."""
        return branch_of(self)

    @threaded
    def tip(self, branch: str) -> str | None:
        return self.objects.resolve(f"refs/heads/{branch}")

    @threaded
    def resolve(self, rev: str) -> str | None:
        return self.objects.resolve(rev)

    @threaded
    def empty_commit(self) -> str:
        """The base of a repository with no commit."""
        return self.objects.empty_commit()

    @threaded
    def head(self) -> str:
        """HEAD's commit, or the empty one if there is none yet."""
        return self.objects.head()

    @threaded
    def tree_of(self, commit: str) -> str:
        return self.objects.commit(commit).tree

    @threaded
    def files(self, commit: str) -> list[str]:
        return self.objects.changed(None, commit)

    @threaded
    def read(self, commit: str, path: str) -> bytes | None:
        entry = self.objects.file(self.objects.commit(commit).tree, path)
        return self.objects.read(entry.id) if entry and entry.mode != SUBMODULE else None

    @threaded
    def changed(self, old: str, new: str) -> list[str]:
        """A renamed file appears under both names."""
        return self.objects.changed(old, new)

    @threaded
    def diff(self, old: str, new: str, paths: Sequence[str] | None = None) -> str:
        if paths is None:
            return self._diff(old, new, "--patch").decode(errors="replace")
        names = sorted(set(paths))
        batches = (names[at : at + _PATHS_PER_COMMAND] for at in range(0, len(names), _PATHS_PER_COMMAND))
        return b"".join(self._diff(old, new, "--patch", "--", *each) for each in batches).decode(
            errors="replace"
        )

    @threaded
    def diffstat(self, old: str, new: str) -> list[FileStat]:
        output = os.fsdecode(self._diff(old, new, "--numstat", "-z"))
        rows = (item.split("\t", 2) for item in split(output))
        return [FileStat(path, int(a.strip("-") or 0), int(r.strip("-") or 0)) for a, r, path in rows]

    @threaded
    def overlay(self, onto: str, source: str, paths: Sequence[str], message: str) -> str:
        return self.objects.overlay(onto, source, paths, message)

    @threaded
    def with_files(self, onto: str, files: Mapping[str, bytes | None], message: str) -> str:
        return self._with_files(onto, files, message)

    @threaded
    def commit_tree(self, tree: str, parents: Sequence[str], message: str) -> str:
        self.objects.tree(tree)  # A commit of a tree that is not there would corrupt the repository.
        return self.objects.write_commit(tree, parents, message)

    @threaded
    def merge(self, ours: str, theirs: str, message: str, base: str | None = None) -> Merge:
        """Fast-forwards when it can. `base` forces the merge base."""
        return merging.merge(self.path, self.objects, ours, theirs, message, base)

    @threaded
    def is_ancestor(self, a: str, b: str) -> bool:
        return merging.is_ancestor(self.path, self.objects, a, b)

    @threaded
    def keep(self, ref: str, commit: str) -> None:
        self.objects.update_refs({ref: self.objects.commit(commit).id})

    @threaded
    def refs(self, prefix: str) -> dict[str, str]:
        """The ref named `prefix` and those below it, by full name."""
        return self._refs(prefix)

    @threaded
    def drop_refs(self, prefix: str) -> None:
        if refs := self._refs(prefix):
            self.objects.update_refs(dict.fromkeys(refs))

    @threaded
    def uncommitted(self) -> list[str]:
        """Staged, unstaged and untracked paths. A bare repository has none."""
        return [] if self.path == self.git_dir else staging.uncommitted(self.path)

    @threaded
    def ensure_state_folder(self) -> Path:
        return self._state_folder()

    @threaded
    def commit_artifacts(self, ref: str, files: Mapping[str, str], message: str) -> str:
        """Write each file under the state folder, and commit it, at that same path, on `ref`."""
        contents = {f"{STATE_FOLDER}/{name}": text.encode(errors="replace") for name, text in files.items()}
        with self._artifacts_lock:
            onto = self.objects.resolve(ref) or self.objects.empty_commit()
            commit = self._with_files(onto, contents, message)
            self._state_folder()
            for name, content in contents.items():
                path = self._unlinked(name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            self.objects.update_refs({ref: commit})
        return commit

    def _diff(self, old: str, new: str, *options: str) -> bytes:
        # Away from the checkout and its index, no attribute there can hide a file's lines from a review.
        env = {"GIT_DIR": str(self.git_dir), "GIT_INDEX_FILE": str(self.git_dir / "graphlemon-no-index")}
        trees = (self.objects.commit(rev).tree for rev in (old, new))
        return call(self.git_dir, *_DIFF, *trees, *options, env=env).stdout

    def _with_files(self, onto: str, files: Mapping[str, bytes | None], message: str) -> str:
        tree = self.objects.commit(onto).tree
        edits: dict[str, Entry | None] = dict.fromkeys(files)
        for path, content in files.items():
            check_path(path)
            if content is not None:
                old = self.objects.file(tree, path)
                mode = old.mode if old and old.mode.startswith("100") else FILE
                edits[path] = Entry(mode, self.objects.write("blob", content))
        return self.objects.edit(onto, edits, message)

    def _refs(self, prefix: str) -> dict[str, str]:
        listed = run(self.path, "for-each-ref", "--format=%(refname) %(objectname)", "--", prefix)
        return dict(row.split(" ") for row in listed.split("\n") if row)

    def _state_folder(self) -> Path:
        marker = self._unlinked(f"{STATE_FOLDER}/.gitignore")
        if not marker.exists() or not marker.stat().st_size:
            marker.parent.mkdir(exist_ok=True)
            marker.write_text("*\n")
        return marker.parent

    def _unlinked(self, name: str) -> Path:
        path = self.path / name
        if path.resolve() != path:
            raise Refusal(f"{path} leads through a symbolic link, so it is not written. Remove the link.")
        return path


def branch_of(repo: Repo) -> str | None:
    head = (repo.own_dir / "HEAD").read_text(errors="surrogateescape").removesuffix("\n")
    if head == "ref: refs/heads/.invalid":  # With reftable, the file is only a placeholder.
        head = "ref: " + run(repo.path, "symbolic-ref", "-q", "HEAD", ok=(0, 1))
    return head.removeprefix("ref: refs/heads/") if head.startswith("ref: refs/heads/") else None


def find(path: Path | str) -> Repo:
    """`Repo.open`, for code that is already in a thread."""
    if repo := _recall(path):
        return repo
    folder, identity = Path(path).resolve(), _identity(path)
    if not folder.is_dir():
        raise NotARepository(f"{folder} is not a folder. Give the path of a git repository.")
    repo = _linked(folder) or _discover(folder)
    if identity:
        if len(_found) >= _MOST_FOUND:
            _found.clear()
        _found[identity] = repo
    return repo


def _recall(path: Path | str) -> Repo | None:
    repo = _found.get(_identity(path))
    # A folder that has moved keeps its identity, if a link is left in its place.
    return repo if repo and repo.own_dir.exists() and os.path.realpath(path) == str(repo.path) else None


def _identity(path: Path | str) -> object:
    """None unless `path` is the top of a repository."""
    for marker in (f"{path}/.git", f"{path}/objects"):
        with suppress(OSError, ValueError):
            found = os.stat(marker)  # noqa: PTH116
            # A linked worktree's `.git` is a file, and may come to name another repository.
            return marker, found.st_dev, found.st_ino, stat.S_ISREG(found.st_mode) and found.st_mtime_ns
    return None


def _linked(folder: Path) -> Repo | None:
    """An ordinary linked worktree and its repository name each other, so git need only be asked of that."""
    with suppress(OSError, ValueError, NotARepository):
        own_dir = Path((folder / ".git").read_text().removeprefix("gitdir: ").removesuffix("\n"))
        git_dir = own_dir.parent.parent
        ordinary = own_dir.is_absolute() and not (own_dir / "config.worktree").exists()
        if ordinary and (own_dir / "gitdir").read_text() == f"{folder}/.git\n":
            main = find(git_dir.parent if git_dir.name == ".git" else git_dir)
            if own_dir.parent == main.git_dir / "worktrees":
                return _repo(folder, own_dir, main.git_dir, main.objects.algorithm)
    return None


def _discover(folder: Path) -> Repo:
    _check_version()
    asked = ("--is-bare-repository", "--show-object-format", "--git-dir", "--git-common-dir", "--show-cdup")
    try:
        answers = run(folder, "rev-parse", "--path-format=absolute", *asked).split("\n")
    except GitError as error:
        if "not a git repository" in error.stderr:
            raise NotARepository(
                f"{folder} is not in a git repository. Run `git init` there, or name another folder."
            ) from None
        raise NotARepository(f"git cannot open {folder}: {error.stderr}") from None
    bare, algorithm, own_dir, git_dir, *up = answers
    if bare == "false" and not up:
        raise NotARepository(f"{folder} is inside a git directory. Name the folder that holds the files.")
    top = (folder / up[0]).resolve() if up else Path(git_dir)
    return _repo(top, Path(own_dir), Path(git_dir), algorithm)


def _repo(path: Path, own_dir: Path, git_dir: Path, algorithm: str) -> Repo:
    """The same one for as long as anyone uses it, or its locks would keep nobody out."""
    key = path, own_dir, git_dir, algorithm
    with _in_use_lock:
        return _in_use.setdefault(key, Repo(*key))


@cache
def _check_version() -> None:
    version = run(Path("/"), "version")
    if [int(number) for number in re.findall(r"\d+", version)[:2]] < [2, 38]:
        raise Unavailable(f"This is {version}. {INSTALL_HINT}")


def _init(path: Path) -> Repo:
    path.mkdir(parents=True, exist_ok=True)
    if not (path / ".git").exists():
        branch = run(path, "config", "--default=main", "init.defaultBranch")
        run(path, "init", "-q", f"--initial-branch={branch}")
    repo = find(path)
    if repo.objects.resolve("HEAD"):
        return repo

    def is_secret(name: str) -> bool:
        return any(part.startswith(".env") for part in name.split("/"))

    edits = staging.find_edits(path, {}, repo.objects, repo.objects.write("tree", b""), is_secret)
    try:
        commit = user_commit(path, staging.stage(path, {}, edits), None, "Start the project")
    except SigningFailed as error:
        raise Unavailable(str(error)) from error
    run(path, "update-ref", "-m", "graphlemon: first commit", "HEAD", commit, "")
    return repo
