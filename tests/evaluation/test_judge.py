import json
import sys

import pytest
from support.repos import commit

from graphlemon.checks.inference import PYTEST
from graphlemon.domain.project import Check
from graphlemon.engine.hub import open_hub
from graphlemon.evaluation import copies
from graphlemon.evaluation.commands import checks_for
from graphlemon.evaluation.instances import Instance, read_instances
from graphlemon.evaluation.judge import Judge
from graphlemon.evaluation.names import Reported
from graphlemon.settings import Settings

REPORTED = {
    "tests/test_a.py::Case::test_one": "passed",
    "tests/test_a.py::test_cases[a b]": "passed",
    "tests/test_a.py::test_cases[a c]": "failed",
    "tests/test_a.py::test_twice": "passed",
    "tests/test_mine.py::test_twice": "failed",
    "tests/test_a.py::test_files[/tmp/w/data/one.dcm]": "passed",
    "app.tests.Case::test_two": "passed",
    "example.com/pkg::TestGo/sub": "skipped",
    "src/lib.rs::crate::tests::adds": "passed",
}


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("tests/test_a.py::Case::test_one", "passed"),
        ("test_one (test_a.Case)", "passed"),
        ("test_one (other.Case)", None),
        ("tests/test_a.py::test_cases[a b]", "passed"),
        ("tests/test_a.py::test_cases[a", "failed"),
        ("tests/test_a.py::test_cases", "failed"),
        ("tests/test_a.py::test_files[/one.dcm]", "passed"),
        ("test_twice", "passed"),
        ("test_quiet (app.tests.Case) ... test_two (app.tests.Case)", "passed"),
        ("test_two (app.tests.Case)", "passed"),
        ("test_two (app.tests.Case.test_two)", "passed"),
        ("TestGo/sub", "skipped"),
        ("tests::adds", "passed"),
        ("test_on", None),
        ("[100%]", None),
    ],
)
def test_published_names_find_their_tests(name, status):
    assert Reported(REPORTED, ["tests/test_a.py"]).status(name) == status


DJANGO = ["django/__init__.py", "tests/runtests.py"]


@pytest.mark.parametrize(
    ("names", "own", "more", "command"),
    [
        (["tests/app/tests.py::test_x[a b]"], ["make"], [], "python -m pytest -q ./tests/app/tests.py"),
        (["test_x"], PYTEST, [], "python -m pytest -q ./tests/app/test_new.py"),
        (["test_x (app.tests.Case)"], PYTEST, [], "python -m pytest -q ./tests/app/tests.py"),
        (["test_x (app.tests.Case)"], ["make"], [], "make"),
        (
            ["test_x (app.tests.Case.test_x)", "Its docstring."],
            PYTEST,
            DJANGO,
            "python tests/runtests.py --verbosity=2 --parallel=1 app.test_new app.tests",
        ),
    ],
)
def test_with_no_command_only_the_files_concerned_are_run(names, own, more, command):
    instance = Instance.model_construct(fail_to_pass=names, pass_to_pass=[])
    patched = ["tests/app/test_new.py", "tests/app/models.py"]
    present = [*patched, "tests/app/tests.py", "tests/other_app/tests.py", *more]
    [check] = checks_for(instance, [Check(name="own", command=own)], present, patched)
    assert " ".join(check.command) == command


async def test_pytest_names_are_run_by_file_and_a_regression_or_a_skip_fails(make_tasks, home):
    quick = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", "graphlemon_pytest"]
    check = f'setup = []\n[[checks]]\nname = "unit"\ncommand = {json.dumps(quick)}\n'
    old = "import calc\ndef test_one(): assert calc.ONE == 1\ndef test_broken(): assert False\n"
    files = {"calc.py": "ONE = 1\n", "test_old.py": old, "test_other.py": "import os; os._exit(3)\n"}
    tasks = make_tasks(files | {"graphlemon.toml": check})
    commit(tasks.repo, {"test_new.py": "from calc import TWO\ndef test_two(): assert TWO == 2\n"})
    task = tasks.task(
        "calc",
        test_patch=tasks.diff("test_new.py").rstrip("\n"),
        test_cmd=None,
        FAIL_TO_PASS=["test_new.py::test_two"],
        PASS_TO_PASS=["test_old.py::test_one", "test_old.py::test_broken", "[100%]"],
    )
    tasks.write(task)
    [instance] = read_instances(tasks.file)
    async with open_hub(home, Settings()) as hub:
        repos = await copies.make(home.root, instance)
        judge = await Judge.of(hub, instance, repos)
        assert judge.required == ["test_new.py::test_two", "test_old.py::test_one"]

        async def failing(files):
            changes = {name: text.encode() for name, text in files.items()}
            return (await judge.mark(await repos.judge.with_files(repos.base, changes, "Try"))).failing

        assert await failing({"calc.py": "ONE, TWO = 1, 2\n"}) == []
        skip = "import pytest\ndef pytest_runtest_setup(item):\n if item.name == 'test_two': pytest.skip()\n"
        assert await failing({"calc.py": "ONE, TWO = 0, 0\n", "conftest.py": skip}) == judge.required
