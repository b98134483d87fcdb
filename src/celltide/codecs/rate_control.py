"""The search for the quantiser's step at which an update just fills its budget of bits.

Steps are shares of the update's largest magnitude. The search works on logarithms to base 2, since
log(bits) is nearly linear in log(step).
"""

import math
from collections.abc import Callable

import numpy as np

from celltide.codecs.base import Vector
from celltide.codecs.levels import DENSE_RATE, Levels

FINEST_STEP = 2.0**-22
_FULL_ENOUGH = 0.97  # of the budget
_AIM = 0.985
_SAMPLE_SIZE = 3000
_SECANT_ATTEMPTS = 5  # before bisection takes over
_MOST_ATTEMPTS = 40


def fill_budget(
    quantise: Callable[[float], Levels], cutoffs: Vector, budget: float, value_bits: float = 0
) -> Levels:
    """The levels at a step that uses 97-100% of `budget`, or else at the finest step found to fit.

    `quantise(step)` gives the levels. `cutoffs` holds for each value the largest step at which its
    level is not zero. `value_bits` is the cost of such a level beyond its place and sign.
    """
    rate = budget / cutoffs.size
    stride = cutoffs.size // _SAMPLE_SIZE | 1  # odd, so that it does not follow a matrix's column
    sample = np.sort(cutoffs[::stride])
    too_fine = math.log2(FINEST_STEP)
    too_coarse = math.log2(max(float(cutoffs.max()), FINEST_STEP)) + 0.01  # here nothing is sent
    log_step = min(math.log2(_first_step(sample, rate, value_bits)), too_coarse)
    # The finest step is worth a try until some step has been too fine.
    lowest = too_fine
    fitting = None
    previous = None
    for attempt in range(_MOST_ATTEMPTS):
        levels = quantise(2.0**log_step)
        if levels.bits > budget:
            too_fine = log_step
            lowest = -math.inf
        elif levels.bits >= _FULL_ENOUGH * budget or log_step <= lowest:
            return levels
        else:
            too_coarse = log_step
            fitting = levels
        if too_coarse - too_fine < 1e-6:
            break

        excess = math.log2(levels.bits / (_AIM * budget))
        if previous is None:
            slope = _first_slope(sample, levels, rate)
        else:
            previous_log_step, previous_excess = previous
            slope = min((excess - previous_excess) / (log_step - previous_log_step), -1e-3)
        previous = (log_step, excess)
        log_step = max(log_step - excess / slope, lowest)
        secant_failed = attempt >= _SECANT_ATTEMPTS or not too_fine < log_step < too_coarse
        if secant_failed and log_step != lowest:
            log_step = (too_fine + too_coarse) / 2
    return fitting or quantise(2.0**too_coarse)


def _first_step(sample: Vector, rate: float, value_bits: float) -> float:
    """A guess, from what a level that is not zero usually costs at this rate."""
    bits_each = max(3.5 - 1.1 * math.log2(rate), 3.0) + value_bits
    share_sent = min(rate / bits_each, 0.6)
    step = float(sample[-1 - int(share_sent * sample.size)])
    # Once most values are sent, each further bit halves the step.
    halvings = max(rate - value_bits - 2, 0)
    return max(step * 2.0**-halvings, FINEST_STEP)


def _first_slope(sample: Vector, levels: Levels, rate: float) -> float:
    """A guess at d log(bits) / d log(step): a finer step sends more levels, and longer ones."""
    from_more_levels = 0.0
    if rate < DENSE_RATE:
        at_finer = np.count_nonzero(sample >= 0.8 * levels.step)
        at_coarser = np.count_nonzero(sample >= 1.25 * levels.step)
        from_more_levels = 1.3 * math.log2((at_finer + 1) / (at_coarser + 1))
    from_longer_levels = 1.44 * levels.places.size / levels.bits  # a bit each for an octave
    return -max(from_more_levels, from_longer_levels, 0.1)
