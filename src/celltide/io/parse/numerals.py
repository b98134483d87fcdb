"""Numbers as exports spell them: decimal commas, thousands separators, percent signs, NIL."""

import re

import polars as pl

from celltide.core.errors import CelltideError

MISSING = frozenset(
    {"", "nil", "null", "none", "nan", "na", "n/a", "n.a.", "#n/a", "<na>", "nat", "\\n"}
    | {"-", "--", "---", "–", "—", "?", "/0", "div/0", "#div/0", "#div/0!"}
)
_GROUPING = " \u00a0\u202f\u2009'’"  # what separates thousands, besides the other mark
_SAMPLE = 500


def _spelling(mark: str) -> str:
    """The pattern of a number whose decimal mark is `mark`."""
    between = f"[{',' if mark == '.' else '.'}{_GROUPING}]"
    grouped = rf"[1-9]\d{{0,2}}({between}\d{{2,3}})*{between}\d{{3}}"
    digits = rf"(\d+|{grouped})([{mark}]\d*)?|[{mark}]\d+"
    return rf"^[+\-−]?({digits})([eE][+\-]?\d+)?\s*%?$"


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
    mark = _proven_mark(text.head(_SAMPLE))
    if mark is None and len(text) > _SAMPLE:
        return _proven_mark(_with_a_mark(text.slice(_SAMPLE)))
    return mark


def _proven_mark(text: pl.Series) -> str | None:
    text = text.str.strip_chars()
    fits_point = text.str.contains(_SPELLING["."])
    fits_comma = text.str.contains(_SPELLING[","])
    points = (fits_point & ~fits_comma).sum()
    commas = (fits_comma & ~fits_point).sum()
    if not points and not commas:
        return None
    return "." if points >= commas else ","


def _with_a_mark(text: pl.Series) -> pl.Series:
    return text.filter(text.str.contains("[.,]"))


def mark_matters(text: pl.Series) -> bool:
    """Whether `text` would read differently under the other decimal mark."""
    return bool(text.str.contains(r"\d[.,]\d").any())


def assumed_mark(text: pl.Series, separator: str | None, where: str) -> str:
    """The mark for numbers that all read like 1,234 or 1.234, where the separator implies one."""
    marked = _with_a_mark(text.filter(are_numbers(text)))
    if marked.is_empty():
        return "."
    if marked.str.contains(",", literal=True).any():
        implied = {",": ".", ";": ","}.get(separator or "")
    else:
        # Always three decimals, and yet some numbers without any: those points may mark thousands.
        uneven = len(marked) >= 10 and text.str.contains(r"^\s*[1-9]\d{0,2}\s*$").any()
        implied = None if uneven or separator == ";" else "."
    if implied is None:
        raise CelltideError(
            f"{where}: {marked[0]!r} may have a decimal mark or a thousands separator, and no "
            "other number tells; give `decimal=.` or `decimal=,`"
        )
    return implied


def parse_numbers(text: pl.Series, mark: str) -> pl.Series:
    """`text` as Float64, null where it is empty or a word for missing. 12% is 12.

    Raises NotANumberError on other text.
    """
    pointed = text
    if mark == ",":  # a point then separates thousands, and must not pass for a decimal one
        pointed = text.str.replace(".", "_", literal=True).str.replace(",", ".", literal=True)
    numbers = pointed.cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count():
        return numbers
    rows = (numbers.is_null() & text.is_not_null()).arg_true()
    rest = text.gather(rows).str.normalize("NFKC").str.strip_chars()
    valid = rest.str.contains(_SPELLING[mark])
    wrong = (~valid & ~rest.str.to_lowercase().is_in(list(MISSING))).arg_true()
    if len(wrong):
        raise NotANumberError(rest[wrong[0]], rows[wrong[0]])
    changes = dict.fromkeys(f"{_GROUPING}%\t.,", "") | {mark: ".", "−": "-"}
    bare = rest.filter(valid).str.replace_many(changes)
    return numbers.scatter(rows.filter(valid), bare.cast(pl.Float64, strict=False))


def loose_numbers(text: pl.Series) -> pl.Series:
    """The numbers in `text`, and null for all else. For columns that only describe a row."""
    text = text.str.replace(",", ".", literal=True).str.strip_chars(" %")
    return text.cast(pl.Float64, strict=False).fill_nan(None)
