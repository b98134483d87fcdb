"""Outages, silent cells and missing data: runs of periods in which a cell carried nothing.

The evidence for a run is how unlikely it is, hour by hour, given how often the cell has been down
at that time of day. So a cell that sleeps every night, or an office at the weekend, is not listed.
"""

import numpy as np
import polars as pl

from celltide.alerts.days import Days
from celltide.alerts.findings import AlertKind, findings
from celltide.alerts.loads import Loads
from celltide.core.arrays import Flags, Floats, Ints

_ENOUGH_EVIDENCE = 6.5  # in nats: three hours at `_BY_CHANCE`, or one period at `_NEVER`
_BY_CHANCE = 0.05  # that a cell reads zero or blank for an hour, with nothing wrong
_NEVER = 1e-4  # the same for being unavailable, or for a zero in a busy cell that has had none
_HABIT = 1 / 3  # a cell that is down this often at some time of day is expected to be
_BUSY = np.log(0.1)  # a usual load of at least this share of the cell's mean is far from zero
_MOST_HOURS = 3  # that one long period counts for


def downtime(loads: Loads, mean_logs: Floats, days: Days, knows_availability: bool) -> pl.DataFrame:
    """The findings among runs that reach the listed periods. A run may have begun before them."""
    cell_count = len(loads.values)
    down = loads.down.reshape(cell_count, -1)
    rows = np.flatnonzero(down[:, days.first_listed :].any(axis=1))
    down = down[rows]
    # Planned sleep in the middle of an outage does not end it.
    unbroken = down | ~loads.should_run.reshape(cell_count, -1)[rows]
    places, first, end = _runs_reaching(down, unbroken, days.first_listed)

    def flat(array: np.ndarray) -> np.ndarray:
        return array[rows].reshape(len(rows), days.count * days.slots)

    def sums(by_period: np.ndarray) -> Floats:
        totals = np.pad(by_period.cumsum(axis=1), ((0, 0), (1, 0)))
        return totals[places, end] - totals[places, first]

    # What is being judged must not pass for a habit, however long it has lasted.
    judged_from = np.full(len(rows), days.past * days.slots)
    np.minimum.at(judged_from, places, first)
    earlier = flat(loads.should_run) & (np.arange(down.shape[1]) < judged_from[:, None])
    habit = _habit(down & earlier, earlier, days)

    zero, unavailable, blank = flat(loads.zero), flat(loads.unavailable), flat(loads.blank)
    never_zero = ~(zero & earlier).any(axis=1, keepdims=True)
    is_busy = np.tile(mean_logs[rows, 0] > _BUSY, days.count)
    is_plain = unavailable | (zero & never_zero & is_busy)
    chance = np.maximum(habit, np.where(is_plain, _NEVER, _BY_CHANCE))
    surprise = np.where(down & (habit < _HABIT), -np.log(chance), 0)
    hours = min(days.hours_per_slot, _MOST_HOURS)
    evidence = np.maximum(sums(surprise) * hours, surprise[places, first])
    has_carried = (earlier & ~down).any(axis=1)[places]

    of_zeros = AlertKind.SILENT if knows_availability else AlertKind.OUTAGE
    commonest = np.argmax([sums(unavailable), sums(zero), sums(blank)], axis=0)
    kinds = np.array([AlertKind.OUTAGE, of_zeros, AlertKind.MISSING])[commonest]
    found = findings(rows[places], first, end, kinds, evidence / _ENOUGH_EVIDENCE)
    return found.filter(has_carried & (evidence >= _ENOUGH_EVIDENCE))


def _runs_reaching(down: Flags, unbroken: Flags, period: int) -> tuple[Ints, Ints, Ints]:
    """The row, `first` and `end` of each run of `down` that ends after `period`.

    Runs that are in one stretch of `unbroken` count as one.
    """
    rows, periods = np.nonzero(down)
    stretch = np.cumsum(~unbroken, axis=1)[rows, periods]
    goes_on = (np.diff(rows) == 0) & (np.diff(stretch) == 0)
    is_first, is_last = np.ones((2, len(rows)), bool)
    is_first[1:] = is_last[:-1] = ~goes_on
    end = periods[is_last] + 1
    reaches = end > period
    return rows[is_first][reaches], periods[is_first][reaches], end[reaches]


def _habit(down: Flags, counted: Flags, days: Days) -> Floats:
    """For each period, how often a cell was down at that time: on all days, or on days like it."""
    shape = (len(down), days.count, days.slots)
    down, counted = down.reshape(shape), counted.reshape(shape)

    def share_down(on: Flags | np.bool_ | bool) -> Floats:
        times_down = days.smoothed((down & on).sum(axis=1))
        return (times_down / np.maximum(days.smoothed((counted & on).sum(axis=1)), 1))[:, None]

    on_like_days = np.where(days.is_rest, share_down(days.is_rest), share_down(~days.is_rest))
    # A few days of one kind can show a habit, but not a rate.
    on_like_days[on_like_days < _HABIT] = 0
    # A whole day that was lost was an outage, and no sign that any hour of it is idle.
    on_any_day = share_down(~down.all(axis=2, keepdims=True) if days.slots > 1 else True)
    return np.maximum(on_any_day, on_like_days).reshape(len(down), days.count * days.slots)
