"""The sheets of Excel and OpenDocument workbooks as text, the way a spreadsheet shows them."""

import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from xml.etree import ElementTree

import fastexcel
import numpy as np
import polars as pl

from celltide.core.errors import CelltideError
from celltide.core.wording import quoted
from celltide.io.formats.cell_formats import CellFormats, cell_formats
from celltide.io.formats.sources import Source
from celltide.io.parse.header import SAMPLE_ROWS, Rows
from celltide.io.parse.names import UnknownNameError, suggestion

_MAY_BE_ROUNDED = r"^-?(0|\d+\.\d{7,})$"  # as text, a number has nine decimals at most


@dataclass(frozen=True)
class Sheet:
    """`text` has a row for each of the sheet's, and its columns from `first_column` on."""

    name: str
    where: str
    text: pl.DataFrame
    first_column: int
    content: Path | bytes

    @cached_property
    def first_rows(self) -> Rows:
        rows = self.text.head(SAMPLE_ROWS).iter_rows()
        return [[(entry or "").strip() for entry in row] for row in rows]

    @cached_property
    def formats(self) -> CellFormats | None:
        try:
            return cell_formats(self.content, self.name)
        except (ValueError, LookupError, zipfile.BadZipFile, ElementTree.ParseError) as error:
            raise CelltideError(f"{self.where} cannot be read: {error}") from error

    def shown(self, index: int, first_row: int) -> pl.Series:
        """A column from `first_row` on, with 46% for 0.46 and each merged cell's text in full."""
        text = self.text.to_series(index).clone()
        if self.formats is None:
            return text.slice(first_row)
        column = self.first_column + index
        percentages = self._rows_in(self.formats.percentages, column)
        if len(percentages):
            shares = text.gather(percentages).cast(pl.Float64, strict=False)
            percent = (100 * shares).round_sig_figs(14).cast(pl.String) + "%"
            text = text.scatter(percentages, percent.fill_null(text.gather(percentages)))
        text = text.scatter(self._rows_in(self.formats.unsolved, column), None)
        shown_row = np.arange(len(text))
        for merged in self.formats.merged:
            if merged.column == column and merged.first_row >= first_row:
                shown_row[merged.first_row : merged.last_row + 1] = merged.first_row
        return text.gather(shown_row[first_row:])

    def _rows_in(self, cells: pl.DataFrame, column: int) -> pl.Series:
        return cells.filter(pl.col("column") == column, pl.col("row") < len(self.text))["row"]


def sheets(source: Source, wanted: str | None) -> Iterator[Sheet]:
    """The sheet `wanted`, or else each visible one that is not empty."""
    content = source.whole()
    try:
        book = fastexcel.read_excel(content)
        names = book.sheet_names
        if wanted:
            names = [name for name in names if name.casefold() == wanted.casefold()]
        if wanted and not names:
            nearest = suggestion(wanted, book.sheet_names)
            message = (
                f"{source.name} has no sheet {wanted!r}{nearest}, only {quoted(book.sheet_names)}"
            )
            raise UnknownNameError("sheet", message)
        for name in names:
            sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            if not sheet.width or (sheet.visible != "visible" and not wanted):
                continue
            text = sheet.to_polars()
            if any(column.str.contains(_MAY_BE_ROUNDED).any() for column in text):
                numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float")
                text = pl.DataFrame(map(_with_all_digits, text, numbers.to_polars()))
            first_column = sheet.selected_columns[0].absolute_index
            yield Sheet(name, f"{source.name}, sheet {name!r}", text, first_column, content)
    except fastexcel.FastExcelError as error:
        reason = str(error).splitlines()[0]
        raise CelltideError(f"{source.name} cannot be read as a workbook: {reason}") from error


def _with_all_digits(text: pl.Series, numbers: pl.Series) -> pl.Series:
    is_rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(is_rounded, text).alias(text.name)
