"""When cells were off: asleep, locked or down. Their demand in that time was not observed.

Availability and events say so outright. Elsewhere it is inferred from a zero or a blank at a time
of day at which the cell has carried traffic. Only earlier days count as evidence, so a period's
flag never depends on anything later, and zeros add no evidence, so a cell that has slept at one
hour for weeks is still known to be asleep.
"""

import numpy as np

from celltide.core.arrays import Flags, Floats, Ints
from celltide.core.grid import DAY
from celltide.core.panel import Panel

IDLE_SHARE = 0.01  # of a cell's mean load: from under this, it may fall to zero by itself
IDLE_STEPS = 3  # and so it may from this many steps of its counter, such as three users
OFTEN_IDLE = 0.05  # a cell with this share of its loads under `IDLE_SHARE` may fall to zero ...
BUSY_SHARE = 0.2  # ... from as much as this share of its mean
STEADY_DAYS = 10  # with traffic and no zero show that a cell is not idle at that time of day
LOW_DEVIATIONS = 1.5  # how far under its usual value a low load lies, in logs
BLOCK = 1 << 21  # values looked at in one go


def off_periods(panel: Panel, counter: str | None = None, *, cautious: bool = False) -> Flags:
    """`off[cell, position]`: where each cell of `panel` was off.

    Args:
        panel: The traffic, with any availability and events.
        counter: The counter whose zeros and blanks are judged. By default the first.
        cautious: Also count the zeros of a cell that is often nearly idle, or that is empty on the
            same days of every week. Set it where a missed outage costs more than a false one.

    Example:
        demand = np.where(off_periods(panel), np.nan, panel.values)
    """
    values = panel.values if counter is None else panel.counters[panel.names.index(counter)].values
    per_day = max(round(DAY / panel.grid.period), 1)
    off = np.zeros(values.shape, bool)
    block = max(BLOCK // panel.periods, 1)
    for first in range(0, len(values), block):
        rows = slice(first, first + block)
        cells, positions = _inferred(values[rows], per_day, cautious)
        off[first + cells, positions] = True
    known = panel.known_off()
    return off if known is None else off | known


def _inferred(values: Floats, per_day: int, cautious: bool) -> tuple[Ints, Ints]:
    """The cells and positions of the zeros and blanks that idleness does not explain."""
    periods = values.shape[1]
    cells, positions = np.divmod(np.flatnonzero(~(np.abs(values) > 0)), periods)
    suspect = np.zeros((len(values), per_day), bool)
    suspect[cells, positions % per_day] = True

    # From here on a row is one cell at one time of day, and a column is a day.
    cells, slots = np.nonzero(suspect)
    positions = slots[:, None] + np.arange(0, periods, per_day)
    daily = values[cells[:, None], np.minimum(positions, periods - 1)]
    carried_before = _total_before(daily > 0) > 0
    off = np.isnan(daily) & carried_before

    zeros = (daily == 0) & carried_before
    rows = np.flatnonzero(zeros.any(axis=1))
    if len(rows):
        with_zeros, place = np.unique(cells[rows], return_inverse=True)
        by_day = _by_day(values[with_zeros], per_day)
        low = _low_load(daily[rows], 0 if cautious else LOW_DEVIATIONS)
        unexplained = zeros[rows] & (low > IDLE_STEPS * _counter_step(by_day)[place])
        if not cautious:
            unexplained &= (low > _idle_load(by_day)[place]) | _began_without_zeros(daily[rows])
            unexplained &= ~_closed_every_week(daily[rows])
        off[rows] |= unexplained

    rows, days = np.nonzero(off & (positions < periods))
    return cells[rows], positions[rows, days]


def _total_before(daily: np.ndarray) -> Floats:
    """For each day, the sum over the days before it."""
    total = np.zeros(daily.shape)
    np.cumsum(daily[:, :-1], axis=1, out=total[:, 1:])
    return total


def _low_load(daily: Floats, deviations: float) -> Floats:
    """For each day, the load so many `deviations` under the positive ones of earlier days."""
    carried = daily > 0
    logs = np.log(np.where(carried, daily, 1), dtype=np.float64)
    count = np.maximum(_total_before(carried), 1)
    mean = _total_before(logs) / count
    # The added 1 keeps the spread wide until a few days have been seen.
    variance = (_total_before(logs**2) + 1) / count - mean**2
    return np.exp(mean - deviations * np.sqrt(variance))


def _began_without_zeros(daily: Floats) -> Flags:
    """Days before which `STEADY_DAYS` had traffic ahead of the first zero."""
    ahead_of_zeros = ~np.logical_or.accumulate(daily == 0, axis=1)
    return _total_before((daily > 0) & ahead_of_zeros) >= STEADY_DAYS


def _by_day(values: Floats, per_day: int) -> Floats:
    """`values[cell, day, time of day]`."""
    padded = np.pad(values, ((0, 0), (0, -values.shape[1] % per_day)), constant_values=np.nan)
    return padded.reshape(len(values), -1, per_day)


def _idle_load(by_day: Floats) -> Floats:
    """For each cell and day, the load from which a fall to zero needs no explanation."""
    carried = by_day > 0
    count = np.maximum(_total_before(carried.sum(axis=2)), 1)
    mean = _total_before(by_day.sum(axis=2, where=carried)) / count
    nearly_idle = carried & (by_day < IDLE_SHARE * mean[..., None])
    often_idle = _total_before(nearly_idle.sum(axis=2)) > OFTEN_IDLE * count
    return np.where(often_idle, BUSY_SHARE, IDLE_SHARE) * mean


def _counter_step(by_day: Floats) -> Floats:
    """The smallest change before each day: 1 for users, 0.01 for a counter rounded to that.

    It is infinite for data with negative values, such as z-scores, where zero is just a load.
    """
    loads = np.where(by_day > 0, by_day, np.nan).reshape(len(by_day), -1)
    changes = np.abs(np.diff(loads, axis=1, prepend=np.nan)).reshape(by_day.shape)
    smallest = changes.min(axis=2, where=changes > 0, initial=1)
    step = np.ones_like(smallest)
    step[:, 1:] = np.minimum.accumulate(smallest, axis=1)[:, :-1]
    signed = _total_before((by_day < 0).sum(axis=2)) > 0
    return np.where(signed, np.inf, step)


def _closed_every_week(daily: Floats) -> Flags:
    """Days on whose weekday the load has always been zero, though not on most days of the week.

    That is the cell of an office at the weekend.
    """
    rows, days = daily.shape
    weeks = np.pad(daily, ((0, 0), (0, -days % 7)), constant_values=np.nan).reshape(rows, -1, 7)

    def in_an_earlier_week(flags: Flags) -> Flags:
        return (np.cumsum(flags, axis=1) > flags).reshape(rows, -1)[:, :days]

    carried = _total_before(daily > 0)
    in_last_week = carried.copy()
    in_last_week[:, 7:] -= carried[:, :-7]
    return in_an_earlier_week(weeks == 0) & ~in_an_earlier_week(weeks > 0) & (in_last_week >= 4)
