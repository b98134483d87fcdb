"""Times that no assignment can beat."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from celltide.radio.problem import Floats, Indices, Problem, inverse

_PRICED = 30_000  # devices times counts times sub-channels, in each step of the Lagrangian


def uncontended(alone: Floats, objective: str) -> Any:
    """The optimum if each device could have its best sub-channels, only their number being shared.

    `alone` is `Problem.alone`, with any leading axes.
    """
    spare = alone.shape[-1] - 1
    times = np.minimum.accumulate(alone, axis=-1)
    if objective == "makespan":
        # Each spare sub-channel goes to the slowest device, and so strikes out the largest time.
        return np.sort(times.reshape(*times.shape[:-2], -1))[..., -1 - spare]
    savings = np.sort(-np.diff(times).reshape(*times.shape[:-2], -1))
    kept = savings[..., : savings.shape[-1] - spare]
    return times[..., -1].sum(axis=-1) + kept.sum(axis=-1)


def fractional(speeds: Floats, objective: str) -> tuple[float, Floats]:
    """A bound from letting devices share sub-channels in time, and the weights that give it.

    It is tight where each device holds many. For any weights, the weighted sum of speeds is at
    most what it would be if each sub-channel went to the device that makes most of it.
    """
    power, channels = 2 if objective == "sum" else 1, np.arange(speeds.shape[1])
    weights = kept = speeds.mean(axis=1) ** -float(power)
    best = 0.0
    for step in range(80):
        owners = (weights[:, None] * speeds).argmax(axis=0)
        totals = np.bincount(owners, speeds[owners, channels], len(speeds))
        due = weights ** (1 / power)
        bound = due.sum() ** power / (weights * totals).sum()
        if bound > best:
            best, kept = float(bound), weights
        # At the best weights, each device's share of the weighted speed is its share of `due`.
        excess = weights * totals / (weights * totals).sum() / (due / due.sum()) - 1
        weights = weights * np.exp(-0.3 * 0.94**step * np.minimum(excess, 2))
    return best, kept


def lagrangian(problem: Problem, owners: Indices, steps: int = 60) -> tuple[float, Floats]:
    """A bound on the sum, from a price for each sub-channel at which every device shops alone.

    Also returns, shaped like `Problem.alone`, the bound given that device k holds n sub-channels.
    `owners`, a good assignment, only steers the search for prices: any prices give a true bound.
    """
    alone, devices = problem.alone, np.arange(problem.devices)
    most, ceiling = alone.shape[1], problem.seconds(owners).sum()
    # Counts near those of `owners` are priced with care; the others as if the fastest
    # sub-channels were also the cheapest.
    width = min(max(_PRICED // problem.rates.size, 3), most)
    counts = np.clip(np.bincount(owners) - width // 2, 1, most - width + 1)[:, None] + np.arange(
        width
    )
    speeds = np.broadcast_to(
        problem.speeds(counts, devices[:, None]), (*counts.shape, problem.subchannels)
    )
    near = devices[:, None], counts - 1
    guess = alone[near]
    savings = np.sort(-np.diff(alone), axis=None)[::-1]
    prices = np.full(problem.subchannels, savings[most - 2 : most].mean() if most > 1 else 0.0)
    best, given, pace = -np.inf, alone, 1.0
    heading = np.zeros(problem.subchannels)
    for _ in range(steps):
        table = alone + np.sort(prices).cumsum()[:most]
        # 1/x >= 2t - t*t*x for any t, which makes the choice of n sub-channels a matter of sorting.
        net = prices - guess[..., None] ** 2 * speeds
        ranked = np.sort(net)[..., : counts.max()]
        last = (*np.indices(counts.shape, sparse=True), counts - 1)
        table[near] = np.maximum(table[near], 2 * guess + ranked.cumsum(axis=-1)[last])
        bought = net <= ranked[last][..., None]
        bought = bought * (counts / bought.sum(axis=-1))[..., None]
        guess = (guess + np.minimum(inverse((speeds * bought).sum(axis=-1)), 2 * guess)) / 2
        least = table.min(axis=1)
        bound = least.sum() - prices.sum()
        if bound > best:
            best, given = bound, bound + table - least[:, None]
        else:
            pace *= 0.95
        chosen = table.argmin(axis=1) + 1
        careful = chosen[:, None] == counts
        others = chosen[~careful.any(axis=1), None] > prices.argsort().argsort()
        excess = bought[careful].sum(axis=0) + others.sum(axis=0) - 1
        if best >= ceiling * (1 - 1e-9):
            break
        heading = excess + 0.7 * heading  # a subgradient, with momentum
        prices = prices + pace * (ceiling - best) / max(heading @ heading, 1) * heading
    return float(best), given


def contended(problem: Problem, ceiling: float) -> float:
    """A bound on the makespan that sees devices wanting the same sub-channel, by bisection.

    To finish in a given time, a device needs some number n of sub-channels. With just n, its best
    one must be among its first few. Each device that cannot be matched to one of those needs a
    further sub-channel, and there may not be enough to go round.
    """
    floor = float(uncontended(problem.alone, "makespan"))
    order = np.argsort(-problem.rates, axis=1)
    places = np.arange(problem.subchannels)
    for _ in range(14):
        if floor >= ceiling * (1 - 1e-9):
            break
        limit = np.sqrt(floor * ceiling)
        needs = (problem.alone <= limit).argmax(axis=1) + 1
        ranked = np.take_along_axis(problem.speeds(needs), order, axis=1)
        tails = np.pad(ranked[:, ::-1].cumsum(axis=1)[:, ::-1], ((0, 0), (0, 1)))
        ends = np.minimum(places + needs[:, None], problem.subchannels)
        runs = tails[:, :-1] - np.take_along_axis(tails, ends, axis=1)
        leads = np.zeros(order.shape, bool)
        np.put_along_axis(leads, order, runs >= 1 / limit - 1e-12 * tails[:, :-1], axis=1)
        unmatched = maximum_bipartite_matching(csr_array(leads), perm_type="column") < 0
        if needs.sum() + unmatched.sum() > problem.subchannels:
            floor = limit
        else:
            ceiling = limit
    return floor


def lower_bound(problem: Problem, objective: str, owners: Indices) -> float:
    """The best bound that is quick to find, given a good assignment."""
    shared = fractional(problem.speeds(1), objective)[0]
    if objective == "makespan":
        return max(shared, contended(problem, problem.seconds(owners).max()))
    return max(shared, float(uncontended(problem.alone, objective)), lagrangian(problem, owners)[0])
