"""Generated cell traffic, for the shipped prior, the demo and tests. None of it is measured.

A cell is a product of a daily shape, a weekly pattern, a wandering level and noise at several
time scales, with bursts on top. Each cell draws the strength of every part from a wide range.
"""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl

from celltide.core.arrays import Flags, Floats
from celltide.core.counters import Counter
from celltide.core.grid import DAY, HOUR, Grid
from celltide.core.panel import Panel
from celltide.data.draws import Draws
from celltide.data.shapes import KINDS, pattern
from celltide.data.variation import disturbed

START = datetime(2026, 1, 5)  # a Monday


def step_hours(days: int, period: timedelta) -> Floats:
    """When each step of the simulation starts. A step is the period, or at most an hour of it."""
    steps_in_period = -(-period // HOUR)
    steps = days * DAY // period * steps_in_period
    return np.arange(steps) * (period / steps_in_period / HOUR)


def in_periods(load: Floats, period: timedelta) -> Floats:
    """From the steps of `step_hours` to periods."""
    return load.reshape(len(load), -1, -(-period // HOUR)).mean(axis=2, dtype=np.float32)


def traffic(
    rng: np.random.Generator,
    cells: int,
    days: int,
    period: timedelta,
    kind: str | None = None,
    holidays: Flags | None = None,
) -> Floats:
    """Independent loads of shape (cells, periods) from a Monday's midnight, around 1 in size.

    `kind` is one of `KINDS`; without it, shapes and noise range far more widely. `holidays` flags
    each day.
    """
    draw = Draws(rng, cells, step_hours(days, period))
    regular = pattern(draw, kind, np.zeros(draw.days, bool) if holidays is None else holidays)
    size = draw.spread(0.03, 0.8) if kind is None else draw.spread(0.05, 0.15)
    unrest = draw.spread(0.4, 2.5) * (size / 0.15) ** 0.3
    if kind is None:  # a few are resorts, campuses or new
        unrest *= np.where(draw.chance(0.15), draw.spread(2, 6), 1).astype(np.float32)
    else:
        unrest *= 0.4
    return in_periods(disturbed(draw, regular, size, unrest, seasonal=kind is None), period)


def generate(
    cells: int,
    days: int,
    period: timedelta = HOUR,
    seed: int = 0,
    holidays: tuple[date, ...] = (),
) -> Panel:
    """Generated traffic, whose cells take the `KINDS` in turn and are named after them.

    Args:
        cells: How many cells there are. Each is a site of its own.
        days: How many days the traffic covers, from Monday 5 January 2026.
        period: The length of a period.
        seed: The same seed gives the same traffic.
        holidays: Dates that most cells keep like a Sunday.

    Example:
        generate(cells=12, days=28).to_frame()
    """
    rng, kinds = np.random.default_rng(seed), list(KINDS)
    off = np.isin(np.arange(days), [(day - START.date()).days for day in holidays])
    values = np.empty((cells, days * DAY // period), np.float32)
    block = len(kinds) * max(1_000_000 // values.shape[1], 1)
    for first in range(0, cells, block):
        for turn, kind in enumerate(kinds):
            rows = values[first + turn : first + block : len(kinds)]
            if len(rows):
                size = rng.lognormal(5, 0.7, (len(rows), 1))
                rows[:] = traffic(rng, len(rows), days, period, kind, off) * size
    ids = pl.Series("unique_id", [f"{i:06}-{kinds[i % len(kinds)]}" for i in range(cells)])
    return Panel(ids, ids, Grid(START, period), (Counter("y", values),))
