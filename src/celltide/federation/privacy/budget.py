"""Differential privacy: the accountant, the noise, and the budget that a site keeps on disk.

Budgets are counted in rho, of zero-concentrated privacy (Bun and Steinke, 2016), which simply adds
up over sums and runs. OpenDP converts it to epsilon and draws the noise.
"""

from functools import cache
from math import sqrt
from pathlib import Path
from typing import Any

import numpy as np

from celltide.core.arrays import Ints
from celltide.core.stored import read_stored, write_stored

DELTA = 1e-5
# With at least this deviation at each site, the sum of the sites' discrete Gaussians is one itself
# to within 1e-60 (Kairouz, Liu and Steinke, 2021).
LEAST_DEVIATION = 4.0
FORMAT = 1


@cache
def _opendp() -> Any:
    import opendp.prelude as dp

    dp.enable_features("contrib")
    return dp


def _gaussian(deviation: float) -> Any:
    dp = _opendp()
    integers = dp.vector_domain(dp.atom_domain(T="i64"))
    return dp.m.make_gaussian(integers, dp.l2_distance(T=float), deviation)


def deviation_for(sensitivity: float, rho: float) -> float:
    """Of the noise with which a sum of this L2 `sensitivity` spends `rho`."""
    return sensitivity / sqrt(2 * rho)


def epsilon_of(rho: float) -> float:
    """The epsilon, at `DELTA`, of having spent `rho`."""
    if not rho:
        return 0.0
    mechanism = _opendp().c.make_zCDP_to_approxDP(_gaussian(deviation_for(1, rho)))
    return float(mechanism.map(1.0).epsilon(DELTA))


@cache
def rho_of(epsilon: float) -> float:
    """The most that may be spent within `epsilon`."""
    low, high = 0.0, epsilon
    while high - low > 1e-6 * high:
        middle = (low + high) / 2
        if epsilon_of(middle) <= epsilon:
            low = middle
        else:
            high = middle
    return low


def with_noise(numbers: Ints, deviation: float) -> Ints:
    """Add discrete Gaussian noise, which OpenDP draws exactly and from a secure source."""
    return np.array(_gaussian(deviation)(numbers.tolist()), np.int64)


def spent_so_far(path: Path | None) -> float:
    """The rho in a budget file. A damaged file is an error, and never a fresh budget."""
    return float(read_stored(path, FORMAT).facts["rho"]) if path and path.exists() else 0.0


def record_spending(path: Path, rho: float) -> None:
    write_stored(path, FORMAT, {"rho": spent_so_far(path) + rho}, {})
