"""The weeks before a forecast's origin, boiled down to daily profiles and residuals.

Values are averaged into slots of an hour (or of one period, if that is longer) that end at the
origin, so one set of weights serves every period length.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from celltide.models.history import SATURDAY, Floats, History, Ints

DAYS = 57  # eight weeks and the day in progress
RECENT_DAYS = 28
FAR, ABSURD = 3, 1000  # times the range of the other values, beyond that range
_AGE = np.arange(DAYS - 1, -1, -1, dtype=np.float32)
_RANKS = np.array([0.1, 0.3, 0.5, 0.7, 0.9], np.float32)


@dataclass(frozen=True)
class Past:
    """One row for each origin. Loads are rescaled so that `low` is 0 and `low + span` is 1.

    A table has one column for each slot of the day. A run has one for each of the last slots,
    newest last, with zeros where `seen` is 0.
    """

    low: Floats
    span: Floats
    raw: Floats  # every period of the window, NaN where missing
    slot: Ints  # the slot that starts at the origin, counted from the last slot's midnight
    day: Ints  # the last slot's day
    tables: dict[str, Floats]  # (rows, slots)
    by_weekday: dict[str, Floats]  # (rows, 7, slots)
    runs: dict[str, Floats]  # (rows, RECENT_DAYS * slots)
    skills: list[Floats]  # (rows,) each: how well one profile predicts beside another
    count: Floats  # slots seen

    @property
    def unit(self) -> Floats:
        """What a spread of 1 stands for: 0 in a constant cell, and the size of a lone value."""
        return np.where(self.span > 0, self.span, np.where(self.count > 1, 0, np.abs(self.low)))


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


def _without_glitches(window: Floats) -> Floats:
    """Tame rare values far outside the range of all others, which the network has never seen.

    A lone one, such as a counter's overflow, gives way to the value before it. A run of them may
    be a real surge, and is only cut off.
    """
    ordered = np.sort(window, axis=1)  # NaN sorts last
    count = np.count_nonzero(window == window, axis=1, keepdims=True)

    def limits(rare: Ints, ranges: float) -> tuple[Floats, Floats]:
        rare = np.minimum(rare, count // 8)
        low, high = (np.take_along_axis(ordered, at, 1) for at in (rare, count - 1 - rare))
        reach = np.where(high > low, ranges * (high - low), np.inf)
        return low - reach, high + reach

    # Once a fortnight is rarer than any daily or weekly event. Absurd values may be more common.
    fortnights = -(-count * (DAYS - 1) // (14 * window.shape[1]))
    far, absurd = limits(fortnights, FAR), limits(count // 50 + 3, ABSURD)
    lowest, highest = np.maximum(far[0], absurd[0]), np.minimum(far[1], absurd[1])
    wild = (window < lowest) | (window > highest)
    if not wild.any():
        return window
    beside = np.pad(wild, ((0, 0), (1, 1)))
    alone, before = wild & ~beside[:, :-2] & ~beside[:, 2:], np.roll(window, 1, axis=1)
    before = np.where(np.isnan(before), np.take_along_axis(ordered, count // 2, 1), before)
    return np.clip(np.where(alone, before, window), lowest, highest)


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


def _order_statistics(days: Floats, ranks: Floats, fallback: Floats) -> Floats:
    """Quantiles over days of each slot, as (ranks, rows, slots). NaN sorts last."""
    ordered = days.transpose(0, 2, 1).copy()
    ordered.sort()
    count = (~np.isnan(days)).sum(axis=1, dtype=np.int32)
    at = ranks[:, None, None] * np.maximum(count - 1, 0).astype(np.float32)
    first = np.arange(count.size).reshape(count.shape) * days.shape[1]
    below, above = (ordered.take(first + side(at).astype(int)) for side in (np.floor, np.ceil))
    return np.where(count > 0, below + (above - below) * (at % 1), fallback)


def look_back(history: History, cells: Ints, ends: Ints) -> Past:
    """Summarise each cell before its `end`. The period just before it must have been observed."""
    rows, slots = len(cells), slots_per_day(history)
    width, total = history.per_day / slots, (DAYS - 1) * slots
    edges = np.round(np.arange(total + 1) * width).astype(int)
    raw, low, span = _rescaled(_without_glitches(history.window(cells, ends, edges[-1])))

    # Lay the slots out by calendar day, the day in progress last.
    middle = history.days(ends - width / 2) + 1e-7
    day, slot = np.floor(middle).astype(int), (middle % 1 * slots).astype(int) + 1
    grid: Floats = np.full((rows, DAYS * slots), np.nan, np.float32)
    for row, means, shift in zip(grid, _slot_means(raw, edges[:-1]), slot.tolist(), strict=True):
        row[shift : shift + total] = means
    grid = grid.reshape(rows, DAYS, slots)
    seen = (~np.isnan(grid)).astype(np.float32)
    load = np.fmax(grid, 0)
    weekday = history.weekday(day[:, None] - _AGE.astype(int))

    def mean(values: Floats, weights: Floats, prior: Floats, strength: float) -> Floats:
        return (weights @ values + strength * prior) / (weights @ seen + strength)

    # A slot that was never seen borrows from its neighbours, and then from the whole day.
    flat = np.ones(DAYS, np.float32)
    sums, counts = flat @ load, flat @ seen
    count = counts.sum(axis=1, keepdims=True)
    near = blur(slots, 1.0)
    filler = (sums @ near + 0.01 * sums.sum(axis=1, keepdims=True) / count) / (counts @ near + 0.01)

    # Profiles are means of values with their bursts cut off.
    ranked = _order_statistics(grid[:, -RECENT_DAYS - 1 :], _RANKS, filler)
    reach = (ranked[-1] - ranked[0]) @ near
    calm = np.minimum(load, (ranked[-1] + 0.7 * reach)[:, None]) * seen
    usual_weights, weekly_weights = fading(10, DAYS), fading(28, DAYS)
    usual = mean(calm, usual_weights, filler, 1e-3)
    same_day = (weekday[:, None] == np.arange(7)[:, None]).astype(np.float32)
    rest = (weekday >= SATURDAY)[:, None] == (np.arange(7) >= SATURDAY)[:, None]
    same_kind = rest * usual_weights
    kind_weight = same_kind @ seen + 0.3
    kind = (same_kind @ calm + 0.3 * usual[:, None]) / kind_weight

    # Each day's expected load, from the other days only.
    each = (np.arange(rows)[:, None], weekday)
    own = usual_weights[:, None] * seen
    others = (usual_weights @ seen + 1e-3)[:, None] - own
    borrowed = (sums @ near)[:, None] / (counts @ near + 1e-6)[:, None]
    usual_fit = np.where(
        others > 0.01, usual[:, None] + own * (usual[:, None] - calm) / others, borrowed
    )
    kind_fit = kind[each]
    kind_fit += (own * (kind_fit - calm) + 0.3 * (usual_fit - usual[:, None])) / (
        kind_weight[each] - own
    )
    residual, calm_residual = (load - kind_fit) * seen, (calm - kind_fit) * seen

    # What each weekday adds to its kind, apart from the level of its week.
    around = np.abs(_AGE[:, None] - _AGE) <= 3.0
    by_day, seen_by_day = calm_residual.sum(axis=2), seen.sum(axis=2)
    drift = (by_day @ around.astype(np.float32)) / (seen_by_day @ around.astype(np.float32) + 1e-3)
    shape = usual / (usual.mean(axis=1, keepdims=True) + 1e-6)
    steady = calm_residual - drift[..., None] * shape[:, None] * seen
    weekday_weight = (same_day * weekly_weights) @ seen + 0.3
    extra = (same_day * weekly_weights) @ steady / weekday_weight
    own = weekly_weights[:, None] * seen
    extra_fit = extra[each]
    extra_fit += own * (extra_fit - steady) / (weekday_weight[each] - own)

    def dot(a: Floats, b: Floats) -> Floats:
        return np.einsum("nds,nds->nd", a, b) @ weekly_weights

    def agreement(a: Floats, b: Floats) -> Floats:
        return dot(a, b) / np.sqrt(dot(a, a) * dot(b, b) + 1e-9)

    usual_residual, wide = (calm - usual_fit) * seen, blur(slots, 2.0)
    jagged = (usual_fit - usual_fit @ near) * seen
    skills = [
        np.log(
            (dot(usual_residual, usual_residual) + 1e-8)
            / (dot(calm_residual, calm_residual) + 1e-8)
        ),
        agreement(usual_residual, (kind_fit - usual_fit) * seen),
        agreement(steady, extra_fit * seen),
        agreement(steady, extra_fit @ wide * seen),
        agreement(usual_residual + jagged, jagged),
    ]

    size = np.abs(residual)
    zero = np.zeros((), np.float32)
    week = _order_statistics(grid[:, -8:], np.array([0, 0.5, 1], np.float32), ranked[2])
    tables = {
        "usual": usual,
        "long": mean(calm, flat, filler, 1e-3),
        "plain": mean(load, usual_weights, filler, 1e-3),
        "fast": mean(load, fading(1.5, DAYS), usual, 1e-3),
        **{f"rank{i}": table for i, table in enumerate(ranked)},
        **{f"week{i}": table for i, table in enumerate(week)},
        "days_residual": mean(calm_residual, fading(3, DAYS), zero, 0.3),
        "size": weekly_weights @ size,
        "size_weight": weekly_weights @ seen,
        "new_size": fading(3, DAYS) @ size,
        "new_size_weight": fading(3, DAYS) @ seen,
        "count": counts,
    }
    by_weekday = {
        "kind": kind,
        "kind_weight": kind_weight,
        "extra": extra,
        "weekday_weight": weekday_weight,
    }
    length = RECENT_DAYS * slots
    last = (np.arange(rows) * DAYS * slots + total + slot)[:, None] + np.arange(-length, 0)
    other = (np.where(weekday[..., None] < SATURDAY, kind[:, 6:], kind[:, :1]) - kind[each]) * seen
    runs = {"seen": seen, "other": other, "load": load, "residual": residual, "calm": calm_residual}
    runs = {name: run.take(last) for name, run in runs.items()}
    return Past(low, span, raw, slot, day, tables, by_weekday, runs, skills, count)
