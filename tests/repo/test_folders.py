import shutil

import pytest
from support.repos import commit, git, write

from graphlemon.domain.errors import Refusal
from graphlemon.repo import folders
from graphlemon.repo.repository import Repo
from graphlemon.repo.staging import uncommitted

REF = "refs/graphlemon/attempts/1"


@pytest.fixture
async def lane(repo, base, tmp_path):
    await folders.add_worktree(repo, tmp_path / "lanes/one", "lane/one", base)
    return tmp_path / "lanes/one"


async def test_a_snapshot_leaves_head_and_index_alone(repo, base):
    assert await folders.snapshot_folder(repo, repo.path, REF, "Work") == base
    write(repo.path, {"a.txt": "staged", "b.txt": None, "src/new": "x", "__pycache__/x": "x"})
    git(repo.path, "add", "a.txt")
    index = (repo.git_dir / "index").read_bytes()
    snapshot = await folders.snapshot_folder(repo, repo.path / "src", REF, "Work")
    assert await repo.changed(base, snapshot) == ["a.txt", "b.txt", "src/new"]
    assert (repo.git_dir / "index").read_bytes() == index and await repo.resolve("HEAD") == base


async def test_a_snapshot_lacks_nothing_that_is_committed_as_it_begins(repo, base, script, monkeypatch):
    write(repo.path, {"a.txt": "committed", "new": "x"})
    real = shutil.which("git")
    commits = f'{real} -C "$2" commit -qam Meanwhile >/dev/null'
    wrapper = script("git", f'case "$*" in *" status "*) {commits};; esac; exec {real} "$@"')
    monkeypatch.setenv("PATH", str(wrapper.parent), prepend=":")
    snapshot = await folders.snapshot_folder(repo, repo.path, REF)
    assert await repo.changed(base, snapshot) == ["a.txt", "new"]
    assert await repo.changed("HEAD", snapshot) == ["new"]


@pytest.mark.parametrize("command", ["add .", "commit -qam x", "checkout -qb other", "checkout -q --detach"])
async def test_fault_05_the_boundary_sees_git_writes_and_not_edits(lane, command):
    before = folders.boundary(lane)
    write(lane, {"a.txt": "edited"})
    git(lane, "status")
    assert folders.boundary(lane) == folders.Boundary.model_validate_json(before.model_dump_json())
    git(lane, *command.split())
    assert folders.boundary(lane) != before


async def test_code_is_brought_only_into_a_clean_linked_worktree(repo, base, lane):
    dependency = await repo.with_files(base, {"dep": b"x"}, "Dependency")
    assert await folders.bring(repo, repo.path, base) and not await folders.bring(repo, repo.path, dependency)
    write(lane, {"mine": "x"})
    assert uncommitted(lane) == ["mine"] and not await folders.bring(repo, lane, dependency)
    commit(lane, {"mine": "x"})
    assert not await folders.bring(repo, lane, await repo.with_files(base, {"mine": b"y"}, "Clash"))
    assert await folders.bring(repo, lane, dependency)
    assert (lane / "dep").exists() and uncommitted(lane) == []
    assert await repo.is_ancestor(dependency, "lane/one") and await repo.tip("main") == base


async def test_unmerged_goes_by_patch(repo, lane):
    picked, left = commit(lane, {"one": "1"}), commit(lane, {"two": "2"})
    commit(repo.path, {"other": "x"})
    git(repo.path, "cherry-pick", picked)
    assert await folders.unmerged(repo, "lane/one") == [left] and await folders.unmerged(repo, "gone") == []


async def test_adding_and_removing_can_be_repeated(repo, base, lane):
    await folders.add_worktree(repo, lane, "lane/one", base)
    shutil.rmtree(lane)
    await folders.add_worktree(repo, lane, "lane/one", base)
    write(lane, {"junk": "x"})
    for _ in range(2):
        await folders.remove_worktree(repo, lane, "lane/one")
    assert not lane.exists() and await repo.tip("lane/one") is None
    assert len(git(repo.path, "worktree", "list").splitlines()) == 1


async def test_other_folders_and_branches_are_safe(repo, base, lane, tmp_path):
    tip = commit(lane, {"work": "x"})
    for path, branch in [("x", "lane/one"), ("x", "bad..name"), ("x", "-f"), ("lanes", "fine")]:
        with pytest.raises(Refusal):
            await folders.add_worktree(repo, tmp_path / path, branch, base)
    await folders.remove_worktree(repo, repo.path, "absent")
    assert (repo.path / "a.txt").exists() and await repo.tip("lane/one") == tip
    assert await repo.tip("fine") is None


async def test_a_linked_worktree_is_opened_as_git_sees_it(repo, lane, tmp_path):
    git(repo.path, "clone", "-q", "--bare", ".", tmp_path / "bare.git")
    git(tmp_path / "bare.git", "worktree", "add", "-q", "--detach", tmp_path / "of bare")
    shutil.copytree(lane, tmp_path / "copied")
    for folder in (lane, tmp_path / "of bare", tmp_path / "copied"):
        found = await Repo.open(folder)
        asked = ("--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir")
        assert f"{found.path}\n{found.own_dir}\n{found.git_dir}" == git(folder, "rev-parse", *asked)
