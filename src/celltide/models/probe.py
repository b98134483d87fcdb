"""A tiny linear model whose weights describe a site's traffic well enough to cluster it."""

import numpy as np

from celltide.models.architecture import Vector
from celltide.models.history import History


def probe(history: History) -> Vector:
    """The slope of each value on the one 1 to 24 hours and 2 to 7 days before, over four weeks."""
    values = history.values[:64, -round(28 * history.per_day) :].astype(np.float64)
    seen = ~np.isnan(values)
    mean = np.nansum(values, axis=1, keepdims=True) / np.maximum(seen.sum(axis=1, keepdims=True), 1)
    values = np.where(seen, values - mean, 0)
    values /= np.linalg.norm(values, axis=1, keepdims=True) + 1e-300
    hours = np.r_[1:25, 48:169:24]
    lags = np.maximum(np.round(hours * history.per_day / 24).astype(int), 1)
    slopes = [np.vdot(values[:, lag:], values[:, :-lag]) / len(values) for lag in lags]
    return np.array(slopes, np.float32)
