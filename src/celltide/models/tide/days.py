"""The weeks before a forecast's origin, rescaled and laid out by calendar day.

Values are averaged into slots of an hour (or of one period, if that is longer) that end at the
origin, so one set of weights serves every period length.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from celltide.core.arrays import Floats, Ints
from celltide.core.calendar import SATURDAY
from celltide.models.glitches import tamed
from celltide.models.history import History

DAYS = 57  # eight weeks and the day in progress
AGE = np.arange(DAYS - 1, -1, -1, dtype=np.float32)  # of each day, oldest first


@dataclass(frozen=True)
class Days:
    """One row for each origin. Loads are rescaled so that `low` is 0 and `low + span` is 1."""

    low: Floats
    span: Floats
    raw: Floats  # every period of the window, NaN where missing
    slot: Ints  # the slot that starts at the origin, counted from the last slot's midnight
    day: Ints  # the last slot's day
    weekday: Ints  # (rows, DAYS), the day in progress last
    kind: Ints  # of each of those days: 0 for work and 1 for rest
    grid: Floats  # (rows, DAYS, slots), NaN where missing
    seen: Floats  # 1 where the grid has a value, and 0 elsewhere
    load: Floats  # the grid, with 0 where missing

    def mean(self, values: Floats, weights: Floats, prior: Floats, strength: float) -> Floats:
        """Each slot's mean over the days, in which `prior` counts with the weight `strength`."""
        return (weights @ values + strength * prior) / (weights @ self.seen + strength)

    def last_slots(self, values: Floats, count: int) -> Floats:
        """Of `values` that are laid out like the grid, the `count` slots before each origin."""
        rows, _, slots = values.shape
        runs = sliding_window_view(values.reshape(rows, -1), count, axis=1)
        return runs[np.arange(rows), (DAYS - 1) * slots + self.slot - count]


def slots_per_day(history: History) -> int:
    return min(round(history.per_day), 24)


def kind_of(weekdays: Ints) -> Ints:
    return weekdays // SATURDAY


@cache
def fading(half_life: float, length: int) -> Floats:
    """`length` weights that end at 1, and halve with every `half_life` steps back."""
    return np.exp2(np.arange(1 - length, 1, dtype=np.float32) / np.float32(half_life))


def weighted_by_day(values: Floats, day_weights: Floats) -> Floats:
    """`values[row, day, slot]` times each day's weight, repeated since NumPy is then quicker."""
    return values * day_weights[:, None].repeat(values.shape[2], axis=1)


def sum_over_slots(values: Floats) -> Floats:
    """A product sums a short last axis several times faster than `sum` does."""
    slots = values.shape[-1]
    return (values.reshape(-1, slots) @ np.ones(slots, np.float32)).reshape(values.shape[:-1])


def row_products(a: Floats, b: Floats) -> Floats:
    """The dot product of each row of `a` with that of `b`, as a column."""
    return np.vecdot(a.reshape(len(a), -1), b.reshape(len(b), -1))[:, None]


def smoothed(profiles: Floats, hours: float) -> Floats:
    """Daily `profiles`, along their last axis, smoothed around the clock by a Gaussian."""
    slots = profiles.shape[-1]
    return (profiles.reshape(-1, slots) @ _gaussian(slots, hours)).reshape(profiles.shape)


@cache
def _gaussian(slots: int, hours: float) -> Floats:
    ahead = np.arange(slots)[:, None] - np.arange(slots)
    apart = (ahead + slots / 2) % slots - slots / 2  # the shorter way round
    kernel = np.exp(-0.5 * np.minimum((apart * 24 / slots / hours) ** 2, 40))
    return (kernel / kernel.sum(axis=0)).astype(np.float32)


def _rescaled(window: Floats) -> tuple[Floats, Floats, Floats]:
    """Each row from 0 to 1, its lowest value and its span.

    The work is in the data's own precision, so that its unit leaves no trace in the result.
    """
    low = np.fmin.reduce(window, axis=1, keepdims=True)
    rescaled = window - low
    span = np.fmax.reduce(rescaled, axis=1, keepdims=True)
    rescaled /= np.where(span > 0, span, 1)
    return rescaled.astype(np.float32, copy=False), low.astype(np.float64), span.astype(np.float64)


def slot_edges(history: History, slots: int) -> Ints:
    """Where each of that many slots starts within a window of periods, and where the last ends."""
    periods_in_slot = history.per_day / slots_per_day(history)
    return np.round(np.arange(slots + 1) * periods_in_slot).astype(int)


def slot_means(window: Floats, edges: Ints) -> Floats:
    """The mean of the periods that were observed in each slot, or NaN."""
    starts = edges[:-1]
    if len(starts) == window.shape[1]:
        return window
    seen = ~np.isnan(window)
    sums = np.add.reduceat(np.where(seen, window, 0), starts, axis=1)
    counts = np.add.reduceat(seen, starts, axis=1, dtype=np.float32)
    return np.divide(sums, counts, out=np.full_like(sums, np.nan), where=counts > 0)


def lay_out(history: History, cells: Ints, ends: Ints) -> Days:
    """Each cell before its `end`. The period just before it must have been observed."""
    slots = slots_per_day(history)
    length = (DAYS - 1) * slots
    edges = slot_edges(history, length)
    window = tamed(history.window(cells, ends, edges[-1]), history.per_day)
    raw, low, span = _rescaled(window)

    # The middle of the last slot tells its day, and how many slots of that day have passed.
    middle = history.days(ends - history.per_day / slots / 2) + 1e-7
    day = np.floor(middle).astype(int)
    slot = (middle % 1 * slots).astype(int) + 1

    grid: Floats = np.full((len(cells), DAYS * slots), np.nan, np.float32)
    for row, means, shift in zip(grid, slot_means(raw, edges), slot.tolist(), strict=True):
        row[shift : shift + length] = means
    grid = grid.reshape(len(cells), DAYS, slots)
    weekday = history.weekday(day[:, None] - AGE.astype(int))
    return Days(
        low=low,
        span=span,
        raw=raw,
        slot=slot,
        day=day,
        weekday=weekday,
        kind=kind_of(weekday),
        grid=grid,
        seen=(~np.isnan(grid)).astype(np.float32),
        load=np.fmax(grid, 0),
    )
