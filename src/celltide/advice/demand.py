"""What cells would have carried had none been off.

An off cell reports nothing, and its cover reports too much. Forecasting either as it stands
would make every night's sleep a reason for more of it.
"""

from dataclasses import dataclass, replace

import numpy as np

from celltide.advice.cells import Cells
from celltide.advice.covers import Covers, find_covers
from celltide.advice.layout import by_day, by_period, over_groups, periods_a_day
from celltide.core.arrays import Flags, Floats
from celltide.core.counters import Counter
from celltide.core.events import CHANGE, Events
from celltide.core.outages import off_periods
from celltide.core.panel import Panel

SHARE_HALF_LIFE_DAYS = 14


@dataclass(frozen=True, eq=False)
class Network:
    """The traffic as advice sees it.

    Attributes:
        reported: The counters as they were exported.
        demand: The same with off time blank, or estimated from what the cover carried, and with
            each cover's own load only.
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
    """Split what a cover carried between itself and its off guests, by their usual shares.

    The sum of the parts is then what was observed, whatever the error in the shares.
    """
    if not off.any():
        return counter
    values = np.where(off, np.nan, counter.values)
    guests = np.flatnonzero(covers.guests & np.isin(covers.row, covers.row[off.any(axis=1)]))
    if not len(guests) or (values < 0).any():  # shares of standardised values mean nothing
        return replace(counter, values=values)

    hosts, host_of = np.unique(covers.row[guests], return_inverse=True)
    transfer = covers.transfer(counter)[guests, None].astype(values.dtype)
    carried = values[hosts]
    own = values[guests] * transfer
    total = (carried + over_groups(np.add, np.nan_to_num(own), host_of))[host_of]
    estimate = np.where(off[guests], _usual_share(own, total, per_day) * total, np.nan)

    borrowed = over_groups(np.add, np.nan_to_num(estimate), host_of)
    # The guests cannot have brought more than the cover carried.
    possible = np.divide(carried, borrowed, out=np.ones_like(carried), where=borrowed > carried)
    values[hosts] = carried - borrowed * possible
    values[guests] = np.where(off[guests], estimate * possible[host_of] / transfer, values[guests])
    return replace(counter, values=np.clip(values, *counter.bounds))


def _usual_share(own: Floats, total: Floats, per_day: int) -> Floats:
    """`own` over `total` at the same time on earlier days. NaN until both have been seen."""
    seen = ~np.isnan(own + total)
    daily = np.stack([by_day(np.where(seen, each, 0), per_day) for each in (own, total)])
    fade = 0.5 ** (1 / SHARE_HALF_LIFE_DAYS)
    earlier = np.zeros_like(daily)
    for day in range(1, daily.shape[2]):
        earlier[:, :, day] = fade * earlier[:, :, day - 1] + daily[:, :, day - 1]
    # A time of day at which the guest was never on takes its share over the whole day.
    own_sum, total_sum = np.where(earlier[1] > 0, earlier, earlier.sum(axis=3, keepdims=True))
    share = np.divide(own_sum, total_sum, out=np.full_like(own_sum, np.nan), where=total_sum > 0)
    return by_period(share, own.shape[1])
