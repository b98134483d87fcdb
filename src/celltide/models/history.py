"""What a model sees: values on the local clock, and the calendar."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

import numpy as np

from celltide.core.arrays import Flags, Floats, Ints
from celltide.core.calendar import SATURDAY, Calendar
from celltide.core.grid import DAY, Grid
from celltide.core.panel import Panel

_EPOCH = datetime(1970, 1, 1)


def clock_of(grid: Grid, positions: Ints) -> Ints:
    """Where positions of a panel lie in its `History`."""
    return np.maximum(grid.clock_positions(positions), 0)


def windows_on_clock(grid: Grid, ends: Ints, horizon: int) -> tuple[Ints, Ints]:
    """For forecasts from `ends` of a panel: where its `History` stops being known, and where the
    targets lie. In an hour that the clocks repeat, a target can lie before that end."""
    clock = clock_of(grid, np.arange(ends.max() + horizon))
    return np.maximum.accumulate(clock)[ends - 1] + 1, clock[ends[:, None] + np.arange(horizon)]


def scattered(turns: Ints) -> Floats:
    """Shares from 0 to 1 in steps of the golden ratio, which spread origins over the day."""
    return turns * 0.618 % 1


@dataclass(frozen=True, eq=False)
class History:
    """`values[cell, position]`, NaN where missing. Every day has the same number of periods.

    With several counters a row is one counter of one cell, and `counter` has each row's place in
    the panel's counters. Rows then run through all cells, counter by counter. Some may be empty.
    When an update is validated, the weights have already been trained on times up to `seen_until`.
    """

    values: Floats
    start: datetime
    period: timedelta
    calendar: Calendar = field(default_factory=Calendar)
    counter: Ints | None = None
    seen_until: datetime | None = None

    @classmethod
    def of(cls, panel: Panel) -> "History":
        """An hour that the clocks skip is a gap. Of one that they repeat, the first pass counts."""
        given, grid, counter = panel.values, panel.grid, None
        if len(panel.counters) > 1:
            given = np.concatenate([each.values for each in panel.counters])
            counter = np.repeat(np.arange(len(panel.counters)), len(panel.ids))
        values = given
        clock = clock_of(grid, np.arange(panel.periods))
        if not np.array_equal(clock, np.arange(panel.periods)):
            values = np.full((len(values), clock.max() + 1), np.nan, values.dtype)
            once, first = np.unique(clock, return_index=True)
            values[:, once] = given[:, first]
            # A cell may begin in the second pass, and must not be left without a value.
            cells, begins = np.arange(len(values)), np.isnan(given).argmin(axis=1)
            values[cells, clock[begins]] = given[cells, begins]
        return cls(values, grid.start.replace(tzinfo=None), grid.period, counter=counter)

    @property
    def per_day(self) -> float:
        return DAY / self.period

    @property
    def first_unseen(self) -> int:
        """The first position that no earlier training saw."""
        return max((self.seen_until - self.start) // self.period, 0) if self.seen_until else 0

    def take(self, cells: Ints | slice) -> "History":
        counter = None if self.counter is None else self.counter[cells]
        return replace(self, values=self.values[cells], counter=counter)

    def trimmed(self) -> "History":
        """From the first value to the last, as a site would read it from its own files."""
        if not np.isnan(self.values[0, 0] + self.values[0, -1]):
            return self
        seen = np.flatnonzero(~np.isnan(self.values).all(axis=0))
        first, end = int(seen[0]), seen[-1] + 1
        return replace(
            self, values=self.values[:, first:end], start=self.start + first * self.period
        )

    def days(self, positions: Ints | Floats) -> Floats:
        """When each position starts, in days since 1970."""
        return (self.start - _EPOCH) / DAY + positions / self.per_day

    def is_holiday(self, days: Ints) -> Flags:
        return self.calendar.is_holiday(days)

    def weekday(self, days: Ints) -> Ints:
        """The day of a Monday-to-Friday week that each day is like. See `Calendar.roles`."""
        return self.calendar.roles(days)

    def on_rest_day(self, positions: Floats) -> Flags:
        """Whether each position, which may lie inside a period, is on a weekend or a holiday."""
        return self.weekday(np.floor(self.days(positions)).astype(int)) >= SATURDAY

    def last_seen(self, cells: Ints, ends: Ints) -> Ints:
        """Each cell's last observed position before its `end`, or -1."""
        last = np.minimum(ends, self.values.shape[1]) - 1
        for row in np.flatnonzero(np.isnan(self.values[cells, last]) & (last >= 0)):
            seen = np.flatnonzero(~np.isnan(self.values[cells[row], : last[row]]))
            last[row] = seen[-1] if len(seen) else -1
        return last

    def window(self, cells: Ints, ends: Ints, length: int) -> Floats:
        """The `length` values before each `end`, with NaN outside the data."""
        out = np.full((len(cells), length), np.nan, self.values.dtype)
        for row, cell, end in zip(out, cells.tolist(), ends.tolist(), strict=True):
            first = max(end - length, 0)
            known = self.values[cell, first : max(end, 0)]
            place = first - (end - length)
            row[place : place + len(known)] = known
        return out
