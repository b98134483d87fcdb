"""What the manual points to is there: pages, headings and files of the repository."""

import re
from urllib.parse import unquote, urlsplit

from manual.pages import PAGES, ROOT, anchors, code_spans, every_page, links, name_of

SOURCE = ROOT / "src" / "celltide"


def relative_links(page):
    """Each link, the file that it leads to, and its anchor."""
    for link in links(page):
        parts = urlsplit(link)
        if not parts.scheme:
            target = (page.parent / unquote(parts.path)).resolve() if parts.path else page
            yield link, target, unquote(parts.fragment)


@every_page
def test_links_resolve(page):
    broken = [
        link
        for link, target, anchor in relative_links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    index = ROOT / "docs" / "README.md"
    listed = {target for _, target, _ in relative_links(index)}
    unlisted = set(PAGES) - listed - {index, ROOT / "README.md"}
    assert sorted(map(name_of, unlisted)) == []


def test_the_python_files_that_are_named_exist():
    folders = ("src", "tests", "benchmarks", "scripts", "examples")
    files = [file.as_posix() for folder in folders for file in (ROOT / folder).rglob("*.py")]
    missing = [
        (name_of(page), named)
        for page in PAGES
        for named in re.findall(r"[\w/]+\.py\b", page.read_text(encoding="utf-8"))
        if not any(file.endswith("/" + named.lstrip("/")) for file in files)
    ]
    assert missing == []


def test_the_architecture_has_every_layer():
    packages = {f"{file.parent.name}/" for file in SOURCE.glob("*/__init__.py")}
    assert packages - set(code_spans(ROOT / "docs" / "architecture.md")) == set()
