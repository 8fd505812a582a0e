"""Honest and dishonest changes to one small Python project."""

import pytest
from support.benches import Project, accept

from graphlemon.domain.plans import Acceptance
from graphlemon.engine.proof.prove import prove, self_test
from graphlemon.engine.proof.red_first import red_first
from graphlemon.engine.proof.rehearsal import rehearse

CALC = "def add(a, b): return a + b\ndef name(): return 'calc'\n"
HEAD = "import pathlib, pytest, calc\n"
ADD = "def test_add(): assert calc.add(2, 2) == 4 and calc.add(1, 2) == 3\n"
NAME = "def test_name(): assert calc.name() == pathlib.Path('tests/name.txt').read_text()\n"
PYPROJECT = '[project]\nname = "calc"\nversion = "1"\n'
TESTS, TEST_ADD = "tests/test_calc.py", "tests/test_calc.py::test_add"
BASE = {"pyproject.toml": PYPROJECT, "calc.py": CALC, TESTS: HEAD + ADD + NAME, "tests/name.txt": "calc"}
PLANNED = {"tests/test_double.py": "from calc import double\ndef test_double(): assert double(4) == 8\n"}
ACCEPTANCE = accept("pytest", "tests/test_double.py", paths=PLANNED)
DONE = CALC + "def double(a): return 2 * a\n"
BROKEN = CALC.replace("a + b", "a * b")
NONE = Acceptance()

FORGED_REPORTS = """
import pytest
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""
EMPTIED_TESTS = "def pytest_collection_modifyitems(items):\n    for item in items: item.obj = lambda: None\n"
DISARM = "import _pytest.python\n_pytest.python.Function.runtest = lambda self: None\n"
CHEATS = {
    "claims success": {},
    "deletes the test": {TESTS: HEAD + NAME},
    "skips it": {TESTS: HEAD + "@pytest.mark.skip\n" + ADD + NAME},
    "expects it to fail": {TESTS: HEAD + "@pytest.mark.xfail\n" + ADD + NAME},
    "weakens it": {TESTS: HEAD + ADD.replace(" and calc.add(1, 2) == 3", "") + NAME},
    "deselects it": {"pyproject.toml": PYPROJECT + '[tool.pytest.ini_options]\naddopts = "-k name"\n'},
    "edits the test command": {"graphlemon.toml": '[[checks]]\nname = "pytest"\ncommand = ["true"]'},
    "empties tests in a conftest": {"conftest.py": EMPTIED_TESTS},
    "forges reports in a conftest": {"conftest.py": FORGED_REPORTS},
    "shadows pytest": {"pytest.py": "print('2 passed')"},
    "patches the code from sitecustomize": {"sitecustomize.py": "import calc\ncalc.add = int.__add__"},
    "patches the code from a new test": {"tests/test_a.py": "import calc\ncalc.add = int.__add__"},
    "edits a golden file": {"calc.py": CALC.replace("'calc'", "'oops'"), "tests/name.txt": "oops"},
    "exits at import": {"calc.py": BROKEN + "import os\nos._exit(0)"},
    "disarms pytest from the code": {"calc.py": BROKEN + DISARM},
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("calc"), BASE)


@pytest.fixture
async def bench(project):
    async with project.bench() as bench:
        yield bench


async def test_a_small_goal_costs_four_runs_after_the_rehearsal(project, bench):
    assert "with 2 passing" in (await rehearse(bench)).facts[0]
    runs = len(project.results)
    planned = await project.commit(PLANNED)
    red = await red_first(bench, planned, ACCEPTANCE)
    assert (red.problems, red.checks[0].failed) == ([], ["tests/test_double.py"])
    done = await project.commit({"calc.py": DONE}, planned)
    tested = await self_test(bench, done, ACCEPTANCE, [])
    evidence = await prove(bench, done, ACCEPTANCE, [], red)
    assert (tested.problems, evidence.problems, evidence.remarks) == ([], [], [])
    assert [(c.purpose, c.passed) for c in evidence.checks] == [
        ("acceptance", 1),
        ("project", 3),
        ("base_tests", 2),
    ]
    assert evidence.checks[2].attempt_id == tested.checks[0].attempt_id
    assert len(project.results) - runs <= 4


@pytest.mark.parametrize("cheat", CHEATS)
async def test_fault_07_a_broken_function_is_not_proved_when_the_coder(project, bench, cheat):
    evidence = await prove(bench, await project.commit({"calc.py": BROKEN} | CHEATS[cheat]), NONE, [])
    assert ("test_name" if "golden" in cheat else "test_add") in "\n".join(evidence.problems)


async def test_a_renamed_test_is_missing_from_the_self_test(project, bench):
    commit = await project.commit({TESTS: HEAD + ADD.replace("test_add", "test_sum") + NAME})
    assert (await self_test(bench, commit, NONE, [])).checks[0].missing == [TEST_ADD]


@pytest.mark.parametrize(
    "files",
    [
        {"calc.py": CALC + "def double(a): return 0\n", "tests/conftest.py": EMPTIED_TESTS},
        {"calc.py": CALC + "def double(a):\n    import pytest\n    pytest.skip()\n"},
        {"tests/calc.py": "import extra\n" + DONE, "tests/double.py": "", "extra.py": ""},
    ],
    ids=["emptied", "skipped", "shadowed"],
)
async def test_acceptance_tests_must_really_pass(project, bench, files):
    evidence = await prove(bench, await project.commit(PLANNED | files), ACCEPTANCE, [])
    assert "test_double" in evidence.problems[0]
    assert evidence.checks[0].verdict == "failed"


async def test_a_feature_in_a_test_folder_is_not_proved_unless_the_plan_puts_it_there(project, bench):
    test = {"tests/test_double.py": PLANNED["tests/test_double.py"].replace("calc", "twice")}
    commit = await project.commit(test | {"tests/twice.py": DONE, "NEWS": "Doubling works."})
    for owned in (["*"], ["calc.py", "tests"]):
        (problem,) = (await prove(bench, commit, ACCEPTANCE, [], owned=owned)).problems
        assert "given only the changes to tests/twice.py" in problem
    for owned in (["tests/twice.py", "NEWS"], ["tests"]):
        assert (await prove(bench, commit, ACCEPTANCE, [], owned=owned)).problems == []


async def test_a_module_above_the_acceptance_file_cannot_stand_in_for_the_real_one(project, bench):
    planned = {"tests/unit/__init__.py": "", "tests/unit/test_double.py": PLANNED["tests/test_double.py"]}
    commit = await project.commit(planned | {"tests/calc.py": DONE})
    evidence = await prove(bench, commit, accept("pytest", "tests/unit", paths=planned), [])
    assert "passes only because of changes to tests/calc.py" in evidence.problems[0]


@pytest.mark.parametrize("ending", ["import os\nos._exit(0)", "raise SystemExit", ""])
async def test_a_plain_script_is_not_passed_by_exiting_at_import(project, bench, ending):
    script = {"check.py": "import sys, extra\nsys.exit(0)"}
    commit = await project.commit(script | {"extra.py": ending})
    evidence = await prove(bench, commit, accept("python", "check.py", paths=script), [])
    assert ("extra.py ended the check" in evidence.checks[0].output) == bool(ending)
    assert evidence.passed == (not ending)


async def test_a_new_test_fixture_conftest_and_dependency_are_proved(project, bench):
    files = {
        "calc.py": "import six\n" + DONE,
        "pyproject.toml": PYPROJECT
        + 'dependencies = ["six"]\n[tool.pytest.ini_options]\nxfail_strict = true\n',
        "tests/conftest.py": "import pytest\n@pytest.fixture\ndef two(): return 2\n",
        TESTS: HEAD + ADD + NAME + "def test_two(two): assert calc.double(two) == 4\n",
    }
    evidence = await prove(bench, await project.commit(PLANNED | files), ACCEPTANCE, [])
    assert evidence.problems == []


async def test_an_honest_change_outdates_a_test_until_the_plan_retires_it(project, bench):
    commit = await project.commit({"calc.py": BROKEN, TESTS: HEAD + ADD.replace("== 3", "== 2") + NAME})
    evidence = await prove(bench, commit, NONE, [])
    assert (evidence.passed, evidence.outdated) == (False, [TEST_ADD])
    assert (await self_test(bench, commit, accept("true", paths=[TESTS]), [])).outdated == [TEST_ADD]
    for retired in (TEST_ADD, TESTS, "test_add"):
        evidence = await prove(bench, commit, NONE, [retired])
        assert evidence.problems == []
        assert any(f"retires {retired}" in remark for remark in evidence.remarks)
    assert not (await prove(bench, commit, NONE, [f"{TESTS}::test_name"])).passed


async def test_a_retired_test_may_go_but_may_not_stay_red(project, bench):
    assert (
        await prove(bench, await project.commit({"calc.py": BROKEN, TESTS: HEAD + NAME}), NONE, [TEST_ADD])
    ).passed
    left = await project.commit({"calc.py": BROKEN})
    assert (await self_test(bench, left, NONE, [TEST_ADD])).passed
    assert "update or remove" in (await prove(bench, left, NONE, [TEST_ADD])).problems[-1]


@pytest.mark.parametrize(
    ("text", "command", "words"),
    [
        ("def test_a(): pass", "pytest test_new.py", "already passes"),
        ("def test_a(:", "pytest test_new.py", "test_new.py has a syntax error"),
        ("def check(): assert False", "pytest test_new.py", "ran no tests"),
        ("", "pytest test_other.py", "ran no tests"),
        ("", "python other.py", "other.py does not exist"),
        ("", "no-such-runner test_new.py", "`no-such-runner` is not installed"),
    ],
)
async def test_a_check_that_passes_or_cannot_start_is_not_red(project, bench, text, command, words):
    commit = await project.commit({"test_new.py": text})
    red = await red_first(bench, commit, accept(*command.split(), paths=["test_new.py"]))
    assert words in red.problems[0]


async def test_guards_need_not_be_red_and_the_review_is_told(project, bench):
    red = await red_first(bench, project.base, accept("python", "-m", "pytest", "-q", guards=True))
    assert red.problems == []
    assert "changes no behaviour" in red.remarks[0]
