"""Longer periods from shorter ones, and exports that mix the two."""

from datetime import UTC, timedelta

import numpy as np
import polars as pl
from numpy.typing import NDArray

from celltide.core.errors import CelltideError
from celltide.core.grid import DAY, HOUR, Grid
from celltide.core.spans import format_span

Values = NDArray[np.floating]

_COVERAGE = 0.9  # the share of a longer period that must have been observed
_RUN = 12  # this many values in a row, each alone at the start of a longer period, are that period
_BLOCK = 1 << 20


def _buckets(fine: Grid, periods: int, period: timedelta) -> tuple[Grid, NDArray[np.int64]]:
    """The longer periods' grid, and the fine positions at which they start and the last ends."""
    clock = fine.start.replace(tzinfo=None)
    into = (clock - clock.replace(hour=0, minute=0, second=0, microsecond=0)) % period
    start = fine.start - into
    if fine.timezone and not HOUR % period:
        start = (fine.start.astimezone(UTC) - into).astimezone(fine.start.tzinfo)
    coarse = Grid(start, period, fine.timezone)
    margin = (period + 2 * HOUR) // fine.period + 1
    times = fine.times(np.arange(-margin, periods + margin)).to_physical().to_numpy()
    starts = coarse.times(np.arange((periods + margin) * fine.period // period + 3))
    edges = np.searchsorted(times, starts.to_physical().to_numpy()) - margin
    return coarse, edges[: np.searchsorted(edges, periods) + 1]


def coarsen(values: Values, fine: Grid, period: timedelta, how: str) -> tuple[Values, Grid, int]:
    """Join periods, and count those left missing for being only partly observed.

    A sum over nearly all of a period is scaled up to the whole of it.
    """
    grid, edges = _buckets(fine, values.shape[1], period)
    sizes, starts = np.diff(edges), np.maximum(edges[:-1], 0)
    joined = np.empty((len(values), len(starts)), values.dtype)
    partial, step = 0, max(1, _BLOCK // values.shape[1])
    for first in range(0, len(values), step):
        block = values[first : first + step]
        seen = block == block
        counts = np.add.reduceat(seen, starts, axis=1, dtype=np.int32)
        if how == "max":
            result = np.fmax.reduceat(block, starts, axis=1)
        else:
            result = np.add.reduceat(np.where(seen, block, 0), starts, axis=1, dtype=np.float64)
            result = result / np.maximum(counts, 1) if how == "mean" else (
                result * (sizes / np.maximum(counts, 1))
            )  # fmt: skip
        enough = (counts >= _COVERAGE * sizes) & (sizes > 0)
        joined[first : first + step] = np.where(enough, result, np.nan)
        partial += int((~enough & (counts > 0)).sum())
    return joined, grid, partial


def even_out(values: Values, grid: Grid, ids: pl.Series, freq: timedelta | None, how: str) -> None:
    """Find stretches reported in a longer period than the rest, such as hours among quarters.

    Taken for gaps they would pass an hour's traffic for a quarter's, so they are refused unless
    `freq` is long enough to hold them. Then each is spread over its period, in place.
    """
    step = max(1, _BLOCK // values.shape[1])
    for period in (timedelta(minutes=15), HOUR, DAY):
        if period <= grid.period or period % grid.period:
            continue
        if values.shape[1] <= (_RUN - 1) * (period // grid.period):
            continue
        edges = None
        for first in range(0, len(values), step):
            block = values[first : first + step]
            seen = block == block
            cells = np.flatnonzero(~seen.all(axis=1))
            if not len(cells):
                continue
            if edges is None:
                edges = _buckets(grid, values.shape[1], period)[1]
                edges = edges[edges >= 0]
            alone = _runs(seen[cells], edges[:-1])
            if not alone.any():
                continue
            if freq is None or freq % period:
                cell, at = np.argwhere(alone)[0]
                raise CelltideError(
                    f"cell {ids[first + int(cells[cell])]!r} has a value every "
                    f"{format_span(period)} from {grid.times([edges[at]])[0]}, and other values "
                    f"come every {format_span(grid.period)}; give --freq {format_span(period)} to "
                    f"join the shorter periods, or --freq {format_span(grid.period)} if those are "
                    "gaps"
                )
            for at in np.flatnonzero(alone.any(axis=0)):
                rows, (start, end) = cells[alone[:, at]], edges[at : at + 2]
                share = 1 / (end - start) if how == "sum" else 1
                block[rows, start:end] = block[rows, start, None] * share


def _runs(seen: NDArray[np.bool_], starts: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Which longer periods lie in a run of those that have a value at their start only."""
    alone = seen[:, starts] & (np.add.reduceat(seen, starts, axis=1, dtype=np.int32) == 1)
    inside = np.zeros_like(alone)
    if alone.shape[1] >= _RUN and alone.any():
        begins = np.lib.stride_tricks.sliding_window_view(alone, _RUN, axis=1).all(axis=2)
        for shift in range(_RUN):
            inside[:, shift : shift + begins.shape[1]] |= begins
        for at in range(1, alone.shape[1]):  # a run goes on across its own gaps
            inside[:, at] |= alone[:, at] & inside[:, max(0, at - 3) : at].any(axis=1)
    return inside
