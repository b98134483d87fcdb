"""Names of columns and counters as users type them: in any case, and perhaps misspelt."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache

from celltide.core.errors import CelltideError


class UnknownNameError(CelltideError):
    """An option names a column, counter or sheet that the export lacks."""

    def __init__(self, option: str, message: str) -> None:
        super().__init__(message)
        self.option = option


@lru_cache(maxsize=1 << 14)
def plain(name: str) -> str:
    """`name` without case, punctuation or a unit in brackets."""
    return re.sub(r"\(.*?\)|\[.*?\]|（.*?）|[\W_]", "", name.casefold())


def is_named(pattern: str, name: str) -> bool:
    """Whether `pattern` matches all of `name`, as `plain` spells it."""
    return bool(re.fullmatch(pattern, plain(name)))


def words(name: str) -> str:
    """`name` in lower case with a space between its words: pmPrbUtilDl is `pm prb util dl`."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return " ".join(re.sub(r"[^\w%/]|_", " ", spaced).casefold().split())


def _squeezed(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def matching(typed: str, names: Sequence[Sequence[str]]) -> list[int]:
    """Which of the things, each known by some `names`, `typed` means. The closest spelling wins."""
    spellings: list[Callable[[str], str]] = [str, _squeezed]
    if not re.search(r"[(\[]", typed):  # a unit that was typed has to match
        spellings.append(plain)
    for spell in spellings:
        wanted = spell(typed)
        found = [index for index, known in enumerate(names) if wanted in map(spell, known)]
        if found and wanted:
            return found
    return []


def split_names(typed: Sequence[str], is_known: Callable[[str], bool]) -> list[str]:
    """Each of `typed` as it stands if it is known, or else cut at commas into names that are.

    "Volume, DL,Users" becomes "Volume, DL" and "Users". What lies between known names comes back
    as one name.
    """
    names = []
    for text in typed:
        parts = text.split(",")
        unknown: list[str] = []
        while parts:
            lengths = range(len(parts), 0, -1)
            length = next((n for n in lengths if is_known(",".join(parts[:n]))), 0)
            if not length:
                unknown.append(parts.pop(0))
                continue
            if unknown:
                names.append(",".join(unknown))
            names.append(",".join(parts[:length]))
            parts, unknown = parts[length:], []
        if unknown:
            names.append(",".join(unknown))
    return names


def suggestion(typed: str, names: Sequence[str]) -> str:
    """A question that offers the nearest of `names`, to end a message, or nothing."""
    by_spelling = {_squeezed(name): name for name in names}
    nearest = difflib.get_close_matches(_squeezed(typed), by_spelling, n=1, cutoff=0.7)
    return f" (did you mean {by_spelling[nearest[0]]!r}?)" if nearest else ""
