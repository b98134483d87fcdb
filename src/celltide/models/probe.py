"""The default pilot: fourteen numbers on the kind of a site's traffic.

They describe a tiny model, a mean for each hour of working and of rest days. They have no unit
and no phase, so they state neither how much traffic there is nor when it peaks.
"""

from datetime import datetime, timedelta
from functools import lru_cache
from math import ceil, sqrt

import numpy as np

from celltide.core.arrays import Flags, Floats, Ints
from celltide.core.calendar import SATURDAY, Calendar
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

    slot = _slots(history.start, history.period, history.calendar, first, length)
    counts = np.bincount(slot, seen, 48)
    means = np.bincount(slot, z, 48) / np.maximum(counts, 1)

    known = counts.reshape(2, 24) > 0
    day = _working_day(means.reshape(2, 24), known)
    median = np.sort(day)[11:13].sum() / 2
    busier_half = np.maximum(day - median, 0)
    comparable = known[0] & known[1]
    rest_day_change = (means[24:] - day) @ comparable / max(np.count_nonzero(comparable), 1)

    residual = (z - means[slot]) * seen
    squares = float(residual @ residual)
    hour = max(round(history.per_day / 24), 1)
    memory = [residual[lag:] @ residual[:-lag] / max(squares, 1e-6) for lag in (hour, 2 * hour)]
    parts = (
        _harmonics(day),
        _harmonics(busier_half),
        [
            REST_DAY_WEIGHT * rest_day_change,
            RESIDUAL_WEIGHT * sqrt(squares / np.count_nonzero(seen)),
        ],
        MEMORY_WEIGHT * np.array(memory),
    )
    return np.concatenate(parts).astype(np.float32)


@lru_cache(maxsize=8)
def _slots(start: datetime, period: timedelta, calendar: Calendar, first: int, end: int) -> Ints:
    """Of positions, which most sites share: 0 to 23 on working days, and 24 to 47 on rest days."""
    clock = History(np.zeros((0, 0)), start, period, calendar)
    hours = (clock.days(np.arange(first, end)) * 24 + 1e-6).astype(int)
    resting = clock.weekday(hours // 24) >= SATURDAY
    return hours % 24 + 24 * resting


def _site_series(values: Floats) -> tuple[Floats, Flags]:
    """The mean of the cells' clipped z-scores, and where any cell was observed."""
    total, cells = np.zeros(values.shape[1]), np.zeros(values.shape[1])
    for cell in values:
        seen = ~np.isnan(cell)
        z = cell[seen].astype(np.float64)
        if not len(z):
            continue
        z /= np.abs(z).max() + 1e-300  # so that no square overflows
        z -= z.sum() / len(z)
        z /= max(sqrt(z @ z / len(z)), 1e-6)
        total[seen] += z.clip(-LARGEST_Z, LARGEST_Z)
        cells += seen
    return total / np.maximum(cells, 1), cells > 0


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
    return strength / max(sqrt(strength @ strength), 1e-6)
