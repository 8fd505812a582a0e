"""The supervisor's records: files in the home, so that they need neither a hub nor a schema.

The supervisor alone writes a record. The hub copies records into its tables, and leaves wishes beside them.
"""

from pathlib import Path

from pydantic import ValidationError

from graphlemon.domain.deployments import Rollout, Wish
from graphlemon.domain.errors import NotFound, Unavailable
from graphlemon.domain.ids import short
from graphlemon.domain.values import Value, explain
from graphlemon.files import write_whole
from graphlemon.home import Home


class Journal:
    def __init__(self, home: Home) -> None:
        self.root = home.root / "supervisor"
        self.records = self.root / "deployments"
        self.wishes = self.root / "wishes"

    def create(self) -> None:
        for folder in (self.records, self.wishes):
            folder.mkdir(parents=True, exist_ok=True)

    def all(self) -> list[Rollout]:
        """Oldest first."""
        return [_read(path) for path in sorted(self.records.glob("*.json"))]

    def find(self, name: str | None) -> Rollout:
        """By its id or short id. With no name, the newest."""
        for rollout in reversed(self.all()):
            if name in (None, rollout.deployment_id, short(rollout.deployment_id)):
                return rollout
        missing = f"No deployment has the id {name}." if name else "There is no deployment yet."
        raise NotFound(f"{missing} `graphlemon deployments` lists them.")

    def save(self, rollout: Rollout) -> None:
        write_durably(self.records / f"{rollout.deployment_id}.json", rollout)

    def wish(self, rollout: Rollout, wish: Wish) -> None:
        rollout.check_wish(wish)
        self._wish_file(rollout, wish).touch()

    def is_wished(self, rollout: Rollout, wish: Wish) -> bool:
        return self._wish_file(rollout, wish).exists()

    def _wish_file(self, rollout: Rollout, wish: Wish) -> Path:
        # The number keeps a retry of one halt from answering the next.
        return self.wishes / f"{rollout.deployment_id}-{rollout.halts}-{wish}"


def write_durably(path: Path, value: Value) -> None:
    write_whole(path, value.model_dump_json(indent=2).encode(), durably=True)


def _read(path: Path) -> Rollout:
    try:
        return Rollout.model_validate_json(path.read_bytes())
    except ValidationError as error:
        message = f"The record {path} is damaged ({explain(error)}). Mend it, or move it away."
        raise Unavailable(message, code="CORRUPT_STATE") from None
