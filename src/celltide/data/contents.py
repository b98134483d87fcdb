"""What a file holds, told by its content and not by its name."""

from itertools import chain

from celltide.data.activity import DailyFile, separator_of
from celltide.io.formats.delimited import delimited_table
from celltide.io.formats.frames import parquet_table
from celltide.io.formats.sources import Source, is_workbook, is_xml
from celltide.io.formats.tables import Table
from celltide.io.formats.text import blocks
from celltide.io.options import ReadOptions


def contents(source: Source, options: ReadOptions) -> list[Table | DailyFile | Source]:
    """The tables in `source`, or one of Telecom Italia's files, or `source` itself if it is XML."""
    if source.head.startswith(b"PAR1"):
        return [parquet_table(source.whole(), source.name, source.stem)]
    if is_workbook(source):
        from celltide.io.formats.workbooks import workbook_tables

        return [*workbook_tables(source, options)]
    if is_xml(source):
        return [source]
    rest = blocks(source, options.encoding)
    first = next(rest, b"")
    if separator := separator_of(first):
        return [DailyFile(source.name, separator, chain([first], rest))]
    return [delimited_table(source, first, rest, options)]
