"""The optimum by trying every assignment, which the paper compares its game with."""

import numpy as np

from celltide.core.arrays import Ints
from celltide.core.errors import CelltideError
from celltide.radio.problem import Problem, cost, seconds_at

MAX_ASSIGNMENTS = 20_000_000


def exhaustive(problem: Problem, objective: str) -> Ints:
    """The best of all assignments.

    The sub-channels are cut into a head and a tail. For each assignment of the head, a device's
    time is worked out once for every subset of the tail, and looked up for all assignments of it.
    """
    devices, subchannels = problem.devices, problem.subchannels
    if devices == 1:
        return np.zeros(subchannels, int)
    if devices**subchannels > MAX_ASSIGNMENTS:
        raise CelltideError(
            f"Exhaustive search would try {devices}^{subchannels} assignments, and its limit is "
            f"{MAX_ASSIGNMENTS:,}. The allocator 'exact' finds the same optimum."
        )
    head_size = subchannels // 2
    tail_size = subchannels - head_size
    device = np.arange(devices)[:, None]
    # `speeds[k, n, s]` is for device k on sub-channel s, when it holds n in all.
    speeds = np.stack([problem.speeds(n) for n in range(subchannels + 1)], axis=1)

    subsets = np.arange(2**tail_size)  # bit i says whether the tail's sub-channel i is in it
    members = (subsets[:, None] >> np.arange(tail_size)) & 1
    subset_sizes = members.sum(axis=1)
    subset_speeds = speeds[..., head_size:] @ members.T
    tails = _all_assignments(devices, tail_size)
    subset_held = (tails == device[..., None]) @ (1 << np.arange(tail_size))  # [device, tail]

    best_cost, best = np.inf, np.arange(subchannels) % devices
    for head in _all_assignments(devices, head_size):
        held = head == device
        head_speeds = (speeds[..., :head_size] * held[:, None]).sum(axis=-1)
        counts = held.sum(axis=1, keepdims=True) + subset_sizes
        seconds = seconds_at(head_speeds[device, counts] + subset_speeds[device, counts, subsets])
        costs = cost(np.take_along_axis(seconds, subset_held, axis=1).T, objective)
        if costs.min() < best_cost:
            best_cost = costs.min()
            best = np.concatenate([head, tails[costs.argmin()]])
    return best


def _all_assignments(devices: int, subchannels: int) -> Ints:
    """One to a row."""
    return np.indices((devices,) * subchannels).reshape(subchannels, -1).T
