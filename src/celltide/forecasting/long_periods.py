"""Periods longer than the data's, such as the days of hourly data, on the local clock."""

from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np
from numpy.typing import ArrayLike

from celltide.core.arrays import Floats, Ints
from celltide.core.counters import Kind
from celltide.core.errors import CelltideError
from celltide.core.events import Events
from celltide.core.grid import DAY, Grid
from celltide.core.panel import Panel
from celltide.core.spans import format_span, periods_in


@dataclass(frozen=True)
class LongPeriods:
    """The periods of the grid `long`, each of which covers several of the data's grid, `short`."""

    short: Grid
    long: Grid

    @classmethod
    def of(cls, short: Grid, per: int | str | timedelta) -> "LongPeriods":
        """They are counted from midnight, and begin with the first that the data covers whole."""
        period = periods_in(per, short.period, "`per`") * short.period
        if period == short.period or DAY % period:
            raise CelltideError(
                f"`per={format_span(period)}` must divide a day, and be longer than the data's "
                f"period of {format_span(short.period)}"
            )
        midnight = short.start.replace(hour=0, minute=0, second=0, microsecond=0)
        from_midnight = Grid(midnight, period, short.timezone)
        first = np.ceil(from_midnight.positions(short.times([0]))[0])
        return cls(short, from_midnight.moved(int(first)))

    def starts(self, positions: ArrayLike) -> Ints:
        """The first short position of each long one."""
        positions = np.asarray(positions)
        starts = self.short.positions(self.long.times(positions.ravel()))
        return np.ceil(starts).astype(np.int64).reshape(positions.shape)

    def position_of(self, short_position: int) -> float:
        """Where a short position starts on the long grid, with a fraction inside a period."""
        return float(self.long.positions(self.short.times([short_position]))[0])

    def totals(self, panel: Panel, count: int) -> Panel:
        """`panel` in the first `count` long periods. One that is not complete is a gap."""
        edges = self.starts(np.arange(count + 1))
        inside = edges[edges <= panel.periods]
        shape = (len(panel.ids), count)
        counters = []
        for counter in panel.counters:
            values = np.full(shape, np.nan, counter.values.dtype)
            values[:, : len(inside) - 1] = combined(counter.values, inside, counter.kind)
            counters.append(replace(counter, values=values))
        off, unavailable = panel.known_off(), None
        if off is not None:
            unavailable = np.zeros(shape, bool)
            unavailable[:, : len(inside) - 1] = combined(off * 1.0, inside, Kind.LEVEL) == 1
        return replace(
            panel,
            grid=self.long,
            counters=tuple(counters),
            unavailable=unavailable,
            events=Events(),
        )


def combined(values: Floats, edges: Ints, kind: Kind) -> Floats:
    """The sum or, as `kind` has it, the mean along axis 1 between each two of `edges`."""
    sums = np.add.reduceat(values[:, : edges[-1]], edges[:-1], axis=1)
    if kind.adds_over_periods:
        return sums
    lengths = np.diff(edges).astype(values.dtype)
    return sums / lengths.reshape(-1, *[1] * (values.ndim - 2))
