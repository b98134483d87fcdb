"""The paper's sliding window (Sec. 3.1): which lags, and z-scored examples made of them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from celltide.core.arrays import Floats, Ints
from celltide.models.history import History

MOST_EXAMPLES = 11_000  # in one pass at one site: about ten of the paper's sites
VALIDATE_EVERY = 5  # shares no factor with 24 or 7, so that every hour and weekday gets a turn


@dataclass(frozen=True)
class Window:
    """m `adjacent` lags, then p `periodic` lags that lie q periods, the `cycle`, apart."""

    adjacent: int = 3
    periodic: int = 3
    cycle: int = 0

    def season(self, history: History) -> int:
        """q. Unless it is given: a day, or a week of daily values."""
        return self.cycle or (7 if history.per_day == 1 else max(round(history.per_day), 1))

    def lags(self, history: History) -> Ints:
        """Newest first in each channel."""
        cycles = np.arange(1, self.periodic + 1) * self.season(history)
        return np.r_[1 : self.adjacent + 1, cycles]


def scaler(values: Floats) -> tuple[Floats, Floats]:
    """The mean and standard deviation of each row's observations. That of a constant row is 0."""
    seen = ~np.isnan(values)
    count = np.maximum(seen.sum(axis=1), 1)
    mean = np.sum(values, axis=1, where=seen, dtype=np.float64) / count
    scale = np.sqrt(np.sum((values - mean[:, None]) ** 2, axis=1, where=seen) / count)
    return mean, np.where(scale > 1e-12 * np.abs(mean), scale, 0)


def z_scores(values: Floats, mean: Floats, scale: Floats) -> Floats:
    return (values - mean[:, None]) / np.where(scale > 0, scale, 1)[:, None]


def filled(z: Floats, season: int) -> Floats:
    """Each gap takes the value of whole seasons before, or else the last one, or else the mean."""
    if not np.isnan(z).any():
        return z
    rows, length = z.shape
    season = min(season, length)
    z = np.pad(z, ((0, 0), (0, -length % season)), constant_values=np.nan)
    for width in (season, 1):
        z = z.reshape(rows, -1, width)
        seen = np.where(np.isnan(z), 0, np.arange(z.shape[1])[:, None])
        z = np.take_along_axis(z, np.maximum.accumulate(seen, axis=1), axis=1)
    return np.nan_to_num(z.reshape(rows, -1)[:, :length])


def for_validation(window: Window, history: History) -> NDArray[np.bool_]:
    """Some periods of the last seven seasons. The clock picks them, so that an update is not
    judged on values that an earlier training learnt."""
    positions = np.arange(history.values.shape[1])
    ticks = np.floor(history.days(positions + 0.25) * history.per_day)
    return (ticks % VALIDATE_EVERY == 0) & (positions[::-1] < 7 * window.season(history))


def examples(
    window: Window,
    history: History,
    rng: np.random.Generator,
    most: int = MOST_EXAMPLES,
    among: NDArray[np.bool_] | bool = True,
) -> tuple[Floats, Floats]:
    """Inputs (examples, lags) and observed targets in time order: at `most` a random sample.

    Targets lie `among` the flagged positions. They begin where every lag exists, unless that would
    leave out over half of a cell.
    """
    lags, (count, length) = window.lags(history), history.values.shape
    enough = max(8 * most // length, 1)
    values = history.values[rng.permutation(count)[:enough] if count > enough else slice(None)]
    mean, scale = scaler(values)
    z = z_scores(values, mean, scale)[scale > 0]
    seen = ~np.isnan(z)
    begin = seen.argmax(axis=1)
    begin += np.where(seen.sum(axis=1) >= 2 * lags.max(), lags.max(), 1)
    times, cells = np.nonzero((seen & among & (np.arange(length) >= begin[:, None])).T)
    if len(times) > most:
        chosen = np.sort(rng.choice(len(times), most, replace=False))
        times, cells = times[chosen], cells[chosen]
    before = times[:, None] - lags
    x = filled(z, window.season(history))[cells[:, None], np.maximum(before, 0)] * (before >= 0)
    return x.astype(np.float32), z[cells, times].astype(np.float32)
