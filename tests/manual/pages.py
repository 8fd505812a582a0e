"""The manual's pages, and the fenced blocks in them."""

from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = {page.stem: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    file: str  # From a fence such as ```toml file=config.toml.
    text: str

    def __str__(self):
        return f"{self.page}.md:{self.line}"


def text_of(page):
    return PAGES[page].read_text(encoding="utf-8")


def blocks_of(page):
    for token in MarkdownIt().parse(text_of(page)):
        if token.type in ("fence", "code_block"):
            language, _, file = token.info.partition(" file=")
            yield Block(page, token.map[0] + 1, language, file, token.content)
