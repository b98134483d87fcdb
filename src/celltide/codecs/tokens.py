"""Positive integers as tokens and raw bits, and the fixed tables of token probabilities.

A token holds an integer's length and its three leading bits: 1 to 7 have a token each, then come
8-9, 10-11, 12-13, 14-15, 16-19 and so on. The bits that remain are sent raw.

The tables are part of the format. They are built by +, * and / alone, which IEEE 754 fixes to the
bit, so all machines agree on them.
"""

from typing import NamedTuple

import numpy as np

from celltide.core.arrays import Floats, Ints

LARGEST_EXACT = 7  # the largest integer that needs no raw bits
FIRST_VALUE = np.array(
    [
        *range(1, LARGEST_EXACT + 1),
        *(leading << raw_bits for raw_bits in range(1, 22) for leading in range(4, 8)),
        2**24,
    ]
)
"""The smallest integer of each token, and one past the largest of the last."""
VALUES_PER_TOKEN = np.diff(FIRST_VALUE)


def tokens_of(values: Ints) -> Ints:
    # From 4 up, a token is the float32's exponent and two leading mantissa bits, less an offset.
    from_float = (values.astype(np.float32).view(np.int32) >> 21) - 513
    return np.maximum(from_float, np.minimum(values - 1, 3))


class Shape(NamedTuple):
    """A distribution whose chance of passing x is (1 + (x + bend·x²) / power) ** -power."""

    power: int  # a power of two. The higher, the thinner the tail
    bend: float  # 0 is near an exponential, and more is nearer a Gaussian
    first_width: float  # of the bin of the integer 1, where the others have a width of 1


SHAPES = (
    # For the gaps between levels that are not zero.
    Shape(1, 0.0, 1.0),
    Shape(2, 0.0, 1.0),
    Shape(8, 0.0, 1.0),
    # For magnitudes, whose zero has no sign and so is only about half as wide.
    Shape(4, 0.2, 0.57),
    Shape(32, 0.7, 0.57),
)
SCALES = 32  # in a ladder: one shape at scales an octave apart, from 2**-10
LADDER_OFFSETS = (1.0, 1.4142)  # each shape has two ladders, half an octave apart
LADDERS = len(SHAPES) * len(LADDER_OFFSETS)


def _ladder(shape: Shape, offset: float) -> Floats:
    """Probabilities of shape (scales, tokens)."""
    edges = np.maximum(FIRST_VALUE - 2 + shape.first_width, 0)
    x = edges / np.ldexp(offset, np.arange(SCALES) - 10)[:, None]
    survival = 1 / (1 + (x + shape.bend * x * x) / shape.power)
    for _ in range(shape.power.bit_length() - 1):  # by squaring, since `**` is not fixed to the bit
        survival = survival * survival
    return survival[:, :-1] - survival[:, 1:]


def _elias_gamma() -> Floats:
    """The probabilities under which an integer of n bits costs 2n - 1, as in Elias's code."""
    bit_lengths = np.frexp(FIRST_VALUE[:-1])[1]
    return np.ldexp(VALUES_PER_TOKEN.astype(np.float64), 1 - 2 * bit_lengths)


_ladders = [_ladder(shape, offset) for shape in SHAPES for offset in LADDER_OFFSETS]
TABLES = np.vstack([*_ladders, _elias_gamma()]) + 2.0**-22  # so that no token is impossible
"""`TABLES[ladder * SCALES + scale, token]`, and last Elias's gamma code."""
GAMMA_TABLE = len(TABLES) - 1

COST_PER_BIT = 64
_bits = np.log2(VALUES_PER_TOKEN) - np.log2(TABLES)
COSTS = np.ascontiguousarray(np.round(COST_PER_BIT * _bits).T)
"""`COSTS[token, table]` in whole 64ths of a bit, so that sums are exact in any order."""
