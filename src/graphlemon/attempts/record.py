"""An attempt's folder in the home: all that a later hub needs in order to carry on with it."""

import os
import re
import secrets
import shutil
import stat
import tempfile
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from graphlemon.domain.errors import Refusal
from graphlemon.domain.values import Value
from graphlemon.files import write_whole
from graphlemon.home import Home

V = TypeVar("V", bound=Value)


def _file(name: str) -> "cached_property[Path]":
    return cached_property(lambda record: record.folder / name)


class Record:
    setup_log = _file("setup.log")
    job = _file("job.json")
    start = _file("start.json")
    result = _file("result.json")
    secrets = _file("secrets.json")  # Only until the logs are masked on disk.
    guard_log = _file("git-guard.log")
    stop_request = _file("stop")
    unsaved = _file("unsaved")  # It ended, but its tree or its result could not be saved.
    scratch = _file("scratch")
    _temporary_link = _file("tmp")

    def __init__(self, home: Home, attempt_id: str) -> None:
        if not self.is_id(attempt_id):
            raise Refusal(f"{attempt_id!r} is not an attempt id.", field="attempt_id")
        self.id = attempt_id
        self.log = home.log_of(attempt_id)
        self.folder = self.log.parent
        self._home = home

    @property
    def open_mark(self) -> Path:
        return open_marks(self._home) / self.id

    @staticmethod
    def is_id(text: str) -> bool:
        return bool(re.fullmatch(r"\w[\w.:@+-]{0,199}", text))

    def open(self) -> None:
        self.open_mark.parent.mkdir(parents=True, exist_ok=True)
        self.open_mark.touch()
        self.scratch.mkdir(parents=True, exist_ok=True)
        self.log.open("ab").close()
        self.setup_log.open("ab").close()

    def has_ended(self) -> bool:
        return self.result.exists() or self.unsaved.exists() or not self.folder.exists()

    def temporary(self) -> Path:
        """Its TMPDIR. That is outside the home because a socket's path may have only about 100 bytes."""
        if self._temporary_link.is_symlink():
            if (folder := self._temporary_link.readlink()).is_dir():
                return folder
            self._temporary_link.unlink()
        folder = Path(tempfile.gettempdir()).resolve() / f"gl-{secrets.token_hex(5)}"
        self._temporary_link.symlink_to(folder)
        folder.mkdir(0o700)
        return folder

    def drop_scratch(self) -> None:
        if self._temporary_link.is_symlink():
            remove_tree(self._temporary_link.readlink())
            self._temporary_link.unlink(missing_ok=True)
        remove_tree(self.scratch)

    def close(self) -> None:
        """Delete what only a running attempt needs."""
        self.drop_scratch()
        for leftover in (self.secrets, self.unsaved, self.open_mark):
            leftover.unlink(missing_ok=True)


def open_marks(home: Home) -> Path:
    """Names the attempts that are not yet tidied up, so a sweep need not read every folder."""
    return home.root / "open-attempts"


def save(path: Path, value: Value, *, durably: bool = False) -> None:
    write_whole(path, value.model_dump_json().encode(), durably=durably)


def load(path: Path, model: type[V]) -> V | None:
    try:
        return model.model_validate_json(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValidationError):  # A power cut can leave an empty file.
        return None


def remove_tree(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists() and not folder.is_symlink():  # Go and some tests leave read-only folders.
        for parent, names, _ in os.walk(folder):
            for path in (Path(parent, name) for name in names):
                with suppress(OSError):
                    if not path.is_symlink():
                        path.chmod(stat.S_IRWXU)
        shutil.rmtree(folder, ignore_errors=True)
