import asyncio
import os
import shutil

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.repos import commit, git, make_repo, write

from graphlemon.domain.errors import Refusal, Unavailable
from graphlemon.repo import contents, sessions
from graphlemon.repo.git import GitError
from graphlemon.repo.git import git as run_git
from graphlemon.repo.landing import advance, landing_commit
from graphlemon.repo.repository import FileStat, Merge, NotARepository, Repo


async def test_open_finds_the_top_from_any_folder(repo):
    assert await Repo.open(repo.path / "src") is repo
    assert repo.git_dir == repo.path / ".git"


@pytest.mark.parametrize("name", ["missing", ".", "my project/.git"])
async def test_open_refuses_what_is_no_checkout(repo, tmp_path, name):
    with pytest.raises(NotARepository, match=str(tmp_path)):
        await Repo.open(tmp_path / name)


async def test_a_repository_made_again_at_one_path_is_read_afresh(repo, base):
    shutil.rmtree(repo.path / ".git")
    with pytest.raises(NotARepository):
        await Repo.open(repo.path)
    make_repo(repo.path, {"new": "x"})
    again = await Repo.open(repo.path)
    assert await again.files(await again.tip("main")) == ["new"]


async def test_a_repository_that_moved_and_left_a_link_is_found_where_it_is(repo, tmp_path):
    repo.path.rename(tmp_path / "moved")
    repo.path.symlink_to(tmp_path / "moved")
    assert await (await Repo.open(repo.path)).ensure_state_folder() == tmp_path / "moved/.graphlemon"


async def test_a_repository_keeps_its_locks_however_many_worktrees_are_opened(repo, tmp_path):
    for name in map(str, range(300)):
        own_dir = repo.git_dir / "worktrees" / name
        write(tmp_path / name, {".git": f"gitdir: {own_dir}\n"})
        write(own_dir, {"gitdir": f"{tmp_path / name}/.git\n"})
        await Repo.open(tmp_path / name)
    assert (await Repo.open(repo.path)).worktrees_lock is repo.worktrees_lock


async def test_the_versions_of_a_large_folder_are_not_all_kept_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(contents, "_MOST_ENTRIES", 1000)
    objects = (await Repo.open(make_repo(tmp_path / "large"))).objects
    file, empty = contents.Entry(contents.FILE, objects.write("blob", b"")), objects.write("tree", b"")
    trees = [objects.edited(empty, {f"{version}-{n}": file for n in range(400)}) for version in range(3)]
    first, _, last = map(objects.tree, trees)
    assert objects.tree(trees[2]) is last
    assert objects.tree(trees[0]) is not first and objects.tree(trees[0]) == first


async def test_a_bare_repository_has_nothing_uncommitted(tmp_path):
    git(tmp_path, "init", "-q", "--bare", "bare")
    assert await (await Repo.open(tmp_path / "bare")).uncommitted() == []


async def test_missing_git_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Unavailable, match=r"git 2\.38"):
        await Repo.open(tmp_path)


async def test_errors_name_the_command_and_the_cause(repo):
    with pytest.raises(GitError, match=r"git cat-file -p nothing.*Not a valid object"):
        await run_git(repo.path, "cat-file", "-p", "nothing")
    with pytest.raises(GitError, match="no such"):
        await repo.tree_of("1" * 40)


async def test_init_leaves_out_secrets_ignored_files_and_build_output(tmp_path):
    names = ["a.py", ".env", "sub/.env.local", "x.log", "node_modules/m/i.js"]
    write(tmp_path / "plain", {".gitignore": "*.log\n", **dict.fromkeys(names, "x")})
    repo = await Repo.init(tmp_path / "plain")
    assert await repo.files("main") == [".gitignore", "a.py"]
    assert git(repo.path, "status", "--porcelain", "-uno") == ""
    assert git(repo.path, "log", "--format=%an") == "graphlemon"
    await Repo.init(repo.path)
    assert git(repo.path, "rev-list", "--count", "HEAD") == "1"


async def test_fault_20_unborn_and_detached_heads(repo, base, tmp_path):
    new = await Repo.open(make_repo(tmp_path / "new"))
    assert (await new.branch(), await new.tip("main")) == ("main", None)
    assert await new.files(await new.empty_commit()) == []
    git(repo.path, "checkout", "-q", "--detach")
    assert (await repo.branch(), await repo.resolve("HEAD")) == (None, base)


async def test_resolve_follows_the_user_and_takes_any_text(repo, base):
    for rev in ["", "nope", "a\nHEAD", "--all", "HEAD@{u}", "HEAD:a.txt", "two words", "1" * 40]:
        assert await repo.resolve(rev) is None
    second = commit(repo.path, {"b.txt": "2"})
    git(repo.path, "gc", "-q")
    assert (await repo.tip("main"), await repo.resolve("main~1")) == (second, base)
    assert await repo.read("main", "b.txt") == b"2"
    assert [await repo.read(base, path) for path in ("src", "nope", "a.txt/x")] == [None] * 3


async def test_diffs_ignore_the_users_settings_and_take_paths_literally(repo, base, script, monkeypatch):
    new = await repo.with_files(base, {"*.txt": b"star\n", "b.txt": b"c\n", "é\t.bin": b"\0"}, "Edit")
    expected = await repo.diff(base, new)
    for key, value in [("noprefix", "true"), ("external", script("external", "exit 1")), ("context", "0")]:
        git(repo.path, "config", f"diff.{key}", value)
    git(repo.path, "config", "color.ui", "always")
    commit(repo.path, {".gitattributes": "*.txt -diff\n"})
    monkeypatch.setenv("GIT_DIR", "/nowhere")
    assert await repo.diff(base, new) == expected
    assert "+c\n" in expected
    assert "+star" in (only := await repo.diff(base, new, ["*.txt"])) and "b.txt" not in only
    assert await repo.diff(base, new, []) == ""
    stats = [FileStat("*.txt", 1, 0), FileStat("b.txt", 1, 1), FileStat("é\t.bin", 0, 0)]
    assert await repo.diffstat(base, new) == stats


def test_edits_and_changes_agree_with_git(tmp_path):
    path = make_repo(tmp_path / "edits")
    name = st.sampled_from(["a", "a.b", "a-", "a0", "é", "b c"])
    paths = st.lists(name, min_size=1, max_size=3).map("/".join)
    trees = st.dictionaries(paths, st.sampled_from([b"1", b"2"]), max_size=6).filter(
        lambda files: not any(b.startswith(f"{a}/") for a in files for b in files)
    )

    async def check(before, after):
        repo = await Repo.open(path)
        empty = await repo.empty_commit()
        old, new = [await repo.with_files(empty, files, "Set") for files in (before, after)]
        assert await repo.files(new) == sorted(after)
        changed = await repo.changed(old, new)
        listed = git(path, "diff-tree", "-r", "-z", "--name-only", old, new).split("\0")[:-1]
        assert changed == sorted(listed)
        assert await repo.tree_of(await repo.overlay(old, new, changed, "Lay")) == await repo.tree_of(new)

    settings(max_examples=60)(given(trees, trees)(lambda before, after: asyncio.run(check(before, after))))()
    git(path, "fsck", "--strict")


async def test_internal_commits_repeat_and_keep_modes(repo, base):
    (repo.path / "b.txt").chmod(0o755)
    start = commit(repo.path, {"b.txt": "run"})
    made = await repo.with_files(start, {"b.txt": b"x"}, "Odd \0 \udc80 message")
    assert made == await repo.with_files(start, {"b.txt": b"x"}, "Odd \0 \udc80 message")
    assert git(repo.path, "ls-tree", made, "b.txt").startswith("100755")
    assert await repo.overlay(start, base, ["a.txt", "absent"], "Nothing") == start
    git(repo.path, "fsck", "--strict")


@pytest.mark.parametrize("path", ["../x", "/x", ".git/config", "a/.GIT/x", "a//b", ""])
async def test_paths_outside_the_tree_are_refused(repo, base, path):
    with pytest.raises(Refusal):
        await repo.with_files(base, {path: b"x"}, "Bad")
    with pytest.raises(Refusal):
        await repo.commit_artifacts("refs/graphlemon/art", {path: "x"}, "Bad")


async def test_fault_04_merges_follow_renames_and_name_conflicts(repo, base):
    text = await repo.read(base, "a.txt")
    renamed = await repo.with_files(base, {"a.txt": None, "c.txt": text}, "Rename")
    edited = await repo.with_files(base, {"a.txt": text.replace(b"one", b"ONE")}, "Edit")
    clashing = await repo.with_files(base, {"a.txt": text.replace(b"one", b"1")}, "Clash")
    git(repo.path, "config", "merge.renames", "false")
    merged = await repo.merge(renamed, edited, "Merge")
    assert merged.conflicts == [] and (await repo.read(merged.commit, "c.txt")).startswith(b"ONE")
    assert await repo.is_ancestor(base, merged.commit) and not await repo.is_ancestor(merged.commit, base)
    assert await repo.merge(base, merged.commit, "Forward") == Merge(merged.commit)
    assert await repo.merge(merged.commit, base, "Behind") == Merge(merged.commit)
    conflicted = await repo.merge(edited, clashing, "Merge")
    assert conflicted.conflicts == ["a.txt"] and b"<<<<<<<" in await repo.read(conflicted.commit, "a.txt")


async def test_a_forced_base_does_not_bring_back_what_the_user_dropped(repo, base):
    dropped = await repo.with_files(base, {"dropped": b"x"}, "Later reset away")
    work = await repo.with_files(dropped, {"work": b"y"}, "Work")
    merged = await repo.merge(base, work, "Merge", base=dropped)
    assert await repo.changed(base, merged.commit) == ["work"]
    assert git(repo.path, "rev-parse", f"{merged.commit}^@").split() == [base, work]


async def test_refs_go_by_whole_segments_and_outlast_a_stale_lock(repo, base):
    await asyncio.gather(*(repo.keep(f"refs/graphlemon/t{n}/x", base) for n in range(12)))
    with pytest.raises(GitError):
        await repo.keep("refs/graphlemon/bad name", base)
    await repo.drop_refs("refs/graphlemon/t1")
    assert len(await repo.refs("refs/graphlemon/")) == 11
    (repo.git_dir / "refs/graphlemon/t2/y.lock").touch()
    await repo.keep("refs/graphlemon/t2/y", base)
    assert await repo.refs("refs/graphlemon/t2/y") == {"refs/graphlemon/t2/y": base}


async def test_fault_01_artifacts_and_status_leave_the_checkout_alone(repo):
    write(repo.path, {"a.txt": "staged", "b.txt": "unstaged", "new/c.txt": "untracked"})
    git(repo.path, "add", "a.txt")
    git(repo.path, "config", "status.showUntrackedFiles", "no")
    index = (repo.git_dir / "index").read_bytes()
    ref = "refs/graphlemon/artifacts"
    await asyncio.gather(*(repo.commit_artifacts(ref, {f"t/{n}.md": "é"}, "Save") for n in range(5)))
    assert await repo.files(ref) == [f".graphlemon/t/{n}.md" for n in range(5)]
    assert (await repo.ensure_state_folder() / "t/0.md").read_text() == "é"
    assert await repo.uncommitted() == ["a.txt", "b.txt", "new/c.txt"]
    assert (repo.git_dir / "index").read_bytes() == index


async def test_artifacts_are_not_written_through_a_link(repo, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (repo.path / ".graphlemon").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(Refusal, match="symbolic link"):
        await repo.commit_artifacts("refs/graphlemon/artifacts", {"a.md": "x"}, "Save")
    assert not list((tmp_path / "elsewhere").iterdir())


async def test_no_hook_or_monitor_runs(repo, base, pool, script, tmp_path):
    spy = script("spy", f"touch {tmp_path}/ran")
    for hook in ("post-checkout", "post-merge", "pre-commit", "reference-transaction", "post-index-change"):
        (repo.git_dir / "hooks" / hook).symlink_to(spy)
    git(repo.path, "config", "core.fsmonitor", spy)
    worktree = await pool.acquire(repo, base, "work", "lane")
    write(worktree.path, {"new": "x"})
    landing = await landing_commit(repo, await worktree.snapshot("refs/graphlemon/s", "Work"), base, "Land")
    assert await advance(repo, "main", base, landing) and await repo.uncommitted() == []
    assert not (tmp_path / "ran").exists()


async def test_sha256_repositories_work(tmp_path, pool):
    git(tmp_path, "init", "-q", "--object-format=sha256", "wide")
    repo = await Repo.open(make_repo(tmp_path / "wide", {"a": "1"}))
    worktree = await pool.acquire(repo, "HEAD", "work", "lane")
    write(worktree.path, {"d/b": "2"})
    assert await repo.files(await worktree.snapshot("refs/graphlemon/s", "Work")) == ["a", "d/b"]
    git(repo.path, "fsck", "--strict")


def readers_of(repo):
    found = []
    for child in psutil.Process().children():
        try:
            found += [child] * (child.environ().get("GIT_DIR") == str(repo.git_dir))
        except psutil.Error:
            continue
    return found


async def test_a_reader_is_replaced_if_it_dies_and_ends_when_idle(repo, base, monkeypatch):
    for reader in readers_of(repo):
        os.kill(reader.pid, 9)
    monkeypatch.setattr(sessions, "IDLE_SECONDS", 0.02)
    assert await repo.tip("main") == base
    while readers_of(repo):
        await asyncio.sleep(0.02)
    assert await repo.tip("main") == base
