"""One counter's rows into the grid: repeats collapse, and conflicts stop or are resolved."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.core.errors import CelltideError
from celltide.core.grid import DAY
from celltide.core.wording import counted, quoted
from celltide.io.assemble.parts import Export, Findings
from celltide.io.assemble.repeated_hour import second_showings
from celltide.io.assemble.timeline import Timeline
from celltide.io.parse.batches import Batch
from celltide.io.parse.time_columns import may_hold_time


class _Placed(NamedTuple):
    """A batch's values, and their slots in the flattened grid. `rows` is None for all rows."""

    batch: Batch
    rows: Ints | None
    slots: Ints
    values: Floats

    def place(self, index: int) -> str:
        return self.batch.place(index if self.rows is None else self.rows[index])


class _Rows:
    """The rows that have a value and a place. Each walk works them out again, to save memory."""

    def __init__(self, export: Export, key: str, timeline: Timeline) -> None:
        self.parts = [part for part in export.parts if key in part.batch.readings]
        self.key = key
        self.timeline = timeline
        self.moves = second_showings(self.parts, key, timeline)

    def __iter__(self) -> Iterator[_Placed]:
        return map(self.placed, range(len(self.parts)))

    def placed(self, index: int) -> _Placed:
        part = self.parts[index]
        batch, values = part.batch, part.batch.readings[self.key].values
        position_of_time = self.timeline.positions[part.times]
        positions = position_of_time.take(batch.time.codes)
        if index in self.moves:
            positions[self.moves[index].rows] = self.moves[index].positions
        slots = (part.cells * self.timeline.periods).take(batch.cell.codes)
        dropped = np.isnan(values)
        if index in self.moves or (position_of_time < 0).any() or (part.cells < 0).any():
            dropped |= (positions < 0) | (slots < 0)
        slots += positions
        if not dropped.any():
            return _Placed(batch, None, slots, values)
        rows = np.flatnonzero(~dropped)
        return _Placed(batch, rows, slots[rows], values[rows])


def fill(
    export: Export, key: str, timeline: Timeline, conflicts: str, findings: Findings
) -> Floats:
    """The counter `key` by cell and position. `conflicts` is as the option."""
    rows = _Rows(export, key, timeline)
    dtype = np.result_type(
        np.float32, *{part.batch.readings[key].values.dtype for part in rows.parts}
    )
    grid = np.full(len(export.ids) * timeline.periods, np.nan, dtype)
    order = -1 if conflicts == "first" else 1  # what is written last stays
    count = 0
    for index in range(len(rows.parts))[::order]:
        placed = rows.placed(index)
        grid[placed.slots[::order]] = placed.values[::order]
        count += len(placed.slots)
    filled = grid.size - int(np.count_nonzero(np.isnan(grid)))
    if count > filled:
        disputed = np.concatenate([p.slots[grid[p.slots] != p.values] for p in rows])
        contested = len(np.unique(disputed))
        if contested and conflicts == "error":
            raise _conflict(rows, export, int(disputed[0]), contested, filled)
        if conflicts in ("sum", "mean"):  # every row counts, equal or not
            findings.conflicts += _add_up(grid, rows, conflicts)
        else:
            findings.conflicts += contested
            findings.duplicates = max(findings.duplicates, count - filled - len(disputed))
        if conflicts == "max":
            for placed in rows:
                np.maximum.at(grid, placed.slots, placed.values.astype(dtype))
    unordered = sum(int((moves.positions < 0).sum()) for moves in rows.moves.values())
    if unordered:
        findings.remarks.append(
            f"Left out {counted(unordered, 'row')} of the hour that the clocks repeated: the rows "
            "are not in order of time, so the first cannot be told from the second"
        )
    return grid.reshape(len(export.ids), -1)


def _add_up(grid: Floats, rows: _Rows, how: str) -> int:
    """Put each slot's sum or mean in `grid`, and count the slots that have several rows."""
    grid *= 0  # gaps stay NaN
    tally = np.zeros(len(grid), np.uint32)
    for placed in rows:
        np.add.at(grid, placed.slots, placed.values.astype(grid.dtype))
        np.add.at(tally, placed.slots, np.uint32(1))
    if how == "mean":
        grid /= np.maximum(tally, 1)
    return int((tally > 1).sum())


def _conflict(rows: _Rows, export: Export, slot: int, contested: int, filled: int) -> CelltideError:
    found = [
        (placed.values[index], placed.place(index), placed.batch)
        for placed in rows
        for index in np.flatnonzero(placed.slots == slot)[:100]
    ]
    value, place, batch = found[0]
    other_value, other_place, _ = next(row for row in found if row[0] != value)
    cell, position = divmod(slot, rows.timeline.periods)
    grid = rows.timeline.grid
    time = grid.times([position])[0]
    roles = batch.origin.roles
    is_widespread = 4 * contested > filled
    unread_times = [c.name for c in roles.unread if may_hold_time(c, grid.period == DAY)]
    advice = "Choose with `conflicts` first, last, sum, mean or max"
    if is_widespread and unread_times and roles.time.columns:
        both = ",".join([*(column.name for column in roles.time.columns), unread_times[0]])
        advice = (
            f"If {quoted(unread_times)} holds more of the time, give `time_col='{both}'`; "
            "if it tells cells apart, add it to `id_col`"
        )
    elif is_widespread:
        advice += ", or with `id_col=A,B` if another column tells these rows apart"
    elif grid.timezone is None and (time.hour < 4 or time.hour == 23):
        advice += ", or give `timezone` if the clocks went back then"
    more = f", and {counted(contested - 1, 'more such conflict')}" if contested > 1 else ""
    return CelltideError(
        f"cell {export.ids[cell]!r} has different values for {time}: {value} ({place}) and "
        f"{other_value} ({other_place}){more}. {advice}"
    )
