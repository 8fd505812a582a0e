"""Listing part of a commit, at a cost that does not grow with the rest of the repository."""

from collections.abc import Sequence

from graphlemon.domain.paths import Owned, stem
from graphlemon.repo.git import threaded
from graphlemon.repo.repository import Repo


@threaded
def files_under(repo: Repo, commit: str, entries: Sequence[str]) -> list[str]:
    """The commit's files that these entries own."""
    objects = repo.objects
    tree, found = objects.commit(commit).tree, set()
    for start in {"/".join(stem(entry)) for entry in entries}:
        if objects.file(tree, start):
            found.add(start)
        below = objects.below(objects.entry(tree, start)) if start else objects.root(commit)
        found.update(path for path, _, _ in objects.changes({}, below, start and f"{start}/"))
    return Owned(entries).among(sorted(found))


@threaded
def absent_from(repo: Repo, commit: str, files: Sequence[str]) -> set[str]:
    tree = repo.objects.commit(commit).tree
    return {path for path in files if not repo.objects.file(tree, path)}
