"""What cells would have carried had none been off.

An off cell reports nothing, and its cover reports too much. Forecasting either as it stands
would make every night's sleep a reason for more of it.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from celltide.advice.cells import Cells
from celltide.advice.covers import Covers, find_covers
from celltide.advice.layout import by_day, by_period, over_groups, periods_a_day
from celltide.core.arrays import Flags, Floats
from celltide.core.counters import Counter
from celltide.core.events import CHANGE, Events
from celltide.core.outages import off_periods
from celltide.core.panel import Panel

HALF_LIFE_DAYS = 14  # of an earlier day's weight in a guest's usual load


@dataclass(frozen=True, eq=False)
class Network:
    """The traffic as advice sees it.

    Attributes:
        reported: The counters as they were exported.
        demand: The same with off time blank, and with each cover's own load only. At a time of day
            at which a guest has never been on, it has a share of what its cover carried.
        off: Where a cell was asleep, locked or down.
        dark: Where a cell was off, or carried nothing for any other reason.
        observed: Where a cell's demand was really seen.
    """

    reported: Panel
    demand: Panel
    cells: Cells
    covers: Covers
    off: Flags
    dark: Flags
    observed: Flags

    @classmethod
    def of(cls, panel: Panel, cells: Cells, cutoff: int) -> "Network":
        """No entry depends on data that is both later than itself and past position `cutoff`."""
        per_day = periods_a_day(panel.grid)
        blank = np.all([np.isnan(counter.values) for counter in panel.counters], axis=0)
        carrying = np.any([np.abs(counter.values) > 0 for counter in panel.counters], axis=0)
        launched = np.logical_or.accumulate(~blank, axis=1)
        off = (blank & launched) | _zeros_of_off_cells(panel, ~carrying & ~blank, cutoff)
        known = panel.known_off()
        if known is not None:
            off |= known
        dark = off | (~carrying & launched)

        # A zero at a time of day at which a cell has never carried traffic may be a lock.
        has_carried = np.logical_or.accumulate(by_day(carrying & ~off, per_day), axis=1)
        observed = ~off & ~blank & by_period(has_carried, panel.periods)

        covers = find_covers(panel, cells, dark | ~launched, cutoff)
        demand = replace(
            panel,
            counters=tuple(_demand(counter, off, covers, per_day) for counter in panel.counters),
            unavailable=None,
            events=panel.events.of_kind(CHANGE, *panel.events.recurring_kinds),
        )
        return cls(panel, demand, cells, covers, off, dark, observed)


def _zeros_of_off_cells(panel: Panel, zeros: Flags, cutoff: int) -> Flags:
    """Those of `zeros` that are no sign of low demand."""
    if not zeros.any():
        return zeros
    # A sleeping cell taken for an idle one sleeps ever longer, while the opposite mistake costs
    # little.
    bare = replace(panel, unavailable=None, events=Events())
    off = zeros & np.any([off_periods(bare, name, cautious=True) for name in panel.names], axis=0)

    # Data that begin with a cell asleep have zeros ahead of all evidence. Later days explain them.
    per_day = periods_a_day(panel.grid)
    daily = by_day(off[:, :cutoff], per_day)
    off_later = np.logical_or.accumulate(daily[:, ::-1], axis=1)[:, ::-1]
    off[:, :cutoff] |= zeros[:, :cutoff] & by_period(off_later, cutoff)
    return off


def _demand(counter: Counter, off: Flags, covers: Covers, per_day: int) -> Counter:
    """`counter` without its off time, and without what covers carried for their off guests."""
    if not off.any():
        return counter
    values = np.where(off, np.nan, counter.values)
    guests = np.flatnonzero(covers.guests & np.isin(covers.row, covers.row[off.any(axis=1)]))
    if not len(guests) or (values < 0).any():  # shares of standardised values mean nothing
        return replace(counter, values=values)

    # Guests' loads are in their cover's units from here on.
    hosts, host_of = np.unique(covers.row[guests], return_inverse=True)
    transfer = covers.transfer(counter)[guests, None].astype(values.dtype)
    carried, own = values[hosts], values[guests] * transfer
    total = (carried + over_groups(np.add, np.nan_to_num(own), host_of))[host_of]
    usual = _usual(own, total, per_day)
    # Growth since the guest was last seen stays with the cover, whose room it takes either way.
    brought = np.where(off[guests], np.fmin(usual.share * total, usual.load), np.nan)

    borrowed = over_groups(np.add, np.nan_to_num(brought), host_of)
    # The guests cannot have brought more than the cover carried.
    possible = np.divide(carried, borrowed, out=np.ones_like(carried), where=borrowed > carried)
    values[hosts] = carried - borrowed * possible

    # An estimate is smoother than a real load, and lacks whatever went to other cells. So it
    # stands in for a guest's demand only at times of day for which there is nothing else.
    never_seen = off[guests] & np.isnan(usual.load)
    values[guests] = np.where(never_seen, brought * possible[host_of] / transfer, values[guests])
    return replace(counter, values=np.clip(values, *counter.bounds))


class Usual(NamedTuple):
    """A guest's mean `load` at the same time on earlier days, and its `share` of the total then."""

    load: Floats
    share: Floats


def _usual(own: Floats, total: Floats, per_day: int) -> Usual:
    """At a time of day at which a guest was never on, its share is that of the whole day."""
    seen = ~np.isnan(own + total)
    parts = (np.where(seen, own, 0), np.where(seen, total, 0), seen)
    daily = np.stack([by_day(part, per_day) for part in parts])
    fade = 0.5 ** (1 / HALF_LIFE_DAYS)
    earlier = np.zeros_like(daily)
    for day in range(1, daily.shape[2]):
        earlier[:, :, day] = fade * earlier[:, :, day - 1] + daily[:, :, day - 1]
    own_sum, total_sum, days = earlier
    whole_day = _ratio(own_sum.sum(axis=2, keepdims=True), total_sum.sum(axis=2, keepdims=True))
    share = np.where(total_sum > 0, _ratio(own_sum, total_sum), whole_day)
    periods = own.shape[1]
    return Usual(by_period(_ratio(own_sum, days), periods), by_period(share, periods))


def _ratio(part: Floats, whole: Floats) -> Floats:
    return np.divide(part, whole, out=np.full_like(part, np.nan), where=whole > 0)
