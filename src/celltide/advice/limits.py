"""Each cell's thresholds at one cutoff: those given, or else ones from its own past."""

from dataclasses import dataclass

import numpy as np

from celltide.advice.cells import NO_COVER, counter_named
from celltide.advice.demand import Network
from celltide.advice.layout import periods_a_day
from celltide.advice.rules import Rules
from celltide.advice.status import RECENT_DAYS
from celltide.core.arrays import Flags, Floats
from celltide.core.gaps import quantile_of
from celltide.core.panel import Panel
from celltide.models.glitches import without_glitches

BUSY_QUANTILE = 0.95


@dataclass(frozen=True, eq=False)
class Limits:
    """For one counter, with an entry for each cell.

    Attributes:
        sleep_below: The cell may sleep under this load. NaN if this counter does not decide that.
        capacity: It is congested above this load. NaN leaves it unjudged.
        room: The most that it may carry while it covers others.
        transfer: What one unit of its load adds to its cover's.
        assumed: Which of `sleep_below` and `capacity` come from the traffic, for want of any.
    """

    sleep_below: Floats
    capacity: Floats
    room: Floats
    transfer: Floats
    assumed: tuple[str, ...] = ()


def given_thresholds(name: str, panel: Panel, table: dict[str, Floats], rules: Rules) -> Floats:
    """`[counter, cell]` of `sleep_below` or `capacity`: from `table`, and in its blanks `rules`."""
    given = np.array([table[counter] for counter in panel.names])
    for typed, load in rules.thresholds(name).items():
        row = given[panel.names.index(counter_named(typed, panel, f"`{name}`"))]
        row[np.isnan(row)] = load
    return given


def limits_at(network: Network, cutoff: int, trusted: Flags, rules: Rules) -> list[Limits]:
    """Each counter's limits, from data before position `cutoff` only.

    Thresholds are assumed only if no cell has one, since a blank among given ones is more likely
    meant than forgotten.
    """
    panel, cells = network.reported, network.cells
    per_day = periods_a_day(panel.grid)
    all_sleep_below = given_thresholds("sleep_below", panel, cells.sleep_below, rules)
    all_capacity = given_thresholds("capacity", panel, cells.capacity, rules)
    limits = []
    for counter, sleep_below, capacity in zip(
        panel.counters, all_sleep_below, all_capacity, strict=True
    ):
        recent = counter.values[:, max(cutoff - RECENT_DAYS * per_day, 0) : cutoff]
        recent = without_glitches(recent, per_day)
        peak = np.fmax.reduce(recent, axis=1)
        assumed = []
        if np.isnan(all_sleep_below).all():
            assumed.append("sleep_below")
            sleep_below = rules.sleep_share * quantile_of(recent, BUSY_QUANTILE)
            sleep_below[(recent < 0).any(axis=1)] = np.nan  # a share of a z-score means nothing
            if (cells.cover != NO_COVER).any():
                sleep_below[cells.cover == NO_COVER] = np.nan
        if np.isnan(capacity).all():
            assumed.append("capacity")
            capacity = np.where(trusted, peak, np.nan)
        # In the loads' own precision, so that a load equal to a threshold stays equal to it.
        sleep_below = sleep_below.astype(recent.dtype)
        capacity = capacity.astype(recent.dtype)
        room = np.minimum(np.where(np.isnan(capacity), peak, capacity), counter.bounds[1])
        transfer = network.covers.transfer(counter)
        limits.append(Limits(sleep_below, capacity, room, transfer, tuple(assumed)))
    return limits
