"""The recent past as whole days on the local clock, the last of which ends with the data.

Arrays in this package are `[cell, day, slot]`, where a slot is a time of day. A run of periods is
given by `first` and `end` in the flat order of `[day, slot]`.
"""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from math import ceil

import numpy as np
import polars as pl

from celltide.core.arrays import Flags, Floats, Ints
from celltide.core.calendar import SATURDAY, Calendar
from celltide.core.grid import DAY, HOUR, Grid

PAST_DAYS, PAST_DAYS_IF_DAILY = 28, 84  # what is usual is learnt from this many


def slots_in_day(grid: Grid) -> int:
    return max(round(DAY / grid.period), 1)


@dataclass(frozen=True, eq=False)
class Days:
    """`positions[day, slot]` on `grid`, and whether each `exists`: the clocks skip some hours.

    The first `past` days show what is usual, and the rest are judged. Alerts are listed if they
    reach `first_listed`. `roles` are those of `Calendar.roles`.
    """

    grid: Grid
    positions: Ints
    exists: Flags
    roles: Ints
    is_holiday: Flags
    past: int
    first_listed: int

    @classmethod
    def ending_at(cls, grid: Grid, end: int, listed_periods: int, calendar: Calendar) -> "Days":
        slots = slots_in_day(grid)
        clock = np.maximum.accumulate(grid.clock_positions(np.arange(end)))
        judged = ceil(listed_periods / slots)
        most_past = PAST_DAYS_IF_DAILY if slots == 1 else PAST_DAYS
        count = min(ceil((clock[-1] + 1) / slots), most_past + judged)
        wanted = (clock[-1] + 1 - count * slots + np.arange(count * slots)).reshape(count, slots)
        positions = np.searchsorted(clock, wanted)
        since_1970 = grid.start.replace(tzinfo=None) - datetime(1970, 1, 1)
        dates = np.floor(since_1970 / DAY + (wanted + 0.5) * (grid.period / DAY)).astype(int)
        return cls(
            grid,
            positions,
            exists=clock[positions] == wanted,
            roles=calendar.roles(dates),
            is_holiday=calendar.is_holiday(dates),
            past=count - judged,
            first_listed=count * slots - listed_periods,
        )

    @property
    def count(self) -> int:
        return self.positions.shape[0]

    @property
    def slots(self) -> int:
        return self.positions.shape[1]

    @property
    def first_compared(self) -> int:
        """If the past is long enough, its first week only serves to compare later days with."""
        return min(max(self.past - 7, 0), 7)

    @property
    def hours_per_slot(self) -> float:
        return self.grid.period / HOUR

    @property
    def is_rest(self) -> Flags:
        """`[day, slot]`: at a weekend or on a holiday."""
        return self.roles >= SATURDAY

    def smoothed(self, by_slot: Floats) -> Floats:
        """Each slot of the last axis as a weighted mean with those within two hours of it."""
        return by_slot @ self._smoothing

    @cached_property
    def _smoothing(self) -> Floats:
        slot = np.arange(self.slots)
        apart = np.abs(slot[:, None] - slot)
        hours = np.minimum(apart, self.slots - apart) * self.hours_per_slot
        weights = np.maximum(2 - hours, 0).astype(np.float32)
        return weights / weights.sum(axis=0)

    def start_times(self, first: Ints) -> pl.Series:
        return self.grid.times(self.positions.ravel()[first])

    def end_times(self, end: Ints) -> pl.Series:
        return self.grid.times(self.positions.ravel()[end - 1] + 1)
