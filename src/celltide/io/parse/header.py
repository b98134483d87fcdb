"""Where the header is among a report's first rows, which may hold titles, units and groups."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from celltide.core.errors import CelltideError
from celltide.io.options import ReadOptions, names_in
from celltide.io.parse import usual
from celltide.io.parse.names import is_named
from celltide.io.parse.numerals import MISSING, is_number
from celltide.io.parse.table import Column, NoRowsError
from celltide.io.parse.times import Shape, by_format, shape_of

Rows = list[list[str]]
IsUsual = Callable[[str], bool]  # whether a row that holds this entry is likely to be the header

SAMPLE_ROWS = 150
_SAMPLE_COLUMNS = 40
_TITLE_ROWS = 6  # this many rows of titles may look like data
_DATED = (Shape.TIME, Shape.DATE)
_USUAL_NAMES = "|".join((usual.ID, usual.START, usual.END, usual.DATE, usual.VALUE))


class Header(NamedTuple):
    """It takes the rows from `top` up to `end`, where the data starts."""

    columns: list[Column]
    top: int
    end: int


def find_header(rows: Rows, options: ReadOptions, name: str) -> Header:
    """The header of a table of traffic."""
    top = row_of_times(rows)
    if top is not None:
        return Header(_columns([rows[top]], rows[top + 1 :]), top, top + 1)
    data = dated_rows(rows, options) or _numbered_rows(rows)
    if not data:
        raise NoRowsError(f"{name} has no rows with a time and a value")
    top = header_row(rows, data, _usual_for(options), 1 if options.wide else _SAMPLE_COLUMNS)
    if top is None:
        raise CelltideError(
            f"{name} has no header row above its data; it needs one such as unique_id,ds,y"
        )
    end = next((row for row in range(top + 1, data[0]) if _is_like_data(rows[row])), data[0])
    return Header(_columns(rows[top:end], [rows[row] for row in data]), top, end)


def header_row(
    rows: Rows, data: list[int], is_usual: IsUsual, undated_columns: int = _SAMPLE_COLUMNS
) -> int | None:
    """The row above `data` that names most of its columns. Usual names count threefold.

    A row with a date among its first `undated_columns` is a title.
    """
    filled = {index for row in data for index, entry in enumerate(rows[row]) if entry}

    def score(row: int) -> int:
        entries = rows[row]
        if sum(map(bool, entries)) < max(1, min(2, len(filled) - 1)):
            return 0
        if any(shape_of(entry) in _DATED for entry in entries[:undated_columns]):
            return 0
        named = sum(1 for index, entry in enumerate(entries) if entry and index in filled)
        usual_names = sum(map(is_usual, entries[:_SAMPLE_COLUMNS]))
        adjoins_data = all(map(any, rows[row : data[0]]))
        return named + 2 * usual_names + adjoins_data

    best = max(range(data[0]), key=score, default=None)
    return best if best is not None and score(best) else None


def without_titles(rows: Rows, data: list[int], is_usual: IsUsual) -> list[int]:
    """`data` without titles such as `From, 2026-03-11`, which come before the header."""
    for count, (row, next_row) in enumerate(pairwise(data[: _TITLE_ROWS + 1]), 1):
        for between in rows[row + 1 : next_row]:
            names = [entry for entry in between if entry]
            repeats_header = between in rows[: data[0]]
            if (
                len(names) > 1
                and not repeats_header
                and any(map(is_usual, names[:_SAMPLE_COLUMNS]))
            ):
                return data[count:]
    return data


def dated_rows(rows: Rows, options: ReadOptions) -> list[int]:
    """The rows of traffic: those with a value, and a time in the column that most often has one."""

    def is_written_time(entry: str) -> bool:
        fits_format = options.time_format and by_format(entry, options.time_format)
        return bool(fits_format) or shape_of(entry) in _DATED

    def may_be_time(entry: str) -> bool:
        return shape_of(entry) in (Shape.DIGITS, Shape.MONTH)

    dated = _rows_with(is_written_time, rows)
    if 2 * len(dated) < len(rows):
        others = _rows_with(may_be_time, rows)
        if len(others) > 2 * len(dated):
            dated = others
    return without_titles(rows, dated, _usual_for(options))


def _rows_with(is_time: Callable[[str], bool], rows: Rows) -> list[int]:
    found = [
        (row, index)
        for row, entries in enumerate(rows)
        for index, entry in enumerate(entries[:12] if len(entries) > 200 else entries)
        if is_time(entry) and _has_value(entries[:index] + entries[index + 1 :][:_SAMPLE_COLUMNS])
    ]
    if not found:
        return []
    [(column, _)] = Counter(index for _, index in found).most_common(1)
    return [row for row, index in found if index == column]


def _has_value(entries: list[str]) -> bool:
    # A number may be followed by its unit.
    return any(entry.lower() in MISSING or is_number(entry.split()[0]) for entry in entries)


def _numbered_rows(rows: Rows) -> list[int]:
    """The rows that may be data, where no column has times that can be told by their shape."""
    first = next((row for row, entries in enumerate(rows) if any(entries)), len(rows))
    return [
        row
        for row, entries in enumerate(rows)
        if row > first and sum(map(bool, entries)) > 1 and any(map(is_number, entries))
    ]


def row_of_times(rows: Rows) -> int | None:
    """The header of a pivot table: a row of dates with numbers under them, and no dates."""
    for row, entries in enumerate(rows[:30]):
        shapes = [shape_of(entry) for entry in entries[:_SAMPLE_COLUMNS]]
        dated = [index for index, shape in enumerate(shapes) if shape in (*_DATED, Shape.MONTH)]
        if len(dated) < 2:
            continue
        if any(map(is_number, entries[dated[0] :])):  # a row of data, so the header has gone by
            return None
        below = [each[i] for each in rows[row + 1 : row + 4] for i in dated if i < len(each)]
        below = [entry for entry in below if entry]
        if any(map(is_number, below)) and all(_has_value([entry]) for entry in below):
            return row
    return None


def _usual_for(options: ReadOptions) -> IsUsual:
    given = (options.id_col, options.time_col, options.value_col, options.site_col)
    typed = {name.casefold() for option in given for name in names_in(option)}
    return lambda entry: (
        bool(entry) and (entry.casefold() in typed or is_named(_USUAL_NAMES, entry))
    )


def _is_like_data(entries: list[str]) -> bool:
    """A further row of the header is all words, such as units, or all counters' numbers."""
    numbers = [is_number(entry) for entry in entries if entry]
    has_time = any(shape_of(entry) is not Shape.TEXT and not is_number(entry) for entry in entries)
    return has_time or (any(numbers) and not all(numbers))


def _columns(header: Rows, data: Rows) -> list[Column]:
    """A column's name is its top entry. A name merged over several columns joins those below."""
    columns = []
    group = ""  # the name that is merged over this column
    for index in range(max(map(len, header))):
        above = _entries(header[:1], index)
        below = _entries(header[1:], index)
        if above:
            covers_next = not _entries(header[:1], index + 1) and _entries(header[1:], index + 1)
            group = above[0] if below and covers_next else ""
        names = [f"{group} {below[0]}", *below] if group and below else [*above, *below]
        name, *aliases = names or [""]
        columns.append(Column(index, name, partial(_entries, data, index), tuple(aliases)))
    return columns


def _entries(rows: Rows, index: int) -> list[str]:
    return [entries[index] for entries in rows if index < len(entries) and entries[index]]
