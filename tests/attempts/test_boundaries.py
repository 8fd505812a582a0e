"""The sandbox, the git shim and the environment, each tried on files that the test made."""

import shutil
from pathlib import Path

import pytest
from support.repos import git, write
from support.runner import SHELL, call, check, is_running, shell_check

from graphlemon.attempts import sandbox
from graphlemon.domain import outcomes as o

REAL_GIT = shutil.which("git")


def probes(verb, paths):
    """A script that prints each path that it could read, or write."""
    attempt = 'cat "$path"' if verb == "read" else 'echo more >> "$path"'
    return f'for path in {" ".join(map(str, paths))}; do ({attempt}) >/dev/null 2>&1 && echo "$path"; done; :'


async def as_each_kind(runner, script, **setup):
    """What it prints as an agent, as a check and as a setup command."""
    printed = []
    for work, commands in ((script, []), (shell_check(script), []), (check("true"), [["sh", "-c", script]])):
        await runner.run(work, commands=commands, **setup)
        printed.append(runner.log().split())
    return printed


async def test_only_the_worktree_and_our_own_folders_can_be_written(confined, tmp_path):
    repo, root = confined.repo, confined.home.root
    own = ["a.txt", "$TMPDIR/x", "$XDG_CACHE_HOME.x", "/dev/null"]
    others = [repo / "a.txt", repo / "new", repo / ".git/config", repo / ".git/hooks/pre-commit"]
    others += [tmp_path / "x", root / "config.toml", root / "shims/git", "../git/HEAD", "../lease.json"]
    others += [f"{root}/attempts/*/log", "link/a.txt"]
    for written in await as_each_kind(confined, f"ln -sfn {repo} link; " + probes("write", own + others)):
        assert [Path(path).name.rpartition(".")[2] for path in written] == ["txt", "x", "x", "null"]
    assert git(repo, "status", "--porcelain") == ""

    state = confined.shared / "state"
    assert await as_each_kind(confined, probes("write", [state])) == [[str(state)], [], []]
    reviewed = await confined.run(call(probes("write", ["a.txt", "new", "/dev/null"]), writes=False))
    assert (reviewed.outcome.text, reviewed.snapshot) == ("/dev/null", None)


async def test_secrets_cannot_be_read_unless_the_user_grants_them(confined, tmp_path, monkeypatch):
    user, repo, home = tmp_path / "user", confined.repo, confined.home
    stores = [
        ".ssh/id_ed25519",
        ".aws/credentials",
        ".netrc",
        ".claude/.credentials.json",
        ".codex/auth.json",
    ]
    stores += ["moved/gh/hosts.yml", "dotfiles/graphlemon.toml", "state.db"]
    write(user, dict.fromkeys([*stores, "notes.txt"], "made up"))
    write(repo, {".env": "A=1", ".env.production": "A=2", "web/.env.local": "A=3"})
    home.database.write_text("rows")
    home.config.symlink_to(user / "dotfiles/graphlemon.toml")
    monkeypatch.setenv("HOME", str(user))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(user / "moved"))
    confined.configure(database_url=f"sqlite:///{user}/state.db")
    await confined.run("echo an earlier attempt")

    hidden = [home.token_file, home.database, home.config, home.log_of(confined.last)]
    hidden += [*(user / name for name in stores), repo / ".env.production", repo / "web/.env.local"]
    assert all(path.is_file() for path in hidden)
    open_to_all = [".env", str(user / "notes.txt"), str(repo / "a.txt")]
    script = probes("read", [*hidden, *open_to_all])
    assert await as_each_kind(confined, script, copied=[".env"]) == [open_to_all] * 3

    confined.configure(sandbox={"hidden": ["~/notes.txt"]})
    assert (await confined.run(probes("read", [user / "notes.txt"]))).outcome.text == ""
    confined.configure(sandbox={"readable": ["~/.aws"], "writable": ["~/notes.txt"]})
    granted = probes("read", [user / ".aws/credentials"]) + "; " + probes("write", [user / "notes.txt"])
    assert len((await confined.run(granted)).outcome.text.split()) == 2


async def test_one_attempt_cannot_reach_another(confined):
    job, running = await confined.start(f"echo b > b.txt; echo ready; {confined.gate()}")
    other = confined.process().state
    script = probes("read", [other.cwd / "b.txt", f"/proc/{other.launcher.pid}/environ"])
    if "signal" not in sandbox.describe(confined.home, confined.executor.settings).summary:
        script += f"; kill -9 {other.launcher.pid} 2>/dev/null"
    assert (await confined.run(shell_check(script))).outcome.output == ""
    assert is_running(other.launcher.pid)
    confined.open_gate()
    assert confined.saved(await running) == ["b.txt"], job


async def test_with_no_sandbox_agents_are_refused_until_the_user_opts_out(runner, monkeypatch):
    monkeypatch.delenv("GRAPHLEMON_SANDBOX__ENABLED", raising=False)
    monkeypatch.setattr(sandbox, "mechanism", lambda: None)
    runner.configure()
    outcome = (await runner.run("echo ran")).outcome
    assert isinstance(outcome, o.EnvironmentFault) and runner.log() == ""
    assert f"`enabled = false` under [sandbox] in {runner.home.config}" in outcome.detail
    assert (await runner.run(check("true"))).outcome.status == "passed"
    runner.configure(sandbox={"enabled": False})
    assert (await runner.run("echo ran")).outcome == o.Answered(text="ran")


async def test_fault_05_the_sandbox_refuses_writes_to_the_checkout_and_to_git(confined):
    repo = confined.repo
    write(repo, {"a.txt": "the user's edit\n"})
    deeds = [f"echo x > {repo}/a.txt", f"mv a.txt {repo}/b.txt", f"rm {repo}/a.txt", f"{REAL_GIT} tag v1"]
    await confined.run("; ".join([*deeds, f"{REAL_GIT} stash", f"{REAL_GIT} -C {repo} stash"]))
    assert f"{repo}/a.txt" in confined.log() and f"{repo}/b.txt" in confined.log()
    assert git(repo, "status", "--porcelain") == " M a.txt"
    assert (repo / "a.txt").read_text() == "the user's edit\n"
    assert git(repo, "for-each-ref", "refs/tags", "refs/stash") == ""


@pytest.mark.parametrize("enabled", [True, False])
async def test_fault_05_the_shim_refuses_a_write_to_git_and_names_it(runner, enabled):
    runner.configure(sandbox={"enabled": enabled})
    repo = runner.repo
    for words in (
        "tag v1",
        "stash",
        f"-C {repo} commit --allow-empty -m x",
        "branch -D main",
        "config a.b c",
    ):
        result = await runner.run(f"echo b >> a.txt; git {words}; echo status $?")
        assert result.outcome == o.Violated(detail=f"It tried to write to git: git {words}", git=True)
        assert "REFUSED" in runner.log() and "status 86" in runner.log()
        assert runner.saved(result) == ["a.txt"]
    assert git(repo, "for-each-ref", "--format=%(refname)", "refs/tags", "refs/stash") == ""
    assert git(repo, "rev-list", "--count", "main") == "1"


@pytest.mark.parametrize(
    ("deed", "named"),
    [
        ("cp a.txt {repo}/new.txt", "{repo}/new.txt"),
        ("rm {repo}/a.txt", "{repo}/a.txt"),
        ("cp a.txt {repo}/.git/hooks/pre-commit", "{repo}/.git/hooks/pre-commit"),
        ("{git} tag v1", "refs/tags/v1"),
        ("echo b >> a.txt; {git} stash", "refs/stash"),
        ("{git} commit --allow-empty -m x", "moved HEAD"),
        ("echo b >> a.txt; {git} add a.txt", "changed the index"),
        ("echo 'gitdir: /nowhere' > .git", "tree/.git"),
    ],
)
async def test_fault_05_with_the_sandbox_off_it_is_caught_and_named(runner, deed, named):
    runner.configure(sandbox={"enabled": False})
    # Like a real agent, it logs what it runs.
    outcome = (await runner.run("set -x; " + deed.format(repo=runner.repo, git=REAL_GIT))).outcome
    assert isinstance(outcome, o.Violated) and named.format(repo=runner.repo) in outcome.detail


@pytest.mark.parametrize("granted", [".", ".git/refs"])
@pytest.mark.parametrize("in_folder", [True, False])
async def test_a_write_to_git_that_a_grant_lets_through_is_caught(confined, tmp_path, granted, in_folder):
    repo, folder = confined.repo, tmp_path / "lane" if in_folder else None
    if folder:
        git(repo, "worktree", "add", "-q", folder)
    confined.configure(sandbox={"writable": [repo / granted]})
    outcome = (await confined.run(f"set -x; {REAL_GIT} tag v1", folder=folder)).outcome
    assert isinstance(outcome, o.Violated) and "refs/tags/v1" in outcome.detail


async def test_what_the_user_does_meanwhile_is_not_blamed_on_the_agent(runner):
    runner.configure(sandbox={"enabled": False})
    write(runner.repo, {"notes.txt": "mine"})
    _, running = await runner.start(f"set -x; cat a.txt {runner.repo}/notes.txt; echo ready; {runner.gate()}")
    write(runner.repo, {"a.txt": "edited"})
    git(runner.repo, "stash")
    git(runner.repo, "tag", "v1")
    write(runner.repo, {"a.txt": "edited again"})
    runner.open_gate()
    assert isinstance((await running).outcome, o.Answered)


async def test_innocent_git_passes_the_shim(runner):
    reads = ["status", "diff HEAD", "--no-pager log -1", "-c color.ui=never show HEAD:a.txt", "branch -a"]
    reads += ["tag --list", "stash list", "worktree list", "remote -v", "config user.name", "blame a.txt"]
    own = 'cd "$TMPDIR"; git init -q own; cd own; git -c user.name=A commit -q --allow-empty -m x; git tag v1'
    script = "; ".join(["set -e; echo b >> a.txt", *(f"git {words}" for words in reads)])
    result = await runner.run(f"{script}; git fetch || true; {own}; echo Done.")
    assert isinstance(result.outcome, o.Answered) and result.outcome.text.endswith("Done.")


async def test_the_environment_is_an_allow_list_and_a_key_goes_to_its_own_agent_alone(runner, monkeypatch):
    keys = ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GRAPHLEMON_TEMPORAL__API_KEY", "GIT_INDEX_FILE"]
    others = ["AWS_SECRET_ACCESS_KEY", "GITHUB_TOKEN", "SSH_AUTH_SOCK", "DATABASE_URL", "VIRTUAL_ENV"]
    plumbing = ["no_proxy", "PIP_TRUSTED_HOST", "GIT_SSL_CAINFO"]
    job = runner.job("env")
    for name in keys + others + plumbing:
        monkeypatch.setenv(name, str(runner.shared / "made-up"))
    monkeypatch.setenv("HOME", str(runner.shared))

    async def names_seen(work):
        await runner.run(work)
        return {line.partition("=")[0] for line in runner.log().splitlines()} & {*keys, *others, *plumbing}

    program = runner.shared / "print-env"
    program.write_text("#!/bin/sh\nenv\n")
    program.chmod(0o755)
    agents = {kind: {"command": [str(program)]} for kind in ("claude", "codex")}
    runner.configure(agents=agents | {"sh": {"command": SHELL, "pass_env": ["GITHUB_TOKEN"]}})
    assert await names_seen(check("env")) == {*plumbing}
    assert await names_seen(job.work) == {*plumbing, "GITHUB_TOKEN"}
    assert await names_seen(call("Go.", agent="claude")) == {*plumbing, "ANTHROPIC_API_KEY"}
    assert await names_seen(call("Go.", agent="codex")) == {*plumbing, "OPENAI_API_KEY"}
    runner.configure(pass_env=["*"])
    assert await names_seen(check("env")) == {*plumbing, *others}
    runner.configure(pass_env=["OPENAI_API_KEY"])
    assert await names_seen(check("env")) == {*plumbing, "OPENAI_API_KEY"}
