"""Assign sub-channels with any allocator, and say how far from the optimum the answer can be."""

from dataclasses import dataclass

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.core.errors import CelltideError
from celltide.radio.bounds import lower_bound
from celltide.radio.exact import exact
from celltide.radio.exhaustive import exhaustive
from celltide.radio.fast import fast
from celltide.radio.game import coalition, fair_split
from celltide.radio.problem import Problem, cost
from celltide.radio.scenario import ALLOCATORS, OBJECTIVES, check_choice

TIME_LIMIT_S = 60.0
_PROVEN = 1 - 1e-5  # HiGHS lets each constraint be out by 1e-6, and its bound by a few times that


@dataclass(frozen=True)
class Allocation:
    """`assignment` names a device for each sub-channel; `seconds` is the objective's value."""

    assignment: Ints
    device_seconds: Floats
    seconds: float
    lower_bound_seconds: float

    @property
    def optimal(self) -> bool:
        """Whether the bound proves that nothing is better, to one part in 100,000."""
        return self.lower_bound_seconds >= self.seconds * _PROVEN


def assign(
    problem: Problem, objective: str, allocator: str, seed: int, time_limit_s: float = TIME_LIMIT_S
) -> tuple[Ints, float | None]:
    """The owner of each sub-channel, and a lower bound if the allocator finds one on its way."""
    check_choice("objective", objective, OBJECTIVES)
    check_choice("allocator", allocator, ALLOCATORS)
    if seed < 0 or not time_limit_s > 0:
        raise CelltideError("The seed cannot be negative, and the time limit must be above zero.")
    problem.check_feasible()
    if allocator == "fast":
        return fast(problem, objective), None
    if allocator == "coalition":
        return coalition(problem, objective, seed), None
    if allocator == "exact":
        return exact(problem, objective, fast(problem, objective), time_limit_s)
    if allocator == "exhaustive":
        owners = exhaustive(problem, objective)
        return owners, cost(problem.seconds(owners), objective)
    owners = fair_split(problem.devices, problem.subchannels)
    stuck = np.flatnonzero(np.isinf(problem.seconds(owners)))
    if stuck.size:
        raise CelltideError(
            f"The fair split gives device {stuck[0]} only sub-channels on which its rate is zero, "
            "so it would never finish. Every other allocator avoids that."
        )
    return owners, None


def allocate(
    problem: Problem,
    objective: str = "sum",
    allocator: str = "fast",
    *,
    seed: int = 0,
    time_limit_s: float = TIME_LIMIT_S,
) -> Allocation:
    """Give every sub-channel to a device, and every device a sub-channel (Eq. 12d-f).

    Args:
        problem: The devices' rates and payloads.
        objective: Minimise the "sum" of the upload times (Eq. 15a), or the slowest ("makespan").
        allocator: "fast", "fair", "coalition", "exhaustive" or "exact".
        seed: Sets the coalition game's random swaps.
        time_limit_s: After this long, "exact" returns the best answer and bound that it has.

    Example:
        >>> found = allocate(Problem([[4e5, 1e5, 1e5], [1e5, 2e5, 3e5]], 2e6))
        >>> found.assignment.tolist(), found.seconds, found.optimal
        ([0, 1, 1], 9.0, True)
    """
    owners, bound = assign(problem, objective, allocator, seed, time_limit_s)
    if bound is None:
        good = owners if allocator == "fast" else fast(problem, objective)
        bound = lower_bound(problem, objective, good)
    device_seconds = problem.seconds(owners)
    seconds = float(cost(device_seconds, objective))
    bound = min(float(bound), seconds)  # only rounding can put it above
    return Allocation(owners, device_seconds, seconds, bound)
