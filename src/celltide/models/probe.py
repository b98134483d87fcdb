"""The default pilot: fourteen numbers on the kind of a site's traffic.

They describe a tiny model, a mean for each hour of working and of rest days. They have no unit
and no phase, so they give away neither how much traffic there is nor when it peaks.
"""

from math import ceil

import numpy as np

from celltide.core.arrays import Floats
from celltide.core.calendar import SATURDAY
from celltide.models.architecture import Vector
from celltide.models.history import History

DAYS, CELLS, HARMONICS = 28, 16, 5
LARGEST_Z = 3
WEIGHTS = np.repeat([1, 1.4, 1.2, 0.3], [2 * HARMONICS, 1, 1, 2])  # in the order of `probe`
_HOURS = np.arange(24)
_WAVES = np.exp(2j * np.pi / 24 * np.outer(_HOURS, np.arange(1, HARMONICS + 1)))


def _harmonics(profile: Floats) -> Floats:
    strength = np.abs(profile @ _WAVES)
    return strength / max(np.sqrt(strength @ strength), 1e-6)


def _site_series(values: Floats) -> tuple[Floats, np.ndarray]:
    """The mean of the cells' clipped z-scores, and where any was observed."""
    seen = ~np.isnan(values)
    z = np.where(seen, values, 0).astype(np.float64)
    z /= np.abs(z).max(axis=1, keepdims=True) + 1e-300
    count = np.maximum(seen.sum(axis=1, keepdims=True), 1)
    z = (z - z.sum(axis=1, keepdims=True) / count) * seen
    z /= np.maximum(np.sqrt((z * z).sum(axis=1, keepdims=True) / count), 1e-6)
    cells = seen.sum(axis=0)
    return z.clip(-LARGEST_Z, LARGEST_Z).sum(axis=0) / np.maximum(cells, 1), cells > 0


def probe(history: History) -> Vector:
    """Over the last four weeks: the strength of a working day's harmonics and of those of its
    busier half, the change on rest days, and the size and memory of what the model leaves."""
    count, length = history.values.shape
    first = max(length - ceil(DAYS * history.per_day), 0)
    z, seen = _site_series(history.values[:: -(-count // CELLS), first:])
    hours = (history.days(np.arange(first, length)) * 24 + 1e-6).astype(int)
    rest = history.weekday(hours // 24) >= SATURDAY
    slot = hours % 24 + 24 * rest
    counts = np.bincount(slot, seen, 48)
    means = np.bincount(slot, z, 48) / np.maximum(counts, 1)
    working, resting = counts[:24] > 0, counts[24:] > 0
    either, both = working | resting, working & resting
    if not either.any():
        return np.zeros(len(WEIGHTS), np.float32)
    day = np.where(working, means[:24], means[24:])
    if not either.all():
        day = np.interp(_HOURS, _HOURS[either], day[either], period=24)
    busy = np.maximum(day - np.sort(day)[11:13].sum() / 2, 0)
    change = (means[24:] - day) @ both / max(both.sum(), 1)
    left, hour = (z - means[slot]) * seen, max(round(history.per_day / 24), 1)
    size = left @ left
    memory = [left[lag:] @ left[:-lag] / max(size, 1e-6) for lag in (hour, 2 * hour)]
    parts = _harmonics(day), _harmonics(busy), [change, np.sqrt(size / seen.sum()), *memory]
    return (np.concatenate(parts) * WEIGHTS).astype(np.float32)
