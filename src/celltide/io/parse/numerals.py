"""Numbers as exports spell them: decimal commas, thousands separators, percent signs, NIL."""

import re

import numpy as np
import polars as pl

from celltide.core.errors import CelltideError

MISSING = frozenset(
    {"", "nil", "null", "none", "nan", "na", "n/a", "n.a.", "#n/a", "<na>", "nat", "\\n"}
    | {"-", "--", "---", "–", "—", "?", "/0", "div/0", "#div/0", "#div/0!"}
)
_SPACES = " \u00a0\u202f\u2009'’"


def _spelling(mark: str) -> str:
    other = "," if mark == "." else "."
    whole = rf"(\d+|[1-9]\d{{0,2}}([{other}{_SPACES}]\d{{2,3}})*[{other}{_SPACES}]\d{{3}})"
    return rf"^[+\-−]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][+\-]?\d+)?\s*%?$"


_SPELLING = {mark: _spelling(mark) for mark in ".,"}
_NUMBER = re.compile("|".join(_SPELLING.values()))


class NotANumberError(CelltideError):
    """Says which row, so that the caller can name its line."""

    def __init__(self, text: str, row: int) -> None:
        super().__init__(f"{text[:80]!r} is not a number")
        self.row = row


def is_number(text: str) -> bool:
    return bool(_NUMBER.match(text))


def are_numbers(text: pl.Series) -> pl.Series:
    return text.str.strip_chars().str.contains(_NUMBER.pattern).fill_null(False)


def decimal_mark(text: pl.Series) -> str | None:
    """The mark that `text` proves: 1,5 and 1.234,5 prove a comma, 1,234 and 12 prove nothing."""
    for part in (text.head(500), _marked(text.slice(500)) if len(text) > 500 else None):
        if part is None:
            break
        point, comma = (part.str.strip_chars().str.contains(_SPELLING[mark]) for mark in ".,")
        points, commas = (point & ~comma).sum(), (comma & ~point).sum()
        if points or commas:
            return "." if points >= commas else ","
    return None


def _marked(text: pl.Series) -> pl.Series:
    return text.filter(text.str.contains("[.,]"))


def is_open(text: pl.Series) -> bool:
    """Whether the decimal mark matters to `text`."""
    return bool(text.str.contains(r"\d[.,]\d").any())


def assumed_mark(text: pl.Series, separator: str | None, where: str) -> str:
    """The mark for numbers that all read like 1,234 or 1.234, where the separator implies one."""
    marked = _marked(text.filter(are_numbers(text)))
    if marked.is_empty():
        return "."
    commas = bool(marked.str.contains(",", literal=True).any())
    # Always three decimals, and yet some numbers without any: those points may mark thousands.
    uneven = len(marked) >= 10 and text.str.contains(r"^\s*[1-9]\d{0,2}\s*$").any()
    if separator == "," and (commas or not uneven):
        return "."
    if separator == ";" and commas:
        return ","
    if separator != ";" and not commas and not uneven:
        return "."
    raise CelltideError(
        f"{where}: {marked[0]!r} may have a decimal mark or a thousands separator, and no other "
        "number tells; give --decimal . or --decimal ,"
    )


def parse_numbers(text: pl.Series, decimal: str | None = None) -> pl.Series:
    """`text` as Float64, null where it is empty or a word for missing. 12% is 12.

    Raises NotANumberError on other text. Without `decimal`, the column must settle the mark.
    """
    mark = decimal or decimal_mark(text) or assumed_mark(text, None, f"column {text.name!r}")
    if mark == ".":
        numbers = text.cast(pl.Float64, strict=False)
    else:
        numbers = text.str.replace(".", "_", literal=True).str.replace(",", ".", literal=True)
        numbers = numbers.cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count():
        return numbers
    rows = (numbers.is_null() & text.is_not_null()).arg_true()
    rest = text.gather(rows).str.strip_chars()
    valid = rest.str.contains(_SPELLING[mark])
    wrong = ~valid & ~rest.str.to_lowercase().is_in(list(MISSING))
    if wrong.any():
        first = int(np.argmax(wrong.to_numpy()))
        raise NotANumberError(rest[first], rows[first])
    dropped = [*_SPACES, "%", "\t", "," if mark == "." else "."]
    plain = rest.filter(valid).str.replace_many(
        [*dropped, mark, "−"], [""] * len(dropped) + [".", "-"]
    )
    return numbers.scatter(rows.filter(valid), plain.cast(pl.Float64, strict=False))
