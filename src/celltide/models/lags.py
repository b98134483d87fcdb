"""The paper's sliding window (Sec. 3.1): which lags, and z-scored examples made of them."""

from dataclasses import dataclass

import numpy as np

from celltide.core.arrays import Flags, Floats, Ints
from celltide.models.history import History

MOST_EXAMPLES = 11_000  # in one pass at one site: about ten of the paper's sites
VALIDATE_EVERY = 5  # shares no factor with 24 or 7, so that every hour and weekday gets a turn
_VALIDATED_SEASONS = 7
_VALUES_PER_EXAMPLE = 8  # a large site draws its examples from cells with this many more values


@dataclass(frozen=True)
class Window:
    """The past values from which a model predicts the next.

    Args:
        adjacent: The paper's m: how many of the latest values.
        periodic: Its p: how many values at the same point of earlier cycles.
        cycle: Its q: the periods in a cycle. 0 means a day, or a week of daily values.

    Example:
        On hourly data, `Window(adjacent=2, periodic=3)` reads the lags 1, 2, 24, 48 and 72.
    """

    adjacent: int = 3
    periodic: int = 3
    cycle: int = 0

    def season(self, history: History) -> int:
        """The periods in a cycle of this history."""
        if self.cycle:
            return self.cycle
        return 7 if history.per_day == 1 else max(round(history.per_day), 1)

    def lags(self, history: History) -> Ints:
        """The adjacent lags and then the periodic ones, each newest first."""
        adjacent = np.arange(1, self.adjacent + 1)
        periodic = np.arange(1, self.periodic + 1) * self.season(history)
        return np.concatenate([adjacent, periodic])


def scaler(values: Floats) -> tuple[Floats, Floats]:
    """The mean and standard deviation of each row's observations. That of a constant row is 0."""
    seen = ~np.isnan(values)
    count = np.maximum(seen.sum(axis=1), 1)
    mean = np.sum(values, axis=1, where=seen, dtype=np.float64) / count
    deviation = np.sqrt(np.sum((values - mean[:, None]) ** 2, axis=1, where=seen) / count)
    is_rounding_error = deviation <= 1e-12 * np.abs(mean)
    return mean, np.where(is_rounding_error, 0, deviation)


def z_scores(values: Floats, mean: Floats, scale: Floats) -> Floats:
    return (values - mean[:, None]) / np.where(scale > 0, scale, 1)[:, None]


def fill_gaps(z: Floats, season: int) -> Floats:
    """Each gap takes the value of whole seasons before, or else the last one, or else the mean."""
    if not np.isnan(z).any():
        return z
    by_season = _carry_forward(z, min(season, z.shape[1]))
    return np.nan_to_num(_carry_forward(by_season, 1))


def _carry_forward(values: Floats, stride: int) -> Floats:
    """Each gap takes the latest value that lies a multiple of `stride` before it, if any does."""
    rows, length = values.shape
    padded = np.pad(values, ((0, 0), (0, -length % stride)), constant_values=np.nan)
    strides = padded.reshape(rows, -1, stride)
    number_if_seen = np.where(np.isnan(strides), 0, np.arange(strides.shape[1])[:, None])
    latest_seen = np.maximum.accumulate(number_if_seen, axis=1)
    return np.take_along_axis(strides, latest_seen, axis=1).reshape(rows, -1)[:, :length]


def for_validation(window: Window, history: History) -> Flags:
    """Which positions are held out: every fifth of the last seven seasons.

    The clock picks them, so that an update is not judged on values that an earlier training learnt.
    """
    length = history.values.shape[1]
    positions = np.arange(length)
    periods_since_1970 = np.floor(history.days(positions + 0.25) * history.per_day)
    is_recent = positions >= length - _VALIDATED_SEASONS * window.season(history)
    return is_recent & (periods_since_1970 % VALIDATE_EVERY == 0)


def examples(
    window: Window,
    history: History,
    rng: np.random.Generator,
    most: int = MOST_EXAMPLES,
    among: Flags | bool = True,
) -> tuple[Floats, Floats]:
    """Inputs of shape (examples, lags) and their observed targets, in time order.

    Targets lie `among` the flagged positions. Of more than `most`, a random sample is taken.
    """
    values = history.values
    cell_count, length = values.shape
    enough_cells = max(_VALUES_PER_EXAMPLE * most // length, 1)
    if cell_count > enough_cells:
        values = values[rng.permutation(cell_count)[:enough_cells]]
    mean, scale = scaler(values)
    z = z_scores(values, mean, scale)[scale > 0]
    seen = ~np.isnan(z)

    # Targets begin where every lag exists, unless that would leave out over half of a cell.
    lags = window.lags(history)
    is_long = seen.sum(axis=1) >= 2 * lags.max()
    first_target = seen.argmax(axis=1) + np.where(is_long, lags.max(), 1)
    is_target = seen & among & (np.arange(length) >= first_target[:, None])
    times, cells = np.nonzero(is_target.T)
    if len(times) > most:
        chosen = np.sort(rng.choice(len(times), most, replace=False))
        times, cells = times[chosen], cells[chosen]

    lag_times = times[:, None] - lags
    x = fill_gaps(z, window.season(history))[cells[:, None], np.maximum(lag_times, 0)]
    x[lag_times < 0] = 0  # the mean stands in for the time before the data
    return x.astype(np.float32), z[cells, times].astype(np.float32)
