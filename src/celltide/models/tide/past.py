"""The days before a forecast's origin, boiled down to daily profiles and residuals."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.core.calendar import SATURDAY
from celltide.models.history import History
from celltide.models.tide.days import AGE, DAYS, Days, blur, fading, lay_out

RECENT_DAYS = 28
_RANKS = np.array([0.1, 0.3, 0.5, 0.7, 0.9], np.float32)
_FLAT, _USUAL, _WEEKLY = np.ones(DAYS, np.float32), fading(10, DAYS), fading(28, DAYS)
_WEEKDAYS = np.arange(7)


@dataclass(frozen=True)
class Past:
    """One row for each origin, in the units of `days`.

    A table has one column for each slot of the day. A run has one for each of the last slots,
    newest last, with zeros where `seen` is 0.
    """

    days: Days
    tables: dict[str, Floats]  # (rows, slots)
    by_weekday: dict[str, Floats]  # (rows, 7, slots)
    runs: dict[str, Floats]  # (rows, RECENT_DAYS * slots)
    skills: list[Floats]  # (rows,) each: how well one profile predicts beside another
    count: Floats  # slots seen

    @property
    def unit(self) -> Floats:
        """What a spread of 1 stands for: 0 in a constant cell, and the size of a lone value."""
        low, span = self.days.low, self.days.span
        return np.where(span > 0, span, np.where(self.count > 1, 0, np.abs(low)))


class Profile(NamedTuple):
    """A weighted mean over days. `fit` is its value on each day, from the other days only."""

    table: Floats
    weight: Floats
    fit: Floats


_NOTHING = Profile(*np.zeros((3, 1, 1), np.float32))


def _order_statistics(days: Floats, ranks: Floats, fallback: Floats) -> Floats:
    """Quantiles over days of each slot, as (ranks, rows, slots). NaN sorts last."""
    ordered = days.transpose(0, 2, 1).copy()
    ordered.sort()
    count = (~np.isnan(days)).sum(axis=1, dtype=np.int32)
    at = ranks[:, None, None] * np.maximum(count - 1, 0).astype(np.float32)
    first = np.arange(count.size).reshape(count.shape) * days.shape[1]
    below, above = (ordered.take(first + side(at).astype(int)) for side in (np.floor, np.ceil))
    return np.where(count > 0, below + (above - below) * (at % 1), fallback)


def _usual(days: Days, calm: Floats, filler: Floats, borrowed: Floats) -> Profile:
    """Over all days. A slot that only one day has is fitted by what is `borrowed`."""
    table, weight = days.mean(calm, _USUAL, filler, 1e-3), _USUAL @ days.seen + 1e-3
    own = _USUAL[:, None] * days.seen
    others = weight[:, None] - own
    fit = table[:, None] + own * (table[:, None] - calm) / others
    return Profile(table, weight, np.where(others > 0.01, fit, borrowed[:, None]))


def _by_weekday(
    days: Days, values: Floats, groups: Ints, ages: Floats, fallback: Profile
) -> Profile:
    """For each weekday, over the days in its group, weighted by `ages`. `groups` has an entry for
    each weekday. Where few days were seen, it leans on `fallback`."""
    weights = (groups[days.weekday][:, None] == groups[:, None]) * ages
    weight, own = weights @ days.seen + 0.3, ages[:, None] * days.seen
    table = (weights @ values + 0.3 * fallback.table[:, None]) / weight
    fit = days.of_weekdays(table)
    fit += (own * (fit - values) + 0.3 * (fallback.fit - fallback.table[:, None])) / (
        days.of_weekdays(weight) - own
    )
    return Profile(table, weight, fit)


def _steady(days: Days, residual: Floats, usual: Floats) -> Floats:
    """Residuals without the level of the week around them."""
    around = (np.abs(AGE[:, None] - AGE) <= 3.0).astype(np.float32)
    drift = (residual.sum(axis=2) @ around) / (days.seen.sum(axis=2) @ around + 1e-3)
    shape = usual / (usual.mean(axis=1, keepdims=True) + 1e-6)
    return residual - drift[..., None] * shape[:, None] * days.seen


def _skills(
    seen: Floats,
    calm: Floats,
    by_kind: Floats,
    steady: Floats,
    usual: Floats,
    kind: Floats,
    extra: Floats,
) -> list[Floats]:
    """From the fits of the three profiles. `by_kind` is what `kind` leaves of `calm`."""

    def dot(a: Floats, b: Floats) -> Floats:
        return np.einsum("nds,nds->nd", a, b) @ _WEEKLY

    def agreement(a: Floats, b: Floats) -> Floats:
        return dot(a, b) / np.sqrt(dot(a, a) * dot(b, b) + 1e-9)

    slots, by_usual = seen.shape[2], (calm - usual) * seen
    jagged = (usual - usual @ blur(slots, 1.0)) * seen
    return [
        np.log((dot(by_usual, by_usual) + 1e-8) / (dot(by_kind, by_kind) + 1e-8)),
        agreement(by_usual, (kind - usual) * seen),
        agreement(steady, extra * seen),
        agreement(steady, extra @ blur(slots, 2.0) * seen),
        agreement(by_usual + jagged, jagged),
    ]


def _runs(days: Days, kind: Floats, residual: Floats, calm: Floats) -> dict[str, Floats]:
    rows, _, slots = days.grid.shape
    ends = (np.arange(rows) * DAYS + DAYS - 1) * slots + days.slot
    last = ends[:, None] + np.arange(-RECENT_DAYS * slots, 0)
    other = np.where(days.weekday[..., None] < SATURDAY, kind[:, 6:], kind[:, :1])
    other = (other - days.of_weekdays(kind)) * days.seen
    runs = {"seen": days.seen, "other": other, "load": days.load, "residual": residual}
    return {name: run.take(last) for name, run in (runs | {"calm": calm}).items()}


def look_back(history: History, cells: Ints, ends: Ints) -> Past:
    """Summarise each cell before its `end`. The period just before it must have been observed."""
    days = lay_out(history, cells, ends)
    load, seen, near = days.load, days.seen, blur(days.grid.shape[2], 1.0)

    # A slot that was never seen borrows from its neighbours, and then from the whole day.
    sums, counts = _FLAT @ load, _FLAT @ seen
    count = counts.sum(axis=1, keepdims=True)
    filler = (sums @ near + 0.01 * sums.sum(axis=1, keepdims=True) / count) / (counts @ near + 0.01)

    # Profiles are means of values with their bursts cut off.
    ranked = _order_statistics(days.grid[:, -RECENT_DAYS - 1 :], _RANKS, filler)
    reach = (ranked[-1] - ranked[0]) @ near
    calm = np.minimum(load, (ranked[-1] + 0.7 * reach)[:, None]) * seen
    usual = _usual(days, calm, filler, (sums @ near) / (counts @ near + 1e-6))
    kind = _by_weekday(days, calm, _WEEKDAYS // SATURDAY, _USUAL, usual)  # work or rest
    residual, calm_residual = (load - kind.fit) * seen, (calm - kind.fit) * seen
    steady = _steady(days, calm_residual, usual.table)
    extra = _by_weekday(days, steady, _WEEKDAYS, _WEEKLY, _NOTHING)  # what a day adds to its kind

    size, zero = np.abs(residual), np.zeros((), np.float32)
    week = _order_statistics(days.grid[:, -8:], np.array([0, 0.5, 1], np.float32), ranked[2])
    tables = {
        "usual": usual.table,
        "long": days.mean(calm, _FLAT, filler, 1e-3),
        "plain": days.mean(load, _USUAL, filler, 1e-3),
        "fast": days.mean(load, fading(1.5, DAYS), usual.table, 1e-3),
        **{f"rank{i}": table for i, table in enumerate(ranked)},
        **{f"week{i}": table for i, table in enumerate(week)},
        "days_residual": days.mean(calm_residual, fading(3, DAYS), zero, 0.3),
        "size": _WEEKLY @ size,
        "size_weight": _WEEKLY @ seen,
        "new_size": fading(3, DAYS) @ size,
        "new_size_weight": fading(3, DAYS) @ seen,
        "count": counts,
    }
    by_weekday = {
        "kind": kind.table,
        "kind_weight": kind.weight,
        "extra": extra.table,
        "weekday_weight": extra.weight,
    }
    runs = _runs(days, kind.table, residual, calm_residual)
    skills = _skills(seen, calm, calm_residual, steady, usual.fit, kind.fit, extra.fit)
    return Past(days, tables, by_weekday, runs, skills, count)
