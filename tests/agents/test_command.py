"""Any program as an agent."""

import json
import sys
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphlemon.agents.answers import Found, find_answer
from graphlemon.agents.registry import ADAPTERS, adapter_for
from graphlemon.agents.transcript import Entry, entries
from graphlemon.domain import outcomes as o
from graphlemon.domain.errors import Unavailable
from graphlemon.settings import AgentSettings

PASS = '{"verdict": "pass"}'


def shell(script):
    return AgentSettings(command=["sh", "-c", script])


def test_it_is_told_its_step_and_gets_its_placeholders(driver, review):
    script = 'cat > stdin; echo "$1 $2 $GRAPHLEMON_ROLE $GRAPHLEMON_STEP $GRAPHLEMON_NODE" > seen'
    script += f"; cp \"$GRAPHLEMON_SCHEMA\" schema; echo '{PASS}'"
    agent = AgentSettings(command=["{bin}", "-c", script, "-", "{worktree}", "{model}"], bin="sh")
    assert driver.run(agent, **review).outcome.answer == {"verdict": "pass"}
    seen, stdin, schema = ((driver.worktree / name).read_text() for name in ("seen", "stdin", "schema"))
    assert seen == f"{driver.worktree} balanced validator review lane\n"
    assert stdin.startswith("You write code.\n\nDo the work.\n\n## How to answer")
    assert json.loads(schema) == review["answer_schema"]
    assert driver.launch(agent, verbatim=True).stdin == "Do the work."
    with pytest.raises(Unavailable, match="sets no `bin`"):
        driver.launch(AgentSettings(command=["{bin}"]))


def test_a_leading_tilde_is_the_home_folder_in_every_word(driver):
    launch = driver.launch(AgentSettings(command=["~/python", "~/agent.py", "a ~/b"]))
    assert launch.argv == [f"{driver.folder}/python", f"{driver.folder}/agent.py", "a ~/b"]


@pytest.mark.parametrize(
    ("script", "outcome"),
    [
        ("echo done", o.Answered(text="done")),
        ("cat >/dev/null; echo '  approval required: which?'", o.Asked(question="approval required: which?")),
        ("echo HOST VERIFICATION REQUIRED", o.Asked(question="HOST VERIFICATION REQUIRED")),
        ("echo Which one; exit 10", o.Asked(question="Which one", exited=True)),
        ("echo 'CANNOT MEET: no API'; exit 1", o.CannotMeet(detail="no API")),
        ("exit 30", o.Violated(detail="The agent exited 30 to report a policy violation.")),
        ("echo oops >&2; exit 20", o.Crashed(detail="The agent exited 20. Its output ends:\noops")),
        ("kill -9 $$", o.Crashed(detail="The agent was ended by signal 9.")),
    ],
)
def test_endings(driver, script, outcome):
    assert driver.run(shell(script)).outcome == outcome


def test_an_echo_of_the_prompt_is_neither_a_question_nor_an_answer(driver, review):
    prompt = f"APPROVAL REQUIRED: why\nCANNOT MEET: why\n```json\n{PASS}\n```"
    assert isinstance(driver.run(shell("cat"), prompt=prompt).outcome, o.Answered)
    assert isinstance(driver.run(shell("cat"), prompt=prompt, **review).outcome, o.BadAnswer)


@pytest.mark.parametrize(
    "output",
    [
        f"\ufeff{PASS}",
        f'[INFO] starting\n{{"level": "info"}}\n{PASS}warning: slow\n{{"level": "debug"}}',
        f'```json\n{{"verdict": "fail"}}\n```\nNo:\n  ```JSON\n  {PASS}\n  ```\n```json\n{{"other": 1}}\n```',
    ],
)
def test_the_answer_is_found_among_noise(output, review):
    assert find_answer(output, review["answer_schema"]) == Found({"verdict": "pass"})


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("", "empty"),
        ("Looks fine.", "no JSON answer"),
        (f'{{"all": [\n  {PASS},\n  {{"verdict": "fa', "cut off"),
        (
            'note\n{"verdict": "maybe", "reason": 3}',
            "$.verdict: 'maybe' is not one of ['pass', 'fail']; $.reason",
        ),
        ('{"verdict": "pass", "reason": "\\ud800"}', "surrogate"),
        ('{"verdict": "pass", "score": NaN}', "NaN"),
    ],
)
def test_fault_15_a_bad_answer_is_explained(output, cause, review):
    assert cause in find_answer(output, review["answer_schema"]).detail


def test_the_closest_of_several_shapes_is_explained():
    schema = {"anyOf": [{"required": ["question"]}, {"required": ["documents", "lanes"]}]}
    assert find_answer('{"documents": {}}', schema).detail.endswith("$: 'lanes' is a required property")


@given(st.dictionaries(st.text(), st.text() | st.lists(st.text()), min_size=1), st.sampled_from([None, 2]))
def test_any_answer_survives_a_fence(value, indent):
    output = f"Here:\n```json\n{json.dumps(value, indent=indent, ensure_ascii=False)}\n```\nBye."
    assert find_answer(output, {"type": "object"}) == Found(value)


@pytest.mark.parametrize("kind", ADAPTERS)
def test_fault_12_odd_and_endless_output_keeps_memory_flat(driver, kind):
    reader = adapter_for(AgentSettings(kind=kind, command=["x"])).reader(*driver.prepare())
    odd = [
        b"\xff\xc3",
        b'{"type": "new"}',
        b'{"type": "assistant", "message": 3}',
        b'{"type": "acp.message"}',
    ]
    tracemalloc.start()
    for line in [*odd, b"x" * 100_000] * 200:
        assert reader.feed(line) is None
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 1_000_000
    assert reader.report(None).outcome == o.Interrupted()


def test_variables_go_to_their_own_agent_alone(driver):
    names = ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "AWS_PROFILE", "MINE_TOKEN", "CLAUDE_CODE_SSE_PORT"]
    driver.environ |= dict.fromkeys(names, "dummy")

    def passed(kind, **fields):
        launch = driver.launch(AgentSettings(kind=kind, command=[sys.executable], **fields))
        return [name for name in names if name in launch.env]

    assert passed("claude") == ["ANTHROPIC_API_KEY"]
    assert passed("claude", env={"CLAUDE_CODE_USE_BEDROCK": "1"}) == ["ANTHROPIC_API_KEY", "AWS_PROFILE"]
    assert passed("codex") == ["OPENAI_API_KEY"]
    assert passed("acp") == []
    assert passed("command", pass_env=["MINE_*"]) == ["MINE_TOKEN"]


def test_a_plain_log_reads_as_text():
    lines = ["\x1b[31mred\x1b[0m\n", '{"type": "assistant", "message": {"content": 3}}\n']
    assert list(entries(lines)) == [Entry("text", text=f"red\n{lines[1].strip()}")]
