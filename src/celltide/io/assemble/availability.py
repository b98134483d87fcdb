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
from celltide.core.grid import HOUR
from celltide.core.panel import Panel
from celltide.io.parse.names import words
from celltide.io.parse.table import AVAILABILITY


def as_availability(name: str, values: Floats, period: timedelta) -> Counter:
    """Each period's share, from `values` that are fractions, percentages or lengths of time."""
    if re.search(r"\b(unavail\w*|down ?time)\b", words(name)):
        raise CelltideError(f"`available_col` must count the time in service, and not {name!r}")
    highest = np.fmax.reduce(values, axis=None)
    seconds = period.total_seconds()
    if not highest > 0:  # a counter that the nodes do not support
        return Counter(AVAILABILITY, np.full_like(values, np.nan), Kind.LEVEL)
    if highest <= 1:
        whole = 1.0
    elif highest in (seconds, seconds / 60):
        whole = highest
    else:
        whole = 100.0 if highest <= 101 else max(seconds, highest / 1.02)
    return Counter(AVAILABILITY, values / whole, Kind.LEVEL)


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
    # A day's figure stands although the cell slept at night, but an hour's does not stand a nap.
    least_share = 0.9 if panel.grid.period <= HOUR else 0.5
    return replace(panel, counters=tuple(counters), unavailable=last.values < least_share)
