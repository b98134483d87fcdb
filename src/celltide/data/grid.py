"""The regular time axis that all cells share."""

from dataclasses import dataclass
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

    def times(self, positions: ArrayLike) -> pl.Series:
        """When each position starts. Positions may lie outside the data."""
        steps = np.asarray(positions, np.int64) * np.timedelta64(self.period, "us")
        elapsed = self.timezone is not None and not HOUR % self.period
        first = self.start.astimezone(UTC) if elapsed else self.start
        times = pl.Series("ds", np.datetime64(first.replace(tzinfo=None), "us") + steps)
        if self.timezone is None:
            return times
        if elapsed:
            return times.dt.replace_time_zone("UTC").dt.convert_time_zone(self.timezone)
        zoned, hour_later = (
            t.dt.replace_time_zone(self.timezone, ambiguous="earliest", non_existent="null")
            for t in (times, times + HOUR)
        )
        return zoned.fill_null(hour_later)

    def clock_positions(self, positions: ArrayLike) -> NDArray[np.int64]:
        """Periods since `start` by the local clock: they skip and repeat when the clocks change."""
        if self.timezone is None or HOUR % self.period:
            return np.asarray(positions, np.int64)
        clock = self.times(positions).dt.replace_time_zone(None).to_numpy()
        since = clock - np.datetime64(self.start.replace(tzinfo=None), "us")
        return since // np.timedelta64(self.period, "us")
