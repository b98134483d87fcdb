"""The weeks before a forecast's origin, rescaled and laid out by calendar day.

Values are averaged into slots of an hour (or of one period, if that is longer) that end at the
origin, so one set of weights serves every period length.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.models.glitches import tamed
from celltide.models.history import History

DAYS = 57  # eight weeks and the day in progress
AGE = np.arange(DAYS - 1, -1, -1, dtype=np.float32)


@dataclass(frozen=True)
class Days:
    """One row for each origin. Loads are rescaled so that `low` is 0 and `low + span` is 1."""

    low: Floats
    span: Floats
    raw: Floats  # every period of the window, NaN where missing
    slot: Ints  # the slot that starts at the origin, counted from the last slot's midnight
    day: Ints  # the last slot's day
    weekday: Ints  # (rows, DAYS), the day in progress last
    grid: Floats  # (rows, DAYS, slots), NaN where missing
    seen: Floats  # 1 where the grid has a value, and 0 elsewhere
    load: Floats  # the grid, with 0 where missing

    def mean(self, values: Floats, weights: Floats, prior: Floats, strength: float) -> Floats:
        """Of each slot over the days, as if `prior` had been seen with the weight `strength`."""
        return (weights @ values + strength * prior) / (weights @ self.seen + strength)

    def of_weekdays(self, table: Floats) -> Floats:
        """From a row for each weekday to a row for each day."""
        return table[np.arange(len(table))[:, None], self.weekday]


def slots_per_day(history: History) -> int:
    return min(round(history.per_day), 24)


def fading(half_life: float, length: int) -> Floats:
    """Weights for a run of `length`, newest last."""
    return np.exp2(np.arange(1 - length, 1, dtype=np.float32) / np.float32(half_life))


@cache
def blur(slots: int, hours: float) -> Floats:
    """The matrix that smooths a table around the clock."""
    apart = (np.arange(slots)[:, None] - np.arange(slots) + slots / 2) % slots - slots / 2
    kernel = np.exp(-0.5 * np.minimum((apart * 24 / slots / hours) ** 2, 40))
    return (kernel / kernel.sum(axis=0)).astype(np.float32)


def _rescaled(window: Floats) -> tuple[Floats, Floats, Floats]:
    """In float64, so that the data's unit leaves no trace in the float32 result."""
    low = np.fmin.reduce(window, axis=1, keepdims=True).astype(np.float64)
    span = np.fmax.reduce(window, axis=1, keepdims=True) - low
    return ((window - low) / np.where(span > 0, span, 1)).astype(np.float32), low, span


def _slot_means(raw: Floats, edges: Ints) -> Floats:
    if len(edges) == raw.shape[1]:
        return raw
    seen = ~np.isnan(raw)
    sums = np.add.reduceat(np.where(seen, raw, 0), edges, axis=1)
    counts = np.add.reduceat(seen, edges, axis=1, dtype=np.float32)
    return np.divide(sums, counts, out=np.full_like(sums, np.nan), where=counts > 0)


def lay_out(history: History, cells: Ints, ends: Ints) -> Days:
    """Each cell before its `end`. The period just before it must have been observed."""
    rows, slots = len(cells), slots_per_day(history)
    width, total = history.per_day / slots, (DAYS - 1) * slots
    edges = np.round(np.arange(total + 1) * width).astype(int)
    raw, low, span = _rescaled(tamed(history.window(cells, ends, edges[-1]), history.per_day))
    middle = history.days(ends - width / 2) + 1e-7
    day, slot = np.floor(middle).astype(int), (middle % 1 * slots).astype(int) + 1
    grid: Floats = np.full((rows, DAYS * slots), np.nan, np.float32)
    for row, means, shift in zip(grid, _slot_means(raw, edges[:-1]), slot.tolist(), strict=True):
        row[shift : shift + total] = means
    grid = grid.reshape(rows, DAYS, slots)
    weekday = history.weekday(day[:, None] - AGE.astype(int))
    seen = (~np.isnan(grid)).astype(np.float32)
    return Days(low, span, raw, slot, day, weekday, grid, seen, np.fmax(grid, 0))
