"""Fewer points for a chart, by averaging neighbours."""

from collections.abc import Sequence
from math import ceil

import numpy as np

from celltide.core.arrays import Floats
from celltide.core.gaps import mean_of

MOST_POINTS = 336


def binned(values: Floats, stride: int) -> Floats:
    """Means of `stride` columns at a time. The last mean may be of fewer."""
    if stride == 1:
        return values
    rows, columns = values.shape
    points = ceil(columns / stride)
    padded = np.full((rows, points * stride), np.nan)
    padded[:, :columns] = values
    return mean_of(padded.reshape(rows, points, stride), axis=2)


def stride_for(length: int) -> int:
    """How many of `length` values go into one point of a `Chart`."""
    return max(ceil(length / MOST_POINTS), 1)


def thinned(values: np.ndarray | Sequence[float | None]) -> list[float]:
    """The points of a `Series`. Those of `labels[:: stride_for(len(labels))]` name them."""
    row = np.array([values], float)
    return list(binned(row, stride_for(row.shape[1]))[0].tolist())
