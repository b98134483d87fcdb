"""What a model sees: values on the local clock, and the calendar."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

import numpy as np
from numpy.typing import NDArray

from celltide.data.grid import DAY, Grid
from celltide.data.holidays import holiday_days
from celltide.data.panel import Panel

Ints = NDArray[np.integer]
Floats = NDArray[np.floating]

_EPOCH = datetime(1970, 1, 1)
_EPOCH_WEEKDAY = 3
SATURDAY, SUNDAY = 5, 6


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

    `holidays` are days since 1970.
    """

    values: Floats
    start: datetime
    period: timedelta
    holidays: Ints = field(default_factory=lambda: np.zeros(0, np.int64))

    @classmethod
    def of(cls, panel: Panel) -> "History":
        """An hour that the clocks skip is a gap. Of one that they repeat, the first pass counts."""
        values, grid = panel.values, panel.grid
        clock = clock_of(grid, np.arange(panel.periods))
        if not np.array_equal(clock, np.arange(panel.periods)):
            values = np.full((len(values), clock.max() + 1), np.nan, values.dtype)
            once, first = np.unique(clock, return_index=True)
            values[:, once] = panel.values[:, first]
            # A cell may begin in the second pass, and must not be left without a value.
            cells, begins = np.arange(len(values)), np.isnan(panel.values).argmin(axis=1)
            values[cells, clock[begins]] = panel.values[cells, begins]
        return cls(values, grid.start.replace(tzinfo=None), grid.period)

    def with_holidays(self, country: str | None, dates: tuple[str, ...]) -> "History":
        end = self.start + self.values.shape[1] * self.period
        days = holiday_days(country, dates, self.start.year, end.year + 1)
        return replace(self, holidays=days)

    @property
    def per_day(self) -> float:
        return DAY / self.period

    def take(self, cells: Ints | slice) -> "History":
        return replace(self, values=self.values[cells])

    def trimmed(self) -> "History":
        """From the first value to the last, as a site would read it from its own files."""
        seen = np.flatnonzero(~np.isnan(self.values).all(axis=0))
        first, end = int(seen[0]), seen[-1] + 1
        return replace(
            self, values=self.values[:, first:end], start=self.start + first * self.period
        )

    def days(self, positions: Ints | Floats) -> Floats:
        """When each position starts, in days since 1970."""
        return (self.start - _EPOCH) / DAY + positions / self.per_day

    def is_holiday(self, days: Ints) -> NDArray[np.bool_]:
        return np.isin(days, self.holidays) if len(self.holidays) else np.zeros(days.shape, bool)

    def weekday(self, days: Ints) -> Ints:
        """Monday is 0, and a holiday counts as a Sunday."""
        return np.where(self.is_holiday(days), SUNDAY, (days + _EPOCH_WEEKDAY) % 7)

    def last_seen(self, cells: Ints, ends: Ints) -> Ints:
        """Each cell's last observed position before its `end`, or -1."""
        last = np.minimum(ends, self.values.shape[1]) - 1
        for row in np.flatnonzero(np.isnan(self.values[cells, last]) & (last >= 0)):
            seen = np.flatnonzero(~np.isnan(self.values[cells[row], : last[row]]))
            last[row] = seen[-1] if len(seen) else -1
        return last

    def window(self, cells: Ints, ends: Ints, length: int) -> Floats:
        """The `length` values before each `end`, with NaN before the data begin."""
        out = np.full((len(cells), length), np.nan, self.values.dtype)
        for row, cell, end in zip(out, cells.tolist(), ends.tolist(), strict=True):
            known = self.values[cell, max(end - length, 0) : end]
            row[length - len(known) :] = known
        return out
