"""Which curves each series reads when it is forecast."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property
from typing import NamedTuple

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.models.curves import (
    NETWORK,
    Curves,
    Peers,
    as_load,
    group_means,
    shares,
    window_length,
)
from celltide.models.history import History

MOST_SERIES = 256  # behind a counter's curves; more would change them little
MOST_OWN_SERIES = 16  # behind the curve of one site
FEWEST_CLUSTER_SITES = 3
LONGEST_STALE, LONGEST_STALE_PERIODS = timedelta(days=2), 7  # whichever is longer
THIN = 0.3  # a period with fewer than this share of a curve's sites is a gap in it


class Shared(NamedTuple):
    """One counter's mean `shares` before an origin: the network's first, then those of clusters."""

    shares: Floats
    members: Ints


@dataclass(frozen=True, eq=False)
class Neighbours:
    """The `counter`, `cell`, `site` and `cluster` (or -1) of each row of `history`, as numbers.

    `received` are the curves that the federation last sent, by counter. With `refresh`, the sites
    at hand take the federation's place once those are stale, and make the same sums.
    """

    history: History
    counter: Ints
    cell: Ints
    site: Ints
    cluster: Ints
    received: Mapping[int, Curves] = field(default_factory=dict)
    refresh: bool = True

    def at(self, end: int) -> "Neighbourhood":
        """What is known of the neighbours before position `end`."""
        length = window_length(self.history.period, end)
        count = len(self.counter)
        last_seen = self.history.last_seen(np.arange(count), np.full(count, end))
        live = np.flatnonzero(last_seen >= end - length // 2 - 1)
        shared = {}
        for counter in np.unique(self.counter).tolist():
            found = self._shared(counter, live[self.counter[live] == counter], end, length)
            if found is not None:
                shared[counter] = found
        return Neighbourhood(self, end, length, live, shared)

    def _shared(self, counter: int, rows: Ints, end: int, length: int) -> Shared | None:
        received, period = self.received.get(counter), self.history.period
        if received is not None:
            sent = History(received.shares, received.start, period)
            origin = end + round((self.history.start - received.start) / period)
            age = origin - received.shares.shape[1]
            recent = -length < age <= max(LONGEST_STALE / period, LONGEST_STALE_PERIODS)
            enough_at_hand = 2 * len(np.unique(self.site[rows])) > received.sites[NETWORK]
            if recent and (age == 0 or not (self.refresh and enough_at_hand)):
                groups = np.arange(len(received.sites))
                window = sent.window(groups, np.full(len(groups), origin), length)
                return _worth_reading(window, received.sites)
        return self._summed(_spread_over(rows, MOST_SERIES), end, length) if self.refresh else None

    def _summed(self, rows: Ints, end: int, length: int) -> Shared | None:
        """The sums that the federation would make of `rows`."""
        series = shares(self.history, rows, end, length)
        usable = ~np.isnan(series).all(axis=1)
        rows, series = rows[usable], series[usable]
        if len(rows) < 2:
            return None
        _, first_row, site = np.unique(self.site[rows], return_index=True, return_inverse=True)
        by_site, _ = group_means(series, site, len(first_row))
        cluster = self.cluster[rows[first_row]]
        sizes = np.bincount(cluster[cluster >= 0])
        groups = [np.ones(len(cluster), bool)]
        groups += [cluster == each for each in np.flatnonzero(sizes >= FEWEST_CLUSTER_SITES)]
        curves = []
        for inside in groups:
            means, counts = group_means(by_site[inside], np.zeros(inside.sum(), int), 1)
            curves.append(np.where(counts[0] >= THIN * counts.max(), means[0], np.nan))
        members = np.array([inside[site].sum() for inside in groups])
        return _worth_reading(np.stack(curves), members)


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """The neighbours at one origin. `live` are the rows that have reported lately."""

    neighbours: Neighbours
    end: int
    length: int
    live: Ints
    shared: dict[int, Shared]

    def peers(self, rows: Ints) -> Peers | None:
        """The curves for these rows of the history, or None if there are none."""
        counters = self.neighbours.counter[rows]
        parts = {c: self.shared[c] for c in np.unique(counters).tolist() if c in self.shared}
        widest = max((len(part.members) for part in parts.values()), default=1)
        places = np.full((len(rows), widest), -1)
        taken = 0
        for counter, part in parts.items():
            count = len(part.members)
            places[counters == counter, :count] = taken + np.arange(count)
            taken += count
        own, own_places = self._own(rows)
        curves = np.concatenate([part.shares for part in (*parts.values(), own)])
        if not len(curves):
            return None
        history = self.neighbours.history
        start = history.start + (self.end - self.length) * history.period
        network = places[:, NETWORK]
        own_places = np.where(own_places < 0, -1, taken + own_places)
        return Peers(
            curves=replace(history, values=as_load(curves), start=start),
            members=np.concatenate([part.members for part in (*parts.values(), own)]),
            network=np.where(network < 0, own_places, network),  # a site is a small network
            own=own_places,
            clusters=places[:, NETWORK + 1 :],
        )

    def _own(self, rows: Ints) -> tuple[Shared, Ints]:
        """The curves over the closest relatives of `rows`, and which of them each row reads."""
        if not self._relatives:
            nothing = Shared(np.zeros((0, self.length), np.float32), np.zeros(0, int))
            return nothing, np.full(len(rows), -1)
        families, of_row = np.unique(self._family[rows], return_inverse=True)
        relatives = [self._relatives.get(family, rows[:0]) for family in families.tolist()]
        which = np.repeat(np.arange(len(families)), [len(each) for each in relatives])
        series = shares(self.neighbours.history, np.concatenate(relatives), self.end, self.length)
        means, _ = group_means(series, which, len(families))
        members = np.bincount(which[~np.isnan(series).all(axis=1)], minlength=len(families))
        kept = members >= 2
        places = np.where(kept, np.cumsum(kept) - 1, -1)
        return Shared(means[kept], members[kept]), places[of_row]

    @cached_property
    def _family(self) -> Ints:
        """A number for each row's relatives: its cell's counters, or else its site's cells."""
        near = self.neighbours
        counters_of_cell = np.bincount(near.cell[self.live], minlength=near.cell.max() + 1)
        by_site = near.site * (near.counter.max() + 1) + near.counter
        return np.where(counters_of_cell[near.cell] > 1, -1 - near.cell, by_site)

    @cached_property
    def _relatives(self) -> dict[int, Ints]:
        """The live rows of each family that has several."""
        rows = self.live[np.argsort(self._family[self.live], kind="stable")]
        families, first, sizes = np.unique(
            self._family[rows], return_index=True, return_counts=True
        )
        several = sizes > 1
        return {
            int(family): _spread_over(rows[start : start + size], MOST_OWN_SERIES)
            for family, start, size in zip(
                families[several], first[several], sizes[several], strict=True
            )
        }


def _spread_over(rows: Ints, most: int) -> Ints:
    """At most that many of `rows`, evenly spaced."""
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), most)).astype(int)]


def _worth_reading(curves: Floats, members: Ints) -> Shared | None:
    """Without curves that are empty. A cluster that is the whole network tells nothing new."""
    kept = np.count_nonzero(~np.isnan(curves), axis=1) > 0
    if not kept[NETWORK]:
        return None
    kept[NETWORK + 1 :] &= members[NETWORK + 1 :] < members[NETWORK]
    return Shared(curves[kept], members[kept])
