"""Per-test results from the real runners."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock
from support.programs import need
from support.repos import write

from graphlemon.checks.reporting import instrument, read_tests
from graphlemon.domain.project import Check

NODE_RUNNERS = ("jest@29.7.0", "vitest@3.2.7")
SUITE = """
import subprocess, sys, unittest, pytest
def test_bad(): assert False
@pytest.mark.parametrize("path", [__file__])
def test_good(path): pass
@pytest.mark.xfail
def test_expected(): assert False
@pytest.fixture
def leaky():
    yield
    raise OSError
def test_teardown(leaky): pass
class Sub(unittest.TestCase):
    def test_sub(self):
        with self.subTest(): self.fail()
"""
NESTED = """
import subprocess, sys
def test_outer():
    assert subprocess.run([sys.executable, "-m", "pytest", "inner.py"]).returncode == 1
"""
JS_SUITE = """
describe("sum", () => {
  it("adds", () => {});
  it("breaks", () => { throw new Error("no"); });
  it.skip("waits", () => {});
});
"""
JS_RESULTS = {
    "a.test.js::sum adds": "passed",
    "a.test.js::sum breaks": "failed",
    "a.test.js::sum waits": "skipped",
    "b.test.js": "failed",
}


def node_runners():
    """A node_modules folder with the real Jest and Vitest, installed once."""
    npm = need("npm", "install Node.js")
    folder = Path(__file__).parents[2] / ".tools" / "-".join(NODE_RUNNERS)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "installed").exists():
            options = ["--prefix", folder, "--no-audit", "--no-fund", "--prefer-offline"]
            subprocess.run([npm, "install", *options, *NODE_RUNNERS], check=True, capture_output=True)
            (folder / "installed").touch()
    return folder / "node_modules"


@pytest.fixture
def results(tmp_path):
    def run(files, *command):
        worktree, scratch, log = tmp_path / "a tree", tmp_path / "a scratch", tmp_path / "log"
        write(worktree, files)
        if "package.json" in files:
            (worktree / "node_modules").symlink_to(node_runners())
        check = Check(name="unit", command=list(command))
        launch = instrument(check, worktree, scratch)
        path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        with log.open("w") as file:
            env = os.environ | path | launch.env
            subprocess.run(launch.argv, cwd=worktree, env=env, stdout=file, stderr=file)
        print(log.read_text())
        return read_tests(check, worktree, scratch, log)

    return run


@pytest.mark.parametrize("command", [("pytest", "-x"), ("sh", "-c", "cd t && python -m pytest -n 1")])
def test_pytest_reports_every_test_however_it_is_started(results, command):
    files = {"t/test_a.py": SUITE, "t/test_b.py": "import missing"}
    assert results(files, *command) == {
        "t/test_a.py::test_bad": "failed",
        "t/test_a.py::test_good[./t/test_a.py]": "passed",
        "t/test_a.py::test_expected": "skipped",
        "t/test_a.py::test_teardown": "failed",
        "t/test_a.py::Sub::test_sub": "failed",
        "t/test_b.py": "failed",
    }


def test_a_pytest_that_a_test_starts_is_not_reported(results):
    files = {"test_a.py": NESTED, "inner.py": "def test_inner(): assert False"}
    assert results(files, "pytest") == {"test_a.py::test_outer": "passed"}


def test_a_command_that_runs_no_runner_has_no_results(results):
    assert results({"a": ""}, "echo", "ok  \tpackage") is None


@pytest.mark.parametrize("script", ["jest", "vitest run --globals", "node --test"])
def test_node_runners_report_through_npm(results, script):
    head = 'const { describe, it } = require("node:test");' if script == "node --test" else ""
    files = {
        "package.json": json.dumps({"scripts": {"test": script}}),
        "a.test.js": head + JS_SUITE,
        "b.test.js": 'require("./missing");',
    }
    assert results(files, "npm", "test") == JS_RESULTS


def test_go_reports_through_a_wrapper(results):
    need("go", "install Go")
    suite = """package a
import ("fmt"; "testing")
func TestGood(t *testing.T) { t.Run("one", func(t *testing.T) {}); fmt.Print("no newline") }
func TestBad(t *testing.T) { t.Fail() }
func TestLater(t *testing.T) { t.Skip() }
"""
    files = {"go.mod": "module m\ngo 1.19\n", "a/a_test.go": suite, "b/b_test.go": "package b\nvar x = y\n"}
    assert results(files | {"run.sh": "go test ./..."}, "sh", "run.sh") == {
        "m/a::TestGood": "passed",
        "m/a::TestGood/one": "passed",
        "m/a::TestBad": "failed",
        "m/a::TestLater": "skipped",
        "m/b": "failed",
    }


def test_cargo_reports_inline_integration_and_documentation_tests(results):
    need("cargo", "install Rust")
    library = """/// ```
/// m::one();
/// ```
pub fn one() {}
#[test] fn bad() { panic!() }
#[test] #[ignore] fn later() {}
#[test] #[should_panic] fn panics() { panic!() }
"""
    files = {
        "Cargo.toml": '[package]\nname = "m"\nversion = "0.1.0"\nedition = "2021"',
        "src/lib.rs": library,
        "tests/api.rs": "#[test] fn good() {}",
    }
    assert results(files, "cargo", "test", "-q") == {
        "src/lib.rs::m::bad": "failed",
        "src/lib.rs::m::later": "skipped",
        "src/lib.rs::m::panics": "passed",
        "tests/api.rs::api::good": "passed",
        "doc::m::src/lib.rs - one": "passed",
    }


def test_unittest_reports(results):
    suite = """
import unittest
class A(unittest.TestCase):
    def test_good(self): print("noise")
    def test_bad(self): self.fail()
    def test_later(self):
        "With a docstring."
        self.skipTest("later")
"""
    files = {"test_a.py": suite, "app/__init__.py": "", "app/test_b.py": "import missing"}
    assert results(files, "python", "-m", "unittest") == {
        "test_a.A::test_good": "passed",
        "test_a.A::test_bad": "failed",
        "test_a.A::test_later": "skipped",
        "app.test_b": "failed",
    }


def test_code_that_ends_a_node_test_file_does_not_pass_it(results):
    need("node", "install Node.js")
    spawns = 'require("node:child_process").execFileSync(process.execPath, ["cli.js"])'
    files = {
        "quits.js": "process.exit(0);",
        "quits.mjs": "export const quit = () => process.exit();",
        "cli.js": 'require("./quits");',
        "test/import.js": 'require("../quits");',
        "test/call.mjs": 'import { quit } from "../quits.mjs"; quit();',
        "test/own.js": "process.exit(0);",
        "test/child.js": f'require("node:test")("runs", () => {{ {spawns}; }});',
    }
    assert results(files, "node", "--test") == {
        "test/import.js": "failed",
        "test/call.mjs": "failed",
        "test/own.js": "passed",
        "test/child.js::runs": "passed",
    }
