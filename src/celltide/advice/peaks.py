"""Congestion and the busy hour, for one counter."""

from itertools import pairwise
from math import ceil

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from celltide.core.arrays import Flags, Floats, Ints
from celltide.core.grid import DAY, HOUR, Grid
from celltide.core.panel import Panel
from celltide.forecasting.forecasts import DECILES, Forecasts

QUANTILES = (0.01, 0.05, *DECILES.tolist(), 0.95, 0.99)  # chances are read off these


def chance_above(values: Floats, quantiles: Floats, level: Floats) -> Floats:
    """The chance of passing each row's `level`, from `values[row, lead, quantile]`.

    It is linear in the logit between quantiles, and goes no further than the outer ones.
    """
    level = level[:, None]
    above = np.clip((values <= level[..., None]).sum(axis=2), 1, len(quantiles) - 1)
    below = above - 1
    low = np.take_along_axis(values, below[..., None], axis=2)[..., 0]
    high = np.take_along_axis(values, above[..., None], axis=2)[..., 0]
    without_spread = np.where(level >= high, 1.0, 0.0)
    between = np.divide(level - low, high - low, out=without_spread, where=high > low).clip(0, 1)
    logits = np.log(quantiles / (1 - quantiles))
    logit = logits[below] + between * (logits[above] - logits[below])
    return 1 / (1 + np.exp(logit))


def congestion(
    panel: Panel, ahead: Forecasts, capacity: Floats, stale: Flags, risk: float
) -> pl.DataFrame:
    """A row for each cell whose chance of passing its `capacity` is ever above `risk`."""
    over = ahead.at(1 - risk)[:, 0] > capacity[:, None]
    cells = np.flatnonzero(over.any(axis=1))
    at_risk = ahead.take(cells)
    chance = chance_above(at_risk.values[:, 0], ahead.quantiles, capacity[cells])
    median, upper = at_risk.at(0.5)[:, 0], at_risk.at(1 - risk)[:, 0]
    first = over[cells].argmax(axis=1)
    # Chances stop at 0.99, so among the likeliest periods the one with the highest load counts.
    likeliest = chance == chance.max(axis=1, keepdims=True)
    peak = np.where(likeliest, median, -np.inf).argmax(axis=1)
    times, rows = panel.grid.times(ahead.positions[0]), np.arange(len(cells))
    return pl.DataFrame(
        {
            "unique_id": panel.ids.gather(cells),
            "start": times.gather(first),
            "probability": chance[rows, first].round(3),
            "peak": times.gather(peak),
            "peak_probability": chance[rows, peak].round(3),
            "peak_load": median[rows, peak],
            "peak_upper": upper[rows, peak],
            "capacity": capacity[cells],
            "hours_at_risk": over[cells].sum(axis=1) * (panel.grid.period / HOUR),
            "stale": stale[cells],
        }
    )


def ranked(congested: pl.DataFrame) -> pl.DataFrame:
    """The likeliest first. Stale cells come last, since their bands are wide for want of data."""
    descending = {"stale": False, "peak_probability": True, "start": False, "hours_at_risk": True}
    ordered = congested.sort(*descending, descending=[*descending.values()], maintain_order=True)
    return ordered.with_columns(rank=pl.int_range(1, len(ordered) + 1))


def day_edges(grid: Grid, start: int, horizon: int) -> Ints:
    """Where the local days that the horizon touches begin, and where the last one ends."""
    margin = 2 * ceil(DAY / grid.period)
    positions = np.arange(start - margin, start + horizon + margin)
    dates = grid.times(positions).dt.date().to_numpy()
    midnights = positions[1:][dates[1:] != dates[:-1]]
    first = np.searchsorted(midnights, start, "right") - 1
    last = np.searchsorted(midnights, start + horizon)
    return midnights[first : last + 1]


def busy_hours(panel: Panel, median: Floats, edges: Ints) -> pl.DataFrame:
    """The 60 minutes on end with the highest mean load, for each cell and day between `edges`.

    `median` runs from the end of the data to the last edge. Hours already past count as observed.
    """
    grid, edges = panel.grid, np.maximum(edges, 0)
    origin = min(edges[0], panel.periods)
    load = np.concatenate([panel.values[:, origin:], median], axis=1)
    width = max(round(HOUR / grid.period), 1)
    starts, loads = [], []
    for first, end in pairwise(edges - origin):
        hours = sliding_window_view(load[:, first:end], min(width, end - first), axis=1)
        means = hours.mean(axis=2)
        busiest = np.where(np.isnan(means), -np.inf, means).argmax(axis=1)
        starts.append(first + busiest)
        loads.append(means[np.arange(len(load)), busiest])
    start = np.column_stack(starts).ravel()
    times = grid.times(np.arange(origin, edges[-1] + width))
    table = pl.DataFrame(
        {
            "unique_id": panel.ids.gather(np.repeat(np.arange(len(load)), len(starts))),
            "date": times.dt.date().gather(start),
            "start": times.gather(start),
            "end": times.gather(start + width),
            "load": np.column_stack(loads).ravel(),
            "observed": origin + start + width <= panel.periods,
        }
    )
    return table.filter(pl.col("load").is_not_nan()) if grid.period < DAY else table.clear()
