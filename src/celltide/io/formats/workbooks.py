"""Excel and OpenDocument workbooks."""

from collections.abc import Iterator
from functools import partial

import fastexcel
import polars as pl

from celltide.core.errors import CelltideError
from celltide.core.wording import quoted
from celltide.io.formats.sources import Source
from celltide.io.formats.tables import (
    SAMPLE_ROWS,
    Chunk,
    NoRowsError,
    Table,
    dated_rows,
    find_header,
)
from celltide.io.options import ReadOptions
from celltide.io.parse.columns import Column
from celltide.io.parse.names import UnknownNameError


def sheets(source: Source, wanted: str | None) -> Iterator[tuple[str, pl.DataFrame]]:
    """Each visible sheet as text, with columns named by index and a row for each of its rows."""
    try:
        book = fastexcel.read_excel(source.whole())
        names = [n for n in book.sheet_names if not wanted or n.casefold() == wanted.casefold()]
        if not names:
            raise UnknownNameError(
                "sheet", f"{source.name} has no sheet {wanted!r}, only {quoted(book.sheet_names)}"
            )
        for name in names:
            load = partial(book.load_sheet, name, header_row=None, skip_rows=0)
            sheet = load(dtypes="string")
            if not sheet.width or (sheet.visible != "visible" and not wanted):
                continue
            text = sheet.to_polars()
            if any(column.str.contains(r"^-?(0|\d+\.\d{7,})$").any() for column in text):
                text = pl.DataFrame(map(_exact, text, load(dtypes="float").to_polars()))
            yield name, text.rename({old: str(at) for at, old in enumerate(text.columns)})
    except fastexcel.FastExcelError as error:
        reason = str(error).splitlines()[0]
        raise CelltideError(f"{source.name} cannot be read as a workbook: {reason}") from error


def _exact(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """Put back the digits that a number loses as text, which has nine decimals at most."""
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(rounded, text).alias(text.name)


def text_rows(frame: pl.DataFrame) -> list[list[str]]:
    return [[(entry or "").strip() for entry in row] for row in frame.iter_rows()]


def workbook_tables(source: Source, options: ReadOptions) -> list[Table]:
    """The sheets that hold traffic. They are read together if they have the same header."""
    found = []
    for name, frame in sheets(source, options.sheet):
        rows = text_rows(frame.head(SAMPLE_ROWS))
        if len(dated_rows(rows, options)) > 1:
            found.append((name, frame, rows, True))
        elif any(map(any, rows)):
            found.append((name, frame, rows, False))
    found = [sheet for sheet in found if sheet[3]] or found[:1]
    if not found:
        raise NoRowsError(f"{source.name} is empty")
    tables = []
    for name, frame, rows, _ in found:
        where = f"{source.name}, sheet {name!r}"
        columns, start = find_header(rows, options, where)
        label = name if len(found) > 1 else source.stem
        # Numbers come with a point; a comma can only be in a number that was stored as text.
        commas = any(column.str.contains(r"^\s*-?[\d.]+,\d+\s*%?$").any() for column in frame)
        chunks = partial(_chunks, frame, start)
        tables.append(Table(where, label, columns, chunks, fallback=None if commas else "."))
    if not options.wide and len({tuple(c.name for c in t.columns) for t in tables}) > 1:
        names = quoted([sheet[0] for sheet in found])
        raise CelltideError(f"{source.name}: the traffic could be in {names}; choose with --sheet")
    return tables


def _chunks(frame: pl.DataFrame, start: int, used: list[Column]) -> Iterator[Chunk]:
    yield partial(frame.slice(start).select, [str(column.index) for column in used]), start + 1
