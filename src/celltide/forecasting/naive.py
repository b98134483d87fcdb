"""The plain forecasts that a backtest is compared with."""

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.core.panel import Panel
from celltide.models.history import History, windows_on_clock
from celltide.models.lags import Window, fill_gaps

SEASONS = 8  # how far back a gap is filled from


def naive_forecasts(panel: Panel, ends: Ints, horizon: int) -> dict[str, Floats]:
    """`seasonal_naive` and `last_value`, each of shape (series, windows, leads).

    Seasonal naive repeats the last season before the cutoff, by the local clock: a day, or a week
    of daily values. Its season and its filling of gaps are those of `method=seasonal-naive`.
    """
    history = History.of(panel)
    season = Window().season(history)
    rows = np.arange(len(history.values))
    clock_ends, targets = windows_on_clock(panel.grid, ends, horizon)
    seasonal = np.empty((len(rows), len(ends), horizon), history.values.dtype)
    last = np.empty((len(rows), len(ends), 1), history.values.dtype)
    for window, end in enumerate(clock_ends.tolist()):
        seen_at = history.last_seen(rows, np.full(len(rows), end))
        last[:, window, 0] = np.where(seen_at < 0, np.nan, history.values[rows, seen_at])
        slots = (targets[window] - end) % season
        seasonal[:, window] = _last_season(history, end, season, last[:, window])[:, slots]
    return {"seasonal_naive": seasonal, "last_value": np.broadcast_to(last, seasonal.shape)}


def _last_season(history: History, end: int, season: int, last: Floats) -> Floats:
    """The `season` values before `end`. A gap with nothing before it takes the `last` value."""
    values = np.full((len(history.values), season), np.nan, history.values.dtype)
    known = history.values[:, max(end - season, 0) : end]
    values[:, season - known.shape[1] :] = known
    gappy = np.flatnonzero(np.isnan(values).any(axis=1))
    if len(gappy):
        past = history.window(gappy, np.full(len(gappy), end), SEASONS * season)
        # `fill_gaps` gives 0 where it finds nothing, which is here the last value.
        values[gappy] = fill_gaps(past - last[gappy], season)[:, -season:] + last[gappy]
    return values
