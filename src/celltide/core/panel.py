"""Cells and their counters on one regular grid."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from celltide.core.arrays import Flags, Floats, Ints
from celltide.core.counters import Counter
from celltide.core.errors import CelltideError
from celltide.core.events import LONG_PERIOD_OFF_SHARE, OFF, Events
from celltide.core.grid import HOUR, Grid
from celltide.core.spans import format_span
from celltide.core.wording import quoted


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
    meaning: dict[str, Any] = field(default_factory=dict)  # see `ReadOptions.meaning`
    other_counters: tuple[str, ...] = ()  # in the export, but not read
    reported_by: str | None = None  # "week" or "month", if each day repeats such a period's value
    zone_is_guessed: bool = False  # from the offsets that the times were written with


@dataclass(frozen=True, eq=False)
class Panel:
    """One or more `counters` of the cells `ids`, on `grid`.

    `ids` are sorted and keep the type that they came with. `sites` names each cell's site, as
    text. Every cell has a value in some counter. `unavailable[cell, position]` is what the
    export's availability says, if it has any. Values stand as reported, also where a cell was off.
    """

    ids: pl.Series
    sites: pl.Series
    grid: Grid
    counters: tuple[Counter, ...]
    unavailable: Flags | None = None
    events: Events = field(default_factory=Events)
    notes: Notes = field(default_factory=Notes)

    @property
    def names(self) -> list[str]:
        """The counters' names."""
        return [counter.name for counter in self.counters]

    @property
    def values(self) -> Floats:
        """`values[cell, position]` of the first counter, which is usually the only one."""
        return self.counters[0].values

    @property
    def periods(self) -> int:
        return self.values.shape[1]

    def with_values(self, values: Floats) -> "Panel":
        """With other values in the first counter."""
        first, *others = self.counters
        return replace(self, counters=(replace(first, values=values), *others))

    def only(self, name: str) -> "Panel":
        """One counter alone, with the cells that report it."""
        if name not in self.names:
            raise CelltideError(f"there is no counter {name!r}; the data has {quoted(self.names)}")
        if len(self.counters) == 1:
            return self
        counter = self.counters[self.names.index(name)]
        return replace(self, counters=(counter,))._without_empty_cells()

    def known_off(self) -> Flags | None:
        """Where availability or an event says that a cell was off. None if nothing does."""
        logged = self.events.of_kind(OFF)
        if not len(logged):
            return self.unavailable
        if self.grid.period > HOUR:
            off = logged.shares(self.ids, self.grid, self.periods) > LONG_PERIOD_OFF_SHARE
        else:
            off = logged.spans(self.ids, self.grid).flags(len(self.ids), 0, self.periods)
        return off if self.unavailable is None else off | self.unavailable

    def take(self, cells: Ints) -> "Panel":
        """The cells in these rows."""
        taken = self._map(lambda array: array[cells])
        return replace(taken, ids=self.ids.gather(cells), sites=self.sites.gather(cells))

    def until(self, end: int) -> "Panel":
        """What was known before position `end`: cells that start later are left out."""
        return self._map(lambda array: array[:, :end])._without_empty_cells()

    def since(self, first: int) -> "Panel":
        """From position `first` on: cells that ended earlier are left out."""
        trimmed = replace(self._map(lambda array: array[:, first:]), grid=self.grid.moved(first))
        return trimmed._without_empty_cells()

    def append(self, later: "Panel") -> "Panel":
        """Both on one grid, with the cells of either. Where both have a value, `later` wins."""
        offset = self._offset_of(later)
        first, end = min(offset, 0), max(offset + later.periods, self.periods)
        cells = pl.concat(
            [pl.DataFrame({"unique_id": part.ids, "site": part.sites}) for part in (self, later)],
            how="vertical_relaxed",
        )
        cells = cells.unique("unique_id", keep="last").sort("unique_id")
        ids, shape = cells["unique_id"], (len(cells), end - first)

        def spread(part: Panel, array: np.ndarray, blank: float | bool) -> np.ndarray:
            rows = ids.search_sorted(part.ids.cast(ids.dtype)).to_numpy()
            start = (offset if part is later else 0) - first
            whole = np.full(shape, blank, array.dtype)
            whole[rows, start : start + part.periods] = array
            return whole

        counters = []
        for old, new in zip(self.counters, later.counters, strict=True):
            before, after = spread(self, old.values, np.nan), spread(later, new.values, np.nan)
            counters.append(replace(old, values=np.where(np.isnan(after), before, after)))
        marked = [
            spread(p, p.unavailable, False) for p in (self, later) if p.unavailable is not None
        ]
        return Panel(
            ids,
            cells["site"],
            self.grid.moved(first),
            tuple(counters),
            np.any(marked, axis=0) if marked else None,
            self.events.joined(later.events),
            later.notes,
        )

    def to_frame(self) -> pl.DataFrame:
        """The observations as `unique_id`, `ds`, `y`, and `counter` if there are several."""
        frames = []
        for counter in self.counters:
            cells, positions = np.nonzero(~np.isnan(counter.values))
            frame = pl.DataFrame({"unique_id": self.ids.gather(cells)})
            if len(self.counters) > 1:
                frame = frame.with_columns(counter=pl.lit(counter.name))
            values = pl.Series(counter.values[cells, positions])
            frames.append(frame.with_columns(ds=self.grid.times(positions), y=values))
        return pl.concat(frames, how="vertical_relaxed")

    def _map(self, change: Callable[[np.ndarray], np.ndarray]) -> "Panel":
        """Apply `change` to every array of cells by periods."""
        counters = tuple(replace(each, values=change(each.values)) for each in self.counters)
        unavailable = None if self.unavailable is None else change(self.unavailable)
        return replace(self, counters=counters, unavailable=unavailable)

    def _without_empty_cells(self) -> "Panel":
        empty = np.all([np.isnan(each.values).all(axis=1) for each in self.counters], axis=0)
        return self.take(np.flatnonzero(~empty)) if empty.any() else self

    def _offset_of(self, later: "Panel") -> int:
        """The position at which `later` starts, if the two can be joined."""
        if later.names != self.names:
            raise CelltideError(f"cannot append {quoted(later.names)} to {quoted(self.names)}")
        offset = self.grid.positions(later.grid.times([0]))[0]
        same_clock = (later.grid.period, later.grid.timezone) == (
            self.grid.period,
            self.grid.timezone,
        )
        if not same_clock or offset % 1:
            raise CelltideError(
                f"cannot append periods of {format_span(later.grid.period)} from "
                f"{later.grid.start} to periods of {format_span(self.grid.period)} from "
                f"{self.grid.start}"
            )
        return int(offset)
