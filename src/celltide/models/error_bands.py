"""Symmetric intervals around a point forecast, from a cell's errors in past forecasts.

A cell keeps two rows. Its `spread` is the mean absolute error in each group of leads. Its `shape`
holds quantiles of the absolute errors over their spread, at `LEVELS`.
"""

import numpy as np

from celltide.core.arrays import Floats, Ints

FIRST_LEADS = np.array([0, 1, 2, 4, 8, 16, 32, 64])  # of each group
LEVELS = np.array([0, 0.5, 0.8, 0.9, 0.95, 0.99])
_GROWTH = 0.15  # past the leads that were measured, errors grow as this power of the lead


def measure(errors: Floats) -> tuple[Floats, Floats]:
    """Spread and shape from absolute errors of shape (cells, forecasts, leads), with NaN for gaps.

    A cell without any error has a spread of NaN, and the shape of an exponential distribution.
    """
    cell_count, _, lead_count = errors.shape
    group = _group_of(np.arange(lead_count))
    in_group = group[:, None] == np.arange(len(FIRST_LEADS))
    sums = np.nansum(errors, axis=1) @ in_group
    counts = (~np.isnan(errors)).sum(axis=1) @ in_group
    # Errors do not shrink with the lead; where they seem to, it is chance.
    spread = np.maximum.accumulate(sums / np.maximum(counts, 1), axis=1)
    relative = errors / np.maximum(spread[:, None, group], 1e-300)
    has_errors = counts.any(axis=1)
    shape = np.tile(_exponential_quantile(LEVELS), (cell_count, 1))
    for cell in np.flatnonzero(has_errors):
        shape[cell, 1:] = np.nanquantile(relative[cell], LEVELS[1:])
    spread[~has_errors] = np.nan
    return spread, shape


def offsets(
    spread: Floats, shape: Floats, leads: Ints, measured_leads: int, quantiles: Floats
) -> Floats:
    """How far each quantile lies from the point forecast, of shape (rows, leads, quantiles)."""
    group = _group_of(np.minimum(leads, measured_leads - 1))
    growth = np.maximum(leads / measured_leads, 1) ** _GROWTH
    width = np.take_along_axis(spread, group, axis=1) * growth
    # Against the quantiles of an exponential distribution, the shape is near a straight line.
    levels = np.abs(2 * quantiles - 1)
    weights = _interpolation(_exponential_quantile(levels), _exponential_quantile(LEVELS))
    in_widths = shape @ weights * np.sign(quantiles - 0.5)
    return width[..., None] * in_widths[:, None]


def _group_of(leads: Ints) -> Ints:
    return np.searchsorted(FIRST_LEADS, leads, side="right") - 1


def _exponential_quantile(level: Floats) -> Floats:
    return -np.log1p(-np.minimum(level, 1 - 1e-16))


def _interpolation(wanted: Floats, known: Floats) -> Floats:
    """Weights of shape (known, wanted). Past the last known point, a line through the origin."""
    weights = np.stack([np.interp(wanted, known, unit) for unit in np.eye(len(known))])
    return weights * np.maximum(wanted / known[-1], 1)
