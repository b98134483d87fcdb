"""Statistics of values with gaps. NumPy's own warn on an empty row, and are far slower."""

import numpy as np

from celltide.core.arrays import Floats


def mean_of(values: Floats, axis: int | tuple[int, ...]) -> Floats:
    """The mean of what is not NaN, and NaN where that is nothing."""
    seen = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.where(seen, values, 0).sum(axis, np.float64) / seen.sum(axis)


def quantile_of(values: Floats, share: float) -> Floats:
    """Each row's quantile, linear between neighbours, and NaN for a row without values."""
    ordered = np.sort(values, axis=1)  # NaN sorts last
    counts = np.count_nonzero(~np.isnan(values), axis=1)
    rank = np.maximum(counts - 1, 0) * share
    rows = np.arange(len(values))
    below = ordered[rows, np.floor(rank).astype(int)]
    above = ordered[rows, np.ceil(rank).astype(int)]
    return below + (above - below) * (rank % 1)


def zero_of(values: Floats) -> Floats:
    """A column of zeros, or of the lowest values of standardised data, which has no zero."""
    return np.fmin.reduce(values, axis=1, keepdims=True, initial=0)
