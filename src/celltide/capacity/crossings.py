"""When each cell's weekly load first passes its capacity, from whole paths of that load.

A path is a normal score for each week, which the outlook's quantiles turn into a load. Part of the
score is that week's own noise. The rest is a random walk, so a path that runs high stays high.
"""

import numpy as np
from scipy.special import ndtri

from celltide.capacity.outlook import Outlook
from celltide.core.arrays import Floats, Ints
from celltide.core.threads import parallel_map
from celltide.models.tide.network import KNOTS

PATHS = 400
NOISE_SHARE = 0.95  # of the first week's spread. Set so that chances hold on generated networks
BATCH_CELLS = 64
_SCORES = ndtri(KNOTS).astype(np.float32)


def crossing_chances(outlook: Outlook, capacity: Floats) -> Floats:
    """`chance[cell, week]` that the load has passed `capacity` in that week or an earlier one.

    It is NaN for a cell without a capacity or an outlook.
    """
    cells, weeks, _ = outlook.knots.shape
    noise, walk = _paths(weeks)
    chances = np.full((cells, weeks), np.nan, np.float32)

    def simulate(rows: Ints) -> None:
        knots = outlook.knots[rows]
        noisy = _noise_shares(knots)[:, None]
        scores = noisy * noise + np.sqrt(1 - noisy**2) * walk
        passed = scores > _score_of(capacity[rows], knots)[:, None]
        chances[rows] = np.logical_or.accumulate(passed, axis=2).mean(axis=1)

    judged = np.flatnonzero(~np.isnan(capacity + outlook.median[:, 0]))
    parallel_map(
        simulate, [judged[i : i + BATCH_CELLS] for i in range(0, len(judged), BATCH_CELLS)]
    )
    return chances


def first_week(chances: Floats, chance: float) -> Ints:
    """The week by which each cell has that `chance` of having passed its capacity, or -1."""
    reached = chances >= chance
    return np.where(reached.any(axis=1), reached.argmax(axis=1), -1)


def _paths(weeks: int) -> tuple[Floats, Floats]:
    """Scores of noise and of random walks, `[path, week]`. All cells and runs use the same."""
    draws = np.random.default_rng(0).standard_normal((weeks, 2, PATHS // 2), np.float32)
    noise, steps = np.concatenate([draws, -draws], axis=2).transpose(1, 2, 0)
    walk = np.cumsum(steps, axis=1)
    return noise / noise.std(axis=0), walk / walk.std(axis=0)


def _noise_shares(knots: Floats) -> Floats:
    """How much of each week's spread is passing noise. Spreads are relative to the load."""
    low, high = knots[..., 4], knots[..., -5]
    with np.errstate(invalid="ignore", divide="ignore"):
        spread = np.where(low[:, :1] > 0, (high - low) / (high + low), high - low)
        share = np.nan_to_num(spread[:, :1] / spread, nan=1)
    return NOISE_SHARE * np.clip(share, 0, 1)


def _score_of(capacity: Floats, knots: Floats) -> Floats:
    """The normal score of each cell's capacity in each week. Tails go on in a straight line."""
    limit = capacity[:, None, None].astype(knots.dtype)
    left = np.clip((knots <= limit).sum(axis=2, keepdims=True) - 1, 0, len(KNOTS) - 2)
    below, above = (np.take_along_axis(knots, left + step, axis=2) for step in (0, 1))
    with np.errstate(invalid="ignore", divide="ignore"):
        share = np.where(above > below, (limit - below) / (above - below), np.inf)
    share = np.where((above == below) & (limit < below), -np.inf, share)
    return (_SCORES[left] + share * np.diff(_SCORES)[left])[..., 0]
