"""Breaks in a series, after which its earlier values mean something else.

They are judged afresh for each forecast, from the values before its origin alone.
"""

from dataclasses import replace

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.core.events import EVERY_CELL, Spans
from celltide.core.gaps import zero_of
from celltide.forecasting.usual import USUAL_DAYS, ratio_to_usual
from celltide.models.history import History

# A cell has gone live when, after a day or more of test traffic, its load ...
LIVE_FACTOR = 12  # is this many times as high on average,
CLEAR_FACTOR, CLEAR_SHARE = 3, 0.8  # and this many times in most periods, which a burst is not,
LIVE_HOURS = 6  # for at least this long.


def after_changes(history: History, cells: Ints, ends: Ints, changes: Spans) -> History:
    """With the values before each declared change scaled to the level after it.

    Each row of `history` is a series of the cell in `cells`, known up to its entry in `ends`.
    """
    relevant = (changes.first > 0) & (changes.first < ends.max())
    if relevant.any():
        relevant &= np.isin(changes.cell, np.append(cells, EVERY_CELL))
    if not relevant.any():
        return history
    history = replace(history, values=history.values.copy())
    longest = round(USUAL_DAYS * history.per_day)
    in_order = sorted(
        zip(changes.first[relevant].tolist(), changes.cell[relevant].tolist(), strict=True)
    )
    for first, cell in in_order:
        rows = np.flatnonzero(((cells == cell) | (cell == EVERY_CELL)) & (ends > first))
        after = history.values[rows, first : first + longest]
        known = first + np.arange(after.shape[1]) < ends[rows, None]
        factor = ratio_to_usual(history, rows, first, np.where(known, after, np.nan))
        before = history.values[rows, :first]
        zero = zero_of(before)
        history.values[rows, :first] = (
            zero + (before - zero) * np.nan_to_num(factor, nan=1)[:, None]
        )
    return history


def since_going_live(history: History, ends: Ints) -> History:
    """Without the test traffic that some rows carried before they went live."""
    day = max(round(history.per_day), 2)
    begins = np.isnan(history.values).argmin(axis=1)

    def day_total(first: Ints) -> Floats:
        positions = np.clip(first[:, None] + np.arange(day), 0, history.values.shape[1] - 1)
        return np.nansum(np.abs(np.take_along_axis(history.values, positions, axis=1)), axis=1)

    first_day, last_day = day_total(begins), day_total(ends - day)
    suspects = np.flatnonzero((ends > begins + day) & (last_day > CLEAR_FACTOR * first_day))
    if not len(suspects):
        return history
    values = history.values.copy()
    shortest = max(LIVE_HOURS * history.per_day / 24, 2)
    for row in suspects:
        series = values[row, begins[row] : ends[row]]
        series[: _test_periods(series, day, shortest)] = np.nan
    return replace(history, values=values)


def _test_periods(series: Floats, day: int, shortest_live: float) -> int:
    """How many periods at the start of `series` are test traffic. Usually none."""
    if (series < 0).any():
        return 0
    threshold = max(CLEAR_FACTOR * np.nanmean(series[:day]), np.nanmean(series[-day:]) / 50)
    # The best split has most of the values under the threshold before it, and the others after.
    votes = np.nan_to_num(np.sign(threshold - series))
    split = day + int(np.cumsum(votes)[day - 1 :].argmax())
    live = series[split:][~np.isnan(series[split:])]
    test_load = np.nanmean(series[:split])
    went_live = (
        len(live) >= shortest_live
        and live.mean() > LIVE_FACTOR * test_load
        and (live > CLEAR_FACTOR * test_load).mean() >= CLEAR_SHARE
    )
    return split if went_live else 0
