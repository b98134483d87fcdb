"""From an export's availability to the periods in which a cell was off."""

from datetime import timedelta

import numpy as np

from celltide.core.arrays import Floats
from celltide.core.grid import HOUR


def as_share(availability: Floats, period: timedelta) -> Floats:
    """`availability` from 0 to 1, whether it came so, in percent or in seconds."""
    highest = np.fmax.reduce(availability, axis=None)
    if highest > 101:
        return availability / period.total_seconds()
    return availability / 100 if highest > 1 else availability


def least_share(period: timedelta) -> float:
    """A cell that was available for less of a period counts as off in it.

    A day's figure stands although the cell slept at night, and an hour's does not stand a nap.
    """
    return 0.9 if period <= HOUR else 0.5
