"""Rare values far outside the range of all others, such as a counter's overflow."""

from typing import NamedTuple

import numpy as np

from celltide.core.arrays import Floats, Ints

FAR, ABSURD = 3, 1000  # times the range of the other values, beyond that range


class Plausible(NamedTuple):
    """Columns with an entry for each row."""

    lowest: Floats
    median: Floats
    highest: Floats


def plausible(values: Floats, per_day: float) -> Plausible:
    """The range of each row outside which a value is a glitch."""
    ordered = np.sort(values, axis=1)  # NaN sorts last
    missing = np.isnan(ordered)
    count = np.where(missing[:, -1], missing.argmax(axis=1), values.shape[1])
    rows = np.arange(len(values))

    def limits(rare: Ints, ranges: float) -> tuple[Floats, Floats]:
        """That many `ranges` beyond the values that are left without the `rare` extreme ones."""
        rare = np.minimum(rare, count // 8)
        low, high = ordered[rows, rare], ordered[rows, count - 1 - rare]
        reach = np.where(high > low, ranges * (high - low), np.inf)
        return low - reach, high + reach

    # Once a fortnight is rarer than any daily or weekly event. Absurd values may be more common.
    fortnights = np.ceil(count / (14 * per_day)).astype(int)
    far_below, far_above = limits(fortnights, FAR)
    absurd_below, absurd_above = limits(count // 50 + 3, ABSURD)
    return Plausible(
        lowest=np.maximum(far_below, absurd_below)[:, None],
        median=ordered[rows, count // 2, None],
        highest=np.minimum(far_above, absurd_above)[:, None],
    )


def without_glitches(values: Floats, per_day: float) -> Floats:
    """`values` with NaN in the place of each glitch."""
    lowest, _, highest = plausible(values, per_day)
    return np.where((values < lowest) | (values > highest), np.nan, values)


def tamed(values: Floats, per_day: float) -> Floats:
    """`values` with each lone glitch replaced by the value before it.

    A run of them may be a real surge, so it is only cut off at the plausible range.
    """
    lowest, median, highest = plausible(values, per_day)
    wild = (values < lowest) | (values > highest)
    if not wild.any():
        return values
    padded = np.pad(wild, ((0, 0), (1, 1)))
    alone = wild & ~padded[:, :-2] & ~padded[:, 2:]
    before = np.roll(values, 1, axis=1)
    before = np.where(np.isnan(before), median, before)
    return np.clip(np.where(alone, before, values), lowest, highest)
