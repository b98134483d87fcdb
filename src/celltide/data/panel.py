"""Cells on one regular grid."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from celltide.data.grid import Grid


@dataclass(frozen=True)
class Notes:
    """What was noticed in reading. `columns` maps id, time, value and site to the names used."""

    files: int = 0
    rows: int = 0
    columns: dict[str, list[str]] = field(default_factory=dict)
    duplicates: int = 0
    conflicts: int = 0
    stray_rows: int = 0
    empty_cells: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()
    meaning: dict[str, str] = field(default_factory=dict)  # see `ReadOptions.meaning`


@dataclass(frozen=True, eq=False)
class Panel:
    """`values[cell, position]` on `grid`, with NaN where nothing was observed.

    `ids` are sorted and keep the type that they came with. `sites` names each cell's site, as
    text. `values` is float32 if the input was, and float64 otherwise. Every cell has a value.
    """

    ids: pl.Series
    sites: pl.Series
    grid: Grid
    values: NDArray[np.floating]
    notes: Notes = field(default_factory=Notes)

    @property
    def periods(self) -> int:
        return self.values.shape[1]

    def take(self, cells: NDArray[np.integer]) -> "Panel":
        return replace(
            self,
            ids=self.ids.gather(cells),
            sites=self.sites.gather(cells),
            values=self.values[cells],
        )

    def until(self, end: int) -> "Panel":
        """What was known before position `end`: cells that start later are left out."""
        known = replace(self, values=self.values[:, :end])
        seen = ~np.isnan(known.values).all(axis=1)
        return known if seen.all() else known.take(np.flatnonzero(seen))

    def to_frame(self) -> pl.DataFrame:
        """The observations as `unique_id`, `ds`, `y`."""
        cells, positions = np.nonzero(~np.isnan(self.values))
        return pl.DataFrame(
            {
                "unique_id": self.ids.gather(cells),
                "ds": self.grid.times(positions),
                "y": self.values[cells, positions],
            }
        )
