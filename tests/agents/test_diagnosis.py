from support import agent_clis

from graphlemon.agents.diagnosis import Diagnosis, billing_mode, diagnose
from graphlemon.settings import AgentSettings


async def test_fault_18_the_billing_mode_is_known_before_anything_is_spent(tmp_path, server):
    cli = agent_clis.claude(tmp_path, server)
    found = await diagnose(cli.agent, cli.environ)
    assert (found.program, found.logged_in, found.billing) == (cli.program, True, "api_key")
    assert "ANTHROPIC_API_KEY is set" in billing_mode(cli.agent, {})

    subscriber = agent_clis.claude(tmp_path, server, subscription=True)
    assert (await diagnose(subscriber.agent, subscriber.environ)).billing == "subscription"
    assert server.requests == []


def test_the_billing_advice_says_where_the_key_is_set(tmp_path):
    key, home = {"ANTHROPIC_API_KEY": "dummy"}, {"HOME": str(tmp_path)}
    agent = AgentSettings(kind="claude", command=["claude"])
    assert "unset it" in billing_mode(agent, home | key)
    assert "from config.toml" in billing_mode(agent.model_copy(update={"env": key}), home)
    (tmp_path / ".claude").mkdir()
    (tmp_path / ".claude/settings.json").write_text('{"apiKeyHelper": "true"}')
    assert f"from {tmp_path}/.claude/settings.json" in billing_mode(agent, home)


async def test_no_login(tmp_path, server):
    for cli in (agent_clis.claude(tmp_path, server), agent_clis.codex(tmp_path, server)):
        del cli.agent.env["ANTHROPIC_API_KEY" if cli.agent.kind == "claude" else "OPENAI_API_KEY"]
        found = await diagnose(cli.agent, cli.environ)
        assert found.version
        assert found.logged_in is False
        assert "login" in found.advice


async def test_a_missing_program_and_an_unknown_one(tmp_path):
    missing = await diagnose(AgentSettings(kind="claude", command=[str(tmp_path / "none")]), {})
    assert missing.program is None
    assert "npm install" in missing.advice
    assert await diagnose(AgentSettings(command=["/bin/sh"]), {}) == Diagnosis("/bin/sh")
