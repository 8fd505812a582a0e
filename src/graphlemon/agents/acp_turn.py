"""What the ACP bridge reads on stdin. It stands alone so that the bridge starts without the hub's modules."""

from graphlemon.domain.values import Value


class Turn(Value):
    command: list[str]
    model: str | None
    writes: bool
    prompt: str
    session_id: str | None
    follow_up: str
