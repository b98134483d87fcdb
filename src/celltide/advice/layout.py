"""Ways to regroup arrays of cells by periods: into days, and into sites or stations."""

import numpy as np

from celltide.core.arrays import Ints
from celltide.core.grid import DAY, Grid


def periods_a_day(grid: Grid) -> int:
    return max(round(DAY / grid.period), 1)


def by_day(values: np.ndarray, per_day: int) -> np.ndarray:
    """`values[cell, day, time of day]`. Zeros fill up the last day."""
    padded = np.pad(values, ((0, 0), (0, -values.shape[1] % per_day)))
    return padded.reshape(len(values), -1, per_day)


def by_period(daily: np.ndarray, periods: int) -> np.ndarray:
    """The inverse of `by_day`."""
    return daily.reshape(len(daily), -1)[:, :periods]


def over_groups(reduction: np.ufunc, values: np.ndarray, groups: Ints) -> np.ndarray:
    """A row for each group, such as the sum of its cells' `values` with `np.add`.

    `groups` numbers each cell's group from 0, and leaves no number out.
    """
    order = np.argsort(groups, kind="stable")
    firsts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    sizes = np.diff(firsts, append=len(groups))
    # Groups are many and small. Joining all their second cells, then all their third and so on
    # works on whole rows, and is ten times faster than `reduction.reduceat`.
    reduced = values[order[firsts]]
    for place in range(1, sizes.max(initial=0)):
        larger = np.flatnonzero(sizes > place)
        reduced[larger] = reduction(reduced[larger], values[order[firsts[larger] + place]])
    return reduced
