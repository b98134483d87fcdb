"""Files and databases that grow. Only what is new is read.

A feed keeps the rows that it has parsed, and puts all of them on the grid again after a change. So
its Panel is the one that `celltide.read` would give, also for running totals and joined periods.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from celltide.core.errors import CelltideError
from celltide.core.panel import Panel
from celltide.data.activity import TelecomItalia
from celltide.io.formats.folders import files_in
from celltide.io.options import ReadOptions
from celltide.io.parse.columns import find_roles
from celltide.io.parse.zones import check_zone
from celltide.io.reading import Parsed, Parser
from celltide.io.sql.address import Address, is_database
from celltide.io.sql.connection import identifier, literal
from celltide.io.sql.reading import embeddable, fetch, rows_as_table
from celltide.io.writing import Place

SETTLE_SECONDS = 2.0  # half of a text file is often a valid file, so only a pause shows it whole
GROUP_FILES = 64  # are parsed together, and again if one of them changes
RETRY_SECONDS = 60  # before files that could not be read, and have not changed, are read again
START_SECONDS = 60  # for which a first look waits if all files are still being written
OPEN_TIMES = 24  # the latest times of a database, whose rows may yet arrive or change
FULL_READ_SECONDS = 24 * 3600  # after which all of a query is read again


class Stamp(NamedTuple):
    """What changes when a file does. `changed` is the ctime, which no copy can set back."""

    size: int
    changed: float
    inode: int

    @classmethod
    def of(cls, path: Place) -> "Stamp":
        status = Path(path).stat()
        return cls(status.st_size, status.st_ctime, status.st_ino)


Stamps = dict[str, Stamp]  # by path
Groups = list[tuple[Stamps, Parsed]]


class Files:
    """The rows of files and folders. Files are parsed in groups, since one by one is slow."""

    def __init__(self, paths: Sequence[Place], parser: Parser) -> None:
        self._paths, self._parser = paths, parser
        self._groups: Groups = []
        self._failure: tuple[Stamps, float, CelltideError] | None = None

    def parts(self) -> list[Parsed]:
        """All rows, in the order of their files. What has not changed is the same object."""
        present = self._look() if self._groups else self._look_once_written()
        if self._failure:
            stamps, retry_at, error = self._failure
            if stamps == present and time.monotonic() < retry_at:
                raise error.with_traceback(None)
        try:
            groups = self._caught_up(present)
        except CelltideError as error:
            self._failure = present, time.monotonic() + RETRY_SECONDS, error
            raise
        # A file that is being written must not take away its own rows, or those of its group.
        if _paths_in(self._groups) & present.keys() <= _paths_in(groups):
            place = {path: number for number, path in enumerate(present)}
            self._groups = sorted(groups, key=lambda group: min(place[path] for path in group[0]))
        return [parsed for _, parsed in self._groups]

    def _look(self) -> Stamps:
        present = {}
        for path in files_in(self._paths):
            with suppress(FileNotFoundError):  # a copy has just been given its final name
                present[path] = Stamp.of(path)
        return present

    def _look_once_written(self) -> Stamps:
        """With nothing to go on with, wait for what is being written."""
        deadline = time.monotonic() + START_SECONDS
        present = self._look()
        while pause := max(map(_unsettled_for, present.values()), default=0):
            time.sleep(pause)
            present = self._look()
            if not all(map(_unsettled_for, present.values())) or time.monotonic() > deadline:
                break
        return present

    def _caught_up(self, present: Stamps) -> Groups:
        whole = {path: stamp for path, stamp in present.items() if not _unsettled_for(stamp)}
        # A file that is being rewritten keeps its old rows until it is whole.
        groups = [
            (stamps, parsed)
            for stamps, parsed in self._groups
            if all(path in present and whole.get(path, old) == old for path, old in stamps.items())
        ]
        known = _paths_in(groups)
        new = [path for path in whole if path not in known]
        # Where the order of rows settles conflicts, a group must not reach past a later arrival.
        size = 1 if self._parser.options.conflicts in ("first", "last") else GROUP_FILES
        try:
            for first in range(0, len(new), size):
                groups += self._read({path: whole[path] for path in new[first : first + size]})
        except CelltideError:
            if len(new) == len(whole) <= size:
                raise
            # A file can make sense only among the others, as one that lacks the counter does.
            return self._read(whole) or groups
        return groups

    def _read(self, stamps: Stamps) -> Groups:
        """One group, or none if a file changed while it was read."""
        parsed = self._parser.parse(list(stamps))
        unchanged = all(Stamp.of(path) == stamp for path, stamp in stamps.items())
        return [(stamps, parsed)] if unchanged else []


def _paths_in(groups: Groups) -> set[str]:
    return {path for stamps, _ in groups for path in stamps}


def _unsettled_for(stamp: Stamp) -> float:
    """Seconds until a file counts as whole. One from a clock that runs ahead does so at once."""
    age = time.time() - stamp.changed
    return SETTLE_SECONDS - age if 0 <= age < SETTLE_SECONDS else 0.0


class Query:
    """The rows of a query. Once its time column is known, only the latest times are asked for."""

    def __init__(self, database: Place, query: str | None, parser: Parser) -> None:
        self._address, self._parser = Address.of(database), parser
        self._query = query
        self._time_column: str | None = None
        self._id_columns: list[str] = []
        self._closed: list[Parsed] = []  # the rows before `_mark`
        self._mark: Any = None
        self._open: list[Parsed] = []
        self._open_rows = pl.DataFrame()
        self._full_read_at = time.monotonic()

    def parts(self) -> list[Parsed]:
        """All rows, the older first. What has not changed is the same object."""
        latest = self._latest_rows()
        if latest is None:
            self._take(fetch(self._address, self._query), closed=[], mark=None)
            self._full_read_at = time.monotonic()
        else:
            self._take(latest, self._closed, self._mark)
        return [*self._closed, *self._open]

    def _latest_rows(self) -> pl.DataFrame | None:
        """The rows from the mark on, or None if all must be read.

        A change at the mark itself most likely reaches further back, as a cell's history does
        that is loaded late, or a table that is filled afresh.
        """
        if self._mark is None or time.monotonic() > self._full_read_at + FULL_READ_SECONDS:
            return None
        rows = fetch(self._address, self._query_from_mark())
        if rows.is_empty():
            return None
        at_mark = pl.col(str(self._time_column)) == self._mark
        return (
            rows if _same_numbers(rows.filter(at_mark), self._open_rows.filter(at_mark)) else None
        )

    def _take(self, rows: pl.DataFrame, closed: list[Parsed], mark: Any) -> None:
        """`rows` are those from `mark` on, and `closed` those before. An error changes nothing."""
        if closed == self._closed and _same_rows(rows, self._open_rows):
            return
        if self._time_column is None and len(rows):
            table = rows_as_table(rows, self._address)
            self._time_column = self._parser.time_column(table)
            self._id_columns = [each.name for each in find_roles(table, self._parser.options).ids]
        later_mark = self._mark_for(rows)
        if later_mark is not None:
            is_closed = (pl.col(str(self._time_column)) < later_mark).fill_null(False)
            closed = [*closed, *self._parsed(rows.filter(is_closed))]
            rows, mark = rows.filter(~is_closed), later_mark
        self._open = self._parsed(rows)
        self._closed, self._mark, self._open_rows = closed, mark, rows

    def _query_from_mark(self) -> str:
        query, column = embeddable(str(self._query)), identifier(str(self._time_column))
        return f"SELECT * FROM ({query}) AS export WHERE {column} >= {literal(self._mark)}"

    def _mark_for(self, rows: pl.DataFrame) -> Any:
        """The first of the open times, if there are earlier ones and times sort in their order."""
        if self._time_column not in rows.columns:
            return None
        column = rows[str(self._time_column)].drop_nulls()
        times = column.unique().sort()
        if times.dtype == pl.String:
            in_order = times.str.contains(r"^\d{4}-\d\d-\d\d").all()
        else:
            in_order = times.dtype.is_temporal() or times.dtype.is_integer()
        # Rows count too: a few cells with a wrong clock have many times, all later than the rest.
        cells = rows.n_unique(self._id_columns) if self._id_columns else 1
        if not in_order or len(times) <= OPEN_TIMES or len(column) <= OPEN_TIMES * cells:
            return None
        return min(times[-OPEN_TIMES], column.top_k(OPEN_TIMES * cells).sort()[0])

    def _parsed(self, rows: pl.DataFrame) -> list[Parsed]:
        if rows.is_empty():
            return []
        return [self._parser.parse(rows_as_table(rows, self._address))]


def _same_rows(one: pl.DataFrame, other: pl.DataFrame) -> bool:
    """A database may give the same rows in another order."""
    if one.shape != other.shape or one.is_empty():
        return one.shape == other.shape
    return one.hash_rows().sort().equals(other.hash_rows().sort())


def _same_numbers(one: pl.DataFrame, other: pl.DataFrame) -> bool:
    """A column's type can depend on which rows were asked for, so only alike ones are compared."""
    alike = [name for name, kind in one.schema.items() if kind == other.schema.get(name)]
    numbers = [name for name in alike if one[name].dtype.is_numeric()]
    return len(one) == len(other) and _same_rows(one.select(numbers), other.select(numbers))


class Feed:
    """The Panel in `places`, which are files, folders and databases."""

    def __init__(self, places: Sequence[Place], options: ReadOptions) -> None:
        if options.timezone is not None:
            check_zone(options.timezone)
        databases = [place for place in places if is_database(place)]
        if options.query and not databases:
            raise CelltideError("`query` needs a database to read, such as sqlite:///kpi.db")
        self._parser = Parser(replace(options, query=None), TelecomItalia())
        self._sources: list[Query | Files] = [
            *(Query(database, options.query, self._parser) for database in databases),
            Files([place for place in places if place not in databases], self._parser),
        ]
        self._parts: list[Parsed] = []
        self._panel: Panel | None = None

    def latest(self) -> Panel:
        """The traffic as it is now. It is the same object for as long as nothing has changed."""
        parts = [part for source in self._sources for part in source.parts()]
        if not parts:
            raise CelltideError("the source has no rows")
        if self._panel is None or parts != self._parts:
            self._panel, self._parts = self._parser.panel_of(parts), parts
        return self._panel
