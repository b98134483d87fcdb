"""The adjacent channel: how the hours and days before the origin differed from the usual."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from celltide.core.arrays import Floats
from celltide.models.tide.days import fading, sum_over_slots
from celltide.models.tide.past import RECENT_DAYS, Past, Recent

WINDOW_HOURS = (1, 2, 3, 6, 12, 24, 48, 96, 168, 336)


@dataclass(frozen=True)
class ByHours:
    """`columns` has one for each of the `WINDOW_HOURS` that end at the origin."""

    columns: Floats

    def __getitem__(self, hours: int) -> Floats:
        return self.columns[:, WINDOW_HOURS.index(hours), None]

    def of(self, hours: tuple[int, ...]) -> Floats:
        return self.columns[:, [WINDOW_HOURS.index(each) for each in hours]]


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


@cache
def _windows(slots: int) -> Floats:
    """A column for each window, which is 1 in the slots inside it. The longest fills it."""
    lengths = np.maximum(np.round(np.array(WINDOW_HOURS) * slots / 24), 1)
    age = np.arange(lengths[-1], 0, -1)
    return (age[:, None] <= lengths).astype(np.float32)


def adjacent(past: Past) -> Adjacent:
    slots = past.usual.shape[1]
    typical = _typical_error(past, slots)
    level = past.usual.mean(axis=1, keepdims=True)
    floor = 0.1 * level + 0.5 * typical

    windows = _windows(slots)
    longest = len(windows)
    recent = Recent(*(values[:, -longest:] for values in past.recent))
    seen = recent.seen @ windows
    residual = recent.residual @ windows / seen
    expected = np.maximum(recent.load @ windows / seen - residual, 0)

    daily = sum_over_slots(recent.residual[:, -4 * slots :].reshape(-1, 4, slots)) / slots
    day_before, last_day = daily[:, 2:3], daily[:, 3:]
    growth = (last_day - day_before) / (ByHours(expected)[24] + floor + np.abs(day_before))

    # Yesterday follows a lasting change sooner than a profile does.
    a_day_earlier = Recent(*(values[:, -longest - slots : -slots] for values in past.recent))
    both_seen = recent.seen * a_day_earlier.seen
    yesterday = a_day_earlier.load * both_seen
    difference = recent.load * both_seen - yesterday
    pairs = both_seen @ windows
    rise = difference @ windows / (yesterday @ windows + floor * (pairs + 1))
    change = (np.abs(difference) @ windows + typical) / (pairs + 1)

    # The slope of the residuals on what the other kind of day would have added.
    agreement = (recent.calm_residual * recent.other_kind) @ windows
    towards = agreement / (recent.other_kind**2 @ windows + 4 * typical**2)

    return Adjacent(
        typical=typical,
        level=level,
        floor=floor,
        coverage=ByHours(seen / windows.sum(axis=0)),
        expected=ByHours(expected),
        residual=ByHours(residual),
        calm_residual=ByHours(recent.calm_residual @ windows / seen),
        error=ByHours(np.abs(recent.residual) @ windows / seen),
        share=ByHours(residual / (expected + floor)),
        rise=ByHours(rise),
        change=ByHours(change),
        towards_other_kind=ByHours(towards),
        daily_residual=daily,
        growth=growth,
    )


def _typical_error(past: Past, slots: int) -> Floats:
    """The recent mean size of residuals. A short history leans on its spread and its level."""
    recent, weights = past.recent, fading(7 * slots, RECENT_DAYS * slots)
    total = (np.abs(recent.residual) @ weights + np.abs(recent.calm_residual) @ weights) / 2
    count = past.slots_seen[:, 0]
    level = np.minimum(np.abs(past.lowest[:, 0]), 30)
    guess = (0.15 + level / count**2) / np.maximum(count / slots, 1)
    return ((total + 2 * guess) / (recent.seen @ weights + 2))[:, None]
