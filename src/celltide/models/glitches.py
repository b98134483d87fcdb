"""Rare values far outside the range of all others, such as a counter's overflow."""

import numpy as np

from celltide.core.arrays import Floats, Ints

FAR, ABSURD = 3, 1000  # times the range of the other values, beyond that range


def plausible(values: Floats, per_day: float) -> tuple[Floats, Floats, Floats]:
    """Columns of each row's lowest plausible value, its median and its highest plausible value."""
    ordered = np.sort(values, axis=1)  # NaN sorts last
    count = np.count_nonzero(values == values, axis=1, keepdims=True)

    def limits(rare: Ints, ranges: float) -> tuple[Floats, Floats]:
        rare = np.minimum(rare, count // 8)
        low, high = (np.take_along_axis(ordered, at, 1) for at in (rare, count - 1 - rare))
        reach = np.where(high > low, ranges * (high - low), np.inf)
        return low - reach, high + reach

    # Once a fortnight is rarer than any daily or weekly event. Absurd values may be more common.
    fortnights = np.ceil(count / (14 * per_day)).astype(int)
    far, absurd = limits(fortnights, FAR), limits(count // 50 + 3, ABSURD)
    median = np.take_along_axis(ordered, count // 2, 1)
    return np.maximum(far[0], absurd[0]), median, np.minimum(far[1], absurd[1])


def without_glitches(values: Floats, per_day: float) -> Floats:
    """Gaps take their place."""
    lowest, _, highest = plausible(values, per_day)
    return np.where((values < lowest) | (values > highest), np.nan, values)


def tamed(values: Floats, per_day: float) -> Floats:
    """A lone glitch gives way to the value before it. A run may be a real surge, and is cut off."""
    lowest, median, highest = plausible(values, per_day)
    wild = (values < lowest) | (values > highest)
    if not wild.any():
        return values
    beside = np.pad(wild, ((0, 0), (1, 1)))
    alone, before = wild & ~beside[:, :-2] & ~beside[:, 2:], np.roll(values, 1, axis=1)
    before = np.where(np.isnan(before), median, before)
    return np.clip(np.where(alone, before, values), lowest, highest)
