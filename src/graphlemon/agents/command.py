"""Any program as an agent: the prompt on stdin, the answer in what it prints."""

from graphlemon.agents.adapter import Adapter, Context, Cue, Launch, Reader, Report
from graphlemon.agents.launching import command_for, describe_call, existing_state, own_environment
from graphlemon.agents.protocol import ANSWER_WINDOW, MARKER_WINDOW, Tail, conclude, plain_input
from graphlemon.domain.jobs import Call
from graphlemon.domain.outcomes import Interrupted
from graphlemon.domain.roles import LANE_MODEL_OF_TIER


class Command(Adapter):
    def launch(self, call: Call, context: Context) -> Launch:
        model = self.agent.models.get(call.tier, LANE_MODEL_OF_TIER[call.tier])
        return Launch(
            argv=command_for(self.agent, call, context, model),
            stdin=plain_input(call),
            env=own_environment(self.agent, context.environ) | describe_call(call, context),
            writable=existing_state(self.agent),
        )

    def reader(self, call: Call, context: Context) -> Reader:
        return CommandReader(call, self.agent.models.get(call.tier))


class CommandReader:
    def __init__(self, call: Call, model: str | None) -> None:
        self.call, self.model = call, model
        self.output = Tail(MARKER_WINDOW if call.answer_schema is None else ANSWER_WINDOW)

    def feed(self, line: bytes) -> Cue | None:
        self.output.add_line(line)
        return None

    def report(self, exit_code: int | None) -> Report:
        outcome = Interrupted() if exit_code is None else conclude(self.call, self.output.text(), exit_code)
        return Report(outcome, model=self.model)
