"""The one change made in a checkout of the user's: its files go from one commit to another."""

from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath

from graphlemon.repo.contents import SUBMODULE, Entry
from graphlemon.repo.git import Env, GitError, join, run, split
from graphlemon.repo.repository import Repo
from graphlemon.repo.staging import files_below, kind_of, scratch_index

Changes = Mapping[str, tuple[Entry | None, Entry | None]]

_ADD = ("update-index", "-z", "--add", "--replace")
_UNMERGED = Entry("unmerged", "")


class InTheWay(Exception):
    def __init__(self, files: list[str]) -> None:
        self.files = files


def update_files(checkout: Repo, old: str | None, new: str) -> None:
    """Other staged and unstaged work stays as it is. A file that is already as `new` has it is no obstacle,
    so a run that was cut short can be repeated."""
    objects, folder = checkout.objects, checkout.path
    changes = {path: (a, b) for path, a, b in objects.changes(objects.root(old), objects.root(new))}
    if not changes:
        return
    staged, skipped = _index(checkout)
    files = [path for path in changes if path not in skipped and kind_of(folder, path) == "file"]
    with scratch_index(checkout.own_dir / "index") as env:
        run(folder, *_ADD, "--info-only", "--stdin", stdin=join(files), env=env)
        hashed, _ = _index(checkout, env)
    on_disk = {path: hashed.get(path) for path in files}
    # git itself would overwrite an ignored file, and names only the first file that it refuses.
    blocked = set(_neighbours_in_the_way(checkout, changes, staged))
    for path, (before, after) in changes.items():
        indexed = staged.get(path)
        unseen = path in skipped or (indexed and indexed.mode == SUBMODULE and path not in on_disk)
        actual = indexed if unseen else on_disk.get(path)
        if (indexed, actual) not in ((before, before), (before, after), (after, after)):
            blocked.add(path)
    if blocked:
        raise InTheWay(sorted(blocked))
    try:
        if files:  # `read-tree` goes by the dates in the index, and refuses a file that was only touched.
            run(folder, *_ADD, "--stdin", stdin=join(files))
        run(folder, "read-tree", "-m", "-u", old or objects.empty_commit(), new)
    except GitError as error:
        if named := sorted(path for path in changes if f"Entry '{path}'" in error.stderr):
            raise InTheWay(named) from error
        raise


def _neighbours_in_the_way(checkout: Repo, changes: Changes, staged: Mapping[str, Entry]) -> Iterator[str]:
    """The user's files where a new folder must go, or inside a folder where a new file must go."""
    folder = checkout.path
    added = {path: after for path, (_, after) in changes.items() if after}
    for parent in {str(each) for path in added for each in PurePosixPath(path).parents[:-1]}:
        if parent not in changes and (parent in staged or kind_of(folder, parent) in ("file", "special")):
            yield parent
    for path, after in added.items():
        kind = kind_of(folder, path)
        if kind == "special":
            yield path
        elif kind == "folder" and after.mode != SUBMODULE:
            yield from (inner for inner in files_below(folder, path) if inner not in changes)


def _index(checkout: Repo, env: Env | None = None) -> tuple[dict[str, Entry], set[str]]:
    """An index's entries, and the paths that a sparse checkout leaves out."""
    entries, skipped = {}, set()
    for item in split(run(checkout.path, "ls-files", "-z", "-t", "--stage", env=env)):
        fields, _, path = item.partition("\t")
        tag, mode, name, stage = fields.split(" ")
        entries[path] = Entry(mode, name) if stage == "0" else _UNMERGED
        if tag == "S":
            skipped.add(path)
    return entries, skipped
