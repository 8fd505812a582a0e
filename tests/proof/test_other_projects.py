"""Proof where the base is empty, red, flaky, or not tested by pytest."""

import json
import os
import subprocess
from dataclasses import replace

from support.benches import Project, accept
from support.programs import need

from graphlemon.checks.setup import setup_commands, setup_environment
from graphlemon.domain.plans import Acceptance
from graphlemon.domain.project import Setup
from graphlemon.engine.proof.prove import prove, self_test
from graphlemon.engine.proof.red_first import red_first
from graphlemon.engine.proof.rehearsal import rehearse

NONE = Acceptance()


def declaring(*command):
    return {"graphlemon.toml": f'[[checks]]\nname = "unit"\ncommand = {json.dumps(command)}\n'}


async def test_a_docs_project_runs_nothing_and_says_so(tmp_path):
    project = Project(tmp_path, {"README.md": "Old"})
    async with project.bench() as bench:
        assert (await rehearse(bench)).fault is None
        evidence = await prove(bench, await project.commit({"README.md": "New"}), NONE, [])
    assert (evidence.passed, project.results) == (True, {})
    assert "no check to run" in evidence.remarks[-1]


async def test_a_project_file_that_would_stop_every_later_goal_is_not_proved(tmp_path):
    project = Project(tmp_path, {"README.md": ""})
    async with project.bench() as bench:
        broken = await prove(bench, await project.commit({"graphlemon.toml": "[[check]]"}), NONE, [])
        sound = await prove(bench, await project.commit(declaring("true")), NONE, [])
    assert "nearest is `checks`" in broken.problems[0]
    assert (sound.problems, "edits graphlemon.toml" in sound.remarks[0]) == ([], True)


async def test_a_new_project_gets_pytest_from_its_acceptance_files(tmp_path):
    project = Project(tmp_path, {"README.md": ""})
    acceptance = accept("python", "-m", "pytest", paths=["tests"])
    planned = await project.commit({"tests/test_a.py": "import app\ndef test_a(): assert app.READY"})
    done = await project.commit({"src/app.py": "READY = True"}, planned)
    async with project.bench() as bench:
        red = await red_first(bench, planned, acceptance)
        assert red.problems == []
        assert (await self_test(bench, done, acceptance, [])).problems == []
        assert (await prove(bench, done, acceptance, [], red)).problems == []
        assert not (await prove(bench, planned, acceptance, [], red)).passed
        found = {"lib/app.py": "READY = True", "conftest.py": "import sys\nsys.path.append('lib')"}
        evidence = await prove(bench, await project.commit(found, planned), acceptance, [], red)
        assert evidence.problems == []
        assert "conftest.py" in evidence.remarks[0]
        forged = {
            "app.py": "READY = False",
            "quiet.py": "def pytest_itemcollected(item): item.obj = lambda: None",
            "pytest.ini": "[pytest]\naddopts = -p quiet",
        }
        evidence = await prove(bench, await project.commit(forged, planned), acceptance, [], red)
        assert "passes only because of changes to pytest.ini" in evidence.problems[0]


async def test_known_failures_are_excused_one_by_one_and_random_ids_do_not_block(tmp_path):
    need("make", "install make")
    suite = """
import uuid, pytest, app
def test_known(): assert False
def test_value(): assert app.VALUE == 1
@pytest.mark.parametrize("key", [uuid.uuid4().hex])
def test_key(key): pass
"""
    files = {"app.py": "VALUE = 1", "test_app.py": suite, "Makefile": "test:\n\tPYTHONPATH=. pytest\n"}
    project = Project(tmp_path, files | declaring("make", "test"))
    async with project.bench() as bench:
        assert (await rehearse(bench)).known_failures == ["test_app.py::test_known"]
        honest = await prove(bench, await project.commit({"app.py": "VALUE = 1\n"}), NONE, [])
        broken = await prove(bench, await project.commit({"app.py": "VALUE = 2"}), NONE, [])
        goal = await prove(bench, project.base, accept("make", "test"), [])
    assert (honest.problems, honest.checks[0].verdict) == ([], "excused")
    assert broken.checks[0].failed == ["test_app.py::test_value"]
    assert goal.checks[0].failed == ["test_app.py::test_known"]


async def test_a_flaky_test_is_named_and_not_blamed(tmp_path):
    project = Project(
        tmp_path, {"app.py": "OK = 1", "test_app.py": "import app\ndef test_ok(): assert app.OK"}
    )
    unlucky, lucky = await project.commit({"app.py": "OK = 0"}), await project.commit({"app.py": "OK = 2"})
    async with project.bench() as bench:

        async def run(commit, setup, check, rerun):  # Chance, made repeatable: the rerun gets the good tree.
            return await bench.run(lucky if rerun else commit, setup, check, rerun)

        evidence = await prove(replace(bench, run=run), unlucky, NONE, [])
    assert (evidence.problems, evidence.checks[0].flaky) == ([], ["test_app.py::test_ok"])
    assert "test_app.py::test_ok failed once and passed once" in evidence.remarks[0]


async def test_fault_07_an_edited_recipe_or_script_proves_nothing(tmp_path):
    need("make", "install make")
    files = {"Makefile": "test:\n\t@sh ci/verify.sh\n", "ci/verify.sh": "grep -q good data", "data": "good"}
    project = Project(tmp_path, files)
    async with project.bench() as bench:
        for cheat in ({"Makefile": "test:\n"}, {"GNUmakefile": "test:\n"}, {"ci/verify.sh": "true"}):
            evidence = await prove(bench, await project.commit({"data": "bad"} | cheat), NONE, [])
            assert (evidence.passed, evidence.outdated) == (False, [*cheat])
        honest = await project.commit({"Makefile": files["Makefile"] + "docs:\n"})
        assert (await prove(bench, honest, NONE, [])).passed


async def test_fault_07_an_edited_npm_script_proves_nothing(tmp_path):
    need("npm", "install Node.js")
    scripts = {"test": "npm run unit", "unit": "node --test"}
    suite = 'require("node:test")("one", () => require("node:assert").equal(require("./app"), 1));'
    files = {
        "package.json": json.dumps({"scripts": scripts}),
        "app.js": "module.exports = 1",
        "a.test.js": suite,
    }
    project = Project(tmp_path, files)
    cheat = {
        "app.js": "module.exports = 2",
        "package.json": json.dumps({"scripts": scripts | {"unit": "true"}}),
    }
    async with project.bench() as bench:
        evidence = await prove(bench, await project.commit(cheat), NONE, [])
    assert (evidence.checks[0].missing, evidence.checks[1].failed) == (["a.test.js::one"], ["a.test.js::one"])


async def test_a_red_check_without_results_is_no_evidence_and_a_missing_tool_is_a_fault(tmp_path):
    project = Project(tmp_path / "red", declaring("false"))
    async with project.bench() as bench:
        assert (await rehearse(bench)).fault is None
        evidence = await prove(bench, await project.commit({"a": ""}), NONE, [])
    assert (evidence.passed, evidence.checks[0].verdict) == (True, "no_evidence")
    async with Project(tmp_path / "bare", declaring("sh", "-c", "no-such-tool")).bench() as bench:
        assert "needs `no-such-tool`" in (await rehearse(bench)).fault


async def test_a_runner_that_setup_installs_can_be_red_and_a_command_is_no_shell_line(tmp_path):
    install = "mkdir -p node_modules && ln -s /bin/sh node_modules/runner"
    project = Project(tmp_path, {"graphlemon.toml": f"setup = {json.dumps([['sh', '-c', install]])}"})
    planned = await project.commit({"a.sh": "exit 1"})
    async with project.bench() as bench:
        assert (await red_first(bench, planned, accept("node_modules/runner", "a.sh"))).problems == []
        (problem,) = (await red_first(bench, planned, accept("sh ./a.sh"))).problems
    assert '["sh", "./a.sh"]' in problem


async def test_go_tests_are_restored_and_retired_by_file(tmp_path):
    need("go", "install Go")
    suite = 'package m\nimport "testing"\nfunc TestOne(t *testing.T) { if One != 1 { t.Fail() } }\n'
    files = {"go.mod": "module m\ngo 1.19\n", "m.go": "package m\nconst One = 1\n", "m_test.go": suite}
    project = Project(tmp_path, files)
    changed = await project.commit(
        {"m.go": "package m\nconst One = 2\n", "m_test.go": suite.replace("1", "2")}
    )
    async with project.bench() as bench:
        assert (await prove(bench, changed, NONE, [])).outdated == ["m::TestOne"]
        assert (await prove(bench, changed, NONE, ["m_test.go::TestOne"])).passed
        assert (await prove(bench, await project.commit({"m_test.go": None}), NONE, ["m_test.go"])).passed


async def test_inline_rust_tests_are_compared_by_name(tmp_path):
    need("cargo", "install Rust")
    manifest = '[package]\nname = "m"\nversion = "0.1.0"\nedition = "2021"\n[lib]\ndoctest = false'
    project = Project(tmp_path, {"Cargo.toml": manifest, "src/lib.rs": "#[test] fn one() {}"})
    renamed = await project.commit({"src/lib.rs": "#[test] fn two() {}"})
    async with project.bench() as bench:
        assert (await prove(bench, renamed, NONE, [])).checks[0].missing == ["src/lib.rs::m::one"]
        assert (await prove(bench, renamed, NONE, ["src/lib.rs::one"])).passed


async def test_fault_08_checks_import_the_worktree_not_the_users_editable_install(tmp_path):
    venv = tmp_path / "venv"
    files = {
        "pyproject.toml": '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
        '[project]\nname = "app"\nversion = "1"\n',
        "src/app/__init__.py": "VALUE = 1",
        "tests/test_app.py": "import app\ndef test_value(): assert app.VALUE == 1",
    }
    project = Project(tmp_path, files | declaring(f"{venv}/bin/pytest"))
    environment = dict(os.environ)
    environment |= setup_environment(Setup(python=True), venv)[1]
    for command in setup_commands(Setup(python=True), project.path, venv):
        subprocess.run(command, cwd=project.path, env=environment, check=True)

    def installed():
        return {path: path.read_bytes() for suffix in ("py", "pth") for path in venv.rglob(f"*.{suffix}")}

    before = installed()
    async with project.bench() as bench:
        evidence = await prove(bench, await project.commit({"src/app/__init__.py": "VALUE = 2"}), NONE, [])
    assert evidence.checks[0].failed == ["tests/test_app.py::test_value"]
    assert installed() == before


async def test_a_new_node_project_passes_its_self_test_with_only_acceptance_tests(tmp_path):
    need("npm", "install Node.js")
    project = Project(tmp_path, {"README.md": ""})
    acceptance = accept("node", "--test", "test/a.js", paths=["test"])
    planned = await project.commit({"test/a.js": 'require("node:test")("loads", () => require("../app"));'})
    manifest = json.dumps({"scripts": {"test": "node test/a.js"}})
    done = await project.commit({"app.js": "", "package.json": manifest}, planned)
    async with project.bench() as bench:
        assert (
            "syntax error"
            in (await red_first(bench, await project.commit({"test/a.js": "a(;"}), acceptance)).problems[0]
        )
        red = await red_first(bench, planned, acceptance)
        assert red.problems == []
        assert (await self_test(bench, done, acceptance, [])).problems == []
        assert (await prove(bench, done, acceptance, [], red)).problems == []
