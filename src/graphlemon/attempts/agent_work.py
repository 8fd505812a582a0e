"""An agent's attempt: launch or adopt it, hold it to the git boundary, and read how it ended."""

import os

from graphlemon.agents.adapter import Context, Report
from graphlemon.agents.registry import adapter_for
from graphlemon.attempts import git_guard, trespass
from graphlemon.attempts.site import Rights, Site
from graphlemon.attempts.watch import watch
from graphlemon.domain.jobs import Call
from graphlemon.domain.outcomes import Crashed, EnvironmentFault, Interrupted


async def run_agent(site: Site, call: Call) -> Report:
    settings, record = site.settings, site.record
    agent = settings.agent_named(call.agent)
    adapter, context = adapter_for(agent), Context(site.path, record.scratch, site.confined, os.environ)
    if not (process := site.process("work")):
        await adapter.prepare(context)
        launch = adapter.launch(call, context)
        await trespass.note_start(site, launch.writable)
        guard = git_guard.variables(record, site.repo.git_dir if site.repo else None)
        rights = Rights(
            writes_tree=call.writes,
            writes_env=call.writes,
            writable=[*launch.writable, record.guard_log],
            readable=launch.readable,
            agent_kind=agent.kind,
        )
        shim = git_guard.install_shim(site.home)
        process = await site.launch(
            "work", launch.argv, rights, guard | launch.env, first=[shim], stdin=launch.stdin
        )

    reader = adapter.reader(call, context)
    limits = site.limits(settings.agent_timeout_seconds, settings.idle_timeout_seconds)
    ending = await watch(process, limits, site.stop, reader)
    report = reader.report(ending.exit_code)
    cut_short = {
        "wall": f"It was stopped at the time limit of {limits.wall:g} s.",
        "idle": f"It timed out: it printed nothing for {limits.idle:g} s.",
        "log_limit": f"It was stopped at the log limit of {settings.log_limit_mb:g} MB.",
    }
    if violation := await trespass.found(site):
        report.outcome = violation
    elif error := process.start_error():
        advice = f"Install it, or correct [agents.{call.agent}] in {site.home.config}."
        report.outcome = EnvironmentFault(detail=f"The agent's program could not start: {error}. {advice}")
    elif ending.reason == "log_failed":
        report.outcome = site.log_fault()
    elif ending.reason in cut_short and isinstance(report.outcome, Interrupted):
        report.outcome = Crashed(detail=cut_short[ending.reason])
    return report
