"""Small networks whose right advice is plain to see."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

from celltide import Forecaster, advise
from celltide.core.counters import Counter
from celltide.core.grid import HOUR, Grid
from celltide.core.panel import Panel

MONDAY = datetime(2026, 1, 5)


def panel_of(loads, period=HOUR, start=MONDAY, timezone=None):
    """`loads` maps names, in sorted order, to rows."""
    ids = pl.Series("unique_id", list(loads))
    values = np.array(list(loads.values()), float)
    return Panel(ids, ids.cast(pl.String), Grid(start, period, timezone), (Counter("y", values),))


def days(count=21, night=5, day=100, peak=160, seed=0):
    """Hourly: `night` from 01:00 to 06:00, `peak` at 20:00, `day` otherwise, with 1% of noise."""
    shape = np.full(24, float(day))
    shape[1:6], shape[20] = night, peak
    return np.tile(shape, count) * np.random.default_rng(seed).normal(1, 0.01, 24 * count)


def at(day, hour):
    return MONDAY + timedelta(days=day, hours=hour)


NIGHT = (at(21, 1), at(21, 6))
DAY_OF, HOUR_OF = np.divmod(np.arange(21 * 24), 24)
AT_NIGHT = (HOUR_OF >= 1) & (HOUR_OF < 6)


def prior():
    return Forecaster(rounds=0)


def advice_for(traffic, cells=None, **options):
    """From the shipped prior, with a sleep threshold of 30 and no backtest unless told."""
    panel = panel_of(traffic) if isinstance(traffic, dict) else traffic
    table = None if cells is None else pl.DataFrame(cells)
    return advise(panel, prior(), cells=table, **{"windows": 0, "sleep_below": 30} | options)


def events(*rows):
    return pl.DataFrame(rows, ["unique_id", "start", "end", "kind"], orient="row")
