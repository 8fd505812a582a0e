import pytest
from support.repos import make_repo

from graphlemon.engine.proof.files import files_under
from graphlemon.repo.repository import Repo

FILES = ["a.py", "app/[id].tsx", "src/a.py", "src/ab.txt", "src/x/b.py"]


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ([], []),
        (["."], FILES),
        (["./src/x/", "src/a.py", "src/a", "a.py/below", "../a.py"], ["src/a.py", "src/x/b.py"]),
        (["src/*.py", "app/[id].tsx"], ["app/[id].tsx", "src/a.py"]),
        (["**/b.py", "src/x"], ["src/x/b.py"]),
    ],
)
async def test_only_the_owned_files_are_listed(tmp_path, entries, expected):
    repo = await Repo.open(make_repo(tmp_path, dict.fromkeys(FILES, "")))
    assert await files_under(repo, "HEAD", entries) == expected
