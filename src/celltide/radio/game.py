"""The paper's allocators: the fair split, the coalition game (Algorithm 2), exhaustive search."""

import numpy as np

from celltide.core.errors import CelltideError
from celltide.radio.problem import Floats, Indices, Problem, cost, inverse, split_rates

MAX_ASSIGNMENTS = 20_000_000
_GAIN = 1 - 1e-12  # a smaller gain is a tie, and accepting ties would never end


def fair_split(devices: int, subchannels: int) -> Indices:
    """Deal the sub-channels out in turn, blind to their rates."""
    return np.arange(subchannels) % devices


def play(
    rates: Floats,
    payloads: Floats,
    start: Indices,
    objective: str,
    rng: np.random.Generator,
    split_bandwidth_hz: float | None = None,
) -> Indices:
    """Algorithm 2 on many draws at once: `rates` is draws by devices by sub-channels.

    Each sub-channel is offered to each device. It moves, or, where it is its owner's last, is
    exchanged for a random one of the taker's. A change stands if it lowers the objective.
    """
    draws, devices, subchannels = rates.shape
    result = np.tile(start, (draws, 1))
    playing, costs = np.arange(draws), np.full(draws, np.inf)

    def speed(rates: Floats, held: np.ndarray) -> Floats:
        if split_bandwidth_hz is not None:
            rates = split_rates(rates, held.sum(axis=-1, keepdims=True), split_bandwidth_hz)
        return np.einsum("...s,...s->...", rates, held)

    while True:
        owners = result[playing]
        held = owners[:, None] == np.arange(devices)[:, None]
        totals = speed(rates, held)
        now = cost(payloads * inverse(totals), objective)
        gained = now < costs[playing] * _GAIN
        costs[playing] = now
        if not gained.any():
            return result
        playing, rates, owners, held, totals = (
            array[gained] for array in (playing, rates, owners, held, totals)
        )
        rows, counts = np.arange(playing.size), held.sum(axis=-1)
        seconds = payloads * inverse(totals)
        for s in range(subchannels):
            for k in range(devices):
                j = owners[:, s].copy()
                swaps = np.flatnonzero(counts[rows, j] == 1)
                picks = rng.integers(counts[swaps, k])[:, None]
                back = np.full(rows.size, -1)
                back[swaps] = (held[swaps, k].cumsum(axis=1) > picks).argmax(axis=1)
                if split_bandwidth_hz is None:
                    giver = totals[rows, j] - rates[rows, j, s]
                    taker = totals[:, k] + rates[:, k, s]
                    giver[swaps] = rates[swaps, j[swaps], back[swaps]]
                    taker[swaps] -= rates[swaps, k, back[swaps]]
                else:
                    changed = np.arange(subchannels) == back[:, None]
                    changed[:, s] = True
                    giver = speed(rates[rows, j], held[rows, j] ^ (changed & (j != k)[:, None]))
                    taker = speed(rates[:, k], held[:, k] ^ (changed & (j != k)[:, None]))
                after = payloads[j] * inverse(giver), payloads[k] * inverse(taker)
                before = seconds[rows, j], seconds[:, k]
                if objective == "sum":
                    better = np.add(*after) < np.add(*before) * _GAIN
                else:
                    slowest = np.maximum(*before)
                    better = (np.maximum(*after) < slowest * _GAIN) & (
                        slowest >= seconds.max(axis=1)
                    )
                won = np.flatnonzero(better & (j != k))
                if not won.size:
                    continue
                totals[won, j[won]], totals[won, k] = giver[won], taker[won]
                seconds[won, j[won]], seconds[won, k] = after[0][won], after[1][won]
                owners[won, s], held[won, j[won], s], held[won, k, s] = k, False, True
                moved, swapped = won[back[won] < 0], won[back[won] >= 0]
                counts[moved, j[moved]] -= 1
                counts[moved, k] += 1
                owners[swapped, back[swapped]] = j[swapped]
                held[swapped, j[swapped], back[swapped]] = True
                held[swapped, k, back[swapped]] = False
        result[playing] = owners


def coalition(problem: Problem, objective: str, seed: int) -> Indices:
    """Algorithm 2 from the fair split, mended first if that leaves a device with no rate."""
    start = fair_split(problem.devices, problem.subchannels)
    if np.isinf(problem.seconds(start)).any():
        start[problem.matching] = np.arange(problem.devices)
    rng, bandwidth = np.random.default_rng(seed), problem.split_bandwidth_hz
    return play(problem.rates[None], problem.payloads, start, objective, rng, bandwidth)[0]


def exhaustive(problem: Problem, objective: str) -> Indices:
    """The best of all assignments."""
    devices, subchannels = problem.devices, problem.subchannels
    if devices == 1:
        return fair_split(devices, subchannels)
    if devices**subchannels > MAX_ASSIGNMENTS:
        raise CelltideError(
            f"Exhaustive search would try {devices}^{subchannels} assignments, and its limit is "
            f"{MAX_ASSIGNMENTS:,}. The allocator 'exact' finds the same optimum."
        )
    # An assignment is a number in base K: a head of digits, and a tail. Each device's sub-channels
    # in either are a set of bits, which together index its time on every possible set.
    cut = subchannels // 2
    heads, tails = (np.indices((devices,) * n).reshape(n, -1).T for n in (cut, subchannels - cut))
    everyone = np.arange(devices)[:, None, None]
    head_sets = (heads == everyone) @ (1 << np.arange(cut))
    tail_sets = (tails == everyone) @ (1 << np.arange(subchannels - cut))
    sizes = np.bitwise_count(np.arange(2 ** (subchannels - cut)))
    members = np.arange(sizes.size)[:, None] >> np.arange(subchannels - cut) & 1
    speeds = np.stack([problem.speeds(n) for n in range(subchannels + 1)], axis=1)
    from_tail = speeds[..., cut:] @ members.T
    best, owners = np.inf, fair_split(devices, subchannels)
    for head, sets in zip(heads, head_sets.T, strict=True):
        from_head = (speeds[..., :cut] * (head == everyone)).sum(axis=-1)
        at = everyone[:, 0], np.bitwise_count(sets)[:, None] + sizes
        times = inverse(from_head[at] + from_tail[(*at, np.arange(sizes.size))])
        costs = cost(np.take_along_axis(times, tail_sets, axis=1).T, objective)
        if costs.min() < best:
            best, owners = costs.min(), np.concatenate([head, tails[costs.argmin()]])
    return owners
