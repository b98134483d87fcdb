"""Congestion and the busy hour."""

from itertools import pairwise

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from celltide.advice.limits import Limits
from celltide.core.arrays import Floats, Ints
from celltide.core.grid import DAY, HOUR, Grid
from celltide.core.panel import Panel
from celltide.forecasting.forecasts import DECILES, Forecasts

QUANTILES = (0.01, 0.05, *DECILES.tolist(), 0.95, 0.99)  # chances are read off these


def chance_above(values: Floats, quantiles: Floats, level: Floats) -> Floats:
    """The chance of passing each row's `level`, from `values[row, lead, quantile]`.

    It is linear in the logit between quantiles, and goes no further than the outer ones.
    """
    level, logits = level[:, None], np.log(quantiles / (1 - quantiles))
    right = np.clip((values <= level[..., None]).sum(axis=2), 1, len(quantiles) - 1)
    low, high = (np.take_along_axis(values, i[..., None], 2)[..., 0] for i in (right - 1, right))
    share = np.divide(level - low, high - low, out=1.0 * (level >= high), where=high > low)
    logit = logits[right - 1] + np.clip(share, 0, 1) * np.diff(logits)[right - 1]
    return 1 / (1 + np.exp(logit))


def congestion(panel: Panel, ahead: Forecasts, limits: Limits, risk: float) -> pl.DataFrame:
    """The cells whose chance of passing their capacity is ever above `risk`, the likeliest first.

    Stale cells come last, since their bands are wide for want of data.
    """
    over = ahead.at(1 - risk)[:, 0] > limits.capacity[:, None]
    cells = np.flatnonzero(over.any(axis=1))
    over, capacity, rows = over[cells], limits.capacity[cells], np.arange(len(cells))
    chance = chance_above(ahead.values[cells, 0], ahead.quantiles, capacity)
    median, upper = ahead.at(0.5)[cells, 0], ahead.at(1 - risk)[cells, 0]
    first, likeliest = over.argmax(axis=1), chance == chance.max(axis=1, keepdims=True)
    worst = np.where(likeliest, median, -np.inf).argmax(axis=1)
    times = panel.grid.times(ahead.positions[0])
    table = {
        "unique_id": panel.ids.gather(cells),
        "start": times.gather(first),
        "probability": chance[rows, first].round(3),
        "peak": times.gather(worst),
        "peak_probability": chance[rows, worst].round(3),
        "peak_load": median[rows, worst],
        "peak_upper": upper[rows, worst],
        "capacity": capacity,
        "hours_at_risk": over.sum(axis=1) * (panel.grid.period / HOUR),
        "stale": limits.stale[cells],
    }
    order = ["stale", "peak_probability", "start", "hours_at_risk"]
    ranked = pl.DataFrame(table).sort(
        order, descending=[False, True, False, True], maintain_order=True
    )
    return ranked.with_columns(rank=pl.int_range(1, len(cells) + 1))


def day_edges(grid: Grid, end: int, horizon: int) -> Ints:
    """Where the local days that the horizon touches begin, and where the last one ends."""
    margin = 2 * -(-DAY // grid.period)
    positions = np.arange(end - margin, end + horizon + margin)
    dates = grid.times(positions).dt.date().to_numpy()
    edges = positions[1:][dates[1:] != dates[:-1]]
    return edges[
        np.searchsorted(edges, end, "right") - 1 : np.searchsorted(edges, end + horizon) + 1
    ]


def busy_hours(panel: Panel, median: Floats, edges: Ints) -> pl.DataFrame:
    """The 60 minutes on end with the highest mean load, for each cell and day between `edges`.

    `median` runs from the end of the data to the last edge. Hours already past count as observed.
    """
    edges, grid = np.maximum(edges, 0), panel.grid
    load = np.concatenate([panel.values[:, edges[0] :], median], axis=1)
    width, cells = max(round(HOUR / grid.period), 1), np.arange(len(load))
    starts, loads = (
        np.zeros((len(load), len(edges) - 1), int),
        np.zeros((len(load), len(edges) - 1)),
    )
    for day, (first, end) in enumerate(pairwise(edges - edges[0])):
        hours = sliding_window_view(load[:, first:end], min(width, end - first), axis=1)
        means = hours.mean(axis=2)
        best = np.where(np.isnan(means), -np.inf, means).argmax(axis=1)
        starts[:, day], loads[:, day] = first + best, means[cells, best]
    times, at = grid.times(np.arange(edges[0], edges[-1] + width)), starts.ravel()
    table = {
        "unique_id": panel.ids.gather(np.repeat(cells, len(edges) - 1)),
        "date": times.dt.date().gather(at),
        "start": times.gather(at),
        "end": times.gather(at + width),
        "load": loads.ravel().astype(load.dtype),
        "observed": edges[0] + at + width <= panel.periods,
    }
    return pl.DataFrame(table).filter(pl.col("load").is_not_nan() & (grid.period < DAY))
