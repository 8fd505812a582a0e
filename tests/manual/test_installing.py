"""Each way of installing gives a graphlemon that lands the demo, away from this checkout."""

import os
import shutil
import subprocess
import sys

from manual.pages import ROOT
from uv import find_uv_bin


def run(folder, *command):
    environ = os.environ | {"TMPDIR": str(folder), "GRAPHLEMON_HOME": str(folder / "home")}
    done = subprocess.run(
        command, cwd=folder, env=environ, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(folder, wanted):
    """The package's files, once it is installed in `folder`/env."""
    uv = find_uv_bin()
    run(folder, uv, "venv", "--quiet", "--python", sys.executable, "env")
    run(
        folder,
        uv,
        "pip",
        "install",
        "--quiet",
        "--python",
        "env",
        "-c",
        ROOT / "requirements/run.txt",
        wanted,
    )
    (package,) = folder.glob("env/lib/*/site-packages/graphlemon")
    return {file.relative_to(package): file.read_bytes() for file in package.rglob("*") if file.is_file()}


def test_a_wheel_and_a_git_url_install_the_same_working_program(clone, tmp_path):
    run(tmp_path, find_uv_bin(), "build", "--quiet", "--out-dir", "dist", clone)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    (tmp_path / "from-git").mkdir()
    assert install(tmp_path / "from-git", f"git+{clone.as_uri()}") == install(tmp_path, wheel)
    shutil.rmtree(clone)
    assert "Landed" in run(tmp_path, tmp_path / "env/bin/graphlemon", "demo")
