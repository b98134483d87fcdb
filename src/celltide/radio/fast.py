"""The default allocator: how many sub-channels each device gets, then which, then local search."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from celltide.core.arrays import Floats, Ints
from celltide.radio.bounds import matching_bound, time_sharing_bound
from celltide.radio.exchanges import lower_makespan, lower_sum
from celltide.radio.problem import Problem, cost

_MANY = 8  # sub-channels a device, from which they are nearly divisible
_FEWEST_RESTARTS, _MOST_RESTARTS = 2, 20
_RESTART_EFFORT = 450_000  # the most restarts, times the square of the sub-channels
_NEAR = 1.0002  # close enough to the bound to stop


def fast(problem: Problem, objective: str) -> Ints:
    """A near-optimal assignment, the same every time."""
    first = _first_assignment(problem, objective)
    if objective == "sum":
        return lower_sum(problem, first)

    best = lower_makespan(problem, first)
    best_makespan = problem.seconds(best).max()
    good_enough = matching_bound(problem, best_makespan) * _NEAR
    affordable = _RESTART_EFFORT // problem.subchannels**2
    rng = np.random.default_rng(0)
    for restart in range(min(max(affordable, _FEWEST_RESTARTS), _MOST_RESTARTS)):
        if best_makespan <= good_enough:
            break
        # The sum of a high power is near the maximum, and lets the other devices make room.
        start = lower_sum(problem, best, 16) if restart == 0 else _perturbed(problem, best, rng)
        owners = lower_makespan(problem, start)
        makespan = problem.seconds(owners).max()
        if makespan <= best_makespan:
            best, best_makespan = owners, makespan
    return best


def _first_assignment(problem: Problem, objective: str) -> Ints:
    counts = _greedy_counts(problem, objective)
    seconds = problem.best_seconds[np.arange(problem.devices), counts - 1]
    # More speed lowers a time in proportion to its square. For the makespan only the slow matter.
    power = 2 if objective == "sum" else 9
    candidates = [_match(problem, counts, (seconds / seconds.max()) ** power)]
    if problem.subchannels >= _MANY * problem.devices:
        speeds = problem.speeds(counts)
        _, weights = time_sharing_bound(speeds, objective)
        candidates.append((weights[:, None] * speeds).argmax(axis=0))
    return min(candidates, key=lambda owners: cost(problem.seconds(owners), objective))


def _greedy_counts(problem: Problem, objective: str) -> Ints:
    """The counts that would be best if no two devices wanted the same sub-channel."""
    before, after = problem.best_seconds[:, :-1], problem.best_seconds[:, 1:]
    # `claims[k, n - 1]` is how much device k deserves one more, once it has n. Under split power
    # one more can slow a device down. For the makespan, those go where they do least harm.
    claims = before - after if objective == "sum" else np.where(after <= before, before, -after)
    claims = np.minimum.accumulate(claims, axis=1)
    spare = problem.subchannels - problem.devices
    winners = np.argsort(-claims, axis=None, kind="stable")[:spare] // max(spare, 1)
    return 1 + np.bincount(winners, minlength=problem.devices)


def _match(problem: Problem, counts: Ints, weights: Floats) -> Ints:
    """The assignment with these counts and the most weighted speed, by the Hungarian method."""
    device_of_slot = np.repeat(np.arange(problem.devices), counts)
    worth = (problem.speeds(counts) * (weights / weights.max())[:, None])[device_of_slot]
    # Every device needs one sub-channel on which its rate is not zero.
    first_slots = counts.cumsum() - counts
    worth[first_slots] = np.where(problem.rates > 0, worth[first_slots], -np.inf)
    _, slots = linear_sum_assignment(worth.T, maximize=True)
    return device_of_slot[slots]


def _perturbed(problem: Problem, owners: Ints, rng: np.random.Generator) -> Ints:
    """A fresh matching under random weights, with a sub-channel more for the slowest device."""
    counts = np.bincount(owners)
    seconds = problem.seconds(owners)
    spare_channels = np.flatnonzero(counts[owners] > 1)
    if spare_channels.size:
        counts[owners[rng.choice(spare_channels)]] -= 1
        counts[seconds.argmax()] += 1
    return _match(problem, counts, seconds * rng.lognormal(0, 0.5, problem.devices))
