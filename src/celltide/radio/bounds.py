"""Lower bounds: times that no assignment can beat. Each relaxes the problem in another way."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from celltide.core.arrays import Flags, Floats, Ints
from celltide.radio.problem import Problem, seconds_at

_CLOSED = 1 - 1e-9  # a bound this near a known answer cannot be bettered
_BISECTIONS = 14
_WEIGHT_STEPS = 80
_PRICED = 30_000  # devices times counts times sub-channels, in each step of the Lagrangian


def lower_bound(problem: Problem, objective: str, owners: Ints) -> float:
    """The best bound that is quick to find, given a good assignment."""
    by_time_sharing, _ = time_sharing_bound(problem.speeds(1), objective)
    if objective == "makespan":
        return max(by_time_sharing, matching_bound(problem, problem.seconds(owners).max()))
    by_prices, _ = lagrangian_bound(problem, owners)
    return max(by_time_sharing, float(counting_bound(problem.best_seconds, objective)), by_prices)


def counting_bound(best_seconds: Floats, objective: str) -> Any:
    """The optimum if each device could have its best sub-channels, only their number being shared.

    `best_seconds` is that of a `Problem`, with any leading axes.
    """
    leading_axes = best_seconds.shape[:-2]
    spare = best_seconds.shape[-1] - 1  # sub-channels that remain when each device has one
    times = np.minimum.accumulate(best_seconds, axis=-1)
    if objective == "makespan":
        # Each spare sub-channel goes to the slowest device, and so strikes out the largest time.
        return np.sort(times.reshape(*leading_axes, -1))[..., -1 - spare]
    # Start as if every device had all the spare ones, and give up all but the largest savings.
    savings = np.sort(-np.diff(times).reshape(*leading_axes, -1))
    given_up = savings[..., : savings.shape[-1] - spare]
    return times[..., -1].sum(axis=-1) + given_up.sum(axis=-1)


def time_sharing_bound(speeds: Floats, objective: str) -> tuple[float, Floats]:
    """A bound from letting devices share sub-channels in time, and the weights that give it.

    It is tight where each device holds many. For any weights of the devices, the weighted sum of
    speeds is at most what it would be if each sub-channel went to the device that makes most of it.
    """
    power = 2 if objective == "sum" else 1
    devices, subchannels = speeds.shape
    weights = speeds.mean(axis=1) ** -float(power)
    best_bound, best_weights = 0.0, weights
    for step in range(_WEIGHT_STEPS):
        owners = (weights[:, None] * speeds).argmax(axis=0)
        weighted = weights * np.bincount(owners, speeds[owners, np.arange(subchannels)], devices)
        due = weights ** (1 / power)
        bound = due.sum() ** power / weighted.sum()
        if bound > best_bound:
            best_bound, best_weights = float(bound), weights
        # At the best weights, each device's share of the weighted speed is its share of `due`.
        excess = weighted / weighted.sum() / (due / due.sum()) - 1
        weights = weights * np.exp(-0.3 * 0.94**step * np.minimum(excess, 2))
    return best_bound, best_weights


def lagrangian_bound(problem: Problem, owners: Ints, steps: int = 60) -> tuple[float, Floats]:
    """A bound on the sum, from a price on each sub-channel in place of Eq. 12d.

    Each device then minimises its time plus what it pays, on its own. Any prices give a true bound;
    `owners`, a good assignment, only steers the search for them. The second result is shaped like
    `Problem.best_seconds`, and holds the bound given that device k has n sub-channels.
    """
    best_seconds = problem.best_seconds
    most = best_seconds.shape[1]
    known_sum = problem.seconds(owners).sum()
    counts = _counts_near(problem, owners)
    devices = np.arange(problem.devices)[:, None]
    near = (devices, counts - 1)
    speeds = np.broadcast_to(problem.speeds(counts, devices), (*counts.shape, problem.subchannels))
    tangent_at = best_seconds[near]
    prices = _first_prices(problem)

    best_bound, bound_by_count = -np.inf, best_seconds
    step_size = 1.0
    direction = np.zeros(problem.subchannels)
    for _ in range(steps):
        # Most counts are priced as if the fastest sub-channels were also the cheapest.
        costs = best_seconds + np.sort(prices).cumsum()[:most]
        careful_costs, bought = _cheapest_sets(prices, speeds, counts, tangent_at)
        costs[near] = np.maximum(costs[near], careful_costs)
        bought_seconds = seconds_at((speeds * bought).sum(axis=-1))
        tangent_at = (tangent_at + np.minimum(bought_seconds, 2 * tangent_at)) / 2

        least = costs.min(axis=1)
        bound = least.sum() - prices.sum()
        if bound > best_bound:
            best_bound = bound
            bound_by_count = bound + costs - least[:, None]
        else:
            step_size *= 0.95
        if best_bound >= known_sum * _CLOSED:
            break

        # Raise the price of what is wanted more than once: Polyak's step, with momentum.
        excess_demand = _demand(prices, costs.argmin(axis=1) + 1, counts, bought) - 1
        direction = excess_demand + 0.7 * direction
        length = step_size * (known_sum - best_bound) / max(direction @ direction, 1)
        prices = prices + length * direction
    return float(best_bound), bound_by_count


def _counts_near(problem: Problem, owners: Ints) -> Ints:
    """For each device, a run of numbers of sub-channels around the number that it has."""
    most = problem.best_seconds.shape[1]
    width = min(max(_PRICED // problem.rates.size, 3), most)
    first = np.clip(np.bincount(owners) - width // 2, 1, most - width + 1)
    return first[:, None] + np.arange(width)


def _first_prices(problem: Problem) -> Floats:
    """For every sub-channel, the time that the last spare one saves."""
    most = problem.best_seconds.shape[1]
    savings = np.sort(-np.diff(problem.best_seconds), axis=None)[::-1]
    price = savings[most - 2 : most].mean() if most > 1 else 0.0
    return np.full(problem.subchannels, price)


def _cheapest_sets(
    prices: Floats, speeds: Floats, counts: Ints, tangent_at: Floats
) -> tuple[Floats, Floats]:
    """For each device and count: a bound on time plus price, and its share in each sub-channel.

    A time 1/speed is at least its tangent 2t - t²·speed, for any t. That is linear, so the best
    set of a given size is found by sorting.
    """
    net_prices = prices - tangent_at[..., None] ** 2 * speeds
    ranked = np.sort(net_prices)[..., : counts.max()]
    last_bought = (*np.indices(counts.shape, sparse=True), counts - 1)
    costs = 2 * tangent_at + ranked.cumsum(axis=-1)[last_bought]
    bought = net_prices <= ranked[last_bought][..., None]
    return costs, bought * (counts / bought.sum(axis=-1))[..., None]  # ties share the last place


def _demand(prices: Floats, chosen_counts: Ints, counts: Ints, bought: Floats) -> Floats:
    """How many devices want each sub-channel, when each takes its chosen number of them."""
    is_chosen = chosen_counts[:, None] == counts
    price_ranks = prices.argsort().argsort()
    takes_cheapest = chosen_counts[~is_chosen.any(axis=1), None] > price_ranks
    return bought[is_chosen].sum(axis=0) + takes_cheapest.sum(axis=0)


def matching_bound(problem: Problem, known_makespan: float) -> float:
    """A bound on the makespan that sees devices wanting the same sub-channel, by bisection."""
    too_short = float(counting_bound(problem.best_seconds, "makespan"))
    possible = known_makespan
    best_first = np.argsort(-problem.rates, axis=1)
    for _ in range(_BISECTIONS):
        if too_short >= possible * _CLOSED:
            break
        limit = np.sqrt(too_short * possible)
        if _fewest_subchannels(problem, best_first, limit) > problem.subchannels:
            too_short = limit
        else:
            possible = limit
    return too_short


def _fewest_subchannels(problem: Problem, best_first: Ints, limit: float) -> int:
    """At least this many sub-channels are needed for all to finish within `limit` seconds.

    A device needs some number n. With just n, its best one must be among its first few. Each
    device that cannot be matched to one of those needs a further sub-channel.
    """
    needs = (problem.best_seconds <= limit).argmax(axis=1) + 1
    ranked = np.take_along_axis(problem.speeds(needs), best_first, axis=1)
    may_be_best = np.zeros(best_first.shape, bool)
    np.put_along_axis(may_be_best, best_first, _run_is_enough(ranked, needs, 1 / limit), axis=1)
    unmatched = maximum_bipartite_matching(csr_array(may_be_best), perm_type="column") < 0
    return needs.sum() + unmatched.sum()


def _run_is_enough(ranked: Floats, lengths: Ints, speed: float) -> Flags:
    """Whether each row's `lengths` entries from each place on add up to `speed`."""
    subchannels = ranked.shape[1]
    sums_to_end = np.pad(ranked[:, ::-1].cumsum(axis=1)[:, ::-1], ((0, 0), (0, 1)))
    ends = np.minimum(np.arange(subchannels) + lengths[:, None], subchannels)
    runs = sums_to_end[:, :-1] - np.take_along_axis(sums_to_end, ends, axis=1)
    rounding = 1e-12 * sums_to_end[:, :-1]
    return runs >= speed - rounding
