"""Daily profiles: a cell's load at each time of day, as means and quantiles over past days.

The arrays with a value for each past slot are the largest that a forecast makes, so they are
changed in place where that saves a pass over one.
"""

from typing import NamedTuple

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.models.tide.days import AGE, DAYS, Days, fading, sum_over_slots, weighted_by_day

EQUAL_WEIGHTS = np.ones(DAYS, np.float32)
USUAL_WEIGHTS = fading(10, DAYS)
WEEKLY_WEIGHTS = fading(28, DAYS)  # slower, since each weekday comes but once a week

_FALLBACK_DAYS = 0.3  # how many days of evidence a fallback profile is worth
_WITHIN_THREE_DAYS = (np.abs(AGE[:, None] - AGE) <= 3.0).astype(np.float32)


class Profile(NamedTuple):
    """A weighted mean over days, as (rows, slots) or (rows, groups of days, slots)."""

    mean: Floats
    weight: Floats  # how much data stands behind it


class Fitted(NamedTuple):
    """`fit` is the profile's value on each past day when that day is left out, so that residuals
    are as large as a forecast's errors."""

    profile: Profile
    fit: Floats


class Weighted(NamedTuple):
    """Each past slot's weight, which is 0 where it was not seen, and its value times that."""

    weight: Floats
    values: Floats

    @classmethod
    def of(cls, days: Days, values: Floats, day_weights: Floats) -> "Weighted":
        return cls(weighted_by_day(days.seen, day_weights), weighted_by_day(values, day_weights))


def quantiles_over_days(days: Days, last: int, levels: Floats, fallback: Floats) -> Floats:
    """Of each slot in the `last` days, as (levels, rows, slots). An unseen one gets `fallback`."""
    ordered = days.grid[:, -last:].transpose(0, 2, 1).copy()
    ordered.sort()  # NaN sorts last
    count = EQUAL_WEIGHTS[-last:] @ days.seen[:, -last:]
    rank = levels[:, None, None] * np.maximum(count - 1, 0)
    whole_rank = np.floor(rank)
    place = np.arange(0, ordered.size, last).reshape(count.shape) + whole_rank.astype(int)
    below, above = ordered.take(place), ordered.take(place + (rank > whole_rank))
    return np.where(count > 0, below + (above - below) * (rank - whole_rank), fallback)


def usual_day(own: Weighted, filler: Floats, nearby: Floats) -> Fitted:
    """Over all days. A slot that only one day has is fitted by the mean of the slots `nearby`."""
    total = EQUAL_WEIGHTS @ own.values + 1e-3 * filler
    weight = EQUAL_WEIGHTS @ own.weight + 1e-3
    others_weight = weight[:, None] - own.weight
    fit = total[:, None] - own.values
    fit /= others_weight
    np.copyto(fit, nearby[:, None], where=others_weight <= 0.01)
    return Fitted(Profile(total / weight, weight), fit)


def by_kind_of_day(days: Days, own: Weighted, usual: Fitted) -> Fitted:
    """Over all working days, and over all days of rest."""
    return _by_group(own, days.kind, 2, usual)


def weekday_extra(days: Days, residual: Floats) -> Fitted:
    """What each weekday adds to the profile of its kind."""
    return _by_group(Weighted.of(days, residual, WEEKLY_WEIGHTS), days.weekday, 7, None)


def without_weekly_level(days: Days, residual: Floats, usual: Floats) -> Floats:
    """Residuals less the level of the week around them, so that a trend is no weekday's habit."""
    total = sum_over_slots(residual) @ _WITHIN_THREE_DAYS
    level = total / (sum_over_slots(days.seen) @ _WITHIN_THREE_DAYS + 1e-3)
    shape = usual / (usual.mean(axis=1, keepdims=True) + 1e-6)
    of_level = np.einsum("nd,ns->nds", level, shape)
    of_level *= days.seen
    return residual - of_level


def on_each_day(by_group: Floats, groups: Ints) -> Floats:
    """Lay profiles of shape (rows, groups, slots) out over days that are in these `groups`."""
    rows, count, slots = by_group.shape
    return by_group.reshape(-1, slots).take(groups + count * np.arange(rows)[:, None], axis=0)


def _by_group(own: Weighted, groups: Ints, count: int, fallback: Fitted | None) -> Fitted:
    """For each of `count` groups of days. Where few were seen it leans on `fallback`, or on 0."""
    in_group = (groups[:, None] == np.arange(count)[:, None]).astype(np.float32)
    total = in_group @ own.values
    weight = in_group @ own.weight + _FALLBACK_DAYS

    # Take each day out of its own mean, and out of the fallback's too.
    others_weight = on_each_day(weight, groups)
    others_weight -= own.weight
    fit = on_each_day(total, groups)
    fit -= own.values
    if fallback is not None:
        total += _FALLBACK_DAYS * fallback.profile.mean[:, None]
        fit += _FALLBACK_DAYS * fallback.fit
    fit /= others_weight
    return Fitted(Profile(total / weight, weight), fit)
