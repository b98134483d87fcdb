"""Daily profiles: a cell's load at each time of day, as means and quantiles over past days."""

from typing import NamedTuple

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.core.calendar import SATURDAY
from celltide.models.tide.days import AGE, DAYS, Days, fading

EQUAL_WEIGHTS = np.ones(DAYS, np.float32)
USUAL_WEIGHTS = fading(10, DAYS)
WEEKLY_WEIGHTS = fading(28, DAYS)  # slower, since each weekday comes but once a week

_WEEKDAYS = np.arange(7)
_FALLBACK_DAYS = 0.3  # how many days of evidence a fallback profile is worth


class Profile(NamedTuple):
    """A weighted mean over days, as (rows, slots) or (rows, weekdays, slots).

    `weight` is how much data stands behind it. `fit` is its value on each past day when that day
    is left out, so that residuals are as large as a forecast's errors.
    """

    mean: Floats
    weight: Floats
    fit: Floats


def quantiles_over_days(grid: Floats, levels: Floats, fallback: Floats) -> Floats:
    """Of each slot, as (levels, rows, slots). A slot that was never seen gets `fallback`."""
    ordered = grid.transpose(0, 2, 1).copy()
    ordered.sort()  # NaN sorts last
    count = (~np.isnan(grid)).sum(axis=1, dtype=np.int32)
    rank = levels[:, None, None] * np.maximum(count - 1, 0).astype(np.float32)
    first = np.arange(count.size).reshape(count.shape) * grid.shape[1]
    below = ordered.take(first + np.floor(rank).astype(int))
    above = ordered.take(first + np.ceil(rank).astype(int))
    return np.where(count > 0, below + (above - below) * (rank % 1), fallback)


def usual_day(days: Days, values: Floats, filler: Floats, nearby: Floats) -> Profile:
    """Over all days. A slot that only one day has is fitted by the mean of the slots `nearby`."""
    mean = days.mean(values, USUAL_WEIGHTS, filler, 1e-3)
    weight = USUAL_WEIGHTS @ days.seen + 1e-3
    own_weight = USUAL_WEIGHTS[:, None] * days.seen
    others_weight = weight[:, None] - own_weight
    fit = mean[:, None] + own_weight * (mean[:, None] - values) / others_weight
    return Profile(mean, weight, np.where(others_weight > 0.01, fit, nearby[:, None]))


def by_kind_of_day(days: Days, values: Floats, usual: Profile) -> Profile:
    """For each weekday, over all working days or all days of rest, whichever it is."""
    return _by_weekday(days, values, _WEEKDAYS // SATURDAY, USUAL_WEIGHTS, usual)


def weekday_extra(days: Days, residual: Floats) -> Profile:
    """What each weekday adds to the profile of its kind."""
    nothing = Profile(*np.zeros((3, 1, 1), np.float32))
    return _by_weekday(days, residual, _WEEKDAYS, WEEKLY_WEIGHTS, nothing)


def without_weekly_level(days: Days, residual: Floats, usual: Floats) -> Floats:
    """Residuals less the level of the week around them, so that a trend is no weekday's habit."""
    within_three_days = (np.abs(AGE[:, None] - AGE) <= 3.0).astype(np.float32)
    total = residual.sum(axis=2) @ within_three_days
    level = total / (days.seen.sum(axis=2) @ within_three_days + 1e-3)
    shape = usual / (usual.mean(axis=1, keepdims=True) + 1e-6)
    return residual - level[..., None] * shape[:, None] * days.seen


def _by_weekday(
    days: Days, values: Floats, groups: Ints, day_weights: Floats, fallback: Profile
) -> Profile:
    """For each weekday, over the days that share its entry in `groups`.

    Where few of those were seen, it leans on `fallback`.
    """
    in_group = groups[days.weekday][:, None] == groups[:, None]
    weights = in_group * day_weights
    weight = weights @ days.seen + _FALLBACK_DAYS
    mean = (weights @ values + _FALLBACK_DAYS * fallback.mean[:, None]) / weight

    # Take each day out of its own mean, and out of the fallback's too.
    own_weight = day_weights[:, None] * days.seen
    fit = days.of_weekdays(mean)
    own_pull = own_weight * (fit - values)
    fallback_pull = _FALLBACK_DAYS * (fallback.fit - fallback.mean[:, None])
    fit += (own_pull + fallback_pull) / (days.of_weekdays(weight) - own_weight)
    return Profile(mean, weight, fit)
