"""`graphlemon mcp`."""

from pathlib import Path
from typing import Annotated

import typer

from graphlemon.home import Home


def mcp(
    repo: Annotated[
        Path | None, typer.Option(help="The repository for new lanes and goals. Default: lane_repo, or here.")
    ] = None,
) -> None:
    """Serve the Model Context Protocol on stdio. It starts a hub when a tool needs one."""
    import anyio

    from graphlemon.mcp.server import serve
    from graphlemon.mcp.session import Session

    anyio.run(serve, Session(Home(), repo))
