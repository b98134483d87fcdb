"""What is known to happen to cells, in the past or the future: sleep, lasting changes, matches."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from celltide.core.arrays import Flags, Floats, Ints
from celltide.core.grid import Grid

OFF = "off"  # asleep, locked or down
CHANGE = "change"  # the level changed for good at `start`. Any other kind is one that recurs

# A period of over an hour counts as off only past this share, so a day survives a night's sleep.
LONG_PERIOD_OFF_SHARE = 0.5

EVERY_CELL = -1
NO_END = np.iinfo(np.int64).max // 2

_SCHEMA = {"unique_id": pl.String, "start": pl.Datetime, "end": pl.Datetime, "kind": pl.String}


class Spans(NamedTuple):
    """Events on a grid: from position `first` up to `end`, in a row of a Panel or `EVERY_CELL`."""

    cell: Ints
    first: Ints
    end: Ints

    def flags(self, cells: int, first: int, end: int) -> Flags:
        """For each cell and each position from `first` up to `end`, whether a span covers it."""
        # Count the spans that are open. The last row, which is `EVERY_CELL`, has the shared ones.
        opened = np.zeros((cells + 1, end - first + 1), np.int32)
        np.add.at(opened, (self.cell, np.clip(self.first, first, end) - first), 1)
        np.add.at(opened, (self.cell, np.clip(self.end, first, end) - first), -1)
        covered = np.cumsum(opened, axis=1, out=opened)[:, :-1] > 0
        return covered[:-1] | covered[-1]


@dataclass(frozen=True, eq=False)
class Events:
    """A `table` of `unique_id` (text, null for every cell), `start`, `end` and `kind`.

    `end` is exclusive, and null for what has not ended. Times without a zone are local.
    """

    table: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=_SCHEMA))

    def __len__(self) -> int:
        return len(self.table)

    @property
    def recurring_kinds(self) -> list[str]:
        return sorted(set(self.table["kind"]) - {OFF, CHANGE})

    def of_kind(self, *kinds: str) -> "Events":
        return Events(self.table.filter(pl.col("kind").is_in(kinds)))

    def joined(self, other: "Events") -> "Events":
        """The events of both, each once. Their times must be in one zone, or all without."""
        if not len(self) or not len(other):
            return self if len(self) else other
        return Events(pl.concat([self.table, other.table]).unique(maintain_order=True))

    def spans(self, ids: pl.Series, grid: Grid) -> Spans:
        """Every period that an event touches. Events of cells that `ids` lacks are left out."""
        cell, start, end = self._positions(ids, grid)
        return Spans(cell, np.floor(start).astype(np.int64), np.ceil(end).astype(np.int64))

    def shares(self, ids: pl.Series, grid: Grid, periods: int) -> Floats:
        """For each cell and each of the first `periods`, how much of it the events cover."""
        cell, start, end = self._positions(ids, grid)
        table = pl.DataFrame({"cell": cell, "start": start, "end": end}).sort("start")
        # Time that an earlier event of the cell has covered already counts once.
        reached = pl.col("end").cum_max().shift().over("cell")
        table = table.with_columns(pl.max_horizontal(name, reached) for name in ("start", "end"))

        # As in `Spans.flags`, but an edge inside a period is split between it and the next.
        steps = np.zeros((len(ids) + 1, periods + 2), np.float32)
        cell = table["cell"].to_numpy()
        for edge, sign in (("start", 1), ("end", -1)):
            period, fraction = np.divmod(np.clip(table[edge].to_numpy(), 0, periods), 1)
            np.add.at(steps, (cell, period.astype(int)), sign * (1 - fraction))
            np.add.at(steps, (cell, period.astype(int) + 1), sign * fraction)
        covered = np.cumsum(steps, axis=1, out=steps)[:, :periods]
        return np.maximum(covered[:-1], covered[-1]).round(3)

    def _positions(self, ids: pl.Series, grid: Grid) -> tuple[Ints, Floats, Floats]:
        """Each event's row among `ids`, and its start and end in fractions of periods."""
        rows = pl.DataFrame({"unique_id": ids.cast(pl.String)}).with_row_index("cell")
        table = self.table.join(rows, on="unique_id", how="left", maintain_order="left")
        table = table.filter(pl.col("unique_id").is_null() | pl.col("cell").is_not_null())
        cell = table["cell"].cast(pl.Int64).fill_null(EVERY_CELL).to_numpy()
        end = np.nan_to_num(grid.positions(table["end"]), nan=NO_END)
        return cell, grid.positions(table["start"]), end
