"""Runs of consecutive periods in rows of flags."""

from typing import NamedTuple

import numpy as np

from celltide.core.arrays import Flags, Ints


class Runs(NamedTuple):
    """Each run's row, its first column and its exclusive end, in the order of the rows."""

    row: Ints
    first: Ints
    end: Ints


def runs(flags: Flags) -> Runs:
    """Each run of true columns."""
    rows, edges = np.nonzero(np.diff(flags, axis=1, prepend=False, append=False))
    return Runs(rows[::2], edges[::2], edges[1::2])


def lasting(flags: Flags, shortest: int) -> Flags:
    """`flags` without the runs that are shorter than `shortest`."""
    if shortest <= 1:
        return flags
    found = runs(flags)
    lengths = found.end - found.first
    kept = flags.copy()
    kept[flags] = np.repeat(lengths >= shortest, lengths)
    return kept


def over_runs(reduction: np.ufunc, values: np.ndarray, flags: Flags) -> np.ndarray:
    """One number for each of `runs(flags)`, such as the sum of its `values` with `np.add`."""
    found = runs(flags)
    lengths = found.end - found.first
    return reduction.reduceat(values[flags], np.cumsum(lengths) - lengths)
