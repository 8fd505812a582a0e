"""Setup, and ordinary builds inside the sandbox. Every package is a local one."""

import json
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from support.programs import need
from support.repos import commit, git, write
from support.runner import check, shell_check
from uv import find_uv_bin

from graphlemon.domain import outcomes as o
from graphlemon.domain.jobs import RunSetup

INSTALL = ["sh", "-c", "echo installing; mkdir -p deps; cat requirements.txt > deps/lib; touch uv.lock"]


async def test_fault_22_setup_provides_ignored_files_once_and_they_are_nobodys_work(runner):
    commit(runner.repo, {".gitignore": "deps\nnode_modules\n", "requirements.txt": "one\n"})
    write(runner.repo, {".env": "MODE=a\n", "node_modules/tool/run": "tool\n"})
    (runner.repo / "node_modules/link").symlink_to("tool/run")
    setup = {"commands": [INSTALL], "copied": [".env", "node_modules", "absent"]}

    async def log():
        result = await runner.run("cat .env deps/lib; readlink node_modules/link; touch b.txt", **setup)
        assert runner.saved(result) == ["b.txt"]
        return runner.log().split()

    assert await log() == ["installing", "MODE=a", "one", "tool/run"]
    assert await log() == ["MODE=a", "one", "tool/run"]
    commit(runner.repo, {"requirements.txt": "two\n"})
    assert await log() == ["installing", "MODE=a", "two", "tool/run"]
    write(runner.repo, {".env": "MODE=b\n"})
    assert await log() == ["installing", "MODE=b", "two", "tool/run"]
    assert (await runner.run("ls -A")).outcome.text.split() == [
        ".git",
        ".gitignore",
        "a.txt",
        "requirements.txt",
    ]


async def test_setup_that_rewrites_a_tracked_lock_file_runs_once(runner):
    commit(runner.repo, {"uv.lock": "old\n"})
    for expected in ("installing\nold\n", "old\n"):
        await runner.run(check("cat", "uv.lock"), commands=[["sh", "-c", "echo installing | tee uv.lock"]])
        assert runner.log() == expected


@pytest.mark.parametrize(
    ("command", "kind", "said"),
    [
        (["no-such-tool"], o.EnvironmentFault, "no-such-tool"),
        (["sh", "-c", "echo npm error code ENOTFOUND; false"], o.EnvironmentFault, "ENOTFOUND"),
        (["sh", "-c", "echo bad manifest; exit 2"], o.SetupFailed, "exited 2.\nbad manifest"),
        (["sleep", "600"], o.SetupFailed, "setup_timeout_seconds (0.2)"),
    ],
)
async def test_fault_22_a_failed_setup_says_whose_fault_it_is(runner, command, kind, said):
    runner.configure(setup_timeout_seconds=0.2 if command[0] == "sleep" else 60)
    outcome = (await runner.run(check("true"), commands=[command])).outcome
    assert isinstance(outcome, kind) and said in outcome.detail and runner.process() is None


async def test_an_agent_may_mend_a_failing_setup_and_commits_nothing_that_it_left(runner):
    write(runner.repo, {".env": "MODE=a\n"})
    for _ in range(2):
        setup = {"copied": [".env"], "commands": [["sh", "-c", "touch half; echo failing; false"]]}
        result = await runner.run("cat .env > /dev/null && touch mended", **setup)
        assert runner.saved(result) == ["mended"] and "failing" in runner.log()


async def test_a_folder_is_set_up_in_place_and_nothing_in_it_is_replaced(runner, tmp_path):
    commit(runner.repo, {"requirements.txt": "one\n"})
    folder = tmp_path / "lanes/a"
    git(runner.repo, "worktree", "add", "-q", folder)
    write(runner.repo, {".env": "MODE=theirs\n", "local.cfg": "copied\n"})
    write(folder, {".env": "MODE=own\n"})
    place = {"folder": folder, "commands": [INSTALL], "copied": [".env", "local.cfg"]}
    assert (await runner.run(RunSetup(), **place)).outcome == o.Prepared()
    await runner.run("cat .env local.cfg deps/lib; echo two > requirements.txt; touch mine", **place)
    assert runner.log().split() == ["MODE=own", "copied", "one"]
    await runner.run(check("cat", "deps/lib", "mine"), **place)
    assert runner.log().split() == ["installing", "two"]


async def test_fault_08_a_check_that_names_the_users_python_imports_the_worktree(runner, tmp_path, wheels):
    commit(runner.repo, {"pyproject.toml": "", "src/app.py": "WORD = 'committed'\n"})
    write(runner.repo, {"src/app.py": "WORD = 'checkout'\n"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    write(next(tmp_path.glob("venv/lib/*/site-packages")), {"app.pth": f"{runner.repo}/src\n"})
    for python in (False, True):
        work = check(tmp_path / "venv/bin/python", "-c", "import app; print(app.WORD)")
        assert (await runner.run(work, python=python)).outcome.output == "committed\n"


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    """The only index. Its `pytest` is an empty stand-in, since these tests never run it."""
    folder = tmp_path / "wheels"
    folder.mkdir()
    for name in ("lemon", "pytest"):
        with zipfile.ZipFile(folder / f"{name}-1-py3-none-any.whl", "w") as wheel:
            info = f"{name}-1.dist-info"
            wheel.writestr(f"{name}/__init__.py", "WORD = 'built'\n")
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/RECORD", "")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    return folder


async def test_an_agent_may_install_a_package_and_the_next_does_not_inherit_it(confined, wheels):
    use = "python -c 'import lemon; print(lemon.WORD)'"
    result = await confined.run(f"uv pip install -q --no-index lemon && {use}", python=True)
    assert result.outcome == o.Answered(text="built") and confined.saved(result) == []
    assert "No module named 'lemon'" in (await confined.run(use, python=True)).outcome.detail


async def builds(runner, script, **setup):
    outcome = (await runner.run(shell_check(script), **setup)).outcome
    assert getattr(outcome, "status", None) == "passed" and "built" in outcome.output, runner.log()


async def test_pip_and_uv_work_in_the_sandbox(confined, wheels):
    project = '[project]\nname = "app"\nversion = "1"\ndependencies = ["lemon"]\n'
    commit(confined.repo, {"pyproject.toml": project})
    use = "-c 'import lemon; print(lemon.WORD)'"
    uv = f"{find_uv_bin()} run --no-index --find-links {wheels} --python {sys.executable}"
    await builds(confined, f"{uv} python {use}")
    pip = ".venv/bin/pip install lemon"
    await builds(confined, f"{sys.executable} -m venv .venv && {pip} && .venv/bin/python {use}")


async def test_npm_works_in_the_sandbox(confined, tmp_path, monkeypatch):
    need("npm", "install Node.js")
    monkeypatch.setenv("npm_config_offline", "true")
    lemon = {"name": "lemon", "version": "1.0.0", "scripts": {"postinstall": "echo built > made"}}
    write(tmp_path / "package", {"package.json": json.dumps(lemon)})
    with tarfile.open(tmp_path / "lemon.tgz", "w:gz") as archive:
        archive.add(tmp_path / "package", "package")
    manifest = {"dependencies": {"lemon": f"file:{tmp_path}/lemon.tgz"}}
    commit(confined.repo, {"package.json": json.dumps(manifest)})
    await builds(confined, "cat node_modules/lemon/made", node=True)


async def test_cargo_works_in_the_sandbox(confined):
    need("cargo", "install Rust")
    package = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
    files = {
        "Cargo.toml": package.format("app") + '[dependencies]\nlemon = { path = "lemon" }\n',
        "src/main.rs": 'fn main() { println!("{}", lemon::WORD); }\n',
        "lemon/Cargo.toml": package.format("lemon"),
        "lemon/src/lib.rs": 'pub const WORD: &str = "built";\n',
    }
    commit(confined.repo, files)
    await builds(confined, "cargo run --offline")


async def test_go_works_in_the_sandbox(confined, tmp_path, monkeypatch):
    need("go", "install Go")
    versions, module = tmp_path / "proxy/example.test/lemon/@v", "module example.test/lemon\n"
    write(versions, {"list": "v1.0.0\n", "v1.0.0.mod": module, "v1.0.0.info": '{"Version": "v1.0.0"}'})
    with zipfile.ZipFile(versions / "v1.0.0.zip", "w") as archive:
        archive.writestr("example.test/lemon@v1.0.0/go.mod", module)
        archive.writestr("example.test/lemon@v1.0.0/lemon.go", 'package lemon\nconst Word = "built"\n')
    monkeypatch.setenv("GOPROXY", Path(tmp_path, "proxy").as_uri())
    monkeypatch.setenv("GOSUMDB", "off")
    source = 'package app\nimport "example.test/lemon"\nconst Word = lemon.Word\n'
    commit(confined.repo, {"go.mod": "module app\ngo 1.18\n", "app.go": source})
    await builds(confined, "go mod tidy && go build . && echo built")


async def test_npm_is_not_given_the_setting_that_only_pnpm_knows(confined):
    show = "echo ${npm_config_store_dir:-none}"
    assert (await confined.run(show)).outcome.text.endswith("/pnpm")
    commit(confined.repo, {"package-lock.json": "{}"})
    assert (await confined.run(show)).outcome.text == "none"
