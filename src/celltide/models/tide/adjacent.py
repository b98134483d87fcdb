"""The adjacent channel: how the hours and days before the origin differed from the usual."""

from dataclasses import dataclass

import numpy as np

from celltide.core.arrays import Floats
from celltide.models.tide.days import fading
from celltide.models.tide.past import RECENT_DAYS, Past

WINDOW_HOURS = (1, 2, 3, 6, 12, 24, 48, 96, 168, 336)

ByHours = dict[int, Floats]  # a column for each of the windows that end at the origin


@dataclass(frozen=True)
class Adjacent:
    """One row for each origin. Means are over the slots that were seen."""

    typical: Floats  # the size of the cell's residuals
    level: Floats  # the mean load of a usual day
    floor: Floats  # added to a load before dividing by it
    coverage: ByHours  # the share of slots that were seen
    expected: ByHours  # the load that the profile gave
    residual: ByHours
    calm_residual: ByHours
    error: ByHours  # the absolute residual
    share: ByHours  # the residual as a share of the expected load
    rise: ByHours  # over the same hours a day earlier, as a share of those
    change: ByHours  # the absolute difference from a day earlier
    towards_other_kind: ByHours  # 1 on a holiday that nobody announced
    daily_residual: Floats  # a column for each of the last four days
    growth: Floats  # of the last day's residual over the day before's


class _Windows:
    """Sums over the last hours of a recent series."""

    def __init__(self, slots: int) -> None:
        self.lengths = np.maximum(np.round(np.array(WINDOW_HOURS) * slots / 24), 1)
        age = np.arange(RECENT_DAYS * slots, 0, -1)
        self._inside = (age[:, None] <= self.lengths).astype(np.float32)

    def sums(self, recent: Floats) -> Floats:
        return recent @ self._inside[-recent.shape[1] :]


def adjacent(past: Past) -> Adjacent:
    recent, slots = past.recent, past.usual.shape[1]
    typical = _typical_error(past, slots)
    level = past.usual.mean(axis=1, keepdims=True)
    floor = 0.1 * level + 0.5 * typical

    windows = _Windows(slots)
    seen = windows.sums(recent.seen)
    residual = windows.sums(recent.residual) / seen
    expected = np.maximum(windows.sums(recent.load) / seen - residual, 0)

    daily = recent.residual[:, -4 * slots :].reshape(-1, 4, slots).mean(axis=2)
    day_before, last_day = daily[:, [2]], daily[:, [3]]
    growth = (last_day - day_before) / (_by_hours(expected)[24] + floor + np.abs(day_before))

    # Yesterday follows a lasting change sooner than a profile does.
    both_seen = recent.seen[:, slots:] * recent.seen[:, :-slots]
    today, yesterday = recent.load[:, slots:] * both_seen, recent.load[:, :-slots] * both_seen
    pairs, before = windows.sums(both_seen), windows.sums(yesterday)
    rise = (windows.sums(today) - before) / (before + floor * (pairs + 1))
    change = (windows.sums(np.abs(today - yesterday)) + typical) / (pairs + 1)

    # The slope of the residuals on what the other kind of day would have added.
    agreement = windows.sums(recent.calm_residual * recent.other_kind)
    towards = agreement / (windows.sums(recent.other_kind**2) + 4 * typical**2)

    return Adjacent(
        typical=typical,
        level=level,
        floor=floor,
        coverage=_by_hours(seen / windows.lengths),
        expected=_by_hours(expected),
        residual=_by_hours(residual),
        calm_residual=_by_hours(windows.sums(recent.calm_residual) / seen),
        error=_by_hours(windows.sums(np.abs(recent.residual)) / seen),
        share=_by_hours(residual / (expected + floor)),
        rise=_by_hours(rise),
        change=_by_hours(change),
        towards_other_kind=_by_hours(towards),
        daily_residual=daily,
        growth=growth,
    )


def _by_hours(means: Floats) -> ByHours:
    return {hours: means[:, column, None] for column, hours in enumerate(WINDOW_HOURS)}


def _typical_error(past: Past, slots: int) -> Floats:
    """The recent mean size of residuals. A short history leans on its spread and its level."""
    recent, weights = past.recent, fading(7 * slots, RECENT_DAYS * slots)
    total = (np.abs(recent.residual) + np.abs(recent.calm_residual)) @ weights / 2
    count = past.slots_seen[:, 0]
    level = np.minimum(np.abs(past.lowest[:, 0]), 30)
    guess = (0.15 + level / count**2) / np.maximum(count / slots, 1)
    return ((total + 2 * guess) / (recent.seen @ weights + 2))[:, None]
