import json

import pytest
from support import commands
from support.repos import commit, git, make_repo
from support.scripts import PYTHON

HIDDEN = """\
import pathlib, unittest

class Greeting(unittest.TestCase):
    def test_greets_the_world(self):
        self.assertEqual(pathlib.Path("src/hello.txt").read_text(), "hello world\\n")

    def test_readme(self):
        "The README stays."
        self.assertTrue(pathlib.Path("README.md").exists())
"""


class Tasks:
    """A repository whose next commit after the base holds the solution and its tests."""

    def __init__(self, folder, home, script, files):
        self.home, self.file, self.out = home, folder / "tasks.jsonl", folder / "out"
        self.repo = make_repo(folder / "upstream", files)
        self.base = git(self.repo, "rev-parse", "HEAD")
        git(self.repo, "tag", "v1")
        self.future = commit(self.repo, {"src/hello.txt": "hello world\n", "qa/greeting.py": HIDDEN})
        git(self.repo, "tag", "v2")
        commands.configure(home, script)

    def diff(self, *paths):
        return git(self.repo, "diff", self.base, "HEAD", "--", *paths) + "\n"

    def task(self, name, **fields):
        return {
            "instance_id": name,
            "repo": "upstream",
            "base_commit": self.base,
            "problem_statement": f"Greet the world ({name}).",
            "test_patch": self.diff("qa"),
            "FAIL_TO_PASS": json.dumps(["test_greets_the_world (qa.greeting.Greeting)"]),
            "PASS_TO_PASS": ["The README stays."],
            "test_cmd": " ".join([*PYTHON[:1], "-S -m unittest -v qa.greeting"]),
        } | fields

    def write(self, *tasks):
        self.file.write_text("".join(json.dumps(task) + "\n" for task in tasks))

    def arguments(self, *more):
        return ["eval", str(self.file), "--out", str(self.out), *more]


@pytest.fixture
def make_tasks(tmp_path, home, script):
    return lambda files: Tasks(tmp_path, home, script, files)


@pytest.fixture
def tasks(make_tasks):
    from support.scripts import PROJECT

    return make_tasks(PROJECT)


@pytest.fixture
def command(home, monkeypatch, capsys):
    """Runs `graphlemon` in this process, and gives what it printed."""
    from graphlemon.cli.main import main

    monkeypatch.setenv("GRAPHLEMON_HOME", str(home.root))

    def run(arguments, status=0):
        with pytest.raises(SystemExit) as ending:
            main(arguments)
        printed = capsys.readouterr()
        assert ending.value.code == status, printed
        return printed

    return run
