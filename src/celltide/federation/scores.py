"""Scores: how weights do on a site's held-out data. Only ratios of losses leave the site."""

from collections.abc import Sequence

import numpy as np

from celltide.core.arrays import Floats
from celltide.federation.methods import Method
from celltide.federation.sums import Field
from celltide.models.architecture import Params
from celltide.models.history import History

LARGEST_SCORE = 0.25  # no site's score counts for more, unless most are larger
LARGEST_MULTIPLE = 8  # nor for more than this many typical scores
LARGEST_PRIVATE_SCORE = 0.02  # under differential privacy, since the noise grows with the range
SCORES_SHARE = 0.2  # of a run's privacy budget


def relative_losses(
    method: Method, history: History, candidates: list[Params]
) -> tuple[float, ...]:
    """Each candidate's loss over that of the initial weights, less 1. Empty if it cannot tell."""
    start, *others = method.architecture.validate([method.initial, *candidates], history)
    if not (start > 0 and np.isfinite(start)):
        return ()
    return tuple((np.array(others) / start - 1).tolist())


def score_field(count: int) -> Field:
    return Field(count, -1, LARGEST_SCORE, 20_000)


def limited(scores: Sequence[float], field: Field | None = None) -> Floats:
    """`scores` shrunk together into the range of `field`. One that is no number is the worst."""
    field = field or score_field(len(scores))
    finite = np.nan_to_num(scores, nan=1e4, posinf=1e4)
    return finite / max(finite.max() / field.high, finite.min() / field.low, 1)


def mean_scores(reports: Sequence[Sequence[float]], count: int) -> Floats:
    """The mean of the reports that hold `count` finite scores, or nothing if none does.

    Each report is first shrunk until its largest score is within the limit.
    """
    sound = np.array([each for each in reports if len(each) == count]).reshape(-1, count)
    sound = sound[np.isfinite(sound).all(axis=1)]
    if not len(sound):
        return np.zeros(0)
    largest = np.abs(sound).max(axis=1)
    typical = float(np.median(largest))
    limit = max(min(LARGEST_SCORE, LARGEST_MULTIPLE * typical), typical, 1e-9)
    return (sound / np.maximum(largest / limit, 1)[:, None]).mean(axis=0)
