"""One counter of some cells by day and slot: when they were down, and their loads as logarithms."""

from dataclasses import dataclass

import numpy as np

from celltide.alerts.days import Days
from celltide.core.arrays import Flags, Floats
from celltide.core.events import CHANGE, LONG_PERIOD_OFF_SHARE, OFF
from celltide.core.gaps import mean_of
from celltide.core.grid import HOUR
from celltide.core.panel import Panel

_NEAR_ZERO = 0.003  # of a cell's mean load. It is added before the logarithm is taken
_DEVIATIONS_PER_LOG = 2  # traffic's standard deviation is about half its mean
_ROUTINE_SHARE = 1 / 3  # of its days. A cell that is logged as off on more of them sleeps


@dataclass(frozen=True, eq=False)
class LogScale:
    """For each cell, a scale on which a change by some factor is the same step at any load.

    Data that has negative values, such as z-scores, has no factors and is only standardised.
    """

    mean: Floats
    unit: Floats
    is_signed: Flags

    @classmethod
    def of(cls, values: Floats, past: int) -> "LogScale":
        mean = mean_of(values[:, :past], axis=(1, 2))
        is_signed = np.asarray((values < 0).any(axis=(1, 2)))
        unit = np.ones_like(mean)
        variance = mean_of((values[is_signed, :past] - mean[is_signed, None, None]) ** 2, (1, 2))
        unit[is_signed] = np.where(variance > 0, _DEVIATIONS_PER_LOG * np.sqrt(variance), 1)
        mean[~is_signed & (mean == 0)] = np.nan  # it never had traffic
        return cls(mean[:, None, None], unit[:, None, None], is_signed)

    def logs(self, values: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.log(np.maximum(values / self.mean, 0) + _NEAR_ZERO, dtype=np.float32)
        signed = self.is_signed
        logs[signed] = (values[signed] - self.mean[signed]) / self.unit[signed]
        return logs

    def values(self, logs: Floats) -> Floats:
        loads = np.maximum(np.exp(logs) - _NEAR_ZERO, 0) * self.mean
        return np.where(self.is_signed[:, None, None], self.mean + logs * self.unit, loads)


@dataclass(frozen=True, eq=False)
class Loads:
    """`values` are as reported. `logs` are NaN wherever a value says nothing about demand.

    Where a cell `should_run` it may be `unavailable`, read `zero`, or be `blank`: one at a time.
    """

    values: Floats
    logs: Floats
    scale: LogScale
    should_run: Flags
    unavailable: Flags
    zero: Flags
    blank: Flags

    @classmethod
    def of(cls, panel: Panel, days: Days) -> "Loads":
        values = np.take(panel.values, days.positions, axis=1)
        launch = np.isnan(panel.values).argmin(axis=1)
        should_run = days.exists & (days.positions >= launch[:, None, None])
        should_run &= ~_planned_off(panel, days)

        scale = LogScale.of(values, days.past)
        unavailable = np.zeros(values.shape, bool)
        if panel.unavailable is not None:
            unavailable = np.take(panel.unavailable, days.positions, axis=1)
        zero = (values == 0) & ~unavailable & ~scale.is_signed[:, None, None]
        blank = np.isnan(values) & ~unavailable

        off = zero | unavailable | ~should_run
        unusable = _with_neighbours(off) if days.slots > 1 else off
        unusable |= _during(panel, days, *panel.events.recurring_kinds)
        unusable |= _before_a_change(panel, days)
        logs = scale.logs(values)
        logs[unusable] = np.nan
        unavailable, zero, blank = (each & should_run for each in (unavailable, zero, blank))
        return cls(values, logs, scale, should_run, unavailable, zero, blank)

    @property
    def down(self) -> Flags:
        return self.unavailable | self.zero | self.blank


def _with_neighbours(off: Flags) -> Flags:
    """A cell is mostly off for part of the period before and of the one after, too."""
    flat = off.reshape(len(off), -1)
    wider = flat.copy()
    wider[:, 1:] |= flat[:, :-1]
    wider[:, :-1] |= flat[:, 1:]
    return wider.reshape(off.shape)


def _planned_off(panel: Panel, days: Days) -> Flags | np.bool_:
    """Logged off time excuses the periods that it touches, but nightly sleep not whole days."""
    touched = _during(panel, days, OFF)
    if panel.grid.period <= HOUR or not touched.any():
        return touched
    shares = panel.events.of_kind(OFF).shares(panel.ids, panel.grid, panel.periods)
    mostly = np.take(shares, days.positions, axis=1) > LONG_PERIOD_OFF_SHARE
    return np.where(touched.mean(axis=1, keepdims=True) > _ROUTINE_SHARE, mostly, touched)


def _during(panel: Panel, days: Days, *kinds: str) -> Flags | np.bool_:
    events = panel.events.of_kind(*kinds) if kinds else None
    if not events:
        return np.False_
    first = int(days.positions[0, 0])
    flags = events.spans(panel.ids, panel.grid).flags(len(panel.ids), first, panel.periods)
    return np.take(flags, days.positions - first, axis=1)


def _before_a_change(panel: Panel, days: Days) -> Flags | np.bool_:
    """What a cell carried before a known change of level is no guide to what is usual now."""
    events = panel.events.of_kind(CHANGE)
    if not events:
        return np.False_
    spans = events.spans(panel.ids, panel.grid)
    happened = spans.first < panel.periods
    latest = np.zeros(len(panel.ids) + 1, int)  # the last is for changes of every cell
    np.maximum.at(latest, spans.cell[happened], spans.first[happened])
    return days.positions < np.maximum(latest[:-1], latest[-1])[:, None, None]
