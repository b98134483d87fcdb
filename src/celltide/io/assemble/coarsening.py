"""Longer periods from shorter ones."""

from dataclasses import replace
from datetime import UTC, timedelta

import numpy as np

from celltide.core.arrays import Flags, Floats, Ints
from celltide.core.counters import Counter
from celltide.core.errors import CelltideError
from celltide.core.grid import DAY, HOUR, Grid
from celltide.core.panel import Panel
from celltide.core.spans import format_span
from celltide.io.assemble.parts import Findings
from celltide.io.parse.table import AVAILABILITY

BLOCK = 1 << 20  # values worked on in one go
_COVERAGE = 0.9  # the share of a longer period that must have been observed
_LOCK_WINDOW = 3  # days on either side, on which a cell is looked at for a nightly lock


def joined_by(counter: Counter, aggregate: str | None) -> str:
    """How a counter's periods are joined: by sum, mean or max."""
    if aggregate and counter.name != AVAILABILITY:
        return aggregate
    return "sum" if counter.kind.adds_over_periods else "mean"


def buckets(fine: Grid, periods: int, period: timedelta) -> tuple[Grid, Ints]:
    """The longer periods' grid, and the fine positions at which they start and the last ends."""
    clock = fine.start.replace(tzinfo=None)
    into = (clock - clock.replace(hour=0, minute=0, second=0, microsecond=0)) % period
    start = fine.start - into
    if fine.timezone and not HOUR % period:
        start = (fine.start.astimezone(UTC) - into).astimezone(fine.start.tzinfo)
    coarse = Grid(start, period, fine.timezone)
    margin = (period + 2 * HOUR) // fine.period + 1  # a clock change makes a period longer
    fine_times = fine.times(np.arange(-margin, periods + margin))
    starts = coarse.times(np.arange((periods + margin) * fine.period // period + 3))
    edges = np.searchsorted(fine_times.to_physical(), starts.to_physical()) - margin
    return coarse, edges[: np.searchsorted(edges, periods) + 1]


def coarsen(panel: Panel, period: timedelta, aggregate: str | None, findings: Findings) -> Panel:
    """`panel` in periods of `period`. One that was only partly observed is a gap."""
    fine = panel.grid.period
    if period == fine:
        return panel
    if period % fine:
        raise CelltideError(
            f"the data's period is {format_span(fine)}, and `freq={format_span(period)}` is not a "
            "multiple of it"
        )
    grid, edges = buckets(panel.grid, panel.periods, period)
    availability = panel.counters[-1] if panel.names[-1] == AVAILABILITY else None
    counters = []
    for counter in panel.counters:
        how = joined_by(counter, aggregate)
        values = np.empty((len(panel.ids), len(edges) - 1), counter.values.dtype)
        partly_observed = 0
        step = max(1, BLOCK // panel.periods)
        for first in range(0, len(values), step):
            cells = slice(first, first + step)
            block = counter.values[cells]
            was_off = _locked(block, fine) if period > HOUR else np.zeros(block.shape, bool)
            if availability:
                was_off |= np.isnan(block) & (availability.values[cells] == 0)
            values[cells], count = _joined(block, was_off, edges, how)
            partly_observed += count
        counters.append(replace(counter, values=values))
        if counter is not availability:
            gaps = f"; {partly_observed:,} partly observed count as gaps" if partly_observed else ""
            which = f" of {counter.name}" if len(panel.counters) - bool(availability) > 1 else ""
            findings.remarks.append(f"Joined {format_span(fine)} periods{which} by {how}{gaps}")
    return replace(panel, grid=grid, counters=tuple(counters))


def _joined(values: Floats, was_off: Flags, edges: Ints, how: str) -> tuple[Floats, int]:
    """The longer periods' values, and how many are gaps for being only partly observed.

    A sum over nearly all of the time in which a cell was on is scaled up to the whole of it.
    """
    starts = np.maximum(edges[:-1], 0)
    seen = ~np.isnan(values)
    counts = np.add.reduceat(seen, starts, axis=1, dtype=np.int32)
    due = np.diff(edges)
    if was_off.any():
        due = due - np.add.reduceat(was_off, starts, axis=1, dtype=np.int32)
    if how == "max":
        joined = np.fmax.reduceat(values, starts, axis=1)
    else:
        sums = np.add.reduceat(np.where(seen, values, 0), starts, axis=1, dtype=np.float64)
        observed = np.maximum(counts, 1)
        joined = sums / observed if how == "mean" else sums * (due / observed)
    is_whole = (counts >= _COVERAGE * due) & (counts > 0) & (due > 0)
    return np.where(is_whole, joined, np.nan), int((~is_whole & (counts > 0)).sum())


def _locked(values: Floats, period: timedelta) -> Flags:
    """The gaps that come at the same time of day on most days around them.

    A cell that is locked at night reports nothing then, and carried no traffic.
    """
    missing = np.isnan(values)
    if DAY % period or not missing.any():
        return np.zeros(values.shape, bool)
    cells, periods = values.shape
    per_day = DAY // period
    padding = -periods % per_day
    by_day = np.pad(missing, ((0, 0), (0, padding)), constant_values=True).reshape(
        cells, -1, per_day
    )
    was_on_air = by_day.mean(axis=2, keepdims=True) <= 2 / 3

    def in_window(days: Flags) -> Ints:
        padded = np.pad(days.astype(np.int8), ((0, 0), (_LOCK_WINDOW, _LOCK_WINDOW), (0, 0)))
        shifts = range(2 * _LOCK_WINDOW + 1)
        return np.sum([padded[:, s : s + days.shape[1]] for s in shifts], axis=0, dtype=np.int8)

    missed = in_window(by_day & was_on_air)
    is_habit = (missed >= 3) & (missed >= 0.7 * in_window(was_on_air))
    return missing & is_habit.reshape(cells, -1)[:, :periods]
