"""Alembic's entry point. `store.schema` supplies the connection and its transaction."""

from typing import Any, Literal

from alembic import context
from sqlalchemy import Enum, TypeDecorator

from graphlemon.store.schema import is_declared, metadata


def plain_type(kind: str, item: Any, _: Any) -> str | Literal[False]:
    """A migration must outlive the code around it, so it names none of our types."""
    if kind == "type" and isinstance(item, Enum):
        return f"sa.String({item.length})"
    return f"sa.{item.impl!r}" if kind == "type" and isinstance(item, TypeDecorator) else False


context.configure(
    context.config.attributes["connection"],
    target_metadata=metadata(),
    include_name=is_declared,
    render_as_batch=True,
    render_item=plain_type,
)
context.run_migrations()
