"""The period that a set of times keeps, and the times that keep to none. All in microseconds."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
_USUAL = (DAY, HOUR, 30 * MINUTE, 15 * MINUTE, 10 * MINUTE, 5 * MINUTE, MINUTE)
# A few early times only make the grid longer, but a few late ones make every cell look stale.
_FAR_BEFORE, _FAR_AFTER = 180 * DAY, 27 * DAY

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

    def keeps(self, stamps: Stamps) -> NDArray[np.bool_]:
        return np.abs(self.error(stamps)) <= self.slack


def main_span(stamps: Stamps, counts: Stamps) -> tuple[int, int]:
    """The first and last of sorted `stamps`, without a few rows that lie far from all others."""
    gaps = np.diff(stamps)
    first, last = 0, len(stamps) - 1
    total = np.cumsum(counts)

    def stray(times: int, rows: int, gap: int) -> bool:
        isolated = times <= max(3, len(stamps) // 100) and rows <= total[-1] / 4
        return bool(isolated or (gap > 365 * DAY and rows <= total[-1] / 20))

    for at in np.flatnonzero(gaps > _FAR_AFTER).tolist():
        if gaps[at] > _FAR_BEFORE and stray(at + 1, total[at], gaps[at]):
            first = at + 1
        elif at < last and stray(len(gaps) - at, total[-1] - total[at], gaps[at]):
            last = at
    if first > last or (len(gaps) and np.median(gaps) > _FAR_AFTER / 2):
        first, last = 0, len(stamps) - 1
    return int(stamps[first]), int(stamps[last])


def _commonest(numbers: Stamps) -> int:
    distinct, counts = np.unique(numbers, return_counts=True)
    return int(distinct[counts.argmax()])


def keeping(period: int, stamps: Stamps) -> Cadence:
    """`period` on the clock's own marks if most `stamps` are near them, else where most are."""
    slack = min(period // 10, 5 * MINUTE)
    on_the_clock = Cadence(period, 0, slack)
    if 2 * on_the_clock.keeps(stamps).sum() > len(stamps):
        return on_the_clock
    return Cadence(period, _commonest(stamps % period), slack)


def find_cadence(stamps: Stamps) -> Cadence:
    """The longest period that sorted, distinct `stamps` keep, bar jitter and a few odd ones."""
    steps = np.diff(stamps)
    exact = int(np.gcd.reduce(steps))
    usual, sparse = _commonest(steps), 3 * exact * len(steps) < 2 * (stamps[-1] - stamps[0])
    if sparse and (usual != exact or exact <= 5 * MINUTE):
        odd = max(len(stamps) // 50, len(stamps) >= 12)
        for period in (p for p in (*_USUAL, usual) if p > exact):
            cadence = keeping(period, stamps)
            kept = stamps[cadence.keeps(stamps)]
            slots = np.unique(kept - cadence.error(kept))
            if len(stamps) - len(kept) <= odd and len(slots) > 2:
                if (longest := int(np.gcd.reduce(np.diff(slots)))) > period:
                    return Cadence(longest, int(slots[0]), cadence.slack)
                if period in _USUAL or len(slots) == len(kept):
                    return cadence
    return Cadence(exact, int(stamps[0]))
