"""The regular time axis that all cells share."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

HOUR = timedelta(hours=1)
DAY = timedelta(days=1)


@dataclass(frozen=True)
class Grid:
    """Position 0 starts at `start`, which is zoned exactly when `timezone` is set.

    In a time zone, periods that divide an hour step in elapsed time, so a day may have 23 or 25
    hours. Longer ones step on the local clock, so a day starts at midnight all year.
    """

    start: datetime
    period: timedelta
    timezone: str | None = None

    @property
    def _steps_in_elapsed_time(self) -> bool:
        return self.timezone is not None and not HOUR % self.period

    @property
    def _origin(self) -> np.datetime64:
        """`start` on the clock that the grid steps by."""
        start = self.start.astimezone(UTC) if self._steps_in_elapsed_time else self.start
        return np.datetime64(start.replace(tzinfo=None), "us")

    def times(self, positions: ArrayLike) -> pl.Series:
        """When each position starts. Positions may lie outside the data."""
        steps = np.asarray(positions, np.int64) * np.timedelta64(self.period, "us")
        times = pl.Series("ds", self._origin + steps)
        if self.timezone is None:
            return times
        if self._steps_in_elapsed_time:
            return times.dt.replace_time_zone("UTC").dt.convert_time_zone(self.timezone)
        return in_zone(times, self.timezone)

    def positions(self, times: pl.Series) -> NDArray[np.float64]:
        """The inverse of `times`, with fractions inside a period and NaN for null.

        A time without a zone is local. On a grid without one, a time counts by its own clock.
        """
        zone = getattr(times.dtype, "time_zone", None)
        times = times.cast(pl.Datetime("us", zone))
        if self.timezone is not None:
            times = times if zone else in_zone(times, self.timezone)
            clock = "UTC" if self._steps_in_elapsed_time else self.timezone
            times = times.dt.convert_time_zone(clock)
        since = times.dt.replace_time_zone(None).to_numpy() - self._origin
        return since / np.timedelta64(self.period, "us")

    def moved(self, position: int) -> "Grid":
        """The grid that starts at `position` of this one."""
        return replace(self, start=self.times([position])[0])

    def clock_positions(self, positions: ArrayLike) -> NDArray[np.int64]:
        """Periods since `start` by the local clock: they skip and repeat when the clocks change."""
        if not self._steps_in_elapsed_time:
            return np.asarray(positions, np.int64)
        clock = self.times(positions).dt.replace_time_zone(None).to_numpy()
        since = clock - np.datetime64(self.start.replace(tzinfo=None), "us")
        return since // np.timedelta64(self.period, "us")


def in_zone(times: pl.Series, timezone: str) -> pl.Series:
    """Local times. One that the clocks repeat is its first pass; one they skip is an hour later."""
    zoned, hour_later = (
        each.dt.replace_time_zone(timezone, ambiguous="earliest", non_existent="null")
        for each in (times, times + HOUR)
    )
    return zoned.fill_null(hour_later)
