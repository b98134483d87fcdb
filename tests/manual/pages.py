"""The manual's pages, as GitHub reads them."""

import re
import shlex
from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


every_page = pytest.mark.parametrize("page", PAGES, ids=name_of)


@dataclass(frozen=True)
class Block:
    """A fenced block, whose opening fence is on `line`."""

    language: str
    text: str
    line: int

    def commands(self):
        """Its shell commands, if it has any, each on one line and without comments."""
        lines = re.sub(r"\\\n\s*", "", self.text).splitlines()
        prompt = {"sh": "", "console": "$ ", "ini": "ExecStart="}.get(self.language)
        if prompt is None:
            return []
        typed = [line.removeprefix(prompt) for line in lines if line.startswith(prompt)]
        return [line for line in typed if words_of(line)]


def words_of(command):
    return shlex.split(command, comments=True)


@cache
def _tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def _inline(page):
    return [child for token in _tokens(page) for child in token.children or []]


def blocks(page):
    fences = [token for token in _tokens(page) if token.type == "fence"]
    return [Block(fence.info, fence.content, fence.map[0] + 1) for fence in fences]


def code_spans(page):
    return [token.content for token in _inline(page) if token.type == "code_inline"]


def links(page):
    """The targets of its links and pictures."""
    targets = [token.attrs.get("href") or token.attrs.get("src") for token in _inline(page)]
    return [target for target in targets if target]


def anchors(page):
    """The anchors of its headings. The second heading of the same words gets "-1"."""
    found, seen = set(), Counter()
    for opening, heading in pairwise(_tokens(page)):
        if opening.type == "heading_open":
            text = "".join(child.content for child in heading.children)
            anchor = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
            found.add(f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor)
            seen[anchor] += 1
    return found
