"""Network curves: how the load of many cells moved over time, free of any cell's size.

A series' share is its load over its own mean. A site contributes the mean share of its cells, and
a curve is the mean over sites, so the coordinator needs nothing but sums.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.core.gaps import mean_of, quantile_of, zero_of
from celltide.core.grid import DAY
from celltide.models.glitches import without_glitches
from celltide.models.history import History

LARGEST_LOAD = 6.25  # in means of the series, so that no cell can move a curve far
BROKEN_DAY = 30  # times above or below the median day
WINDOW_DAYS, WINDOW_DAYS_IF_DAILY = 56, 400
LONGEST_WINDOW = 4032  # periods: four weeks of ten minutes
NETWORK = 0  # the row of `Curves` for all sites. Those of clusters follow


def window_length(period: timedelta, available: int) -> int:
    """How many periods a curve covers, where the network's data has `available` ones."""
    days = WINDOW_DAYS_IF_DAILY if period >= DAY else WINDOW_DAYS
    return min(days * DAY // period, LONGEST_WINDOW, available)


def shares(history: History, rows: Ints, end: int, length: int) -> Floats:
    """The `length` periods before `end` of each of `rows`, from 0 to 1, with NaN in gaps.

    The square root keeps bursts from ruling a mean over cells. A series that spans less than half
    of the window has no share, since its mean would be that of another time than its peers'.
    """
    window = history.window(rows, np.full(len(rows), end), length)
    window = without_glitches(window, history.per_day)
    load: Floats = window - zero_of(window)
    load = _without_broken_days(load, max(round(history.per_day), 1))
    seen = ~np.isnan(load)
    total = np.where(seen, load, 0).sum(axis=1, dtype=np.float64)
    span = length - seen.argmax(axis=1) - seen[:, ::-1].argmax(axis=1)
    usable = (total > 0) & (2 * span >= length)
    mean = np.where(usable, total, np.nan) / np.maximum(seen.sum(axis=1), 1)
    relative = (load / mean[:, None]).astype(np.float32)
    return np.sqrt(np.minimum(relative / LARGEST_LOAD, 1))


def _without_broken_days(load: Floats, per_day: int) -> Floats:
    """A counter that changed its unit or ran wild for some days would put a step into the curve."""
    padding = -load.shape[1] % per_day
    days = np.pad(load, ((0, 0), (padding, 0)), constant_values=np.nan).reshape(
        len(load), (padding + load.shape[1]) // per_day, per_day
    )
    means = mean_of(days, 2)
    usual = quantile_of(np.where(means > 0, means, np.nan), 0.5)[:, None]
    broken = (means > BROKEN_DAY * usual) | ((means > 0) & (means < usual / BROKEN_DAY))
    if not broken.any():
        return load
    return np.where(np.repeat(broken, per_day, axis=1)[:, padding:], np.nan, load)


def group_means(values: Floats, groups: Ints, count: int) -> tuple[Floats, Floats]:
    """For each of `count` groups of rows: the mean in each period, and of how many values."""
    membership = (groups == np.arange(count)[:, None]).astype(np.float32)
    seen = ~np.isnan(values)
    counts = membership @ seen.astype(np.float32)
    sums = membership @ np.where(seen, values, 0)
    return sums / np.where(counts > 0, counts, np.nan), counts


def contribution(history: History, end: int, length: int) -> Floats:
    """What a site adds to the curves: the mean of the `shares` of its series, or NaN."""
    rows = np.arange(len(history.values))
    means, _ = group_means(shares(history, rows, end, length), np.zeros_like(rows), 1)
    return means[0]


def as_load(mean_shares: Floats) -> Floats:
    """From a mean of shares back to a load, which is about 1 on average."""
    return np.square(mean_shares) * LARGEST_LOAD


@dataclass(frozen=True, eq=False)
class Curves:
    """One counter's mean `shares[group, position]` from the local time `start`, NaN if unknown.

    Row `NETWORK` is over all sites that contributed, and any further row over one cluster's.
    `sites` has the number of sites behind each row.
    """

    start: datetime
    period: timedelta
    shares: Floats
    sites: Ints


@dataclass(frozen=True, eq=False)
class Peers:
    """The curves that the rows of one `Query` may read. All rows share one origin.

    `curves` are loads that end at that origin, with a gap at the end if they are stale, and each
    is over `members` series. For each row of the query, `network` and `own` give a row of `curves`
    and `clusters` any number of them, with -1 for none. `own` is over a cell's counters if it has
    several, and otherwise over its site's cells.
    """

    curves: History
    members: Ints
    network: Ints
    own: Ints
    clusters: Ints
