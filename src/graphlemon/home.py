"""Where graphlemon keeps its state. Every command imports this, so it stays light."""

import os
import secrets
from pathlib import Path

from graphlemon.domain.errors import Refusal


class Home:
    def __init__(self, root: Path | None = None) -> None:
        self.root = expand(root or _default_root()).resolve()
        self.config = self.root / "config.toml"
        self.token_file = self.root / "token"
        self.database = self.root / "graphlemon.db"
        self.address = self.root / "hub.json"
        self.lock = self.root / "hub.lock"
        self.turn_lock = self.root / "turn.lock"  # Held by a hub while it starts and while it stops.
        self.paused = self.root / "paused"  # Exists while a stopped hub has work to resume.
        self.hub_log = self.root / "hub.log"
        self.attempts = self.root / "attempts"
        self.library = self.root / "library"
        self.memory = self.root / "memory"
        self.worktrees = self.root / "worktrees"
        self.lanes = self.root / "lanes"

    def create(self) -> None:
        self.root.mkdir(parents=True, exist_ok=True)
        self.root.chmod(0o700)
        if not self.token_file.exists():
            draft = self.root / f"token.{os.getpid()}"
            draft.touch(0o600)
            draft.write_text(secrets.token_urlsafe(32))
            try:
                # A link appears whole or not at all, and the first of two racing commands wins.
                self.token_file.hardlink_to(draft)
            except FileExistsError:
                pass
            finally:
                draft.unlink()

    def token(self) -> str:
        if not (token := self.token_file.read_text().strip()):  # Any request could show an empty one.
            raise Refusal(f"{self.token_file} is empty. Delete it, and a new token is made.")
        return token

    def log_of(self, attempt_id: str) -> Path:
        return self.attempts / attempt_id / "log"


def expand(path: Path) -> Path:
    """With a leading `~` replaced, which no shell does in a file, or in `--repo=~/x`."""
    try:
        return path.expanduser()
    except RuntimeError:
        raise Refusal(f"{path} begins with an unknown user's home. Your own is `~/`.") from None


def _default_root() -> Path:
    if named := os.environ.get("GRAPHLEMON_HOME"):
        return Path(named)
    from platformdirs import user_data_path

    return user_data_path("graphlemon")
