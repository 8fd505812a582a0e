"""What Claude Code, Codex and an ACP agent must all do, with the real programs and a scripted model."""

import pytest
from support import agent_clis
from support import model_server as model
from support.model_server import Answer, Hang, Run, Say, Write, steps
from support.repos import make_repo

from graphlemon.domain import outcomes as o
from graphlemon.domain.jobs import Session


@pytest.fixture(params=["claude", "codex", "acp"])
def agent(request, tmp_path, server):
    return getattr(agent_clis, request.param)(tmp_path, server).agent


def test_it_works_with_real_tools(driver, server, agent):
    server.script = steps(Write("src/b.txt", "héllo\n"), Run("cp src/b.txt c.txt && cat c.txt"), Say("Done."))
    report = driver.run(agent, confined=True)

    assert report.outcome == o.Answered(text="Done.")
    assert (driver.worktree / "c.txt").read_text() == "héllo\n"
    assert report.usage.tokens == 3 * 1050
    assert "You write code." in server.requests[0].text
    shown = [entry for entry in driver.transcript() if entry.kind not in ("notice", "text")]
    assert [entry.kind for entry in shown] == [*["tool_call", "tool_result"] * 2, "message", "result"]
    assert agent.kind != "claude" or shown[0].title == "Write …/src/b.txt"
    assert "cat c.txt" in shown[2].title
    assert "héllo" in shown[3].text


def test_it_answers_and_a_bad_answer_is_repaired_in_the_same_conversation(driver, server, agent, review):
    server.script = steps(Say("It looks good to me."))
    first = driver.run(agent, **review)
    assert "no JSON answer" in first.outcome.detail

    server.script, earlier = steps(Answer({"verdict": "pass"})), len(server.requests)
    second = driver.run(agent, **review, session=first.session, follow_up="Answer with JSON.")
    assert second.outcome.answer == {"verdict": "pass"}
    assert "Do the work." in server.requests[-1].prompts[0]
    assert server.requests[-1].prompt == "Answer with JSON."
    assert second.usage.tokens == 1050 * (len(server.requests) - earlier)
    assert second.session.total.tokens == first.usage.tokens + second.usage.tokens


def test_a_killed_run_resumes_in_another_worktree(driver, server, agent, tmp_path):
    hang = Hang()
    server.script = steps(Write("half.txt", "half\n"), hang)
    killed = driver.run(agent, end_at=hang, confined=True)
    assert killed.outcome == o.Interrupted()

    other = make_repo(tmp_path / "other", {"a.txt": "first\n"})
    server.script = steps(Run("touch rest.txt"), Say("CANNOT MEET: the check is wrong"))
    resumed = driver.run(agent, session=killed.session, follow_up="Carry on.", worktree=other, confined=True)
    assert resumed.outcome == o.CannotMeet(detail="the check is wrong")
    assert resumed.session.id == killed.session.id
    assert "Do the work." in server.requests[-1].text
    assert (other / "rest.txt").exists()


def test_a_lost_conversation(driver, server, agent):
    lost = Session(id="0b7b7443-b992-46d4-9975-34dfbb45b59b", agent="it", worktree="/gone")
    report = driver.run(agent, session=lost, follow_up="Carry on.")
    if agent.kind == "acp":
        assert report.outcome == o.Answered(text="Done.")
        assert "Do the work." in server.requests[0].prompt
    else:
        assert (report.outcome, report.session) == (o.SessionLost(), None)


@pytest.mark.parametrize(
    ("reply", "outcome"), [(model.BAD_LOGIN, o.LoginFailed), (model.OVERLOADED, o.Overloaded)]
)
def test_a_providers_failure_is_not_the_agents(driver, server, agent, reply, outcome):
    server.script = steps(reply)
    assert isinstance(driver.run(agent).outcome, outcome)
    assert driver.transcript()[-1].is_error


def test_a_program_that_does_not_start_is_an_environment_fault(driver, agent):
    broken = agent.model_copy(update={"command": [agent.command[0], "--no-such-flag"]})
    outcome = driver.run(broken).outcome
    assert isinstance(outcome, o.EnvironmentFault)
    assert "no-such-flag" in outcome.detail
