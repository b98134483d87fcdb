"""The default allocator: how many sub-channels each, then which, then chains of exchanges."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.optimize import linear_sum_assignment

from celltide.radio.bounds import contended, fractional
from celltide.radio.problem import Floats, Indices, Problem, cost, inverse

_GAIN = 1 - 1e-9
_HOPELESS = 1e4  # times the slowest upload; it stands in for infinity in sums
_DEPTH = 6  # exchanges in a chain
_MANY = 8  # sub-channels a device, from which they are nearly divisible
_STEPS = 15_000_000  # the most steps of a descent, times the square of the sub-channels
_RESTARTS = 20
_EFFORT = 450_000  # the most restarts, times the square of the sub-channels
_NEAR = 1.0002  # close enough to the bound to stop
_TRIES = 8  # chains tried before the search gives up


def _counts(problem: Problem, objective: str) -> Indices:
    """The counts that would be best if no two devices wanted the same sub-channel."""
    now, then = problem.alone[:, :-1], problem.alone[:, 1:]
    # Under split power one more can slow a device down. Those go where they do least harm.
    claims = now - then if objective == "sum" else np.where(then <= now, now, -then)
    claims, spare = np.minimum.accumulate(claims, axis=1), now.shape[1]
    winners = np.argsort(-claims, axis=None, kind="stable")[:spare] // max(spare, 1)
    return 1 + np.bincount(winners, minlength=problem.devices)


def _match(problem: Problem, counts: Indices, weights: Floats) -> Indices:
    """The most weighted speed with these counts, and a usable sub-channel for every device."""
    slots = np.repeat(np.arange(problem.devices), counts)
    worth = (problem.speeds(counts) * (weights / weights.max())[:, None])[slots]
    firsts = counts.cumsum() - counts
    worth[firsts] = np.where(problem.rates > 0, worth[firsts], -np.inf)
    return slots[linear_sum_assignment(worth.T, maximize=True)[1]]


def _times_after(problem: Problem, owners: Indices) -> tuple[Floats, Floats, Floats]:
    """Upload times after one change.

    `lose[s]` is for the owner of s without it, `trade[s, r]` for that owner with r in its place,
    and `gain[k, r]` for device k with r as well.
    """
    counts, channels = np.bincount(owners), np.arange(owners.size)
    fewer, same, more = (problem.speeds(counts + change) for change in (-1, 0, 1))

    def rest(speeds: Floats) -> Floats:
        own = speeds[owners, channels]
        return np.bincount(owners, own)[owners] - own

    lose = inverse(rest(fewer))
    trade = inverse(rest(same)[:, None] + same[owners])
    trade[owners[:, None] == owners] = np.inf
    gain = inverse(np.bincount(owners, more[owners, channels])[:, None] + more)
    gain[owners, channels] = np.inf
    return lose, trade, gain


def _free(first: Floats, trade: Floats, join: np.ufunc) -> list[Floats]:
    """The cheapest way to free each sub-channel in 0, 1, 2... exchanges, by Bellman-Ford.

    Freeing s costs `first[s]`, or `trade[s, r]` joined to the cost of freeing r.
    """
    costs, fresh = [first], np.flatnonzero(np.isfinite(first))
    while fresh.size and len(costs) <= _DEPTH:
        cheapest = join(trade[:, fresh], first[fresh]).min(axis=1)
        fresh = np.flatnonzero(cheapest < first)
        costs.append(first := np.minimum(cheapest, first))
    return costs


def _follow(
    owners: Indices, costs: list[Floats], trade: Floats, join: np.ufunc, channel: int, taker: int
) -> Indices:
    """`owners` once `taker` takes `channel`, its owner takes the next in the chain, and so on."""
    changed = owners.copy()
    changed[channel] = taker
    for longer, shorter in pairwise(reversed(costs)):
        if longer[channel] < shorter[channel]:
            source = int(join(trade[channel], shorter).argmin())
            changed[source], channel = owners[channel], source
    return changed


def _for_sum(problem: Problem, owners: Indices, seconds: Floats, power: int) -> Iterator[Indices]:
    """Changes that promise a lower sum of times to the `power`."""
    unit = seconds.max()
    now = (seconds / unit) ** power
    lose, trade, gain = (
        np.minimum(times / unit, _HOPELESS) ** power for times in _times_after(problem, owners)
    )
    lose, trade, gain = lose - now[owners], trade - now[owners, None], gain - now[:, None]
    # The best cycles of exchanges. Each is tried alone, since one device may be in several.
    np.fill_diagonal(trade, 0.0)
    takes = linear_sum_assignment(trade)[1]
    seen = takes == np.arange(owners.size)
    for start in np.flatnonzero(~seen).tolist():
        cycle, channel = [], start
        while not seen[channel]:
            seen[channel] = True
            cycle.append(channel)
            channel = takes[channel]
        if cycle:
            changed = owners.copy()
            changed[takes[cycle]] = owners[cycle]
            yield changed
    for costs in ([lose], _free(lose, trade, np.add)):
        totals = gain + costs[-1]
        channels, least = totals.argmin(axis=1), totals.min(axis=1)
        for taker in np.argsort(least)[: min(_TRIES, np.count_nonzero(least < 0))]:
            yield _follow(owners, costs, trade, np.add, channels[taker], taker)


def _lower_sum(problem: Problem, owners: Indices, power: int) -> Indices:
    seconds = problem.seconds(owners)
    unit = seconds.max()
    total = ((seconds / unit) ** power).sum()
    for _ in range(_STEPS // owners.size**2):
        start = owners
        for changed in _for_sum(problem, start, seconds, power):
            trial = np.where(changed != start, changed, owners)
            times = problem.seconds(trial)
            if (after := (np.minimum(times / unit, _HOPELESS) ** power).sum()) < total * _GAIN:
                owners, seconds, total = trial, times, after
        if owners is start:
            break
    return owners


def _for_slowest(problem: Problem, owners: Indices, seconds: Floats) -> Iterator[Indices]:
    """Changes that promise to speed up the slowest device and make no other as slow."""
    slowest = int(seconds.argmax())
    lose, trade, gain = _times_after(problem, owners)
    mine = np.flatnonzero(owners == slowest)
    mine = mine[np.argsort(problem.rates[slowest, mine])[:3]]
    # A chain starts where a device can spare a sub-channel, or with one that the slowest gives up.
    ends = [(lose, gain[slowest])]
    ends += [(np.where(np.arange(owners.size) == s, 0.0, np.inf), trade[s].copy()) for s in mine]
    trade[owners == slowest] = np.inf
    for times in (lose, trade):
        times[times >= seconds[slowest]] = np.inf
    costs = [_free(first, trade, np.maximum) for first, _ in ends]
    worst = np.maximum([freeing[-1] for freeing in costs], [last for _, last in ends]).ravel()
    hopeful = np.count_nonzero(worst < seconds[slowest] * _GAIN)
    for place in np.argsort(worst, kind="stable")[: min(3 * _TRIES, hopeful)]:
        kind, channel = divmod(int(place), owners.size)
        yield _follow(owners, costs[kind], trade, np.maximum, channel, slowest)


def _lower_slowest(problem: Problem, owners: Indices) -> Indices:
    for _ in range(_STEPS // owners.size**2):
        seconds = problem.seconds(owners)
        for changed in _for_slowest(problem, owners, seconds):
            times = problem.seconds(changed)
            touched = times[times != seconds]
            if touched.size and touched.max() < seconds.max() * _GAIN:
                owners = changed
                break
        else:
            break
    return owners


def _shaken(problem: Problem, owners: Indices, rng: np.random.Generator) -> Indices:
    """A fresh matching under random weights, with a sub-channel more for the slowest device."""
    counts, seconds = np.bincount(owners), problem.seconds(owners)
    if counts.max() > 1:
        counts[owners[rng.choice(np.flatnonzero(counts[owners] > 1))]] -= 1
        counts[seconds.argmax()] += 1
    return _match(problem, counts, seconds * rng.lognormal(0, 0.5, problem.devices))


def _start(problem: Problem, objective: str) -> Indices:
    counts = _counts(problem, objective)
    times = problem.alone[np.arange(problem.devices), counts - 1]
    starts = [_match(problem, counts, (times / times.max()) ** (2 if objective == "sum" else 9))]
    if problem.subchannels >= _MANY * problem.devices:
        speeds = problem.speeds(counts)
        starts.append((fractional(speeds, objective)[1][:, None] * speeds).argmax(axis=0))
    return min(starts, key=lambda owners: cost(problem.seconds(owners), objective))


def fast(problem: Problem, objective: str) -> Indices:
    """A near-optimal assignment, the same every time."""
    if objective == "sum":
        return _lower_sum(problem, _start(problem, objective), 1)
    best = _lower_slowest(problem, _start(problem, objective))
    record = problem.seconds(best).max()
    floor = contended(problem, record) * _NEAR
    rng = np.random.default_rng(0)
    for attempt in range(min(max(_EFFORT // problem.subchannels**2, 2), _RESTARTS)):
        if record <= floor:
            break
        # The sum of a high power is near the maximum, and lets the other devices make room.
        start = _shaken(problem, best, rng) if attempt else _lower_sum(problem, best, 16)
        owners = _lower_slowest(problem, start)
        if (seconds := problem.seconds(owners).max()) <= record:
            best, record = owners, seconds
    return best
