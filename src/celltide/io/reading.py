"""Files and frames to a Panel.

`formats` turns them into tables, `parse` turns each chunk of a table into a batch of rows, and
`assemble` puts all batches on one grid.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any

import polars as pl

from celltide.core.errors import CelltideError
from celltide.core.panel import Panel
from celltide.core.wording import counted
from celltide.io import limits
from celltide.io.assemble.assembly import assemble
from celltide.io.formats.contents import Dialect, file_tables
from celltide.io.formats.frames import frame_table
from celltide.io.options import ReadOptions
from celltide.io.parse.batches import Batch, Origin, pack
from celltide.io.parse.columns import find_roles
from celltide.io.parse.table import Chunk, Roles, Table
from celltide.io.sql.address import is_database
from celltide.io.sql.reading import query_table

Task = Callable[[], list[Batch]]
RolesByHeader = dict[tuple[tuple[str, ...], ...], Roles]


@dataclass(frozen=True, eq=False)
class Parsed:
    """Rows that are not on a grid yet. `passed_over` has a reason for each file without any."""

    batches: list[Batch]
    files: int
    remarks: list[str]
    passed_over: list[str]


def read_export(source: Any, options: ReadOptions, dialect: Dialect) -> Panel:
    """Read paths, URLs or a frame. A weekly or monthly value stands on its first day."""
    parser = Parser(options, dialect)
    return parser.panel_of([parser.parse(source)])


class Parser:
    """`read_export` in its two halves, so that a source that grows can be parsed part by part."""

    def __init__(self, options: ReadOptions, dialect: Dialect) -> None:
        self.options, self._dialect = options, dialect
        self._roles_by_header: RolesByHeader = {}

    def parse(self, source: Any) -> Parsed:
        """`source` may also be a `Table`."""
        passed_over: list[str] = []
        tables = _tables(source, self.options, self._dialect, passed_over)
        tables = _in_dialect(tables, self.options, self._dialect)
        packer = _Packer(self.options, self._roles_by_header)
        tasks = (task for table in tables for task in packer.tasks(table))
        batches, rows = [], 0
        for batch in chain.from_iterable(_results(tasks)):
            batches.append(batch)
            rows += len(batch)
            limits.check(rows, limits.ROWS, "rows", batch.origin.name)
        return Parsed(batches, packer.files, packer.remarks, passed_over)

    def time_column(self, table: Table) -> str | None:
        """The name of the column with the time or, where the time takes two, with its date."""
        dates = find_roles(table, self.options).time.date
        return dates[0].name if len(dates) == 1 else None

    def panel_of(self, parts: Sequence[Parsed]) -> Panel:
        """All rows of `parts` on one grid. The parts stay as they are."""
        batches = [batch for part in parts for batch in part.batches]
        passed_over = [reason for part in parts for reason in part.passed_over]
        if not batches:
            raise CelltideError(passed_over[0] if passed_over else "there are no files to read")
        remarks = [remark for part in parts for remark in part.remarks]
        if passed_over:
            remarks.insert(0, f"Passed over {counted(len(passed_over), 'file')}: {passed_over[0]}")
        return assemble(batches, self.options, sum(part.files for part in parts), remarks)


def _tables(
    source: Any, options: ReadOptions, dialect: Dialect, passed_over: list[str]
) -> Iterator[Table]:
    if isinstance(source, Table):
        yield source
        return
    if isinstance(source, str | os.PathLike):
        source = [source]
    if not isinstance(source, list | tuple | Iterator):
        if options.query:
            raise CelltideError("`query` needs a database to read, not a frame")
        yield frame_table(source)
        return
    paths = list(source)
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise CelltideError("a list must hold paths; join frames into one before reading")
    databases = [path for path in paths if is_database(path)]
    if options.query and not databases:
        raise CelltideError("`query` needs a database to read, such as sqlite:///kpi.db")
    for database in databases:
        yield query_table(database, options.query)
    files = [path for path in paths if path not in databases]
    yield from file_tables(files, options, dialect, passed_over)


def _in_dialect(tables: Iterable[Table], options: ReadOptions, dialect: Dialect) -> Iterator[Table]:
    for table in tables:
        yield from dialect.from_table(table, options) or [table]


class _Packer:
    """Turns tables into tasks that give batches, and keeps count of what it has seen."""

    def __init__(self, options: ReadOptions, roles_by_header: RolesByHeader) -> None:
        self.options = options
        self.files = 0
        self.remarks: list[str] = []
        self._roles_by_header = roles_by_header

    def tasks(self, table: Table) -> Iterator[Task]:
        self.files += table.files
        self.remarks += table.remarks
        origin = Origin.of(table, table.roles or self._roles(table))
        for chunk in table.chunks(origin.roles.used):
            yield partial(self._pack, chunk, table, origin)

    def _roles(self, table: Table) -> Roles:
        """Tables with one header are read alike, whatever their first rows happen to hold."""
        header = tuple((column.name, *column.aliases) for column in table.columns)
        if header not in self._roles_by_header:
            self._roles_by_header[header] = find_roles(table, self.options)
        return self._roles_by_header[header]

    def _pack(self, chunk: Chunk, table: Table, origin: Origin) -> list[Batch]:
        try:
            return [pack(chunk, table, origin, self.options)]
        except CelltideError:
            if table.parts is None:
                raise
        # Joined files may differ in what only one file has to keep to, such as its decimal mark.
        return [
            pack(own_chunk, part, Origin.of(part, origin.roles), self.options)
            for part in table.parts()
            for own_chunk in part.chunks(origin.roles.used)
        ]


def _results(tasks: Iterator[Task]) -> Iterator[list[Batch]]:
    """Run `tasks` on a few threads, in order, and hold only a few at a time."""
    first_two = list(islice(tasks, 2))
    if len(first_two) < 2:
        yield from (task() for task in first_two)
        return
    workers = min(pl.thread_pool_size(), 4)
    running: deque[Future[list[Batch]]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for task in chain(first_two, tasks):
            running.append(pool.submit(task))
            if len(running) > workers:
                yield running.popleft().result()
        yield from (future.result() for future in running)
