"""The period that a set of times keeps, and the times that keep to none. All in microseconds."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import polars as pl
from numpy.typing import NDArray

from celltide.core.arrays import Flags

MICROSECOND = timedelta(microseconds=1)
SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
USUAL_PERIODS = (DAY, HOUR, 30 * MINUTE, 15 * MINUTE, 10 * MINUTE, 5 * MINUTE, MINUTE)

Stamps = NDArray[np.int64]


@dataclass(frozen=True)
class Cadence:
    """Times belong at `phase` plus a multiple of `period`, and may miss that by `slack`."""

    period: int
    phase: int
    slack: int = 0

    def error(self, stamps: Stamps) -> Stamps:
        half = self.period // 2
        return (stamps - self.phase + half) % self.period - half

    def keeps(self, stamps: Stamps) -> Flags:
        return np.abs(self.error(stamps)) <= self.slack


def stamps_of(times: pl.Series) -> Stamps:
    """Microseconds since 1970, rounded to the second. They are in UTC if `times` has a zone."""
    physical = times.to_physical()
    exact = (physical.fill_null(0) if times.null_count() else physical).to_numpy()
    return (exact + SECOND // 2) // SECOND * SECOND


def commonest(numbers: Stamps) -> int:
    distinct, counts = np.unique(numbers, return_counts=True)
    return int(distinct[counts.argmax()])


def usual_slack(period: int) -> int:
    return min(period // 10, 5 * MINUTE)


def find_cadence(stamps: Stamps) -> Cadence:
    """The longest period that sorted, distinct `stamps` keep, bar jitter and a few odd ones."""
    steps = np.diff(stamps)
    exact = int(np.gcd.reduce(steps))
    usual_step = commonest(steps)
    is_sparse = 3 * exact * len(steps) < 2 * (stamps[-1] - stamps[0])
    if is_sparse and (usual_step != exact or exact <= 5 * MINUTE):
        for period in (*USUAL_PERIODS, usual_step):
            cadence = _if_kept(period, stamps) if period > exact else None
            if cadence:
                return cadence
    return Cadence(exact, int(stamps[0]))


def stated_cadence(period: int, stamps: Stamps) -> Cadence:
    """A period that the files state. Each node's own seconds go to the nearest step."""
    shared = Cadence(
        period, commonest((stamps + MINUTE // 2) // MINUTE * MINUTE % period), usual_slack(period)
    )
    is_off_the_clock = not Cadence(period, 0, shared.slack).keeps(stamps).any()
    phase = shared.phase if is_off_the_clock and shared.keeps(stamps).all() else 0
    return Cadence(period, phase, slack=period)


def _if_kept(period: int, stamps: Stamps) -> Cadence | None:
    """`period`, on the clock's own marks or else where most stamps are, if nearly all keep it."""
    cadence = Cadence(period, 0, usual_slack(period))
    if 2 * cadence.keeps(stamps).sum() <= len(stamps):
        cadence = Cadence(period, commonest(stamps % period), cadence.slack)
    kept = stamps[cadence.keeps(stamps)]
    slots = np.unique(kept - cadence.error(kept))
    odd_ones_allowed = max(len(stamps) // 50, 1) if len(stamps) >= 12 else 0
    if len(stamps) - len(kept) > odd_ones_allowed or len(slots) <= 2:
        return None
    longest = int(np.gcd.reduce(np.diff(slots)))
    if longest > period:
        return Cadence(longest, int(slots[0]), cadence.slack)
    return cadence if period in USUAL_PERIODS or len(slots) == len(kept) else None
