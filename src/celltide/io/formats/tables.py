"""What every tabular format becomes, and where the header is among a report's rows."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import polars as pl

from celltide.core.errors import CelltideError
from celltide.io.options import ReadOptions
from celltide.io.parse.columns import Column, is_usual
from celltide.io.parse.numerals import MISSING, is_number
from celltide.io.parse.times import by_format, time_kind

SAMPLE_ROWS = 150
# A job that gives a run of rows, and the number of the first. Its columns are named by index.
Chunk = tuple[Callable[[], pl.DataFrame], int]


@dataclass(frozen=True)
class Table:
    """`chunks(columns)` can be walked once. `label` names the cell if no column does."""

    name: str
    label: str
    columns: list[Column]
    chunks: Callable[[list[Column]], Iterator[Chunk]]
    unit: str = "row"
    separator: str | None = None
    typed: bool = False  # from Parquet or a frame, where there are no titles, padding or footers
    fallback: str | None = None  # the decimal mark, if no number proves one
    hints: list[str] = field(default_factory=list)  # other columns' numbers, to show the mark


class NoRowsError(CelltideError):
    """A file or sheet with no traffic, which is harmless beside others that have some."""


def dated_rows(rows: list[list[str]], options: ReadOptions) -> list[int]:
    """The rows of data: those with a time in the column that most often has one."""

    def written(text: str) -> bool:
        if options.time_format and by_format(text, options.time_format):
            return True
        return time_kind(text) in ("time", "date")

    def numeric(text: str) -> bool:
        return time_kind(text) == "numeric"

    def holds_value(row: list[str], at: int) -> bool:
        return any(is_number(e) or e.lower() in MISSING for e in row[:at] + row[at + 1 : at + 40])

    best: list[int] = []
    for is_time in (written, numeric):
        found = [
            (i, at)
            for i, row in enumerate(rows)
            for at, entry in enumerate(row[:12] if len(row) > 200 else row)
            if is_time(entry) and holds_value(row, at)
        ]
        for at, _ in Counter(at for _, at in found).most_common(1):
            these = [i for i, where in found if where == at]
            best = these if len(these) > 2 * len(best) else best
        if 2 * len(best) >= len(rows):
            break
    return _without_titles(rows, best, options)


def _without_titles(rows: list[list[str]], dated: list[int], options: ReadOptions) -> list[int]:
    """Drop title rows such as `From, 2026-03-11`: they come before the row that names most."""
    marks = set(dated)
    for at in range(dated[0], dated[-1]) if dated else ():
        before = [i for i in dated if i < at]
        if len(before) > 6:
            break
        named = [e for e in rows[at] if e] if at not in marks else []
        repeated = rows[at] in rows[: dated[0]]
        if len(named) > 1 and not repeated and any(is_usual(e, options) for e in named[:40]):
            return dated[len(before) :]
    return dated


def find_header(rows: list[list[str]], options: ReadOptions, name: str) -> tuple[list[Column], int]:
    """The columns, and how many of `rows` come before the data."""
    data = dated_rows(rows, options) or [
        i
        for i, row in enumerate(rows)
        if sum(map(bool, row)) > 1 and any(map(is_number, row)) and any(map(any, rows[:i]))
    ]
    if not data:
        raise NoRowsError(f"{name} has no rows with a time and a value")
    first = data[0]
    filled = {at for i in data for at, entry in enumerate(rows[i]) if entry}

    def score(i: int) -> int:
        row = rows[i]
        if sum(map(bool, row)) < min(2, len(filled) - 1) or not any(row):
            return 0
        if any(time_kind(entry) in ("time", "date") for entry in row[: 1 if options.wide else 40]):
            return 0
        named = sum(1 for at, entry in enumerate(row) if entry and at in filled)
        adjoins = all(map(any, rows[i:first]))
        return named + 2 * sum(is_usual(entry, options) for entry in row[:40]) + adjoins

    top = max(range(first), key=score, default=None)
    if top is None or not score(top):
        raise CelltideError(
            f"{name} has no header row above its data; it needs one such as unique_id,ds,y, "
            "and times that run down the rows"
        )
    start = top + 1
    while start < first and not any(time_kind(entry) for entry in rows[start]):
        numbers = [is_number(entry) for entry in rows[start] if entry]
        if any(numbers) and not all(numbers):
            break
        start += 1
    return header_columns(rows[top:start], [rows[i] for i in data]), start


def header_columns(header: list[list[str]], data: list[list[str]]) -> list[Column]:
    """A column's name is its top entry. A name merged over several columns joins those below."""

    def entries(rows: list[list[str]], at: int) -> list[str]:
        return [row[at] for row in rows if at < len(row) and row[at]]

    top, columns, merged = header[0], [], ""
    width = max(map(len, header))
    for at in range(width):
        above, below = entries([top], at), entries(header[1:], at)
        spans = not entries([top], at + 1) and entries(header[1:], at + 1)
        if above:
            merged = above[0] if below and spans else ""
        names = [f"{merged} {below[0]}", *below] if merged and below else [*above, *below] or [""]
        columns.append(Column(at, names[0], partial(entries, data, at), tuple(names[1:])))
    return columns
