"""The days before a forecast's origin, boiled down to daily profiles and residuals."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.core.calendar import SATURDAY, SUNDAY
from celltide.models.history import History
from celltide.models.named import Named
from celltide.models.tide import profiles
from celltide.models.tide.days import DAYS, Days, blur, fading, lay_out
from celltide.models.tide.profiles import EQUAL_WEIGHTS, USUAL_WEIGHTS, WEEKLY_WEIGHTS, Profile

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
    kind: Profile  # for each weekday, its kind of day: work or rest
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

    @property
    def unit(self) -> Floats:
        """What a load of 1 stands for in the data: its span, or the size of a lone value.

        It is 0 in a constant cell, whose forecast then has no spread.
        """
        low, span = self.days.low, self.days.span
        return np.where(span > 0, span, np.where(self.slots_seen > 1, 0, np.abs(low)))

    @property
    def lowest(self) -> Floats:
        """The lowest value in units of `unit`: how far the loads stand above the data's zero."""
        return (self.days.low / np.where(self.unit > 0, self.unit, 1)).astype(np.float32)


def other_kind(profile: Floats, weekdays: Ints) -> Floats:
    """Of a profile for each weekday: a Sunday's for working `weekdays`, a Monday's for the rest."""
    sunday, monday = profile[:, [SUNDAY]], profile[:, [0]]
    return np.where(weekdays[..., None] < SATURDAY, sunday, monday)


def look_back(history: History, cells: Ints, ends: Ints) -> Past:
    """Summarise each cell before its `end`. The period just before it must have been observed."""
    days = lay_out(history, cells, ends)
    load, seen = days.load, days.seen
    near = blur(days.grid.shape[2], 1.0)

    # A slot that was never seen borrows from its neighbours, and then from the whole day.
    sums, days_seen = EQUAL_WEIGHTS @ load, EQUAL_WEIGHTS @ seen
    slots_seen = days_seen.sum(axis=1, keepdims=True)
    whole_day = 0.01 * sums.sum(axis=1, keepdims=True) / slots_seen
    filler = (sums @ near + whole_day) / (days_seen @ near + 0.01)
    nearby = (sums @ near) / (days_seen @ near + 1e-6)

    levels = (np.array(PERCENTILES) / 100).astype(np.float32)
    found = profiles.quantiles_over_days(days.grid[:, -RECENT_DAYS - 1 :], levels, filler)
    percentiles = dict(zip(PERCENTILES, found, strict=True))
    week_lowest, week_median, week_highest = profiles.quantiles_over_days(
        days.grid[:, -8:], np.array([0, 0.5, 1], np.float32), percentiles[50]
    )

    # Profiles are means of "calm" values, whose bursts are cut off.
    ceiling = percentiles[90] + 0.7 * ((percentiles[90] - percentiles[10]) @ near)
    calm = np.minimum(load, ceiling[:, None]) * seen
    usual = profiles.usual_day(days, calm, filler, nearby)
    kind = profiles.by_kind_of_day(days, calm, usual)
    residual = (load - kind.fit) * seen
    calm_residual = (calm - kind.fit) * seen
    steady_residual = profiles.without_weekly_level(days, calm_residual, usual.mean)
    extra = profiles.weekday_extra(days, steady_residual)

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
        skills=_skills(seen, calm, calm_residual, steady_residual, usual, kind, extra),
    )


def _recent(days: Days, kind: Floats, residual: Floats, calm_residual: Floats) -> Recent:
    rows, _, slots = days.grid.shape
    origins = (np.arange(rows) * DAYS + DAYS - 1) * slots + days.slot  # in the flattened grid
    last = origins[:, None] + np.arange(-RECENT_DAYS * slots, 0)
    to_other_kind = (other_kind(kind, days.weekday) - days.of_weekdays(kind)) * days.seen
    return Recent(
        seen=days.seen.take(last),
        load=days.load.take(last),
        residual=residual.take(last),
        calm_residual=calm_residual.take(last),
        other_kind=to_other_kind.take(last),
    )


def _skills(
    seen: Floats,
    calm: Floats,
    calm_residual: Floats,
    steady_residual: Floats,
    usual: Profile,
    kind: Profile,
    extra: Profile,
) -> Named:
    """Whether the finer profiles have been right about what the coarser ones left."""

    def dot(a: Floats, b: Floats) -> Floats:
        return (np.einsum("nds,nds->nd", a, b) @ WEEKLY_WEIGHTS)[:, None]

    def correlation(a: Floats, b: Floats) -> Floats:
        return dot(a, b) / np.sqrt(dot(a, a) * dot(b, b) + 1e-9)

    slots = seen.shape[2]
    usual_residual = (calm - usual.fit) * seen
    jags = (usual.fit - usual.fit @ blur(slots, 1.0)) * seen
    usual_error = dot(usual_residual, usual_residual) + 1e-8
    kind_error = dot(calm_residual, calm_residual) + 1e-8
    return {
        "gain_of_kind": np.log(usual_error / kind_error),
        "skill_of_kind": correlation(usual_residual, (kind.fit - usual.fit) * seen),
        "skill_of_weekday": correlation(steady_residual, extra.fit * seen),
        "skill_of_smooth_weekday": correlation(
            steady_residual, extra.fit @ blur(slots, 2.0) * seen
        ),
        "skill_of_jags": correlation(usual_residual + jags, jags),
    }
