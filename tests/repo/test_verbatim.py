"""A snapshot that is made without git's help must be the one that git would have made."""

import random

import pytest
from support.repos import commit, git, make_repo, write

from graphlemon.repo import verbatim
from graphlemon.repo.folders import snapshot_folder
from graphlemon.repo.leftovers import remove
from graphlemon.repo.repository import Repo

REF = "refs/graphlemon/test"
SHOUT = "*.py filter=shout\n"


async def same_as_git(repo):
    ours = await repo.tree_of(await snapshot_folder(repo, repo.path, REF))
    git(repo.path, "add", "--all")
    assert ours == git(repo.path, "write-tree")
    git(repo.path, "fsck", "--strict")
    return ours


async def test_plain_files_are_stored_and_doubtful_ones_are_left_to_git(repo, base):
    write(repo.path, {"new/plain": "x\n", "crlf": "x\r\n", "café": "x", "GIT~1": "x", "run": "x"})
    (repo.path / "run").chmod(0o755)
    (repo.path / "link").symlink_to("a.txt")
    tree = await repo.tree_of(base)

    stored = verbatim.entries(repo.path, repo.objects, tree, ["new/plain"])
    assert git(repo.path, "cat-file", "blob", stored["new/plain"].id) == "x"
    for doubtful in ("crlf", "café", "GIT~1", "run", "link", ".gitignore"):
        assert verbatim.entries(repo.path, repo.objects, tree, ["new/plain", doubtful]) is None


@pytest.mark.parametrize("where", ["top", "folder", "ignored", "info", "user", "setting", "quoted"])
async def test_a_filter_is_applied_wherever_it_is_asked_for(repo, tmp_path, monkeypatch, where):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    git(repo.path, "config", "filter.shout.clean", "tr a-z A-Z")
    match where:
        case "top" | "folder":
            commit(repo.path, {".gitattributes" if where == "top" else "src/.gitattributes": SHOUT})
        case "ignored":
            write(repo.path, {".git/info/exclude": ".gitattributes\n", "src/.gitattributes": SHOUT})
        case "info":
            write(repo.git_dir, {"info/attributes": SHOUT})
        case "quoted":
            write(repo.git_dir, {"info/attributes": '"*.py"filter=shout\n'})
        case "user":
            write(tmp_path, {"config/git/attributes": SHOUT})
        case "setting":
            write(tmp_path, {"elsewhere": SHOUT})
            git(repo.path, "config", "core.attributesFile", tmp_path / "elsewhere")
    write(repo.path, {"src/app.py": "quiet\n"})

    assert git(repo.path, "show", f"{await same_as_git(repo)}:src/app.py") == "QUIET"


@pytest.mark.parametrize("seed", range(4))
async def test_any_edits_give_the_tree_that_git_gives(tmp_path, seed):
    chance = random.Random(seed)
    path = make_repo(tmp_path / "repo", {".gitattributes": "* text=auto\n", "a": "a\n", "b/c": "c\n"})
    git(path, "config", "core.fileMode", str(bool(seed % 2)))
    repo = await Repo.open(path)
    for turn in range(12):
        for _ in range(chance.randint(1, 3)):
            file = path / chance.choice(["a", "a/c", "b", "b/c", "b/d e", "b.x", "b/f/g"])
            for above in file.relative_to(path).parents:
                if (path / above).is_symlink() or (path / above).is_file():
                    (path / above).unlink()
            remove(file)
            file.parent.mkdir(parents=True, exist_ok=True)
            if (roll := chance.random()) < 0.1:
                file.symlink_to("nowhere")
            elif roll < 0.8:
                file.write_bytes(b"%d\r\n" % turn if roll < 0.2 else b"%d\n" % turn)
                file.chmod(0o755 if roll > 0.7 else 0o644)
        await same_as_git(repo)
        git(path, "commit", "-q", "--allow-empty", "-m", "Next")
