"""A whole round on the air: waves when the devices cannot all upload at once, and its duration."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from celltide.core.arrays import Ints
from celltide.radio.allocation import TIME_LIMIT_S, Allocation, allocate, assign
from celltide.radio.bounds import counting_bound
from celltide.radio.channel import round_rates
from celltide.radio.problem import Problem
from celltide.radio.scenario import Scenario


def waves(problem: Problem, objective: str) -> list[Ints]:
    """Groups of devices that upload in turn: as few as fit, with the slow ones together."""
    problem.check_reachable()
    slowest_first = np.argsort(problem.rates.mean(axis=1) / problem.payloads, kind="stable")
    count = math.ceil(problem.devices / problem.subchannels)
    equal = np.array_split(slowest_first, count)
    # Or full waves, after a first in which the slowest devices have more room.
    cuts = problem.devices - problem.subchannels * np.arange(count - 1, 0, -1)
    roomy_first = np.split(slowest_first, cuts)

    def least_seconds(groups: Sequence[Ints]) -> float:
        return sum(counting_bound(problem.subset(each).best_seconds, objective) for each in groups)

    waiting = min(equal, roomy_first, key=least_seconds)
    settled = []
    while waiting:
        group = np.sort(waiting.pop(0))
        served = problem.subset(group).matching >= 0
        settled.append(group[served])
        if not served.all():  # rates of zero left these without a sub-channel
            waiting.append(group[~served])
    return settled


def allocate_waves(
    problem: Problem,
    objective: str = "sum",
    allocator: str = "fast",
    *,
    seed: int = 0,
    time_limit_s: float = TIME_LIMIT_S,
) -> list[tuple[Ints, Allocation]]:
    """Like `allocate`, with the same arguments, for devices that may have to take turns.

    Returns:
        Each wave's devices, and its allocation, which numbers them by their place in the wave.

    Example:
        >>> [devices.tolist() for devices, _ in allocate_waves(Problem([[4], [1], [2]], 4))]
        [[1], [2], [0]]
    """
    groups = waves(problem, objective)
    limit_s = time_limit_s / len(groups)
    allocations = [
        allocate(problem.subset(group), objective, allocator, seed=seed, time_limit_s=limit_s)
        for group in groups
    ]
    return list(zip(groups, allocations, strict=True))


@dataclass(frozen=True)
class RoundTime:
    """Airtime sums all uploads (Eq. 11); latency sums the slowest upload of each wave."""

    airtime_s: float
    latency_s: float
    waves: int


def round_time(
    scenario: Scenario, devices: Sequence[int], payload_bits: ArrayLike, seed: int, round: int
) -> RoundTime:
    """How long one round's uploads take.

    Args:
        scenario: The cell and its scheduler.
        devices: The numbers of those that take part.
        payload_bits: One number for all, or one each. A device with nothing to send takes no part.
        seed: Fixes each device's place in the cell.
        round: With the seed, fixes the fading.

    Example:
        >>> round_time(Scenario(rates_bps=[[100, 1], [1, 50]]), [0, 1], 200, seed=0, round=0)
        RoundTime(airtime_s=6.0, latency_s=4.0, waves=1)
    """
    bits = np.broadcast_to(payload_bits, len(devices))
    sending = np.flatnonzero(bits)
    if not sending.size:
        return RoundTime(0.0, 0.0, 0)
    rates = round_rates(scenario, [devices[i] for i in sending.tolist()], seed, round)
    problem = Problem(rates, bits[sending], scenario.bandwidth_hz if scenario.split_power else None)
    groups = waves(problem, scenario.objective)
    airtime = latency = 0.0
    for group in groups:
        wave = problem.subset(group)
        owners, _ = assign(wave, scenario.objective, scenario.allocator, seed)
        seconds = wave.seconds(owners)
        airtime += seconds.sum()
        latency += seconds.max()
    return RoundTime(float(airtime), float(latency), len(groups))
