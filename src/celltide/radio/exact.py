"""The optimum, by mixed-integer linear programming (HiGHS)."""

import ctypes
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from celltide.core.errors import CelltideError
from celltide.radio.bounds import lagrangian, uncontended
from celltide.radio.problem import Floats, Indices, Problem, cost

MAX_VARIABLES = 200_000
_CLOSED = 1 - 1e-7  # a bound this near the answer ends the search
_UNIT = 1e3  # the solver's tolerances are absolute, so the known answer is scaled to this
_STDOUT = threading.Lock()


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """HiGHS prints stray lines from C whatever its options, and they would corrupt `--json`."""
    with _STDOUT:
        kept = os.dup(1)
        os.dup2(2, 1)
        try:
            yield
        finally:
            ctypes.CDLL("ucrtbase" if os.name == "nt" else None).fflush(None)
            os.dup2(kept, 1)
            os.close(kept)


class _Programme:
    """Constraints shared by both objectives. An option is a device with a range of counts.

    The variables are x[o, s] (option o holds sub-channel s), y[o] (its device takes option o),
    and then `extra` real ones.
    """

    def __init__(
        self, problem: Problem, devices: Indices, fewest: Indices, most: Indices, extra: int
    ) -> None:
        self.devices, self.extra = devices, extra
        options, subchannels = devices.size, problem.subchannels
        if options * subchannels > MAX_VARIABLES:
            raise CelltideError(
                f"The exact programme would have {options * subchannels:,} variables, and its "
                f"limit is {MAX_VARIABLES:,}. The allocator 'fast' says how near the optimum it is."
            )
        self.speeds = problem.speeds(fewest, devices)
        self.each, self.shape = sparse.eye_array(options), self.speeds.shape
        self.of_device = sparse.csr_array(np.arange(problem.devices)[:, None] == devices)
        holds, across = self.sums(np.ones(self.shape)), sparse.eye_array(subchannels)
        within = sparse.kron(self.each, np.ones((subchannels, 1)))
        self.constraints: list[LinearConstraint] = []
        self.require(1, 1, x=sparse.kron(np.ones((1, options)), across))
        self.require(1, 1, y=self.of_device)
        self.require(0, np.inf, x=holds, y=self.each * -fewest)
        self.require(-np.inf, 0, x=holds, y=self.each * -most)
        self.require(0, np.inf, x=self.sums(np.sign(self.speeds)), y=-self.each)
        self.require(-np.inf, 0, x=sparse.eye_array(self.speeds.size), y=-within)

    def sums(self, weights: Floats) -> sparse.sparray:
        """A row for each option that weighs its x."""
        starts = np.arange(0, weights.size + 1, weights.shape[1])
        return sparse.csr_array((weights.ravel(), np.arange(weights.size), starts))

    def require(self, low: float, high: float, **blocks: sparse.sparray) -> None:
        rows = next(iter(blocks.values())).shape[0]
        widths = {"x": self.speeds.size, "y": self.devices.size, "extra": self.extra}
        parts = [blocks.get(name, sparse.csr_array((rows, n))) for name, n in widths.items()]
        self.constraints.append(LinearConstraint(sparse.hstack(parts, dtype=float), low, high))

    def solve(self, sign: float, deadline: float) -> tuple[Indices | None, float]:
        """Minimise `sign` times the sum of the extras: the owners found, and the solver's bound."""
        whole = np.r_[np.ones(self.speeds.size + self.devices.size), np.zeros(self.extra)]
        with _stdout_to_stderr():
            result = milp(
                sign * (1 - whole),
                integrality=whole,
                bounds=Bounds(0, np.where(whole, 1, np.inf)),
                constraints=self.constraints,
                options={"mip_rel_gap": 1e-9, "time_limit": max(deadline - time.monotonic(), 0)},
            )
        if result.x is None:
            return None, -np.inf
        holder = result.x[: self.speeds.size].reshape(self.shape).argmax(axis=0)
        return self.devices[holder], result.mip_dual_bound


def _makespan(problem: Problem, known: Indices, deadline: float) -> tuple[Indices, float]:
    """Maximise the least speed, which is linear."""
    ceiling = problem.seconds(known).max()
    enough = problem.alone <= ceiling / _CLOSED
    fewest = enough.argmax(axis=1) + 1
    most = fewest + problem.subchannels - fewest.sum()
    if problem.split_bandwidth_hz is None:
        devices = np.arange(problem.devices)
    else:
        devices, index = np.nonzero(enough & (np.arange(enough.shape[1]) < most[:, None]))
        fewest = most = index + 1
    programme = _Programme(problem, devices, fewest, most, extra=1)
    # No device needs more speed than the bound allows the slowest, which keeps the numbers near 1.
    needed = 1 / uncontended(problem.alone, "makespan")
    speeds = programme.sums(np.minimum(programme.speeds, needed) * ceiling * _UNIT)
    least = sparse.csr_array(-np.ones((problem.devices, 1)))
    programme.require(0, np.inf, x=programme.of_device @ speeds, extra=least)
    owners, bound = programme.solve(-1, deadline)
    if owners is None:
        return known, 0.0
    return owners if problem.seconds(owners).max() < ceiling else known, ceiling * _UNIT / -bound


def _sum(problem: Problem, known: Indices, deadline: float) -> tuple[Indices, float]:
    """A time is convex in speed: hold it above tangents, adding more until the answer is on one."""
    seconds = problem.seconds(known)
    ceiling = seconds.sum()
    floor, given = lagrangian(problem, known, steps=200)
    if floor >= ceiling * _CLOSED:
        return known, floor
    devices, index = np.nonzero(given <= ceiling / _CLOSED)
    programme = _Programme(problem, devices, index + 1, index + 1, extra=devices.size)
    scale, quickest = _UNIT / ceiling, problem.alone[devices, index]

    def touch(times: Floats) -> None:
        # t >= 2a y - a*a speed. One speed of 2/a makes that idle, so none need count for more.
        slopes = np.minimum(programme.speeds * times[:, None], 2) * times[:, None]
        x, y = programme.sums(scale * slopes), programme.each * (-2 * scale * times)
        programme.require(0, np.inf, x=x, y=y, extra=programme.each)

    for factor in (1, 1.02, 1.05, 1.1, 1.2, 1.5):
        touch(quickest * factor)
    while floor < ceiling * _CLOSED:
        touch(np.maximum(np.minimum(seconds[devices], 2 * ceiling), quickest))
        owners, bound = programme.solve(1, deadline)
        if owners is None:
            break
        floor, before, seconds = max(floor, bound / scale), seconds, problem.seconds(owners)
        if seconds.sum() < ceiling:
            known, ceiling = owners, seconds.sum()
        elif np.array_equal(seconds, before):
            break
    return known, floor


def exact(
    problem: Problem, objective: str, known: Indices, time_limit_s: float
) -> tuple[Indices, float]:
    """An assignment no worse than `known`, and a lower bound that meets it unless time ran out."""
    floor = float(uncontended(problem.alone, objective))
    if floor >= cost(problem.seconds(known), objective) * _CLOSED:
        return known, floor
    solver = _sum if objective == "sum" else _makespan
    owners, bound = solver(problem, known, time.monotonic() + time_limit_s)
    return owners, max(floor, bound)
