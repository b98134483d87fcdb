"""From an export's availability to the periods in which a cell was off.

While a Panel is assembled, availability travels as one more counter, from 0 to 1.
"""

import re
from dataclasses import replace
from datetime import timedelta

import numpy as np

from celltide.core.arrays import Floats
from celltide.core.counters import Counter, Kind
from celltide.core.errors import CelltideError
from celltide.core.events import LONG_PERIOD_OFF_SHARE
from celltide.core.grid import HOUR
from celltide.core.panel import Panel
from celltide.io.parse.names import words
from celltide.io.parse.table import AVAILABILITY


def as_availability(name: str, values: Floats, period: timedelta, is_given: bool) -> Counter:
    """Each period's share, from `values` that are fractions, percentages or lengths of time.

    Unless the column `is_given` by an option, it must show the cells in service much of the time.
    Otherwise it is a counter that the nodes do not support, or it counts spare capacity.
    """
    if re.search(r"\b(unavail\w*|down ?time)\b", words(name)):
        raise CelltideError(f"`available_col` must count the time in service, and not {name!r}")
    shares = values / _whole_period(np.fmax.reduce(values, axis=None), period.total_seconds())
    in_service = np.count_nonzero(shares >= _least_share(period))
    if not is_given and 4 * in_service < np.count_nonzero(~np.isnan(shares)):
        shares[:] = np.nan
    return Counter(AVAILABILITY, shares, Kind.LEVEL)


def _whole_period(highest: float, seconds: float) -> float:
    """What a column whose `highest` value is this gives for a period wholly in service."""
    if not highest > 1:
        return 1.0
    if highest in (seconds, seconds / 60):
        return highest
    return 100.0 if highest <= 101 else max(seconds, highest / 1.02)


def _least_share(period: timedelta) -> float:
    """A day's figure stands although the cell slept at night, but an hour's stands no nap."""
    return 0.9 if period <= HOUR else 1 - LONG_PERIOD_OFF_SHARE


def with_availability_counter(panel: Panel) -> Panel:
    """The inverse of `with_unavailable`."""
    if panel.unavailable is None:
        return panel
    counter = Counter(AVAILABILITY, (~panel.unavailable).astype(np.float32), Kind.LEVEL)
    return replace(panel, counters=(*panel.counters, counter), unavailable=None)


def with_unavailable(panel: Panel) -> Panel:
    """`panel` with the flags `unavailable` in place of its counter of availability."""
    *counters, last = panel.counters
    if last.name != AVAILABILITY:
        return panel
    unavailable = last.values < _least_share(panel.grid.period)
    return replace(panel, counters=tuple(counters), unavailable=unavailable)
