import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.repos import make_repo

from graphlemon.domain.paths import Owned, is_inside, overlap, strays

names = st.text("ab.", min_size=1, max_size=3).filter(lambda name: name.strip("."))
globs = st.lists(st.sampled_from(["a", "b", "*", "?", "[ab]", "[!a]"]), min_size=1, max_size=3).map("".join)
files = st.lists(names, min_size=1, max_size=4).map("/".join)
entries = st.lists(names | globs | st.just("**"), min_size=1, max_size=3).map("/".join)


@given(entries, entries, st.lists(files, min_size=20, max_size=20))
def test_entries_that_own_one_file_overlap(a, b, candidates):
    shared = any(path in Owned([a]) and path in Owned([b]) for path in candidates)
    assert bool(overlap([a], [b])) == bool(overlap([b], [a]))
    assert overlap([a], [b]) or not shared


@given(entries, files, names)
def test_an_entry_owns_all_below_what_it_owns(entry, path, name):
    assert f"{path}/{name}" in Owned([entry]) or path not in Owned([entry])


@given(files, files)
def test_plain_paths_overlap_only_by_whole_segments(a, b):
    assert bool(overlap([a], [b])) == (f"{a}/".startswith(f"{b}/") or f"{b}/".startswith(f"{a}/"))


@pytest.mark.parametrize(
    ("a", "b", "clash"),
    [
        ("src/a", "src/ab", False),
        ("src/*.py", "./src/a.py", True),
        ("src/*.py", "src/*.js", False),
        ("src/a*", "src/*b", True),
        ("a/*", "b/*", False),
        ("src/", "src/*", True),
        ("[a-c].py", "[d-f].py", False),
        (".", "anything", True),
    ],
)
def test_overlap(a, b, clash):
    assert bool(overlap([a], [b])) == clash


@pytest.mark.parametrize(
    "glob", ["*.py", "src/*.py", "**/*.py", "src/**/b.py", "src/?.py", "[!s]*.py", "app/[id].tsx"]
)
def test_globs_match_what_gits_do(tmp_path, glob):
    paths = ["a.py", "src/a.py", "src/b.py", "src/x/b.py", "src/é b.py", "app/[id].tsx", "app/i.tsx"]
    repo = make_repo(tmp_path, dict.fromkeys(paths, ""))
    listed = subprocess.check_output(["git", "ls-files", "-z", f":(glob){glob}"], cwd=repo, text=True)
    assert {path for path in paths if path in Owned([glob])} == set(listed.split("\0")[:-1])


def test_a_manifests_owner_owns_its_lock_file():
    changed = ["web/package-lock.json", "package-lock.json", "web/package.json"]
    assert strays(["web/package.json"], changed) == ["package-lock.json"]


@pytest.mark.parametrize("path", ["", "/etc", "../x", "a/../../x", ".git/hooks", "a\0"])
def test_paths_outside_the_tree(path):
    assert not is_inside(path)
