"""Rows into the grid: repeats collapse, conflicts stop, and a repeated hour is told apart."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from celltide.core.errors import CelltideError
from celltide.core.wording import counted
from celltide.io.assemble.timeline import Timeline
from celltide.io.batches import Batch

Index = NDArray[np.integer]


@dataclass(frozen=True)
class Placed:
    """A batch, with the panel's cell and the timeline's time for each of its distinct entries."""

    batch: Batch
    cells: Index
    times: Index


@dataclass(frozen=True)
class Filled:
    values: NDArray[np.floating]
    duplicates: int
    conflicts: int
    remarks: list[str]


def fill(parts: list[Placed], ids: pl.Series, timeline: Timeline, conflicts: str) -> Filled:
    kind = np.result_type(*{part.batch.values.dtype for part in parts})
    grid = np.full(len(ids) * timeline.periods, np.nan, kind)
    second, unordered = _second_showings(parts, timeline)

    def rows(order: int = 1) -> Iterator[tuple[Batch, Index | None, Index, NDArray[np.floating]]]:
        """Each batch's rows that have a value and a place: which they are, their slots, values."""
        for part, (moved, to) in list(zip(parts, second, strict=True))[::order]:
            batch, positions = part.batch, timeline.positions[part.times]
            lost = (positions < 0).any() or (to < 0).any()
            positions = positions.take(batch.time.codes)
            positions[moved] = to
            slots = (part.cells * timeline.periods).take(batch.cell.codes)
            slots += positions
            dropped = np.isnan(batch.values)
            if lost:
                dropped |= positions < 0
            if dropped.any():
                kept = np.flatnonzero(~dropped)[::order]
                yield batch, kept, slots[kept], batch.values[kept]
            else:
                yield batch, None, slots[::order], batch.values[::order]

    count = 0
    for _, _, slots, values in rows(-1 if conflicts == "first" else 1):
        grid[slots] = values
        count += len(slots)
    repeats, contested, differing = count - int(np.count_nonzero(grid == grid)), 0, 0
    if repeats:
        disputed = np.concatenate([slots[grid[slots] != values] for _, _, slots, values in rows()])
        contested, differing = len(np.unique(disputed)), len(disputed)
        if contested and conflicts == "error":
            found = []
            for batch, kept, slots, values in rows():
                for at in np.flatnonzero(slots == disputed[0])[:100]:
                    found.append((values[at], batch.place(at if kept is None else kept[at])))
            cell, position = divmod(int(disputed[0]), timeline.periods)
            raise _conflict(found, ids[cell], timeline, position, contested, count - repeats)
        if conflicts == "max":
            for _, _, slots, values in rows():
                np.maximum.at(grid, slots, values.astype(kind))
        elif conflicts in ("sum", "mean"):
            grid *= 0
            tally = np.zeros(len(grid), np.uint32)
            for _, _, slots, values in rows():
                np.add.at(grid, slots, values.astype(kind))
                np.add.at(tally, slots, np.uint32(1))
            contested, differing = int((tally > 1).sum()), repeats
            if conflicts == "mean":
                grid /= np.maximum(tally, 1)
    remarks = [
        f"Left out {counted(unordered, 'row')} of the hour that the clocks repeated: the rows are "
        "not in order of time, so the first cannot be told from the second"
    ] * bool(unordered)
    return Filled(grid.reshape(len(ids), -1), repeats - differing, contested, remarks)


def _conflict(
    found: list[tuple[float, str]], cell: object, line: Timeline, at: int, count: int, total: int
) -> CelltideError:
    first = found[0]
    other = next(row for row in found if row[0] != first[0])
    time = line.grid.times([at])[0]
    advice = "Choose with --conflicts first, last, sum, mean or max"
    if 4 * count > total:
        advice += ", or with --id-col A,B if another column tells these rows apart"
    elif line.grid.timezone is None and (time.hour < 4 or time.hour == 23):
        advice += ", or give --timezone if the clocks went back then"
    more = f", and {counted(count - 1, 'more such conflict')}" if count > 1 else ""
    return CelltideError(
        f"cell {cell!r} has different values for {time}: {first[0]} ({first[1]}) and "
        f"{other[0]} ({other[1]}){more}. {advice}"
    )


def _second_showings(parts: list[Placed], line: Timeline) -> tuple[list[tuple[Index, Index]], int]:
    """For each batch, the rows that belong to the second showing of a time, and their positions.

    Of a cell's rows for such a time, the first in the file is the earlier, unless the file runs
    backwards. Rows of a file in no order go to position -1; their count comes second.
    """
    nothing = np.empty(0, np.int64)
    if (line.again < 0).all():
        return [(nothing, nothing)] * len(parts), 0
    frames = []
    for number, part in enumerate(parts):
        batch = part.batch
        rows = np.flatnonzero((line.again[part.times] >= 0)[batch.time.codes])
        times = part.times[batch.time.codes[rows]]
        columns = {
            "row": rows,
            "cell": part.cells[batch.cell.codes[rows]],
            "again": line.again[times],
            "value": batch.values[rows].astype(np.float64),
        }
        if len(rows):
            direction = _direction(part, line)
            frames.append(pl.DataFrame(columns).with_columns(part=number, way=direction))
    pair, value, way = ("cell", "again"), pl.col("value"), pl.col("way")
    differ = value.n_unique().over(pair) > 1
    # Two equal rows are both hours, and so are four: each was sent twice.
    follows = pl.when(differ).then(value != value.first().over(pair)).otherwise(
        pl.int_range(pl.len()).over(pair) % 2 == 1
    )  # fmt: skip
    later = pl.when(differ & (way < 0)).then(~follows).otherwise(follows)
    to = pl.when(differ & (way == 0)).then(-1).when(later).then("again")
    moved = pl.concat(frames).with_columns(to=to).drop_nulls("to")
    found: list[tuple[Index, Index]] = [(nothing, nothing)] * len(parts)
    for frame in moved.partition_by("part"):
        found[frame["part"][0]] = frame["row"].to_numpy(), frame["to"].to_numpy()
    unordered = int((moved["to"] < 0).sum())
    return found, unordered


def _direction(part: Placed, line: Timeline) -> int:
    """1 if each cell's rows run forwards in time, -1 if backwards, 0 if neither."""
    cells = part.batch.cell.codes
    order = np.argsort(cells, kind="stable")
    positions = line.positions[part.times][part.batch.time.codes[order]]
    steps = np.diff(positions)[cells[order][1:] == cells[order][:-1]]
    forwards, backwards = (steps > 0).sum(), (steps < 0).sum()
    return 1 if forwards >= 3 * backwards else -1 if backwards >= 3 * forwards else 0
