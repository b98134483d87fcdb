"""Vectors of signed integer levels as bytes, and the search for the step that fills a budget."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from celltide.codecs.base import Vector
from celltide.codecs.entropy import Integers, Plan, Reader, Writer, plan
from celltide.core.errors import DamagedMessageError

DENSE_RATE = 2.0
"""From this many bits a parameter, most levels are not zero and gaps are not worth coding."""

FINEST = 2.0**-22
"""The smallest step, as a share of the largest magnitude."""

_CODER_BITS = 40  # the coder's mark, the rounding to whole bytes, and the flag for dense


@dataclass(frozen=True)
class Levels:
    """The `places` whose level at `step` is not zero, their magnitudes, and the cost of them."""

    step: float
    places: Integers
    magnitudes: Integers
    plans: tuple[Plan, ...]
    bits: float


def plan_levels(
    step: float, places: Integers, magnitudes: Integers, size: int, *, dense: bool, adaptive: bool
) -> Levels:
    """Plan to send every magnitude (`dense`), or gaps and the magnitudes that are not zero."""
    if dense:
        everything = np.ones(size, np.int32)
        everything[places] = magnitudes + 1
        plans: tuple[Plan, ...] = (plan(everything, adaptive),)
    else:
        gaps = places + 1
        gaps[1:] -= places[:-1] + 1
        plans = (plan(gaps, adaptive), plan(magnitudes, adaptive))
    bits = sum(p.bits for p in plans) + places.size + math.log2(size + 2) + _CODER_BITS
    return Levels(step, places, magnitudes, plans, bits)


def write_levels(writer: Writer, levels: Levels, values: NDArray[np.floating]) -> None:
    """Write `levels`, with the signs of the `values` that they stand for."""
    dense = len(levels.plans) == 1
    writer.uniform([values.size + 1 if dense else levels.places.size], values.size + 2)
    for planned in levels.plans:
        writer.integers(planned)
    writer.uniform(values[levels.places] < 0, 2)


def read_levels(reader: Reader, size: int) -> tuple[Integers, Integers, Integers]:
    """The places, magnitudes and signs of the levels that are not zero, among `size`."""
    count = int(reader.uniform(1, size + 2)[0])
    if count > size:
        everything = reader.integers(size)
        places = np.flatnonzero(everything > 1)
        magnitudes = everything[places] - 1
    else:
        places = reader.integers(count).cumsum() - 1
        if count and places[-1] >= size:
            raise DamagedMessageError(f"The payload has a value beyond the {size} expected.")
        magnitudes = reader.integers(count)
    return places, magnitudes, 1 - 2 * reader.uniform(places.size, 2)


def write_floats(writer: Writer, values: list[float]) -> None:
    writer.uniform(np.array(values, "<f4").view("<u2"), 2**16)


def read_scale(reader: Reader) -> float:
    """One float32 that is finite and not negative."""
    halves = reader.uniform(2, 2**16)
    if halves[1] >= 0x7F80:
        raise DamagedMessageError("The payload's scale is negative or not finite.")
    return float(halves.astype("<u2").view("<f4")[0])


def normalised(values: Vector) -> tuple[Vector, float]:
    """The magnitudes of `values` as shares of the largest, and that largest (1 if all are zero)."""
    shares = np.abs(values)
    peak = float(shares.max()) or 1.0
    shares /= np.float32(peak)
    return shares, peak


@lru_cache(maxsize=8)
def tie_breaker(size: int) -> Vector:
    """Factors just under 1 that differ, so a threshold can pass some of many equal magnitudes."""
    factors = np.linspace(1, 0.98, size, dtype=np.float32)
    factors.flags.writeable = False
    return factors


def fill(at: Callable[[float], Levels], keys: Vector, bits: float, bits_each: float = 0) -> Levels:
    """The levels `at` a step that uses 97-100% of `bits`, or else the finest step found to fit.

    A level is not zero where its key reaches the step. `bits_each` is the cost of such a level
    beyond its place and sign, for the first guess.
    """
    rate, aim = bits / keys.size, 0.985 * bits
    stride = keys.size // 3000 | 1
    sample = np.sort(keys[::stride])
    share = min(rate / (max(3.5 - 1.1 * math.log2(rate), 3.0) + bits_each), 0.6)
    guess = float(sample[-1 - int(share * sample.size)]) * 2.0 ** -max(rate - bits_each - 2, 0)
    low, high = math.log2(FINEST), math.log2(max(float(keys.max()), FINEST)) + 0.01
    x = min(math.log2(max(guess, FINEST)), high)
    floor, fitting, last = low, None, None
    for attempt in range(40):
        levels = at(2.0**x)
        if levels.bits > bits:
            low, floor = x, -math.inf
        elif levels.bits >= 0.97 * bits or x <= floor:
            return levels
        else:
            high, fitting = x, levels
        # Secant steps on log(bits), which is near linear in log(step). The first slope is how
        # fast the number of levels grows, or one bit for each level and octave if that is more.
        y = math.log2(levels.bits / aim)
        if last is None:
            wide, narrow = (np.count_nonzero(sample >= f * levels.step) for f in (0.8, 1.25))
            growth = 1.3 * math.log2((wide + 1) / (narrow + 1)) if rate < DENSE_RATE else 0
            slope = -max(growth, 1.44 * levels.places.size / levels.bits, 0.1)
        else:
            slope = min((y - last[1]) / (x - last[0]), -1e-3)
        last = x, y
        x = max(x - y / slope, floor)
        if x != floor and (not low < x < high or attempt > 4):
            x = (low + high) / 2
        if high - low < 1e-6:
            break
    return fitting or at(2.0**high)
