"""The last row of a file that has no line break after it, and so may have been cut short.

Many files are saved that way whole, so the row goes only if it looks unlike those before it.
"""

import re

import polars as pl

from celltide.io.parse.numerals import MISSING, is_number
from celltide.io.parse.table import Column, Roles

_COMPARED = 200  # earlier entries


def is_cut_short(rows: pl.DataFrame, row: int, last_field: int, roles: Roles) -> bool:
    """Whether `row`, which ends with the field at `last_field`, may lack something that is read."""
    last_read = roles.used[-1]
    if last_field != last_read.index:
        return last_field < last_read.index
    entry = (rows[last_read.key][row] or "").strip()
    earlier = _earlier(rows.head(row), last_read)
    if not earlier:
        return False
    if last_read in (*roles.ids, *roles.sites):
        names = rows[last_read.key].str.strip_chars()
        return entry != earlier[-1] and (names.str.starts_with(entry) & (names != entry)).any()
    if last_read in roles.time.columns:
        return entry not in earlier and len(entry) < len(earlier[-1])
    if last_read in roles.quality:
        return entry not in earlier and any(other.startswith(entry) for other in earlier)
    same_cell = [
        pl.col(column.key) == rows[column.key][row] for column in roles.ids if rows[column.key][row]
    ]
    own = _earlier(rows.head(row).filter(*same_cell, True), last_read)
    return _is_cut_number(entry, own or earlier)


def _earlier(rows: pl.DataFrame, column: Column) -> list[str]:
    return [entry.strip() for entry in rows[column.key].drop_nulls().tail(_COMPARED)]


def _is_cut_number(entry: str, earlier: list[str]) -> bool:
    earlier = [other for other in earlier if other.lower() not in MISSING]
    if entry.lower() in MISSING:
        return False
    if not entry[0].isdigit() and not is_number(entry):  # such as the start of NULL
        return any(word.startswith(entry.lower()) for word in MISSING)
    if not earlier:
        return False
    ending = _ending(entry)
    usual_endings = {_ending(other) for other in earlier}
    if ending not in usual_endings and any(usual.startswith(ending) for usual in usual_endings):
        # Where the number of decimals varies, a value with fewer is nothing unusual.
        return len(usual_endings) == 1 or not re.fullmatch(r"[.,]9+", ending)
    before = re.match(r"\d+", earlier[-1])
    if not (entry.isdecimal() and before and len(entry) < len(earlier[-1])):
        return False
    return int(entry) <= int(before[0]) / 3  # so with one more digit it would lie nearer


def _ending(entry: str) -> str:
    """What follows the whole digits, with 9 for any digit: .99 in 103.25."""
    return re.sub(r"\d", "9", entry.lstrip("+-0123456789"))
