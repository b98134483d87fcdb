"""Local search: improve an assignment by cycles and chains of exchanges.

In a chain, one device takes a sub-channel, whose owner takes another in its place, and so on, up to
an owner that simply goes without.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from celltide.core.arrays import Floats, Ints
from celltide.radio.problem import Problem, seconds_at

_GAIN = 1 - 1e-9  # a smaller gain is a tie
_HOPELESS = 1e4  # times the slowest upload; it stands in for infinity in sums
_DEPTH = 6  # exchanges in a chain
_STEPS = 15_000_000  # the most steps of a search, times the square of the sub-channels
_TRIES = 8  # chains tried before the search gives up
_GIVEN_UP = 3  # the slowest device offers this many of its worst sub-channels in exchange


class _AfterOneChange(NamedTuple):
    """What one device's upload would take, or cost, after one change."""

    lose: Floats  # [s]: the owner of sub-channel s, without it
    trade: Floats  # [s, r]: that owner, with r in place of s
    gain: Floats  # [k, r]: device k, with r as well


def _seconds_after_one_change(problem: Problem, owners: Ints) -> _AfterOneChange:
    counts = np.bincount(owners)
    channels = np.arange(owners.size)

    def owners_speed_without(speeds: Floats) -> Floats:
        own = speeds[owners, channels]
        return np.bincount(owners, own)[owners] - own

    # Under split power, a device's speeds depend on how many sub-channels it holds.
    lose = seconds_at(owners_speed_without(problem.speeds(counts - 1)))
    with_as_many = problem.speeds(counts)
    trade = seconds_at(owners_speed_without(with_as_many)[:, None] + with_as_many[owners])
    trade[owners[:, None] == owners] = np.inf
    with_more = problem.speeds(counts + 1)
    gain = seconds_at(np.bincount(owners, with_more[owners, channels])[:, None] + with_more)
    gain[owners, channels] = np.inf
    return _AfterOneChange(lose, trade, gain)


class _Chains:
    """The cheapest way to free each sub-channel in up to `depth` exchanges, by Bellman-Ford.

    Freeing s costs `direct[s]`, or else `trade[s, r]` combined with the cost of freeing r.
    """

    def __init__(self, direct: Floats, trade: Floats, combine: np.ufunc, depth: int) -> None:
        self._trade = trade
        self._combine = combine
        self._costs_by_depth = [direct]
        improved = np.flatnonzero(np.isfinite(direct))
        while improved.size and len(self._costs_by_depth) <= depth:
            costs = self.costs
            with_one_more = combine(trade[:, improved], costs[improved]).min(axis=1)
            improved = np.flatnonzero(with_one_more < costs)
            self._costs_by_depth.append(np.minimum(with_one_more, costs))

    @property
    def costs(self) -> Floats:
        return self._costs_by_depth[-1]

    def follow(self, owners: Ints, channel: int, taker: int) -> Ints:
        """`owners` once `taker` has taken `channel`, and the chain that frees it has run."""
        changed = owners.copy()
        changed[channel] = taker
        for longer, shorter in pairwise(reversed(self._costs_by_depth)):
            if longer[channel] < shorter[channel]:
                replacement = int(self._combine(self._trade[channel], shorter).argmin())
                changed[replacement] = owners[channel]
                channel = replacement
        return changed


def lower_sum(problem: Problem, owners: Ints, power: int = 1) -> Ints:
    """Search until no change lowers the sum of the upload times, each raised to the `power`."""
    seconds = problem.seconds(owners)
    unit = seconds.max()
    total = _powers(seconds, unit, power).sum()
    for _ in range(_STEPS // owners.size**2):
        start = owners
        for changed in _changes_for_sum(problem, start, seconds, power):
            trial = np.where(changed != start, changed, owners)  # on top of those already taken
            trial_seconds = problem.seconds(trial)
            trial_total = _powers(trial_seconds, unit, power).sum()
            if trial_total < total * _GAIN:
                owners, seconds, total = trial, trial_seconds, trial_total
        if owners is start:
            break
    return owners


def _powers(seconds: Floats, unit: float, power: int) -> Floats:
    return np.minimum(seconds / unit, _HOPELESS) ** power


def _changes_for_sum(problem: Problem, owners: Ints, seconds: Floats, power: int) -> Iterator[Ints]:
    """Assignments that promise a lower sum. They may not keep it, if a device changes twice."""
    unit = seconds.max()
    now = _powers(seconds, unit, power)
    after = _seconds_after_one_change(problem, owners)
    lose = _powers(after.lose, unit, power) - now[owners]
    trade = _powers(after.trade, unit, power) - now[owners, None]
    gain = _powers(after.gain, unit, power) - now[:, None]

    np.fill_diagonal(trade, 0.0)  # keeping a sub-channel is free
    replacements = linear_sum_assignment(trade)[1]
    for cycle in _cycles(replacements):
        changed = owners.copy()
        changed[replacements[cycle]] = owners[cycle]
        yield changed

    for depth in (0, _DEPTH):  # plain moves first
        chains = _Chains(lose, trade, np.add, depth)
        totals = gain + chains.costs
        best_channels = totals.argmin(axis=1)
        least = totals.min(axis=1)
        promising = np.count_nonzero(least < 0)
        for taker in np.argsort(least)[: min(_TRIES, promising)]:
            yield chains.follow(owners, best_channels[taker], taker)


def _cycles(permutation: Ints) -> Iterator[list[int]]:
    """Its cycles of two or more places."""
    done = permutation == np.arange(permutation.size)
    for place in np.flatnonzero(~done).tolist():
        cycle = []
        while not done[place]:
            done[place] = True
            cycle.append(place)
            place = permutation[place]
        if cycle:
            yield cycle


def lower_makespan(problem: Problem, owners: Ints) -> Ints:
    """Search until no chain speeds up the slowest device without making another as slow."""
    for _ in range(_STEPS // owners.size**2):
        better = _quicker_for_slowest(problem, owners)
        if better is None:
            break
        owners = better
    return owners


def _quicker_for_slowest(problem: Problem, owners: Ints) -> Ints | None:
    seconds = problem.seconds(owners)
    for changed in _changes_for_slowest(problem, owners, seconds):
        after = problem.seconds(changed)
        touched = after[after != seconds]
        if touched.size and touched.max() < seconds.max() * _GAIN:
            return changed
    return None


def _changes_for_slowest(problem: Problem, owners: Ints, seconds: Floats) -> Iterator[Ints]:
    """Assignments in which the slowest device takes a sub-channel, the most promising first."""
    slowest = int(seconds.argmax())
    lose, trade, gain = _seconds_after_one_change(problem, owners)
    own = np.flatnonzero(owners == slowest)
    worst_own = own[np.argsort(problem.rates[slowest, own])[:_GIVEN_UP]]

    # A chain ends where a device can spare a sub-channel, or with one that the slowest gives up.
    direct_costs = [lose]
    slowests_seconds = [gain[slowest]]
    for given_up in worst_own:
        direct_costs.append(np.where(np.arange(owners.size) == given_up, 0.0, np.inf))
        slowests_seconds.append(trade[given_up].copy())
    trade[owners == slowest] = np.inf
    trade[trade >= seconds[slowest]] = np.inf
    lose[lose >= seconds[slowest]] = np.inf
    all_chains = [_Chains(direct, trade, np.maximum, _DEPTH) for direct in direct_costs]

    makespans = np.maximum([chains.costs for chains in all_chains], slowests_seconds).ravel()
    promising = np.count_nonzero(makespans < seconds[slowest] * _GAIN)
    for place in np.argsort(makespans, kind="stable")[: min(3 * _TRIES, promising)]:
        ending, channel = divmod(int(place), owners.size)
        yield all_chains[ending].follow(owners, channel, slowest)
