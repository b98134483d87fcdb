"""Masked numbers cannot be entropy-coded, so a site sends few: a random sketch of its update."""

from dataclasses import dataclass
from functools import lru_cache
from math import sqrt

import numpy as np

from celltide.core.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Sketch:
    """Some coordinates of a vector after a random rotation, which spreads it evenly over them.

    All sites of a round use the same sketch, so the sum of sketches is the sketch of the sum.
    """

    signs: Floats
    kept: Ints

    @property
    def share(self) -> float:
        """Of all coordinates, and so on average of a vector's squared length."""
        return len(self.kept) / len(self.signs)

    def of(self, vector: Floats) -> Floats:
        return _hartley(vector * self.signs)[self.kept]

    def back(self, sketched: Floats) -> Floats:
        """The part of the vector that the sketch holds. Over `share`, it is unbiased."""
        rotated = np.zeros(len(self.signs))
        rotated[self.kept] = sketched
        return _hartley(rotated) * self.signs


def _hartley(vector: Floats) -> Floats:
    """A fast rotation that is its own inverse."""
    spectrum = np.fft.fft(vector)
    return (spectrum.real - spectrum.imag) / sqrt(len(vector))


@lru_cache(maxsize=2)
def sketch_for(size: int, length: int, seed: int, run: int, round: int) -> Sketch:
    """Rounds take turns at the coordinates of one rotation, so that they leave few out."""
    cycle, turn = divmod(round, size // length)
    rng = np.random.default_rng([seed, run, cycle])
    signs = rng.choice([-1.0, 1.0], size)
    return Sketch(signs, rng.permutation(size)[turn * length : (turn + 1) * length])
