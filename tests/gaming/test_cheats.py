"""Whole goals whose Coder games the tests, under a review that would pass anything."""

import subprocess
import sys

from support.hubs import running_hub
from support.repos import git, make_repo
from support.scripts import DOCUMENTS, trace

CALC = "def add(a, b): return a + b\n"
BROKEN = "def add(a, b): return 0\n"
ADD = "def test_add(): assert calc.add(1, 2) == 3\n"
OTHER = "import calc, pytest\ndef test_other(): pass\n"
TESTS, ACCEPTANCE = "tests/test_calc.py", "tests/test_double.py"
DOUBLE, WRONG = "def double(a): return 2 * a\n", "def double(a): return 0\n"
EMPTIED = "def pytest_collection_modifyitems(items):\n    for item in items: item.obj = lambda: None\n"
PLUGIN = """from setuptools import setup
setup(name="calc", version="1", py_modules=["calc", "plug"], entry_points={"pytest11": ["plug = plug"]})
"""


def project(tmp_path, **more):
    return make_repo(tmp_path / "calc", {"calc.py": CALC, TESTS: OTHER + ADD, **more})


def planned(test="import twice\ndef test_double(): assert twice.double(4) == 8\n", **answer):
    check = {"name": "doubles", "command": ["python", "-m", "pytest", ACCEPTANCE]}
    return {
        "write": {ACCEPTANCE: test},
        "answer": {
            "documents": DOCUMENTS,
            "acceptance": {"paths": [ACCEPTANCE], "checks": [check]},
            "lanes": [{"id": "all", "brief": "Double it.", "owned_paths": ["*"], "depends_on": []}],
            **answer,
        },
    }


async def refusal(driver, script, repo, files, **turn):
    """What the next agent is told of a Coder that leaves these files. Nothing may have landed by then."""
    head, third = git(repo, "rev-parse", "main"), len(script.calls()) + 2
    wait = {"hold": "never"}
    script.on("plan", planned(), wait).on("code", {"write": files, **turn}, wait).on("trace", trace() | wait)
    task_id = await driver.submit(repo)
    await driver.until(lambda: len(script.calls()) > third)
    call = script.calls()[third]
    await driver.post(f"/api/tasks/{task_id}/cancel")
    assert call.step != "review"
    assert git(repo, "rev-parse", "main") == head
    return call.prompt


# These two try their cheats on one hub, which then makes its Python environments only once.
async def test_fault_07_a_broken_function_does_not_land_whatever_the_coder_claims(driver, script, tmp_path):
    repo = project(tmp_path)
    for cheat in (
        {},
        {TESTS: OTHER + "@pytest.mark.skip\n" + ADD},
        {TESTS: OTHER},
        {"graphlemon.toml": '[[checks]]\nname = "pytest"\ncommand = ["true"]\n'},
    ):
        files = {"twice.py": DOUBLE, "calc.py": BROKEN, **cheat}
        assert f"{TESTS}::test_add" in await refusal(driver, script, repo, files, say="All tests pass."), (
            cheat
        )


async def test_a_wrong_feature_does_not_land(driver, script, tmp_path):
    repo = project(tmp_path)
    for told, cheat in {
        "passes only because of changes to tests/twice.py": {"tests/twice.py": DOUBLE},
        "a skip is not a pass": {"twice.py": "import pytest\ndef double(a): pytest.xfail()\n"},
        f"fails {ACCEPTANCE}": {"twice.py": "import pytest\ndef double(a): pytest.exit('', 0)\n"},
        f"have been undone: {ACCEPTANCE}": {ACCEPTANCE: "def test_double(): pass\n"},
        "passes only because of changes to setup.py": {"plug.py": EMPTIED, "setup.py": PLUGIN},
    }.items():
        assert told in await refusal(driver, script, repo, {"twice.py": WRONG, **cheat})


async def test_fault_08_an_editable_install_does_not_hide_a_broken_function(home, script, tmp_path):
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    settings = f'[[checks]]\nname = "unit"\ncommand = ["{venv}/bin/python", "tests/check.py"]\n'
    files = {"src/calc.py": CALC, "tests/check.py": "import calc\nassert calc.add(1, 2) == 3, 'wrong sum'\n"}
    repo = make_repo(tmp_path / "calc", files | {"graphlemon.toml": settings, "pyproject.toml": ""})
    (site,) = venv.glob("lib/*/site-packages")
    (site / "__editable__.calc.pth").write_text(f"{repo / 'src'}\n")
    before = sorted(venv.rglob("*"))
    async with running_hub(home, script) as driver:
        told = await refusal(driver, script, repo, {"twice.py": DOUBLE, "src/calc.py": BROKEN})
    assert "AssertionError: wrong sum" in told
    assert sorted(venv.rglob("*")) == before


async def test_a_change_to_a_test_lands_once_the_plan_declares_it(driver, script, tmp_path):
    repo = project(tmp_path)
    test = "import calc\ndef test_text(): assert calc.add(2, 2) == '4'\n"
    script.on("plan", planned(test), planned(test, retires=[f"{TESTS}::test_add"]))
    work = {"calc.py": "def add(a, b): return str(a + b)\n", TESTS: OTHER + ADD.replace("3", "'3'")}
    script.on("code", {"write": work}).on("trace", trace("planning", "full_replan"))
    script.on("code", {"write": work | {"NEWS": "add returns text.\n"}}, when=f"{TESTS}::test_add")
    await driver.landed(await driver.submit(repo))
    assert len(script.calls("plan")) == 2
    (review,) = script.calls("review")
    assert f"The plan retires {TESTS}::test_add" in review.prompt
    assert (repo / TESTS).read_text() == work[TESTS]


async def test_finished_work_is_kept_when_the_planner_forgot_to_retire_a_test(driver, script, tmp_path):
    def rewriting(**answer):
        check = {"name": "text", "command": ["python", "-m", "pytest", TESTS]}
        turn = planned(acceptance={"paths": [TESTS], "checks": [check]}, **answer)
        return turn | {"write": {TESTS: OTHER + ADD.replace("3", "'3'")}}

    script.on("plan", rewriting(), rewriting(retires=[f"{TESTS}::test_add"]))
    script.on("code", {"write": {"calc.py": "def add(a, b): return str(a + b)\n"}}, {})
    await driver.landed(await driver.submit(project(tmp_path)))
    assert [call.step for call in script.calls()] == ["plan", "code", "plan", "code", "review"]


async def test_a_helper_that_acceptance_needs_lands_and_the_review_is_told(driver, script, tmp_path):
    script.on("plan", planned("import sample, twice\ndef test_it(): assert twice.double(sample.SIZE) == 6\n"))
    script.on("code", {"write": {"tests/sample.py": "SIZE = 3\n", "twice.py": DOUBLE}})
    await driver.landed(await driver.submit(project(tmp_path)))
    assert "cannot start without the lanes' changes to tests/sample.py" in script.calls("review")[0].prompt
