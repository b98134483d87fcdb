"""From counters to each cell's busy hours, and from those to weekly loads."""

from dataclasses import replace
from datetime import datetime, time

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.core.counters import Counter
from celltide.core.events import CHANGE
from celltide.core.gaps import mean_of
from celltide.core.grid import DAY, HOUR, Grid
from celltide.core.outages import off_periods
from celltide.core.panel import Panel
from celltide.models.daily.series import filled, median
from celltide.models.history import History

BLOCK = 1 << 22  # values looked at in one go
WILDEST_DAY = 5  # times its week's median. Anything above is cut off


def busy_hours(panel: Panel) -> Panel:
    """A daily Panel of each day's busiest hour. Time in which a cell was off is left out."""
    first_day = datetime.combine(panel.grid.start.date(), time(), panel.grid.start.tzinfo)
    block = max(BLOCK // panel.periods, 1)
    pieces = [np.arange(len(panel.ids))[i : i + block] for i in range(0, len(panel.ids), block)]
    counters = []
    for counter in panel.counters:
        alone = replace(panel, counters=(counter,))
        peaks = np.concatenate([_daily_peaks(alone.take(cells)) for cells in pieces])
        counters.append(Counter(counter.name, peaks, counter.kind))
    grid = Grid(first_day, DAY, panel.grid.timezone)
    events = panel.events.of_kind(CHANGE, *panel.events.recurring_kinds)
    return replace(panel, grid=grid, counters=tuple(counters), unavailable=None, events=events)


def _daily_peaks(panel: Panel) -> Floats:
    history = History.of(panel.with_values(np.where(off_periods(panel), np.nan, panel.values)))
    if history.period == DAY:
        return history.values
    periods = history.values.shape[1]
    hours = np.floor(24 * history.days(np.arange(periods + 1)) + 1e-6).astype(int)
    seen = ~np.isnan(history.values)
    hour_starts = _starts(hours[:-1])
    totals = np.add.reduceat(filled(history.values), hour_starts, axis=1)
    counts = np.add.reduceat(seen, hour_starts, axis=1, dtype=np.float32)
    hourly = totals / np.where(counts > 0, counts, np.nan)
    if panel.counters[0].kind.adds_over_periods:
        hourly *= max(HOUR / history.period, 1)

    day_starts = _starts(hours[hour_starts] // 24)
    peaks = np.fmax.reduceat(hourly, day_starts, axis=1)
    # A day that lacks most of the cell's usual hours may well lack its busiest.
    covered = np.add.reduceat(counts, day_starts, axis=1)
    peaks[2 * covered < np.maximum.accumulate(covered, axis=1)] = np.nan
    if hours[0] % 24 > 8:
        peaks[:, 0] = np.nan
    if 0 < hours[-1] % 24 < 22 and history.period <= HOUR:  # the data end before the evening does
        peaks[:, -1] = np.nan
    return peaks


def _starts(labels: Ints) -> Ints:
    """Where each run of equal labels starts."""
    return np.flatnonzero(np.diff(labels, prepend=labels[0] - 1))


def weekly_means(days: Floats) -> Floats:
    """The last week ends with the last day."""
    return mean_of(_in_weeks(days), 2)


def weekly_loads(days: Floats) -> Floats:
    """As `weekly_means`, with a counter's overflow cut off."""
    weeks = _in_weeks(days)
    usual = median(weeks)[..., None]
    positive = ~(weeks < 0).any(axis=(1, 2), keepdims=True)
    highest = np.where(positive & (usual > 0), WILDEST_DAY * usual, np.inf)
    return mean_of(np.minimum(weeks, highest), 2)


def _in_weeks(days: Floats) -> Floats:
    padded = np.pad(days, ((0, 0), (-days.shape[1] % 7, 0)), constant_values=np.nan)
    return padded.reshape(len(days), -1, 7)
