"""Lasting shifts: a step in a cell's daily level that began within a week and still holds."""

from typing import NamedTuple

import numpy as np

from celltide.alerts.days import Days
from celltide.core.arrays import Floats, Ints
from celltide.core.gaps import mean_of, quantile_of

_LONGEST_DAYS = 7  # after that, the new level is the usual one
_SHORTEST_DAYS = 2  # a shorter one is a drop or a surge
_FRESH_DAYS = 3
_DAYS_BEFORE, _FEWEST_DAYS_BEFORE = 14, 7  # that the step is measured from
_SMALLEST_STEP = 0.25  # in logs: about a quarter
_LEAST_NOISE = 0.03
_WIDEST_CHANGE = 3  # in medians: an earlier step counts for no more when the noise is measured
_SHARE_EVERY_DAY = 0.4  # of the step must show on each of its days


class Shifts(NamedTuple):
    """For each cell and day: the strongest step that holds up to that day, and its first day."""

    evidence: Floats
    first_day: Ints


def daily_levels(deviations: Floats) -> Floats:
    """`[cell, day]`: the median over the day's slots. NaN if half of them are missing."""
    is_covered = 2 * (~np.isnan(deviations)).sum(axis=2) > deviations.shape[2]
    medians = quantile_of(deviations.reshape(-1, deviations.shape[2]), 0.5)
    return np.where(is_covered, medians.reshape(is_covered.shape), np.nan)


def strongest_shifts(levels: Floats, days: Days, first_day: int) -> Shifts:
    """For the days from `first_day` on. Evidence is half the square of the step's t statistic.

    It is 0 where there is no step, and -inf where too few days came before to tell.
    """
    # If the past is long enough, a shift that is being judged has no part in what is usual.
    usual_days = min(max(days.past + 1 - _LONGEST_DAYS, _DAYS_BEFORE), days.past)
    levels = levels - _weekday_effects(levels, usual_days)
    changes = np.abs(np.diff(levels[:, :usual_days]))
    changes = np.minimum(changes, _WIDEST_CHANGE * quantile_of(changes, 0.5)[:, None])
    noise = np.hypot(mean_of(changes, axis=1), _LEAST_NOISE)
    shape = (len(levels), days.count - first_day)
    best = Shifts(np.full(shape, -np.inf), np.zeros(shape, int))
    for column, day in enumerate(range(first_day, days.count)):
        for length in range(_SHORTEST_DAYS, _LONGEST_DAYS + 1):
            start = day + 1 - length
            if start < _FEWEST_DAYS_BEFORE:
                break
            before = levels[:, max(start - _DAYS_BEFORE, 0) : start]
            evidence = _step_evidence(before, levels[:, start : day + 1], noise)
            better = evidence > best.evidence[:, column]
            best.evidence[better, column] = evidence[better]
            best.first_day[better, column] = start
    # Old news counts for less, or one shift would fill the list for a week.
    age = np.arange(first_day, days.count) + 1 - best.first_day
    return best._replace(evidence=best.evidence * np.minimum(_FRESH_DAYS / age, 1) ** 2)


def _step_evidence(before: Floats, after: Floats, noise: Floats) -> Floats:
    """NaN where the days before are too few, or a day after is missing."""
    days_before = (~np.isnan(before)).sum(axis=1)
    daily_steps = after - mean_of(before, axis=1)[:, None]
    step = daily_steps.mean(axis=1)
    holds = (daily_steps * step[:, None]).min(axis=1) >= _SHARE_EVERY_DAY * step**2
    variance = noise**2 * (1 / after.shape[1] + 1 / np.maximum(days_before, 1))
    evidence = step**2 / variance / 2 * (holds & (np.abs(step) >= _SMALLEST_STEP))
    return np.where(days_before >= _FEWEST_DAYS_BEFORE, evidence, np.nan)


def _weekday_effects(levels: Floats, usual_days: int) -> Floats:
    """For each day, how far its weekday lies from the mean on the other `usual_days`.

    It is drawn a little towards zero, since few days tell it.
    """
    usual = levels[:, :usual_days]
    centred = usual - mean_of(usual, axis=1)[:, None]
    days_apart = np.arange(usual_days)[:, None] - np.arange(levels.shape[1])
    is_same_weekday = ((days_apart % 7 == 0) & (days_apart != 0)).astype(np.float32)
    counts = ~np.isnan(centred) @ is_same_weekday
    return np.nan_to_num(centred) @ is_same_weekday / (counts + 0.5)
