"""The default pilot: fourteen numbers on the kind of a site's traffic.

They describe a tiny model, a mean for each hour of working and of rest days. They have no unit
and no phase, so they state neither how much traffic there is nor when it peaks.
"""

from math import ceil

import numpy as np

from celltide.core.arrays import Flags, Floats
from celltide.core.calendar import SATURDAY
from celltide.models.architecture import Vector
from celltide.models.history import History

DAYS = 28  # the last ones are read
CELLS = 16  # at most, evenly spread over the site's
HARMONICS = 5
LARGEST_Z = 3
LENGTH = 2 * HARMONICS + 4

# How much these parts weigh in the distance between two sites, where a harmonic weighs 1.
REST_DAY_WEIGHT = 1.4
RESIDUAL_WEIGHT = 1.2
MEMORY_WEIGHT = 0.3

_HOURS = np.arange(24)
_WAVES = np.exp(2j * np.pi / 24 * np.outer(_HOURS, np.arange(1, HARMONICS + 1)))


def probe(history: History) -> Vector:
    """In this order: the strengths of a working day's harmonics, those of its busier half, the
    change on rest days, the size of the residual, and its correlation one and two hours apart."""
    count, length = history.values.shape
    first = max(length - ceil(DAYS * history.per_day), 0)
    z, seen = _site_series(history.values[:: ceil(count / CELLS), first:])
    if not seen.any():
        return np.zeros(LENGTH, np.float32)

    # Slots 0 to 23 are the hours of working days, and 24 to 47 those of rest days.
    hours = (history.days(np.arange(first, length)) * 24 + 1e-6).astype(int)
    resting = history.weekday(hours // 24) >= SATURDAY
    slot = hours % 24 + 24 * resting
    counts = np.bincount(slot, seen, 48)
    means = np.bincount(slot, z, 48) / np.maximum(counts, 1)

    known = counts.reshape(2, 24) > 0
    day = _working_day(means.reshape(2, 24), known)
    median = np.sort(day)[11:13].sum() / 2
    busier_half = np.maximum(day - median, 0)
    comparable = known[0] & known[1]
    rest_day_change = (means[24:] - day) @ comparable / max(comparable.sum(), 1)

    residual = (z - means[slot]) * seen
    squares = residual @ residual
    hour = max(round(history.per_day / 24), 1)
    memory = [residual[lag:] @ residual[:-lag] / max(squares, 1e-6) for lag in (hour, 2 * hour)]
    parts = (
        _harmonics(day),
        _harmonics(busier_half),
        [REST_DAY_WEIGHT * rest_day_change, RESIDUAL_WEIGHT * np.sqrt(squares / seen.sum())],
        MEMORY_WEIGHT * np.array(memory),
    )
    return np.concatenate(parts).astype(np.float32)


def _site_series(values: Floats) -> tuple[Floats, Flags]:
    """The mean of the cells' clipped z-scores, and where any cell was observed."""
    seen = ~np.isnan(values)
    observations = np.maximum(seen.sum(axis=1, keepdims=True), 1)
    z = np.where(seen, values, 0).astype(np.float64)
    z /= np.abs(z).max(axis=1, keepdims=True) + 1e-300  # so that no square overflows
    z = (z - z.sum(axis=1, keepdims=True) / observations) * seen
    deviation = np.sqrt((z * z).sum(axis=1, keepdims=True) / observations)
    z /= np.maximum(deviation, 1e-6)
    cells = seen.sum(axis=0)
    return z.clip(-LARGEST_Z, LARGEST_Z).sum(axis=0) / np.maximum(cells, 1), cells > 0


def _working_day(means: Floats, known: Flags) -> Floats:
    """Row 0 of `means`. An hour that it lacks comes from rest days, or else from its neighbours."""
    day = np.where(known[0], means[0], means[1])
    either = known[0] | known[1]
    if either.all():
        return day
    return np.interp(_HOURS, _HOURS[either], day[either], period=24)


def _harmonics(profile: Floats) -> Floats:
    """The strengths of the first harmonics of 24 hours, scaled to a length of 1."""
    strength = np.abs(profile @ _WAVES)
    return strength / max(np.sqrt(strength @ strength), 1e-6)
