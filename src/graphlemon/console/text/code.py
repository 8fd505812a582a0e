"""Syntax colours, as a handful of classes that both themes style."""

from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from markupsafe import Markup, escape

if TYPE_CHECKING:
    from pygments.lexer import Lexer

BLOCK_CHARS = 8_000
_CLASSES = {
    "Comment": "c",
    "Keyword": "k",
    "Operator.Word": "k",
    "Literal.String": "s",
    "Literal.Number": "n",
    "Name.Builtin": "n",
    "Name.Function": "f",
    "Name.Class": "f",
    "Name.Decorator": "f",
    "Name.Tag": "f",
    "Generic.Heading": "f",
    "Generic.Subheading": "f",
}


def highlight_block(code: str, language: str) -> str:
    lexer = _lexer_named(language) if language and len(code) <= BLOCK_CHARS else None
    return "\n".join(highlight_lines(code.split("\n"), lexer))


def highlight_lines(lines: list[str], lexer: "Lexer | None") -> list[Markup]:
    """One piece of HTML for each line. They are read together, so a string may span several."""
    if not lexer or not lines:
        return [escape(line) for line in lines]
    pieces: list[list[str]] = [[]]
    for _, kind, text in lexer.get_tokens_unprocessed("\n".join(lines) + "\n"):
        for index, part in enumerate(text.split("\n")):
            if index:
                pieces.append([])
            name = part and _class_of(kind)
            pieces[-1].append(f'<span class="t-{name}">{escape(part)}</span>' if name else escape(part))
    # A few lexers rewrite their input. Plain text is better than wrong text.
    if len(pieces) != len(lines) + 1:
        return highlight_lines(lines, None)
    return [Markup("".join(line)) for line in pieces[:-1]]


@lru_cache(maxsize=256)
def lexer_for(file_name: str) -> "Lexer | None":
    from pygments.lexers import find_lexer_class_for_filename

    kind = find_lexer_class_for_filename(file_name)
    return kind() if kind else None


@lru_cache(maxsize=64)
def _lexer_named(language: str) -> "Lexer | None":
    from pygments.lexers import get_lexer_by_name
    from pygments.util import ClassNotFound

    try:
        return get_lexer_by_name(language)
    except ClassNotFound:
        return None


@cache
def _class_of(kind: Any) -> str:
    return next((name for part in reversed(kind.split()) if (name := _CLASSES.get(".".join(part)))), "")
