"""The tables that files hold. A format is told by its content, not by its name."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Protocol

from celltide.core.errors import CelltideError
from celltide.io.formats.delimited import delimited_table
from celltide.io.formats.folders import PathLike
from celltide.io.formats.frames import parquet_table
from celltide.io.formats.pm_xml import PerformanceFiles, is_xml
from celltide.io.formats.small_files import SMALL, SmallFiles
from celltide.io.formats.sources import Source, sources, stem_of
from celltide.io.formats.text import blocks
from celltide.io.options import ReadOptions
from celltide.io.parse.table import NoRowsError, Table


class Dialect(Protocol):
    """A data set with rules of its own. Each method gives None for what is not of that set."""

    def from_text(
        self, name: str, first: bytes, rest: Iterator[bytes], options: ReadOptions
    ) -> Iterator[Table] | None:
        """The tables in a text file, of which `first` is the first block."""

    def from_table(self, table: Table, options: ReadOptions) -> Iterator[Table] | None:
        """The tables to read in place of `table`."""


def file_tables(
    paths: Iterable[PathLike], options: ReadOptions, dialect: Dialect, passed_over: list[str]
) -> Iterator[Table]:
    """The tables in `paths`. `passed_over` gains a reason for each file that has none."""
    small_files = SmallFiles(options)
    performance_files = PerformanceFiles(options)

    def tables_in(source: Source) -> Iterable[Table]:
        if source.is_parquet:
            table = parquet_table(source.whole(), source.name, stem_of(source.name))
            return [*small_files.tables(), table]
        if source.is_workbook:
            from celltide.io.formats.workbooks import workbook_tables

            sheets = workbook_tables(source, options)
            return [*small_files.tables(), *sheets]
        if is_xml(source):
            performance_files.add_file(source)
            return []
        rest = blocks(source, options.encoding)
        first = next(rest, b"")
        tables = dialect.from_text(source.name, first, rest, options)
        if tables is not None:
            return tables
        second = next(rest, None) if len(first) < SMALL else b""
        if second is None:
            return small_files.add(source.name, first)
        table = delimited_table(
            source.name, first, options, chain(filter(None, [second]), rest), source
        )
        return [*small_files.tables(), table]

    try:
        for source in sources(paths, passed_over):
            try:
                yield from tables_in(source)
            except NoRowsError as error:
                passed_over.append(str(error))
    except OSError as error:
        raise CelltideError(f"cannot read: {error}") from error
    yield from small_files.tables()
    yield from performance_files.tables(passed_over)
