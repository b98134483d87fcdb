"""A quantised update as bytes: its step, and each value's signed whole number of steps or level."""

import math
from dataclasses import dataclass

import numpy as np

from celltide.codecs.entropy import Coding, Reader, Writer, choose_coding
from celltide.core.arrays import Floats, Ints
from celltide.core.errors import DamagedMessageError

DENSE_RATE = 2.0
"""From this many bits a parameter, most levels are not zero and gaps are not worth coding."""

SCALE_BITS = 32
_CODER_BITS = 40  # the coder's first state, the rounding to whole bytes, and the flag for dense
_HIGH_HALF_OF_INFINITY = 0x7F80  # a float32 from here up is infinite, NaN or negative


@dataclass(frozen=True)
class Levels:
    """The `places` whose level at `step` is not zero, their magnitudes, and how to send them."""

    step: float
    places: Ints
    magnitudes: Ints
    dense: bool
    codings: tuple[Coding, ...]
    bits: float


def code_levels(
    step: float, places: Ints, magnitudes: Ints, size: int, *, dense: bool, adaptive: bool = True
) -> Levels:
    """Prepare to send every magnitude (`dense`), or the gaps and the magnitudes of `places`."""
    if dense:
        plus_one = np.ones(size, np.int32)  # the entropy code has no zero
        plus_one[places] = magnitudes + 1
        sequences: list[Ints] = [plus_one]
    else:
        gaps = places + 1
        gaps[1:] -= places[:-1] + 1
        sequences = [gaps, magnitudes]
    codings = tuple(choose_coding(sequence, adaptive) for sequence in sequences)
    sign_bits = places.size
    count_bits = math.log2(size + 2)
    bits = sum(coding.bits for coding in codings) + sign_bits + count_bits + _CODER_BITS
    return Levels(step, places, magnitudes, dense, codings, bits)


def write_levels(writer: Writer, levels: Levels, values: Floats) -> None:
    """Write `levels`, with the signs of the `values` that they stand for."""
    # A count of more places than there are values says that the levels are dense.
    count = values.size + 1 if levels.dense else levels.places.size
    writer.uniform([count], values.size + 2)
    for coding in levels.codings:
        writer.integers(coding)
    writer.uniform(values[levels.places] < 0, 2)


def read_levels(reader: Reader, size: int) -> tuple[Ints, Ints, Ints]:
    """The places, magnitudes and signs of the levels that are not zero, among `size`."""
    count = int(reader.uniform(1, size + 2)[0])
    if count > size:
        plus_one = reader.integers(size)
        places = np.flatnonzero(plus_one > 1)
        magnitudes = plus_one[places] - 1
    else:
        places = reader.integers(count).cumsum() - 1
        if count and places[-1] >= size:
            raise DamagedMessageError(f"The payload has a value beyond the {size} expected.")
        magnitudes = reader.integers(count)
    negative = reader.uniform(places.size, 2)
    return places, magnitudes, 1 - 2 * negative


def write_scale(writer: Writer, scale: float) -> None:
    """One float32, in two halves, since the coder's integers have 24 bits."""
    writer.uniform(np.array([scale], "<f4").view("<u2"), 2**16)


def read_scale(reader: Reader) -> float:
    halves = reader.uniform(2, 2**16)
    if halves[1] >= _HIGH_HALF_OF_INFINITY:
        raise DamagedMessageError("The payload's scale is negative or not finite.")
    return float(halves.astype("<u2").view("<f4")[0])
