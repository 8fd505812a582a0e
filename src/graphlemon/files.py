"""Replacing a file so that a reader sees the old one or the new one, and never half of one."""

import os
from pathlib import Path


def write_whole(path: Path, content: bytes, *, mode: int | None = None, durably: bool = False) -> None:
    """`durably`: it is on disk when this returns, and survives a power cut."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    with draft.open("wb") as file:
        file.write(content)
        if mode is not None:
            os.fchmod(file.fileno(), mode)
        if durably:
            file.flush()
            os.fsync(file.fileno())
    draft.replace(path)
    if durably:
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
