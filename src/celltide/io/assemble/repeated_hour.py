"""The hour that the clocks show twice, in times that are written without an offset."""

from typing import NamedTuple

import numpy as np
import polars as pl

from celltide.core.arrays import Ints
from celltide.io.assemble.parts import Part
from celltide.io.assemble.timeline import Timeline


class Moves(NamedTuple):
    """Rows of a batch, and the positions that they go to instead. -1 leaves a row out."""

    rows: Ints
    positions: Ints


def second_showings(parts: list[Part], key: str, timeline: Timeline) -> dict[int, Moves]:
    """For each part that has some, by its index: the rows of the second showing of a time.

    Of a cell's rows for such a time, the first in the file is the earlier, unless the file runs
    backwards. In a file with no order, they are left out.
    """
    if (timeline.again < 0).all():
        return {}
    frames = [_repeated_rows(part, key, timeline) for part in parts]
    frames = [frame.with_columns(part=index) for index, frame in enumerate(frames) if len(frame)]
    if not frames:
        return {}
    same_time = ("cell", "again")
    value, direction = pl.col("value"), pl.col("direction")
    differ = value.n_unique().over(same_time) > 1
    # Two equal rows are both hours, and so are four: each was sent twice.
    is_every_other = pl.int_range(pl.len()).over(same_time) % 2 == 1
    is_unlike_first = value != value.first().over(same_time)
    position = (
        pl.when(~differ)
        .then(pl.when(is_every_other).then("again"))
        .when(direction == 0)
        .then(-1)
        .when(is_unlike_first == (direction > 0))
        .then("again")
    )
    moved = pl.concat(frames).with_columns(position=position).drop_nulls("position")
    return {
        rows["part"][0]: Moves(rows["row"].to_numpy(), rows["position"].to_numpy())
        for rows in moved.partition_by("part")
    }


def _repeated_rows(part: Part, key: str, timeline: Timeline) -> pl.DataFrame:
    batch = part.batch
    again = timeline.again[part.times]
    rows = np.flatnonzero((again >= 0)[batch.time.codes])
    if not len(rows):
        return pl.DataFrame()
    columns = {
        "row": rows,
        "cell": part.cells[batch.cell.codes[rows]],
        "again": again[batch.time.codes[rows]],
        "value": batch.readings[key].values[rows].astype(np.float64),
    }
    return pl.DataFrame(columns).with_columns(direction=_direction(part, timeline))


def _direction(part: Part, timeline: Timeline) -> int:
    """1 if each cell's rows run forwards in time, -1 if backwards, 0 if neither."""
    order = np.argsort(part.batch.cell.codes, kind="stable")
    cells = part.batch.cell.codes[order]
    steps = np.diff(timeline.positions[part.time_of_rows()[order]])[cells[1:] == cells[:-1]]
    forwards, backwards = (steps > 0).sum(), (steps < 0).sum()
    if forwards >= 3 * backwards:
        return 1
    return -1 if backwards >= 3 * forwards else 0
