"""The mean of a forecast, as the area under its quantiles."""

from statistics import NormalDist

import numpy as np

from celltide.core.arrays import Floats

# Evenly spaced normal scores put many nodes in the tails, where traffic has much of its mean.
_SCORES = np.arange(-3, 3.1, 0.5)
_DENSITY = np.exp(-np.square(_SCORES) / 2)

NODES = np.array([NormalDist().cdf(score) for score in _SCORES])
WEIGHTS = _DENSITY / _DENSITY.sum()


def mean_from(quantiles: Floats) -> Floats:
    """The mean of each distribution whose quantiles at `NODES` lie along the last axis."""
    # Summed around the median, so that a constant has exactly its own value as its mean.
    median = quantiles[..., len(NODES) // 2]
    return median + (quantiles - median[..., None]) @ WEIGHTS.astype(quantiles.dtype)
