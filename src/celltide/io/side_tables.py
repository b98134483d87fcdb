"""Small tables beside the traffic, such as capacities or dates, as people save them."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from celltide.core.errors import CelltideError
from celltide.core.wording import quoted
from celltide.io.batches import clean_names
from celltide.io.coding import encode
from celltide.io.formats.delimited import SEPARATORS, split
from celltide.io.formats.frames import as_polars
from celltide.io.formats.sources import Source, is_workbook, sources
from celltide.io.formats.text import blocks
from celltide.io.parse.names import plain
from celltide.io.parse.numerals import (
    NotANumberError,
    assumed_mark,
    decimal_mark,
    is_number,
    parse_numbers,
)
from celltide.io.parse.times import parse_times, time_kind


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
        text = self.text[column]
        mark = decimal or decimal_mark(text) or assumed_mark(text, self.separator, self.name)
        try:
            numbers = parse_numbers(text, mark).fill_nan(None)
            for row in numbers.is_infinite().arg_true():
                raise NotANumberError(text[row], row)
            return numbers
        except NotANumberError as error:
            where = f"{self.name}, line {self.lines[error.row]}"
            raise CelltideError(f"{where}: {error} (in {column!r})") from None

    def times(self, column: str, time_format: str | None = None) -> pl.Series:
        text = self.text[column]
        try:
            coded = encode(text)
            times = parse_times(coded.distinct, time_format, consecutive=False).gather(coded.codes)
        except CelltideError as error:
            cause = str(error).partition("; give --time-format")[0]  # which is for the traffic
            raise CelltideError(f"{self.name}: {cause}; write dates like 2026-12-25") from None
        for row in (times.is_null() & text.is_not_null()).arg_true():
            raise CelltideError(f"{self.name}, line {self.lines[row]}: {text[row]!r} is not a date")
        return times


def read_side_table(
    path: Any, expected: Sequence[str] = (), encoding: str | None = None
) -> SideTable:
    """Read a file or a frame as text, without titles, blank rows, `#` comments and totals.

    The header is the first row with one of the `expected` names, or else the first full row. If
    that holds a date or a number there is no header, and columns are named column_1 and so on.
    """
    if not isinstance(path, str | os.PathLike):
        return _from_frame("the frame", as_polars(path))
    for source in sources([path]):
        if source.head.startswith(b"PAR1"):
            try:
                return _from_frame(source.name, pl.read_parquet(source.whole(), glob=False))
            except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
                raise CelltideError(f"{source.name} is not a whole Parquet file") from error
        return _table(source.name, *_rows(source, encoding), {plain(name) for name in expected})
    raise CelltideError(f"{path} is empty")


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


def _rows(source: Source, encoding: str | None) -> tuple[list[list[str]], list[int], str | None]:
    if is_workbook(source):
        from celltide.io.formats.workbooks import sheets, text_rows

        rows = next((text_rows(frame) for _, frame in sheets(source, None)), [])
        return rows, list(range(1, len(rows) + 1)), ","
    content = b"".join(blocks(source, encoding))

    def evenness(separator: str) -> float:
        rows = [row for row in split(content, separator, 200)[0] if any(row)]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(widths.values(), default=0)

    separator = max(SEPARATORS, key=evenness) if any(map(evenness, SEPARATORS)) else ","
    return *split(content, separator, None), separator


def _table(
    name: str, rows: list[list[str]], lines: list[int], separator: str | None, expected: set[str]
) -> SideTable:
    kept = [
        i for i, row in enumerate(rows) if any(row) and not row[0].startswith(("# ", "sep=", "```"))
    ]
    if not kept:
        raise CelltideError(f"{name} is empty")
    filled = {i: sum(map(bool, rows[i])) for i in kept}
    usual = Counter(filled.values()).most_common(1)[0][0]
    named = [i for i in kept if expected & {plain(entry) for entry in rows[i] if entry}]
    full = [i for i in kept if filled[i] >= min(usual, 2)]
    top = next(iter([i for i in named if i in full] or named or full))
    header = rows[top]
    if not named and any(is_number(entry) or time_kind(entry) for entry in header):
        header = [""] * max(len(rows[i]) for i in kept)
        top = next(i for i in kept if i == top or any(map(time_kind, rows[i])))
    body = [i for i in kept if i >= top and rows[i] != header]
    if body and not rows[body[0]][0] and not re.search(r"\d", "".join(rows[body[0]])):
        body.pop(0)  # units
    if body and re.match(r"(?i)(grand )?total\b", rows[body[-1]][0]):
        body.pop()
    names = [entry or f"column_{at}" for at, entry in enumerate(header, 1)]
    if len(set(names)) < len(names):
        raise CelltideError(f"{name}, line {lines[top]}: two columns have the same name")
    for i in body:
        if any(rows[i][len(names) :]):
            raise CelltideError(f"{name}, line {lines[i]} has more fields than the header")
    padded = [
        [entry or None for entry in (rows[i] + [""] * len(names))[: len(names)]] for i in body
    ]
    text = pl.DataFrame(padded, schema=dict.fromkeys(names, pl.String), orient="row")
    return SideTable(name, text, [lines[i] for i in body], separator)
