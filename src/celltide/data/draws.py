"""The random numbers and processes that generated traffic is made of."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating]


class Draws:
    """Random columns with one row for each cell, and random processes along the time axis."""

    def __init__(self, rng: np.random.Generator, cells: int, hours: Array) -> None:
        self.rng, self.cells, self.hours = rng, cells, hours
        self.step = float(hours[1] - hours[0])
        self.day = (hours // 24).astype(int)
        self.days = int(self.day[-1]) + 1

    def uniform(self, low: float, high: float) -> Array:
        return self.rng.uniform(low, high, (self.cells, 1)).astype(np.float32)

    def spread(self, low: float, high: float) -> Array:
        """Uniform in the logarithm."""
        return np.exp(self.uniform(np.log(low), np.log(high)))

    def chance(self, probability: float) -> NDArray[np.bool_]:
        return self.uniform(0, 1) < probability

    def normal(self, columns: int = 1) -> Array:
        return self.rng.standard_normal((self.cells, columns), np.float32)

    def smooth(self, shocks: Array, steps: Array) -> Array:
        """A first-order autoregression that forgets over `steps` and keeps the shocks' variance."""
        keep = np.exp(-1 / steps[:, 0])
        out = np.ascontiguousarray(shocks.T * np.sqrt(1 - keep**2))
        out[0] = shocks[:, 0]
        for t in range(1, len(out)):
            out[t] += keep * out[t - 1]
        return out.T

    def heavy(self, columns: int) -> Array:
        """Shocks whose tails are heavier than a normal's, by a different amount in each cell."""
        tail = self.uniform(0, 0.6)
        return self.normal(columns) * np.exp(tail * self.normal(columns) - tail**2)

    def daily(self, values: Array) -> Array:
        """Join one value a day by straight lines."""
        share = (self.hours / 24 - self.day).astype(np.float32)
        return values[:, self.day] * (1 - share) + values[:, self.day + 1] * share
