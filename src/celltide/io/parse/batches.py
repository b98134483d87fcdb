"""A chunk of any table, checked and packed into about twelve bytes a row."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial

import numpy as np
import polars as pl

from celltide.core.arrays import Flags, Ints
from celltide.core.errors import CelltideError
from celltide.io import limits
from celltide.io.coding import Coded
from celltide.io.options import ReadOptions
from celltide.io.parse.cut_rows import is_cut_short
from celltide.io.parse.numerals import MISSING
from celltide.io.parse.readings import Fault, Reading, read_scores, read_values
from celltide.io.parse.rows import Rows, long_rows
from celltide.io.parse.table import AVAILABILITY, Chunk, Roles, Table
from celltide.io.parse.times import look_like_times
from celltide.io.parse.untimed import notes_among

_SKIPPED = "Skipped {} of totals or notes"
_UNRELIABLE = "Left out {} marked unreliable, or with an integrity under 90%"
_CUT_SHORT = "Left out {} at the end of a file that may have been cut short"


@dataclass(frozen=True, eq=False)
class Origin:
    """What the batches of one table share. Unlike the table, it holds none of its rows."""

    name: str
    roles: Roles
    separator: str | None
    decimal: str | None
    period: timedelta | None
    workbook: str | None

    @classmethod
    def of(cls, table: Table, roles: Roles) -> "Origin":
        return cls(table.name, roles, table.separator, table.decimal, table.period, table.workbook)


@dataclass(frozen=True)
class LeftOut:
    """Rows that are neither data nor blank. `reason` has a gap for their count."""

    reason: str
    count: int
    first_place: str


@dataclass(frozen=True)
class Batch:
    """Rows that each have a cell, a time, and a value or a gap in each of `readings`."""

    origin: Origin
    cell: Coded
    time: Coded
    site: Coded | None
    readings: Mapping[str, Reading]
    chunk_rows: Ints | None  # which row of the chunk each is, unless they are the same
    chunk_place: Callable[[int], str]
    left_out: Sequence[LeftOut]

    def __len__(self) -> int:
        return len(self.time.codes)

    def place(self, row: int) -> str:
        return self.chunk_place(int(row if self.chunk_rows is None else self.chunk_rows[row]))

    def has_value(self) -> Flags:
        """Which rows have a value in some counter."""
        first, *others = (~np.isnan(reading.values) for reading in self.readings.values())
        for other in others:
            first |= other
        return first

    def fault(self, key: str, row: int, problem: str) -> CelltideError:
        """The error for a value of the counter `key`."""
        column = self.origin.roles.counters.get(key)
        name = column.name if column else self.cell.distinct[int(self.cell.codes[row])]
        return CelltideError(f"{self.place(row)}: {problem} (in {name!r})")


def pack(chunk: Chunk, table: Table, origin: Origin, options: ReadOptions) -> Batch:
    """Load a chunk of `table`, drop the rows that are not data, and read the values."""
    roles = origin.roles
    frame = chunk.load()
    unfinished = {row % len(frame): last for row, last in chunk.unfinished.items()}
    cut = [row for row, last in unfinished.items() if is_cut_short(frame, row, last, roles)]
    rows = long_rows(frame, chunk, table, roles)
    if cut:
        rows = rows.filter(~np.isin(rows.in_chunk(), cut))
    rows, notes = _timed_rows(rows, chunk, roles, options)
    limits.check(len(rows.cell.distinct), limits.CELLS, "cells", table.name)
    unreliable = [] if rows.unreliable is None else rows.in_chunk()[rows.unreliable].tolist()
    left_out = [
        LeftOut(reason, len(found), chunk.place(found[0]))
        for reason, found in ((_SKIPPED, notes), (_UNRELIABLE, unreliable), (_CUT_SHORT, cut))
        if found
    ]
    batch = Batch(
        origin, rows.cell, rows.time, rows.site, {}, rows.chunk_rows, chunk.place, left_out
    )
    readings = {}
    for key, column in rows.values.items():
        if key == AVAILABILITY:
            readings[key] = Reading(read_scores(column))
            if options.available_col and np.isnan(readings[key].values).all():
                _check_blank(column, partial(batch.fault, key))
            continue
        if unreliable:
            column = column.set(pl.Series(rows.unreliable), None)
        readings[key] = read_values(column, options.decimal, partial(batch.fault, key))
    return replace(batch, readings=readings)


def _check_blank(availability: pl.Series, fault: Fault) -> None:
    """A column in which no entry is understood would pass for one of cells that are never off."""
    words = availability.cast(pl.String).str.strip_chars().str.to_lowercase()
    rows = (~words.is_in(list(MISSING))).fill_null(False).arg_true()
    if len(rows):
        entry = availability[rows[0]]
        raise fault(rows[0], f"`available_col` takes numbers, or yes and no, not {entry!r}")


def _timed_rows(
    rows: Rows, chunk: Chunk, roles: Roles, options: ReadOptions
) -> tuple[Rows, list[int]]:
    """The rows that have a time, and which of the chunk's other rows are totals or notes."""
    times = rows.time.distinct
    if times.dtype == pl.String:
        timed = look_like_times(times, options.time_format).to_numpy()
    else:
        timed = times.is_not_null().to_numpy()
    if timed.all():
        return rows, []
    timed = timed[rows.time.codes]
    return rows.filter(timed), notes_among(rows.filter(~timed), roles, chunk.place)
