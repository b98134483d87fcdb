"""Small tables beside the traffic, such as capacities or dates, as people save them."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from celltide.core.errors import CelltideError
from celltide.core.wording import quoted
from celltide.io.coding import encode
from celltide.io.formats.fields import read_fields, sample_of
from celltide.io.formats.frames import as_polars, collected
from celltide.io.formats.sources import Source, sources
from celltide.io.formats.text import blocks
from celltide.io.parse.dates import AmbiguousDateError
from celltide.io.parse.header import SAMPLE_ROWS, Rows, header_row, without_titles
from celltide.io.parse.labels import clean_names
from celltide.io.parse.names import plain
from celltide.io.parse.numerals import (
    NotANumberError,
    assumed_mark,
    decimal_mark,
    is_number,
    parse_numbers,
)
from celltide.io.parse.table import places
from celltide.io.parse.times import Shape, parse_times, shape_of

_COMMENT = "^(# |sep=|```)"


@dataclass(frozen=True)
class SideTable:
    """`text` has a text column for each column, null where empty. `lines` numbers its rows."""

    name: str
    text: pl.DataFrame
    lines: list[int]
    separator: str | None = None

    def find(self, *names: str) -> str | None:
        """The column with the first of `names` that one has, whatever its case or punctuation."""
        for name in names:
            found = [column for column in self.text.columns if plain(column) == plain(name)]
            if len(found) > 1:
                raise CelltideError(f"{self.name}: {name!r} could be {quoted(found)}; rename one")
            if found:
                return found[0]
        return None

    def place(self, row: int) -> str:
        """Where a row is, for a message."""
        return f"{self.name}, line {self.lines[row]}"

    def ids(self, column: str) -> pl.Series:
        """The column spelled as `read` spells ids."""
        return clean_names(self.text[column])

    def numbers(self, column: str, decimal: str | None = None) -> pl.Series:
        """The column as finite numbers, null where one is missing."""
        text = self.text[column]
        mark = decimal or decimal_mark(text) or assumed_mark(text, self.separator, self.name)
        try:
            numbers = parse_numbers(text, mark).fill_nan(None)
            infinite = numbers.is_infinite().arg_true()
            if len(infinite):
                raise NotANumberError(text[infinite[0]], infinite[0])
        except NotANumberError as error:
            raise CelltideError(f"{self.place(error.row)}: {error} (in {column!r})") from None
        return numbers

    def times(self, column: str, time_format: str | None = None) -> pl.Series:
        """The column as times, null where one is missing."""
        text = self.text[column]
        coded = encode(text)
        try:
            times = parse_times(coded.distinct, time_format, consecutive=False).gather(coded.codes)
        except CelltideError as error:
            cause = (
                error.cause if isinstance(error, AmbiguousDateError) else str(error).split(";")[0]
            )
            raise CelltideError(f"{self.name}: {cause}; write dates like 2026-12-25") from None
        wrong = (times.is_null() & text.is_not_null()).arg_true()
        if len(wrong):
            raise CelltideError(f"{self.place(wrong[0])}: {text[wrong[0]]!r} is not a date")
        return times.alias(column)


def read_side_table(
    source: Any, expected: Sequence[str] = (), encoding: str | None = None
) -> SideTable:
    """Read a file or a frame as text, without titles, blank rows, `#` comments and totals.

    The header is the row that names most columns, where the `expected` names count most. If there
    is none above the first date or number, the columns are named column_1 and so on.
    """
    if not isinstance(source, str | os.PathLike):
        return _from_frame("the frame", as_polars(source))
    known = {plain(name) for name in expected}
    for file in sources([source]):
        if file.is_parquet:
            return _from_frame(
                file.name, collected(pl.scan_parquet(file.whole(), glob=False), file.name)
            )
        text, separator = _all_fields(file, encoding)
        return _from_fields(file.name, text, separator, lambda entry: plain(entry) in known)
    raise CelltideError(f"{source} is empty")


def _from_frame(name: str, frame: pl.DataFrame) -> SideTable:
    columns = []
    for column in frame:
        if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Duration):
            continue
        text = column.fill_nan(None) if column.dtype.is_float() else column
        text = text.cast(pl.String).str.strip_chars().replace("", None)
        # pandas turns a column of whole ids with a blank among them into floats.
        columns.append(text.str.strip_suffix(".0") if column.dtype.is_float() else text)
    return SideTable(name, pl.DataFrame(columns), list(range(1, len(frame) + 1)), ",")


def _all_fields(file: Source, encoding: str | None) -> tuple[pl.DataFrame, str]:
    """A row for each line of a text or of a workbook's first sheet, and the separator."""
    if file.is_workbook:
        from celltide.io.formats.sheets import sheets

        sheet = next(sheets(file, None), None)
        if sheet is None:
            raise CelltideError(f"{file.name} is empty")
        columns = {str(index): sheet.shown(index, 0) for index in range(sheet.text.width)}
        return pl.DataFrame(columns), ","
    content = b"".join(blocks(file, encoding))
    separator, rows, _ = sample_of(content, count_data=lambda rows: 0)
    indices = list(
        range(max(map(len, rows), default=1) + 1)
    )  # one more shows a row that is too wide
    return read_fields(content, separator, indices, places(file.name, "line", 1)), separator


def _from_fields(
    name: str, fields: pl.DataFrame, separator: str, is_usual: Callable[[str], bool]
) -> SideTable:
    fields = fields.select(pl.all().str.strip_chars().replace("", None))
    is_blank = fields.select(pl.all_horizontal(pl.all().is_null())).to_series()
    is_kept = ~is_blank & ~fields.to_series().str.contains(_COMMENT).fill_null(False)
    fields, lines = fields.filter(is_kept), is_kept.arg_true() + 1
    if fields.is_empty():
        raise CelltideError(f"{name} is empty")
    rows = [[entry or "" for entry in row] for row in fields.head(SAMPLE_ROWS).iter_rows()]
    header, first = _header(rows, is_usual)
    named = [entry for entry in header if entry]
    if len(set(named)) < len(named):
        raise CelltideError(f"{name}, line {lines[first - 1]}: two columns have the same name")

    is_data = pl.int_range(pl.len()) >= first
    if named:
        same = [pl.nth(index).fill_null("") == entry for index, entry in enumerate(header)]
        is_data &= ~pl.all_horizontal(same)
    is_total = pl.first().str.contains(r"(?i)^(grand )?total\b").fill_null(False)
    is_data &= ~(is_total & (pl.int_range(pl.len()) == pl.len() - 1))
    is_kept = fields.select(is_data).to_series()
    fields, lines = fields.filter(is_kept), lines.filter(is_kept)

    for extra in fields.get_columns()[len(header) :]:
        if extra.null_count() < len(extra):
            line = lines[extra.is_not_null().arg_true()[0]]
            raise CelltideError(f"{name}, line {line} has more fields than the header")
    text = fields[:, : len(header)]
    text.columns = [entry or f"column_{number}" for number, entry in enumerate(header, 1)]
    return SideTable(name, text, lines.to_list(), separator)


def _header(rows: Rows, is_usual: Callable[[str], bool]) -> tuple[list[str], int]:
    """The columns' names, which are blank if there is no header, and the first row of data."""

    def width(row: list[str]) -> int:
        return max(index for index, entry in enumerate(row, 1) if entry)

    def is_data(row: list[str]) -> bool:
        has_figure = any(is_number(entry) or shape_of(entry) is not Shape.TEXT for entry in row)
        return has_figure and not any(is_usual(entry) for entry in row[1:] if entry)

    data = [number for number, row in enumerate(rows) if is_data(row)]
    # The header may be followed by no row at all, and a table may hold only words.
    padded = [*rows, max(rows, key=width)]
    top = header_row(padded, without_titles(padded, [*data, len(rows)], is_usual), is_usual)
    if top is None or (data and width(rows[top]) == 1 < width(rows[data[0]])):
        return [""] * max(map(width, rows)), data[0] if data else 0
    header = rows[top][: width(rows[top])]
    below = rows[top + 1] if top + 1 < len(rows) else ["1"]
    has_units = not below[0] and not re.search(r"\d", "".join(below))
    return header, top + 1 + has_units
