"""What a series usually carried at some times, against which an event or a change is measured."""

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.core.gaps import zero_of
from celltide.models.history import History

USUAL_DAYS = 14
OTHER_KIND_WEIGHT = 0.01  # a day of the other kind counts only where there is none of the same


def ratio_to_usual(history: History, rows: Ints, first: int, observed: Floats) -> Floats:
    """For each of `rows`: the load `observed` from position `first` on, over its usual load.

    The usual load is the mean at the same times of day, on days of the same kind before `first`.
    The ratio is NaN where nothing can be compared.
    """
    per_day = max(round(history.per_day), 1)
    length = USUAL_DAYS * per_day
    before = history.window(rows, np.full(len(rows), first), length)
    zero = zero_of(before)
    by_day = (before - zero).reshape(len(rows), USUAL_DAYS, per_day)
    seen = ~np.isnan(by_day)

    rested = history.on_rest_day(np.arange(first - length, first) + 0.5).reshape(
        USUAL_DAYS, per_day
    )
    profiles = []
    for resting in (False, True):
        weights = np.where(rested == resting, 1, OTHER_KIND_WEIGHT) * seen
        with np.errstate(invalid="ignore"):
            profiles.append(np.nansum(weights * by_day, axis=1) / weights.sum(axis=1))
    since = np.arange(observed.shape[1])
    rests = history.on_rest_day(first + since + 0.5)
    usual = np.stack(profiles, axis=1)[:, rests.astype(int), since % per_day]

    both = ~np.isnan(usual + observed)
    usual_total = np.sum(usual, axis=1, where=both)
    observed_total = np.sum(np.maximum(observed - zero, 0), axis=1, where=both)
    return observed_total / np.where(usual_total > 0, usual_total, np.nan)
