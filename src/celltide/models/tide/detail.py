"""What the means over slots hide, where periods are shorter than an hour."""

from typing import NamedTuple

import numpy as np

from celltide.core.arrays import Floats
from celltide.models.tide.days import smoothed
from celltide.models.tide.past import RECENT_DAYS, Past
from celltide.models.tide.targets import Targets


class Detail(NamedTuple):
    last_period: Floats  # how far it stands from the last slot's mean, beyond the usual slope
    last_half_slot: Floats  # the same of that slot's second half
    pattern: Floats  # what the target's place within its slot usually adds
    noise: Floats  # the size of the changes from period to period around the target
    repeats: Floats  # how well the pattern of odd days agrees with that of even days


def within_slots(past: Past, at: Targets) -> Detail:
    rows = len(at.leads)
    if at.periods_in_slot <= 1:
        return Detail(*np.zeros((5, rows, 1), np.float32))

    # A period's bend is how far it stands from the mean of its two neighbours.
    per_day = round(at.periods_in_slot * at.slots)
    raw = past.days.raw[:, -RECENT_DAYS * per_day :]
    bend = np.zeros_like(raw)
    bend[:, 1:-1] = raw[:, 1:-1] - (raw[:, :-2] + raw[:, 2:]) / 2
    bend = bend.reshape(rows, RECENT_DAYS, per_day)
    seen = ~np.isnan(bend)
    bend = np.where(seen, bend, 0)

    count = seen.sum(axis=1, dtype=np.float32) + 1
    pattern = bend.sum(axis=1) / count
    noise = smoothed(np.abs(bend).sum(axis=1) / count, 1.0)
    odd, even = bend[:, ::2].sum(axis=1), bend[:, 1::2].sum(axis=1)
    repeats = 2 * (odd * even).sum(axis=1) / ((odd**2 + even**2).sum(axis=1) + 1e-9)

    time_of_day = at.leads % per_day
    return Detail(
        last_period=_latest(past, at, 1),
        last_half_slot=_latest(past, at, max(round(at.periods_in_slot) // 2, 1)),
        pattern=pattern[at.rows, time_of_day],
        noise=noise[at.rows, time_of_day],
        repeats=repeats[:, None],
    )


def _latest(past: Past, at: Targets, periods: int) -> Floats:
    """The mean of the last `periods`, less the last slot's and what the usual day adds since."""
    next_slot = past.days.slot[:, None]
    before = past.usual[at.rows, (next_slot - 2) % at.slots]
    after = past.usual[at.rows, next_slot % at.slots]
    usual_rise = (after - before) / 4 * (1 - periods / round(at.periods_in_slot))
    latest = np.nanmean(past.days.raw[:, -periods:], axis=1, keepdims=True)
    return latest - past.recent.load[:, -1:] - usual_rise
