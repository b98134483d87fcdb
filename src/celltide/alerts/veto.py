"""The forecast's veto: a run has no more evidence than it has against the model's forecast.

The model knows what a mean of earlier days does not, such as holidays and the latest level.
"""

import numpy as np

from celltide.alerts.days import Days
from celltide.alerts.loads import Loads
from celltide.alerts.runs import Noise, StrongestRuns
from celltide.core.arrays import Floats
from celltide.core.gaps import mean_of
from celltide.core.panel import Panel
from celltide.forecasting.model import Model

_CARRIED_OVER = 0.5  # in logs: a day that ended this far from usual was already in a run


def forecast_errors(model: Model, panel: Panel, days: Days, first_day: int) -> Floats:
    """For the days from `first_day` on: the log loads less those forecast at the day's start."""
    positions = days.positions[first_day:]
    forecasts = np.full((len(panel.ids), *positions.shape), np.nan)
    has_past = np.flatnonzero(positions[:, 0] > 0)
    ends = positions[has_past, 0]
    leads = positions - positions[:, :1]
    rows, row_ends, medians = model.forecast(panel, ends, int(leads.max()) + 1, np.array([0.5]))
    day = has_past[np.searchsorted(ends, row_ends)]
    forecasts[rows, day] = np.take_along_axis(medians[..., 0], leads[day], axis=1)
    loads = Loads.of(panel, days)
    return loads.logs[:, first_day:] - loads.scale.logs(forecasts)


def judged_runs(noise: Noise, residuals: Floats, errors: Floats) -> StrongestRuns:
    """The runs on the judged days. `residuals` are of all days, and `errors` of the judged ones."""
    judged = slice(noise.days.past, None)
    runs = noise.judged_runs(residuals[:, judged])
    carried_over = _carried_over(residuals, noise.days)[:, judged]
    return _vetoed(runs, noise.judged_runs(errors), carried_over)


def past_runs(noise: Noise, residuals: Floats, errors: Floats) -> StrongestRuns:
    """The same for the past days that are compared, of which `errors` are."""
    compared = slice(noise.days.first_compared, noise.days.past)
    runs = noise.past_runs(residuals[:, compared])
    carried_over = _carried_over(residuals, noise.days)[:, compared]
    return _vetoed(runs, noise.past_runs(errors), carried_over)


def _vetoed(runs: StrongestRuns, in_errors: StrongestRuns, carried_over: Floats) -> StrongestRuns:
    # A forecast has no say about a run that began the day before, since it has followed that run.
    in_same_direction = np.where(runs.is_surge, carried_over, -carried_over)
    goes_on = (runs.first == 0) & (in_same_direction > _CARRIED_OVER)
    vetoed = np.minimum(runs.evidence, in_errors.evidence)
    return runs._replace(evidence=np.where(goes_on, runs.evidence, vetoed))


def _carried_over(residuals: Floats, days: Days) -> Floats:
    """`[cell, day]`: the mean residual over the last quarter of the day before.

    It is zero on a holiday, which is the forecast's to know about however long it has lasted.
    """
    carried_over = np.zeros(residuals.shape[:2])
    carried_over[:, 1:] = mean_of(residuals[:, :-1, -max(days.slots // 4, 1) :], axis=2)
    return np.where(days.is_holiday[:, 0], 0, carried_over)
