"""What commands are given: the options that several take, and the files and folders that they name."""

import json
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from graphlemon.domain.errors import Refusal
from graphlemon.home import expand

STDIN = Path("-")
FILE_LIMIT = 32 * 1024 * 1024  # The hub takes no larger request.
LOOPBACK = "127.0.0.1"

RepoOption = Annotated[Path, typer.Option(metavar="DIR", help="The repository.")]
HostOption = Annotated[str, typer.Option(help="The address to listen on.")]
PortOption = Annotated[
    int | None,
    typer.Option(min=0, max=65535, help="The default is `port`, or 8787; 0 takes any free port."),
]


def passed_on(**options: object) -> list[str]:
    """The words that give these options to another `graphlemon` process. None and False are left out."""
    given = {f"--{name.replace('_', '-')}": value for name, value in options.items()}
    return [
        name if value is True else f"{name}={value}"
        for name, value in given.items()
        if value is not None and value is not False
    ]


def existing_folder(folder: Path) -> Path:
    if not (found := expand(folder)).is_dir():
        raise Refusal(f"There is no folder {folder}.", code="PATH_NOT_FOUND")
    return found.resolve()


def read_text(file: Path) -> str:
    name = "stdin" if file == STDIN else file
    try:
        with nullcontext(sys.stdin.buffer) if file == STDIN else file.open("rb") as source:
            data = source.read(FILE_LIMIT + 1)
        if len(data) > FILE_LIMIT:
            raise Refusal(f"{name} is over the limit of {FILE_LIMIT >> 20} MiB.")
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except OSError as error:
        raise Refusal(f"Cannot read {name}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise Refusal(f"{name} is not UTF-8 text. Save it as UTF-8.") from None


def parse_json(text: str, file: Path) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Refusal(f"{file} is not valid JSON: {error}.") from None
