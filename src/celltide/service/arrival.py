"""The newest period arrives in pieces, and cells whose piece is on its way would seem silent."""

import time
from datetime import timedelta

import numpy as np

from celltide.core.panel import Panel

ENOUGH = 0.95  # of the values of the period before. In a large network some cell always stops


class Arrival:
    """Holds new traffic back until its last period is complete, and for at most `wait`."""

    def __init__(self, wait: timedelta) -> None:
        self._wait = wait.total_seconds()
        self._taken: Panel | None = None
        self._deadline: float | None = None

    def taken(self, latest: Panel) -> Panel:
        """`latest`, or the traffic that was taken before it."""
        if self._taken is not None and _is_arriving(latest, self._taken):
            self._deadline = self._deadline or time.monotonic() + self._wait
            if time.monotonic() < self._deadline:
                return self._taken
        self._taken, self._deadline = latest, None
        return latest


def _is_arriving(latest: Panel, before: Panel) -> bool:
    if latest.periods < 2 or _last_time(latest) <= _last_time(before):
        return False
    expected = max(_values_at(before, -1), _values_at(latest, -2))
    return _values_at(latest, -1) < ENOUGH * expected


def _last_time(panel: Panel) -> float:
    return float(panel.grid.times([panel.periods - 1])[0].timestamp())


def _values_at(panel: Panel, position: int) -> int:
    return sum(int((~np.isnan(each.values[:, position])).sum()) for each in panel.counters)
