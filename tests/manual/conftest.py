import shutil

import pytest
from manual.pages import ROOT
from support.repos import git, make_repo


@pytest.fixture
def clone(tmp_path):
    """The tracked files as they are now, committed or not."""
    for name in git(ROOT, "ls-files", "-z", "--", ":!tests", ":!docs").split("\0")[:-1]:
        (tmp_path / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / "clone" / name)
    repo = make_repo(tmp_path / "clone")
    git(repo, "add", "--all")
    git(repo, "commit", "-q", "-m", "Copy")
    return repo
