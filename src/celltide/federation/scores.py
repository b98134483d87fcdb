"""Scores: how weights do on a site's held-out data. Only ratios of losses leave the site."""

from collections.abc import Sequence

import numpy as np

from celltide.core.arrays import Floats
from celltide.federation.methods import Method
from celltide.models.architecture import Params
from celltide.models.history import History

LARGEST_SCORE = 0.25  # no site's score counts for more, unless most are larger
LARGEST_MULTIPLE = 8  # nor for more than this many typical scores


def relative_losses(
    method: Method, history: History, candidates: list[Params]
) -> tuple[float, ...]:
    """Each candidate's loss over that of the initial weights, less 1. Empty if it cannot tell."""
    start, *others = method.architecture.validate([method.initial, *candidates], history)
    return tuple((np.array(others) / start - 1).tolist()) if start > 0 else ()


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
