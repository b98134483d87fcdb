"""Which sheets of a workbook hold traffic, as tables."""

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import polars as pl

from celltide.core.errors import CelltideError
from celltide.core.wording import counted, quoted
from celltide.io.formats.sheets import Sheet, sheets
from celltide.io.formats.sources import Source, stem_of
from celltide.io.options import ReadOptions, names_in
from celltide.io.parse.choosing import called
from celltide.io.parse.header import SAMPLE_ROWS, Header, dated_rows, find_header, row_of_times
from celltide.io.parse.names import split_names
from celltide.io.parse.table import Chunk, Column, NoRowsError, Table, places

_DOCUMENTATION = r"(?i)documentation|(about|read ?me|info|information|legend|parameters)\b"
_NOTE_ROWS = (
    4  # a sheet of notes may have this many with a time, such as the report's start and end
)


class _Headed(NamedTuple):
    sheet: Sheet
    header: Header

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.header.columns)


def workbook_tables(source: Source, options: ReadOptions) -> list[Table]:
    """The sheets that hold traffic. They are read together if they have the same header."""
    found = _with_headers(_traffic_sheets(list(sheets(source, options.sheet)), options), options)
    if not found:
        raise NoRowsError(f"{source.name} is empty")
    if not options.wide:
        found = [each for each in found if _chosen_counters(each, options)] or found
        if not _belong_together(found, options):
            names = quoted([each.sheet.name for each in found])
            raise CelltideError(
                f"{source.name}: the traffic could be in {names}; choose with `sheet`"
            )
    return [_table(each, stem_of(source.name), len(found) > 1) for each in found]


def _belong_together(found: list[_Headed], options: ReadOptions) -> bool:
    """Headers may differ in the dates that run across them, or each have its own counters."""
    different = {each.names: each for each in found}.values()
    if len(different) == 1 or all(_is_pivot(each.sheet) for each in found):
        return True
    counters = [_chosen_counters(each, options) for each in different]
    return all(counters) and sum(map(len, counters)) == len(set().union(*counters))


def _is_pivot(sheet: Sheet) -> bool:
    return row_of_times(sheet.first_rows) is not None


def _traffic_sheets(all_sheets: list[Sheet], options: ReadOptions) -> list[Sheet]:
    """The sheets with rows of data, without those that only describe the report."""
    data_rows = {
        sheet.name: SAMPLE_ROWS if _is_pivot(sheet) else len(dated_rows(sheet.first_rows, options))
        for sheet in all_sheets
    }
    found = [sheet for sheet in all_sheets if data_rows[sheet.name]]
    found = [sheet for sheet in found if not re.match(_DOCUMENTATION, sheet.name)] or found
    if not found:
        return all_sheets[:1]
    longest = max(found, key=lambda sheet: data_rows[sheet.name])

    def is_traffic(sheet: Sheet) -> bool:
        if sheet is longest or data_rows[sheet.name] > _NOTE_ROWS:
            return True
        # A short sheet may be the last part of a table, under the same header or under none.
        is_all_data = data_rows[sheet.name] == len(sheet.first_rows)
        shares_a_row = any(row in longest.first_rows for row in sheet.first_rows if all(row[:2]))
        return sheet.text.width == longest.text.width and (is_all_data or shares_a_row)

    return list(filter(is_traffic, found))


def _with_headers(found: list[Sheet], options: ReadOptions) -> list[_Headed]:
    """A sheet that starts with data goes on from the one before, as after a million rows."""
    headed: list[_Headed] = []
    for sheet in found:
        continues = (
            headed
            and sheet.text.width == headed[-1].sheet.text.width
            and dated_rows(sheet.first_rows, options)[:2] in ([0], [0, 1])
            and not _is_pivot(sheet)
        )
        if continues:
            header = Header(headed[-1].header.columns, 0, 0)
        else:
            header = find_header(sheet.first_rows, options, sheet.where)
        headed.append(_Headed(sheet, header))
    return headed


def _chosen_counters(headed: _Headed, options: ReadOptions) -> set[str]:
    def is_known(name: str) -> bool:
        return bool(called(headed.header.columns, name))

    return set(filter(is_known, split_names(names_in(options.value_col), is_known)))


def _table(headed: _Headed, workbook: str, is_one_of_several: bool) -> Table:
    sheet, (columns, _, first_row) = headed

    def load(used: list[Column]) -> pl.DataFrame:
        return pl.DataFrame({column.key: sheet.shown(column.index, first_row) for column in used})

    def chunks(used: list[Column]) -> Iterator[Chunk]:
        yield Chunk(partial(load, used), places(sheet.where, "row", first_row + 1))

    # Numbers come with a point. A comma can only be in a number that was stored as text.
    has_commas = any(column.str.contains(r"^\s*-?[\d.]+,\d+\s*%?$").any() for column in sheet.text)
    return Table(
        sheet.where,
        sheet.name if is_one_of_several else workbook,
        columns,
        chunks,
        load,
        decimal=None if has_commas else ".",
        days_from_1904=bool(sheet.formats and sheet.formats.days_from_1904),
        workbook=workbook if is_one_of_several else None,
        remarks=_remarks(sheet),
    )


def _remarks(sheet: Sheet) -> list[str]:
    if sheet.formats is None:
        return [f"{sheet.where}: percentages in this kind of file are read as fractions; use xlsx"]
    if sheet.formats.unsolved.is_empty():
        return []
    return [
        f"{sheet.where} has {counted(len(sheet.formats.unsolved), 'formula')} without a stored "
        "value, which count as gaps; open and save it in a spreadsheet to work them out"
    ]
