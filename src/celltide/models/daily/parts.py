"""A daily series taken apart into its weekly pattern, its level and what is left."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from celltide.core.arrays import Floats
from celltide.models.daily.dates import Dates
from celltide.models.daily.series import (
    LEAST_NOISE,
    averages,
    changes,
    count,
    fading,
    filled,
    limited,
    median,
    triangles,
    usual_size,
)


def in_weeks(days: Floats) -> Floats:
    """Of shape (rows, weeks, 7). Column k falls on the same weekday as lead k."""
    return days.reshape(len(days), -1, 7)


def daily_line(weeks: Floats, reach: float) -> Floats:
    """A value for each day, from those of the weeks that lie within `reach` weeks."""
    middles = np.arange(weeks.shape[1]) * 7 + 3
    return averages(weeks, triangles(middles, np.arange(weeks.shape[1] * 7), 7 * reach))


@dataclass(frozen=True, eq=False)
class Parts:
    """`logs[row, day]` cover whole weeks, which end at the origin. `dates` has the same shape."""

    logs: Floats
    dates: Dates

    @cached_property
    def _swings(self) -> Floats:
        """How far ordinary days lie from their week's level, of shape (rows, 7, weeks)."""
        swings = self.logs - daily_line(median(in_weeks(self.logs)), reach=1)
        ordinary = (self.dates.role == self.dates.usual_role) & (self.dates.holiday == 0)
        return in_weeks(np.where(ordinary, swings, np.nan)).transpose(0, 2, 1).copy()

    @cached_property
    def _tamed_swings(self) -> Floats:
        """With odd days drawn in towards their weekday's median."""
        usual = median(self._swings[..., -16:])[..., None]
        oddness = (self._swings - usual).reshape(len(usual), -1)
        limit = 3 * median(np.abs(oddness)) + LEAST_NOISE
        return usual + limited(oddness, limit).reshape(self._swings.shape)

    def weekdays(self, half_life: float) -> Floats:
        """What each weekday adds, of shape (rows, 7), over about the last `half_life` weeks."""
        rows, _, weeks = self._swings.shape
        means = averages(self._tamed_swings.reshape(-1, weeks), fading(weeks, half_life))
        means = filled(means.reshape(rows, 7))
        return means - means.mean(axis=1, keepdims=True)

    @cached_property
    def pattern(self) -> Floats:
        return self.weekdays(half_life=8)

    @cached_property
    def pattern_trust(self) -> Floats:
        """The share of `pattern` that is not noise, from 0 to 1."""
        misses = (self._tamed_swings - self.pattern[..., None])[..., -20:]
        misses = misses.reshape(len(misses), -1)
        days = np.maximum(count(misses), 7)
        size = np.square(self.pattern).mean(axis=1) + 1e-9
        noise = (np.square(filled(misses)).sum(axis=1) + 2 * size) / (days - 5)
        return size / (size + 1.5 * noise * 7 / days)

    @cached_property
    def trusted_pattern(self) -> Floats:
        return self.pattern * self.pattern_trust[:, None]

    @cached_property
    def adjusted(self) -> Floats:
        """`logs` without the weekly pattern."""
        return (in_weeks(self.logs) - self.trusted_pattern[:, None]).reshape(self.logs.shape)

    @cached_property
    def weeks(self) -> Floats:
        """Each week's median."""
        return median(in_weeks(self.adjusted))

    @cached_property
    def level(self) -> Floats:
        """The last week's median, which forecasts start from."""
        return self.weeks[:, -1]

    @cached_property
    def steps(self) -> Floats:
        """The changes from day to day."""
        return changes(self.adjusted, 1)

    @cached_property
    def noise(self) -> Floats:
        """The usual size of `steps` in recent weeks."""
        return usual_size(self.steps, half_life=28)

    @cached_property
    def _line(self) -> Floats:
        return daily_line(self.weeks, reach=1)

    @cached_property
    def surprises(self) -> Floats:
        """How far each day lies from its week's level, with outages and spikes cut off."""
        return limited(self.adjusted - self._line, 4 * self.noise)

    @cached_property
    def tamed(self) -> Floats:
        """`adjusted` with outages and spikes cut off."""
        return self._line + self.surprises

    @cached_property
    def swells(self) -> Floats:
        """How far each day lies from the level of the weeks around it, feasts left out."""
        calm = in_weeks(self.dates.feast)[..., 3] < 0.3
        return self.tamed - daily_line(np.where(calm, self.weeks, np.nan), reach=4)
