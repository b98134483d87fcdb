"""What is usual for a cell: a weighted mean of its earlier days, moved as the network moves.

All cells share the weights. They favour recent days of the same kind, and then lean towards the
days on which the network looked as it does on the day in question. So a holiday that no calendar
names is compared with Sundays.
"""

from dataclasses import dataclass

import numpy as np

from celltide.alerts.days import Days
from celltide.core.arrays import Floats
from celltide.core.gaps import mean_of, quantile_of

FEWEST_DAYS = 3  # a time of day with fewer earlier values is not judged
FEWEST_PEERS = 5  # fewer cells cannot tell the network's changes from their own
_HALF_LIFE_DAYS = 10
_SAME_WEEKDAY, _OTHER_KIND_OF_DAY = 2.0, 0.15  # factors of a day's weight
_WIDEST = 3  # in standard deviations: a value further from its slot's mean counts as this far
_CELLS_OF_DOUBT = 12  # the ridge: with this many cells, the network decides half of the weights
_LEAST_RIDGE = 100


@dataclass(frozen=True, eq=False)
class Profiles:
    """Log loads as each slot's `mean` over the past days and the `deviations` from that.

    In `tamed` the deviations are cut off and their gaps are zero, so that a past fault or a gap
    does not become what is usual.
    """

    mean: Floats
    deviations: Floats
    spread: Floats
    tamed: Floats

    @classmethod
    def of(cls, logs: Floats, days: Days) -> "Profiles":
        mean = mean_of(logs[:, : days.past], axis=1)[:, None].astype(np.float32)
        deviations = logs - mean
        mean_absolute = np.nan_to_num(mean_of(np.abs(deviations[:, : days.past]), axis=1), nan=1)
        spread = (1.25 * days.smoothed(mean_absolute) + 0.02)[:, None].astype(np.float32)
        tamed = np.clip(deviations, -_WIDEST * spread, _WIDEST * spread)
        tamed[np.isnan(tamed)] = 0
        return cls(mean, deviations, spread, tamed)

    def usual(self, weights: Floats) -> Floats:
        """The log loads that `weights[day, earlier day]` make of the earlier days."""
        return self.mean + weights @ self.tamed

    def residuals(self, weights: Floats) -> Floats:
        """How far the log loads lie above `usual`. NaN where too few days came before."""
        residuals = self.deviations - weights @ self.tamed
        days_seen = np.cumsum(~np.isnan(self.deviations), axis=1, dtype=np.int16)
        residuals[days_seen <= FEWEST_DAYS] = np.nan
        return residuals


def calendar_weights(days: Days) -> Floats:
    """`[day, earlier day]`. Each row but the first adds up to 1."""
    day = np.arange(days.count)
    age = day[:, None] - day
    weights = np.where(age > 0, 0.5 ** (age / _HALF_LIFE_DAYS), 0)
    noon = days.slots // 2
    role, is_rest = days.roles[:, noon], days.is_rest[:, noon]
    weights[role[:, None] == role] *= _SAME_WEEKDAY
    weights[is_rest[:, None] != is_rest] *= _OTHER_KIND_OF_DAY
    weights[1:] /= weights[1:].sum(axis=1, keepdims=True)
    return weights.astype(np.float32)


def network_weights(profiles: Profiles, days: Days) -> Floats:
    """`calendar_weights`, corrected by a ridge regression of each day on the earlier ones.

    The regression runs over all cells and slots. What they share is taken out first, and residuals
    are cut off, so that the faults of a few cells hardly move it.
    """
    weights = calendar_weights(days)
    if len(profiles.mean) < FEWEST_PEERS:
        return weights
    residuals = profiles.residuals(weights)
    own = (residuals - shared_change(residuals)) / profiles.spread
    targets = _by_day(np.nan_to_num(np.clip(own, -_WIDEST, _WIDEST)))
    standardised = profiles.tamed / profiles.spread
    features = _by_day(standardised - standardised.mean(axis=0))
    gram = features @ features.T
    moments = features @ targets.T
    ridge = max(_CELLS_OF_DOUBT * days.slots, _LEAST_RIDGE)
    for day in range(FEWEST_DAYS, days.count):
        # Each regressor is an earlier day less the calendar's mean, so the weights still add to 1.
        contrasts = np.eye(day) - weights[day, :day]
        system = contrasts @ gram[:day, :day] @ contrasts.T + ridge * np.eye(day)
        weights[day, :day] += np.linalg.solve(system, contrasts @ moments[:day, day]) @ contrasts
    return weights


def _by_day(array: Floats) -> Floats:
    """With a row for each day, and a column for each cell and slot."""
    return array.swapaxes(0, 1).reshape(array.shape[1], -1).astype(np.float64)


def network_median(by_cell: Floats) -> Floats:
    """The median over the first axis. NaN where too few cells have a value."""
    rows = by_cell.reshape(len(by_cell), -1).T
    enough = (~np.isnan(rows)).sum(axis=1) >= FEWEST_PEERS
    return np.where(enough, quantile_of(rows, 0.5), np.nan).reshape(by_cell.shape[1:])


def shared_change(residuals: Floats) -> Floats:
    """What the cells' residuals have in common, or zero where there are too few to tell."""
    return np.nan_to_num(network_median(residuals)).astype(np.float32)
