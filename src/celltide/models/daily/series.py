"""Statistics of series with gaps. Time runs along the last axis, and a gap is NaN."""

from dataclasses import dataclass

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.core.gaps import quantile_of

LOG_OFFSET = 0.05  # of a busy value, so that a day without traffic has a logarithm
LARGEST_RATIO = 1e4  # to a busy value. Anything above is a counter's overflow
USUAL_NOISE, LEAST_NOISE = 0.08, 0.002  # in logarithms. The first is assumed of a new cell


@dataclass(frozen=True)
class LogScale:
    """Takes each row to logarithms that are free of its unit, and back."""

    floor: Floats
    unit: Floats

    @classmethod
    def of(cls, values: Floats) -> "LogScale":
        """The floor is zero, or lies well below a row that has negative values."""
        low, busy = (quantile_of(values, share)[:, None] for share in (0.02, 0.9))
        highest = np.fmax.reduce(values, axis=1, keepdims=True)
        busy = np.where(busy > np.minimum(low, 0), busy, highest)  # if the row is mostly idle
        floor = np.where(low < 0, low - (busy - low) / 2, 0)
        return cls(floor, busy - floor)

    def logs(self, values: Floats) -> Floats:
        ratio = (values - self.floor) / np.where(self.unit > 0, self.unit, 1)
        return np.log(np.clip(ratio, 0, LARGEST_RATIO).astype(np.float32) + LOG_OFFSET)

    def values(self, logs: Floats) -> Floats:
        """The inverse of `logs`, for an array of (rows, leads, quantiles)."""
        ratio = np.exp(np.minimum(logs, np.log(LARGEST_RATIO), dtype=np.float32)) - LOG_OFFSET
        ratio = np.maximum(ratio, 0)
        return self.floor[..., None] + self.unit[..., None] * ratio


def count(values: Floats) -> Floats:
    return (~np.isnan(values)).sum(axis=-1, dtype=np.float32)


def filled(values: Floats, fill: Floats | float = 0.0) -> Floats:
    return np.where(np.isnan(values), fill, values)


def median(values: Floats) -> Floats:
    """NaN where there is no value."""
    medians = quantile_of(values.reshape(-1, values.shape[-1]), 0.5)
    return medians.astype(np.float32).reshape(values.shape[:-1])


def fading(length: int, *half_lives: float) -> Floats:
    """Weights of shape (length, half lives) that are 1 for the latest value."""
    age = np.arange(length)[::-1, None]
    halvings = np.minimum(age / np.array(half_lives), 60)  # tinier numbers are slow to multiply
    return np.exp2(-halvings).astype(np.float32)


def averages(values: Floats, kernels: Floats, weights: Floats | float = 1.0) -> Floats:
    """A weighted mean of each row for each column of `kernels`. NaN where it covers no value."""
    weights = np.where(np.isnan(values), np.float32(0), np.float32(weights))
    with np.errstate(invalid="ignore"):
        return (filled(values) * weights) @ kernels / (weights @ kernels)


def triangles(sources: Ints, targets: Ints, reach: float) -> Floats:
    """Kernels that interpolate from the times `sources` to the times `targets`."""
    distance = np.abs(sources[:, None] - targets)
    return np.maximum(1 - distance / reach, 0).astype(np.float32)


def changes(values: Floats, lag: int) -> Floats:
    """Each value less the one `lag` before it."""
    change = np.full_like(values, np.nan)
    change[:, lag:] = values[:, lag:] - values[:, :-lag]
    return change


def earlier(values: Floats, lag: int) -> Floats:
    """In each place, the value `lag` before it."""
    return values - changes(values, lag)


def usual_size(steps: Floats, half_life: float) -> Floats:
    """The mean size of recent `steps` in logarithms, jumps cut off. It is never zero."""
    sizes = np.abs(steps[:, -round(3 * half_life) :])
    sizes = limited(sizes, 5 * median(sizes) + 0.02)
    recent = filled(averages(sizes, fading(sizes.shape[1], half_life))[:, 0])
    seen = count(sizes)
    return (recent * seen + USUAL_NOISE / (1 + seen)) / (seen + 1) + LEAST_NOISE


def log_ratio(size: Floats, unit: Floats) -> Floats:
    return np.log(size / unit + 0.05)


def limited(values: Floats, limit: Floats) -> Floats:
    """No further from zero than each row's `limit`."""
    return np.clip(values, -limit[:, None], limit[:, None])


def slope(values: Floats, regressor: Floats, ridge: Floats | float) -> Floats:
    """Each row's least-squares slope through the origin, which `ridge` pulls towards zero."""
    products = values * regressor
    squares = np.where(np.isnan(products), 0, regressor * regressor)
    return filled(products).sum(axis=1) / (squares.sum(axis=1) + ridge)


def trend(values: Floats) -> Floats:
    """The slope of each row's line, for one period. It is shrunk where the values are few."""
    time = np.where(np.isnan(values), np.nan, np.arange(values.shape[1], dtype=np.float32))
    middle = filled(time).sum(axis=1) / np.maximum(count(time), 1)
    return slope(values, time - middle[:, None], ridge=2.0)


def correlation(first: Floats, second: Floats) -> Floats:
    """About zero, over the times that both have, and shrunk where those are few."""
    products = first * second
    both = ~np.isnan(products)
    sizes = [np.where(both, each * each, 0).sum(axis=1) for each in (first, second)]
    shrink = count(products) / (count(products) + 3)
    return shrink * filled(products).sum(axis=1) / (np.sqrt(sizes[0] * sizes[1]) + 1e-9)


def at(values: Floats, positions: Ints) -> Floats:
    """`values[row, positions[row]]`, with NaN outside the row."""
    inside = (positions >= 0) & (positions < values.shape[1])
    found = np.take_along_axis(values, np.where(inside, positions, 0), axis=1)
    return np.where(inside, found, np.nan)
