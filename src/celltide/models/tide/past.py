"""The days before a forecast's origin, boiled down to daily profiles and residuals."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.models.history import History
from celltide.models.named import Named
from celltide.models.tide import profiles
from celltide.models.tide.days import (
    DAYS,
    Days,
    fading,
    lay_out,
    row_products,
    smoothed,
    weighted_by_day,
)
from celltide.models.tide.profiles import (
    EQUAL_WEIGHTS,
    USUAL_WEIGHTS,
    WEEKLY_WEIGHTS,
    Profile,
    Weighted,
)

RECENT_DAYS = 28
PERCENTILES = (10, 30, 50, 70, 90)


class Recent(NamedTuple):
    """The slots of the last `RECENT_DAYS`, newest last. All are 0 where `seen` is."""

    seen: Floats
    load: Floats
    residual: Floats  # the load less the profile of its kind of day
    calm_residual: Floats  # the same, with bursts cut off
    other_kind: Floats  # what the other kind of day would have added


class ErrorSize(NamedTuple):
    """For each slot of the day, a weighted sum of absolute residuals, and its weight."""

    total: Floats
    weight: Floats


@dataclass(frozen=True)
class Past:
    """One row for each origin, in the units of `days`. Profiles have a column for each slot."""

    days: Days
    recent: Recent
    kind: Profile  # for working days, and for days of rest
    extra: Profile  # for each weekday, what it adds to its kind
    usual: Floats  # over all days, fading over ten
    usual_with_bursts: Floats
    long: Floats  # over all days alike
    fast: Floats  # fading over a day and a half
    percentiles: dict[int, Floats]  # over the last four weeks
    week_lowest: Floats
    week_median: Floats
    week_highest: Floats
    last_days_residual: Floats
    errors: ErrorSize
    last_days_errors: ErrorSize
    days_seen: Floats  # for each slot
    slots_seen: Floats
    skills: Named  # how well one profile has predicted beside another

    @cached_property
    def unit(self) -> Floats:
        """What a load of 1 stands for in the data: its span, or the size of a lone value.

        It is 0 in a constant cell, whose forecast then has no spread.
        """
        low, span = self.days.low, self.days.span
        return np.where(span > 0, span, np.where(self.slots_seen > 1, 0, np.abs(low)))

    @cached_property
    def lowest(self) -> Floats:
        """The lowest value in units of `unit`: how far the loads stand above the data's zero."""
        return (self.days.low / np.where(self.unit > 0, self.unit, 1)).astype(np.float32)


def look_back(history: History, cells: Ints, ends: Ints) -> Past:
    """Summarise each cell before its `end`. The period just before it must have been observed."""
    days = lay_out(history, cells, ends)
    load, seen = days.load, days.seen

    # A slot that was never seen borrows from its neighbours, and then from the whole day.
    sums, days_seen = EQUAL_WEIGHTS @ load, EQUAL_WEIGHTS @ seen
    slots_seen = days_seen.sum(axis=1, keepdims=True)
    whole_day = 0.01 * sums.sum(axis=1, keepdims=True) / slots_seen
    sums_nearby, seen_nearby = smoothed(sums, 1.0), smoothed(days_seen, 1.0)
    filler = (sums_nearby + whole_day) / (seen_nearby + 0.01)
    nearby = sums_nearby / (seen_nearby + 1e-6)

    levels = (np.array(PERCENTILES) / 100).astype(np.float32)
    found = profiles.quantiles_over_days(days, RECENT_DAYS + 1, levels, filler)
    percentiles = dict(zip(PERCENTILES, found, strict=True))
    week_lowest, week_median, week_highest = profiles.quantiles_over_days(
        days, 8, np.array([0, 0.5, 1], np.float32), percentiles[50]
    )

    # Profiles are means of "calm" values, whose bursts are cut off.
    ceiling = percentiles[90] + 0.7 * smoothed(percentiles[90] - percentiles[10], 1.0)
    calm = np.minimum(load, ceiling[:, None])
    weighted_calm = Weighted.of(days, calm, USUAL_WEIGHTS)
    all_days = profiles.usual_day(weighted_calm, filler, nearby)
    usual, usual_fit = all_days
    kind, kind_fit = profiles.by_kind_of_day(days, weighted_calm, all_days)
    kind_fit *= seen
    residual, calm_residual = load - kind_fit, calm - kind_fit
    steady_residual = profiles.without_weekly_level(days, calm_residual, usual.mean)
    extra, extra_fit = profiles.weekday_extra(days, steady_residual)

    error, last_days = np.abs(residual), fading(3, DAYS)
    return Past(
        days=days,
        recent=_recent(days, kind.mean, residual, calm_residual),
        kind=kind,
        extra=extra,
        usual=usual.mean,
        usual_with_bursts=days.mean(load, USUAL_WEIGHTS, filler, 1e-3),
        long=days.mean(calm, EQUAL_WEIGHTS, filler, 1e-3),
        fast=days.mean(load, fading(1.5, DAYS), usual.mean, 1e-3),
        percentiles=percentiles,
        week_lowest=week_lowest,
        week_median=week_median,
        week_highest=week_highest,
        last_days_residual=days.mean(calm_residual, last_days, np.zeros((), np.float32), 0.3),
        errors=ErrorSize(WEEKLY_WEIGHTS @ error, WEEKLY_WEIGHTS @ seen),
        last_days_errors=ErrorSize(last_days @ error, last_days @ seen),
        days_seen=days_seen,
        slots_seen=slots_seen,
        # This comes last, since it overwrites what it is given.
        skills=_skills(seen, calm, calm_residual, steady_residual, usual_fit, extra_fit),
    )


def _recent(days: Days, kind: Floats, residual: Floats, calm_residual: Floats) -> Recent:
    count = RECENT_DAYS * days.grid.shape[2]
    seen = days.last_slots(days.seen, count)
    to_other_kind = profiles.on_each_day(kind[:, ::-1] - kind, days.kind)
    return Recent(
        seen=seen,
        load=days.last_slots(days.load, count),
        residual=days.last_slots(residual, count),
        calm_residual=days.last_slots(calm_residual, count),
        other_kind=days.last_slots(to_other_kind, count) * seen,
    )


def _skills(
    seen: Floats,
    calm: Floats,
    calm_residual: Floats,
    steady_residual: Floats,
    usual_fit: Floats,
    extra_fit: Floats,
) -> Named:
    """Whether the finer profiles have been right about what the coarser ones left.

    The last four arguments are overwritten, which saves a third of the time.
    """
    # Both sides of a product carry the root of a slot's weight, so a plain product is weighted.
    root_weight = weighted_by_day(seen, np.sqrt(WEEKLY_WEIGHTS))

    def weighted(values: Floats) -> Floats:
        values *= root_weight
        return values

    def correlation(a: Floats, b: Floats) -> Floats:
        return row_products(a, b) / np.sqrt(row_products(a, a) * row_products(b, b) + 1e-9)

    left_by_usual = weighted(calm - usual_fit)
    left_by_kind = weighted(calm_residual)
    usual_error = row_products(left_by_usual, left_by_usual) + 1e-8
    kind_error = row_products(left_by_kind, left_by_kind) + 1e-8
    added_by_kind = np.subtract(left_by_usual, left_by_kind, out=left_by_kind)
    skills = {
        "gain_of_kind": np.log(usual_error / kind_error),
        "skill_of_kind": correlation(left_by_usual, added_by_kind),
    }

    steady = weighted(steady_residual)
    smooth_extra = weighted(smoothed(extra_fit, 2.0))
    skills["skill_of_weekday"] = correlation(steady, weighted(extra_fit))
    skills["skill_of_smooth_weekday"] = correlation(steady, smooth_extra)

    jags = weighted(np.subtract(usual_fit, smoothed(usual_fit, 1.0), out=usual_fit))
    left_by_smooth = np.add(left_by_usual, jags, out=left_by_usual)
    return skills | {"skill_of_jags": correlation(left_by_smooth, jags)}
