"""Drops and surges: the run of periods in a day that a change by some factor explains best.

A cell's residuals in logs are taken for an AR(1) process whose innovations follow Student's t. The
evidence for a run is the log of its likelihood ratio against no change. Under this model a sudden
fall and a sudden return are strong evidence, a slow drift is weak, and one wild value is limited.
"""

from dataclasses import dataclass
from math import log
from typing import NamedTuple

import numpy as np

from celltide.alerts.days import Days
from celltide.core.arrays import Floats, Ints
from celltide.core.gaps import mean_of

_DEGREES_OF_FREEDOM = 6
_WIDEST = 11  # in mean residuals: a past fault counts for no more when the noise is measured
_MOST_PERSISTENT = 0.95
_PERSISTENCE_POWER = 1.4  # a noisy cell's residuals persist less than their correlation suggests


class Sensitivity(NamedTuple):
    """Which changes are looked for."""

    factors: dict[float, float]  # up and down, each with the further evidence that it needs
    least_noise: float  # in logs, so that a very regular series is not listed for trifles


OF_CELLS = Sensitivity({1.8: 3.0, 3.5: 0.0, 7.0: 0.0}, least_noise=0.18)
OF_DAILY_CELLS = Sensitivity({1.8: 0.0, 3.5: 0.0, 7.0: 0.0}, least_noise=0.08)
OF_NETWORK = Sensitivity({1.25: 3.0, 1.8: 0.0, 3.5: 0.0, 7.0: 0.0}, least_noise=0.05)


class StrongestRuns(NamedTuple):
    """For each cell and day: the strongest run, from slot `first` up to `end`."""

    evidence: Floats
    first: Ints
    end: Ints
    is_surge: np.ndarray


@dataclass(frozen=True, eq=False)
class Noise:
    """How each cell's residuals varied on past days: their `persistence`, and `|innovations|`."""

    persistence: Floats
    sizes: Floats
    days: Days
    sensitivity: Sensitivity

    @classmethod
    def of(cls, residuals: Floats, days: Days, sensitivity: Sensitivity | None = None) -> "Noise":
        sensitivity = sensitivity or (OF_DAILY_CELLS if days.slots == 1 else OF_CELLS)
        past = residuals[:, days.first_compared : days.past]
        limit = _WIDEST * _mean_by_cell(np.abs(past))
        past = np.clip(past, -limit, limit)
        variance = np.maximum(_mean_by_cell(past * past), 1e-12)
        correlation = np.nan_to_num(_mean_by_cell(past[..., 1:] * past[..., :-1]) / variance)
        persistence = np.clip(correlation, 0, _MOST_PERSISTENT) ** _PERSISTENCE_POWER
        return cls(persistence, np.abs(_innovations(past, persistence)), days, sensitivity)

    def judged_runs(self, residuals: Floats) -> StrongestRuns:
        """The runs on the judged days, of which `residuals` are."""
        mean_size = mean_of(self.sizes, axis=1)[:, None]
        return self._strongest_runs(residuals, mean_size)

    def past_runs(self, residuals: Floats) -> StrongestRuns:
        """The runs on the past days that were measured, each under the noise of the others."""
        seen = ~np.isnan(self.sizes)
        sizes = np.where(seen, self.sizes, 0)
        others = seen.sum(axis=1, keepdims=True) - seen
        mean_size = (sizes.sum(axis=1, keepdims=True) - sizes) / np.where(others, others, np.nan)
        return self._strongest_runs(residuals, mean_size)

    def _strongest_runs(self, residuals: Floats, mean_size: Floats) -> StrongestRuns:
        of_any_slot = mean_of(mean_size, axis=2)[..., None]
        mean_size = self.days.smoothed(np.where(np.isnan(mean_size), of_any_slot, mean_size))
        scale = np.hypot(1.1 * mean_size, self.sensitivity.least_noise, dtype=np.float32)
        return strongest_runs(residuals, self.persistence, scale, self.sensitivity.factors)


def strongest_runs(
    residuals: Floats, persistence: Floats, scale: Floats, factors: dict[float, float]
) -> StrongestRuns:
    """Search all runs along the last axis, for each factor, in one pass each.

    A change of δ from slot a up to b moves the innovation at a by δ, those inside the run by
    (1 - persistence) δ, and the one at b by -persistence δ. Without any value, evidence is -inf.
    """
    innovations = _innovations(residuals, persistence)
    seen = ~np.isnan(innovations + scale)

    def log_density(values: Floats) -> Floats:
        return (
            -(_DEGREES_OF_FREEDOM + 1) / 2 * np.log1p((values / scale) ** 2 / _DEGREES_OF_FREEDOM)
        )

    unchanged = log_density(innovations)

    def gain(moved_by: Floats | float) -> Floats:
        return np.where(seen, log_density(innovations - moved_by) - unchanged, 0)

    shape = residuals.shape[:-1]
    slots = np.arange(residuals.shape[-1])
    best = StrongestRuns(
        np.full(shape, -np.inf), np.zeros(shape, int), np.ones(shape, int), np.zeros(shape, bool)
    )
    for factor, handicap in factors.items():
        for change in (-log(factor), log(factor)):
            inside = gain((1 - persistence) * change).cumsum(axis=-1)
            opening = np.where(seen, gain(change) - inside, -np.inf)
            ending_at = np.where(seen, np.maximum.accumulate(opening, axis=-1) + inside, -np.inf)
            ending_at[..., :-1] += gain(-persistence * change)[..., 1:]
            evidence = ending_at.max(axis=-1) - handicap
            better = evidence > best.evidence
            last = ending_at[better].argmax(axis=-1)
            openings = np.where(slots <= last[:, None], opening[better], -np.inf)
            best.evidence[better] = evidence[better]
            best.first[better] = openings.argmax(axis=-1)
            best.end[better] = last + 1
            best.is_surge[better] = change > 0
    return best


def _innovations(residuals: Floats, persistence: Floats) -> Floats:
    """What the slot before does not foretell."""
    innovations = residuals.copy()
    before = residuals[..., :-1]
    innovations[..., 1:] -= persistence * np.where(np.isnan(before), 0, before)
    return innovations


def _mean_by_cell(array: Floats) -> Floats:
    return mean_of(array, axis=(1, 2))[:, None, None].astype(np.float32)
