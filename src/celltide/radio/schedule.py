"""A whole round on the air: waves when the devices cannot all upload at once, and its duration."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from celltide.radio.allocation import TIME_LIMIT_S, Allocation, allocate, assign
from celltide.radio.bounds import uncontended
from celltide.radio.channel import round_rates
from celltide.radio.problem import Indices, Problem
from celltide.radio.scenario import Scenario


def waves(problem: Problem, objective: str) -> list[Indices]:
    """Groups of devices that upload in turn: as few as fit, with the slow ones together."""
    problem.check_reachable()
    order = np.argsort(problem.rates.mean(axis=1) / problem.payloads, kind="stable")
    count = -(-problem.devices // problem.subchannels)
    # Equal waves, or full ones after a first in which the slowest devices have more room.
    cuts = problem.devices - problem.subchannels * np.arange(count - 1, 0, -1)
    groups = min(
        np.array_split(order, count),
        np.split(order, cuts),
        key=lambda groups: sum(uncontended(problem.subset(g).alone, objective) for g in groups),
    )
    settled = []
    while groups:
        group = np.sort(groups.pop(0))
        served = problem.subset(group).matching >= 0
        settled.append(group[served])
        if not served.all():  # rates of zero left these without a sub-channel
            groups.append(group[~served])
    return settled


def allocate_waves(
    problem: Problem,
    objective: str = "sum",
    allocator: str = "fast",
    *,
    seed: int = 0,
    time_limit_s: float = TIME_LIMIT_S,
) -> list[tuple[Indices, Allocation]]:
    """Each wave's devices and its allocation, which numbers them by their place in the wave."""
    groups = waves(problem, objective)
    limit = time_limit_s / len(groups)
    return [
        (
            group,
            allocate(problem.subset(group), objective, allocator, seed=seed, time_limit_s=limit),
        )
        for group in groups
    ]


@dataclass(frozen=True)
class RoundTime:
    """Airtime sums all uploads (Eq. 11); latency sums the slowest upload of each wave."""

    airtime_s: float
    latency_s: float
    waves: int


def round_time(
    scenario: Scenario, devices: Sequence[int], payload_bits: ArrayLike, seed: int, round: int
) -> RoundTime:
    """What it takes for `devices` to upload `payload_bits` (one number, or one each) in `round`.

    A device with nothing to send takes no part.
    """
    bits = np.broadcast_to(payload_bits, len(devices))
    sending = np.flatnonzero(bits)
    if not sending.size:
        return RoundTime(0.0, 0.0, 0)
    rates = round_rates(scenario, [devices[i] for i in sending.tolist()], seed, round)
    problem = Problem(rates, bits[sending], scenario.bandwidth_hz if scenario.split_power else None)
    times = [
        wave.seconds(assign(wave, scenario.objective, scenario.allocator, seed)[0])
        for wave in map(problem.subset, waves(problem, scenario.objective))
    ]
    airtime, latency = sum(t.sum() for t in times), sum(t.max() for t in times)
    return RoundTime(float(airtime), float(latency), len(times))
