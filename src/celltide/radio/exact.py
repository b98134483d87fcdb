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

from celltide.core.arrays import Floats, Ints
from celltide.core.errors import CelltideError
from celltide.radio.bounds import counting_bound, lagrangian_bound
from celltide.radio.problem import Problem, cost

MAX_VARIABLES = 200_000
_CLOSED = 1 - 1e-7  # a bound this near the answer ends the search
_UNIT = 1e3  # the solver's tolerances are absolute, so the known answer is scaled to this
_FIRST_TANGENTS = (1, 1.02, 1.05, 1.1, 1.2, 1.5)  # at these multiples of an option's least time
_STDOUT = threading.Lock()


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """HiGHS prints stray lines from C whatever its options, and they would corrupt `--json`."""
    with _STDOUT:
        real_stdout = os.dup(1)
        os.dup2(2, 1)
        try:
            yield
        finally:
            ctypes.CDLL("ucrtbase" if os.name == "nt" else None).fflush(None)
            os.dup2(real_stdout, 1)
            os.close(real_stdout)


def exact(problem: Problem, objective: str, known: Ints, time_limit_s: float) -> tuple[Ints, float]:
    """An assignment no worse than `known`, and a lower bound that meets it unless time ran out."""
    quick_bound = float(counting_bound(problem.best_seconds, objective))
    if quick_bound >= cost(problem.seconds(known), objective) * _CLOSED:
        return known, quick_bound
    solve = _least_sum if objective == "sum" else _least_makespan
    owners, bound = solve(problem, known, time.monotonic() + time_limit_s)
    return owners, max(quick_bound, bound)


class _Programme:
    """The constraints that both objectives share.

    Option o is that device `devices[o]` holds from `fewest[o]` to `most[o]` sub-channels. The
    variables are x[o, s] (option o holds sub-channel s), y[o] (option o is taken), and then
    `reals` real numbers, whose sum is the objective.
    """

    def __init__(
        self, problem: Problem, devices: Ints, fewest: Ints, most: Ints, reals: int
    ) -> None:
        options, subchannels = devices.size, problem.subchannels
        if options * subchannels > MAX_VARIABLES:
            raise CelltideError(
                f"The exact programme would have {options * subchannels:,} variables, and its "
                f"limit is {MAX_VARIABLES:,}. The allocator 'fast' says how near the optimum it is."
            )
        self.devices = devices
        self.widths = {"x": options * subchannels, "y": options, "reals": reals}
        self.speeds = problem.speeds(fewest, devices)
        self.identity = sparse.eye_array(options)
        self.options_of_device = sparse.csr_array(np.arange(problem.devices)[:, None] == devices)
        self.constraints: list[LinearConstraint] = []

        # Each sub-channel has one owner (Eq. 12d and 12f), and each device takes one option.
        self.require(1, 1, x=sparse.kron(np.ones((1, options)), sparse.eye_array(subchannels)))
        self.require(1, 1, y=self.options_of_device)
        # An option that is taken holds its number of sub-channels, one of them usable (Eq. 12e).
        count = self.weighted_sums(np.ones(self.speeds.shape))
        self.require(0, np.inf, x=count, y=self.identity * -fewest)
        self.require(-np.inf, 0, x=count, y=self.identity * -most)
        self.require(0, np.inf, x=self.weighted_sums(np.sign(self.speeds)), y=-self.identity)
        # x[o, s] <= y[o] follows from the above for whole numbers, but tightens the relaxation.
        option_of_x = sparse.kron(self.identity, np.ones((subchannels, 1)))
        self.require(-np.inf, 0, x=sparse.eye_array(self.speeds.size), y=-option_of_x)

    def weighted_sums(self, weights: Floats) -> sparse.sparray:
        """A row for each option o: the sum over s of `weights[o, s]` times x[o, s]."""
        row_starts = np.arange(0, weights.size + 1, weights.shape[1])
        return sparse.csr_array((weights.ravel(), np.arange(weights.size), row_starts))

    def require(self, low: float, high: float, **coefficients: sparse.sparray) -> None:
        """Keep each row of the coefficients of `x`, `y` and `reals` from `low` to `high`."""
        rows = next(iter(coefficients.values())).shape[0]
        blocks = [
            coefficients.get(name, sparse.csr_array((rows, width)))
            for name, width in self.widths.items()
        ]
        self.constraints.append(LinearConstraint(sparse.hstack(blocks, dtype=float), low, high))

    def minimise(self, sign: float, deadline: float) -> tuple[Ints | None, float]:
        """Minimise `sign` times the sum of the reals: the owners found, and the solver's bound."""
        is_binary = np.arange(sum(self.widths.values())) < self.widths["x"] + self.widths["y"]
        with _stdout_to_stderr():
            result = milp(
                sign * ~is_binary,
                integrality=is_binary,
                bounds=Bounds(0, np.where(is_binary, 1, np.inf)),
                constraints=self.constraints,
                options={"mip_rel_gap": 1e-9, "time_limit": max(deadline - time.monotonic(), 0)},
            )
        if result.x is None:
            return None, -np.inf
        x = result.x[: self.widths["x"]].reshape(self.speeds.shape)
        return self.devices[x.argmax(axis=0)], result.mip_dual_bound


def _least_makespan(problem: Problem, known: Ints, deadline: float) -> tuple[Ints, float]:
    """Maximise the least speed, which is linear in the assignment."""
    known_makespan = problem.seconds(known).max()
    is_enough = problem.best_seconds <= known_makespan / _CLOSED
    fewest = is_enough.argmax(axis=1) + 1
    most = fewest + problem.subchannels - fewest.sum()
    if problem.split_bandwidth_hz is None:
        programme = _Programme(problem, np.arange(problem.devices), fewest, most, reals=1)
    else:  # speeds depend on the count, so each count is an option of its own
        devices, columns = np.nonzero(is_enough & (np.arange(is_enough.shape[1]) < most[:, None]))
        programme = _Programme(problem, devices, columns + 1, columns + 1, reals=1)

    # No device needs more speed than the bound allows the slowest, which keeps the numbers near 1.
    useful = np.minimum(programme.speeds, 1 / counting_bound(problem.best_seconds, "makespan"))
    speed = programme.options_of_device @ programme.weighted_sums(useful * known_makespan * _UNIT)
    programme.require(0, np.inf, x=speed, reals=sparse.csr_array(-np.ones((problem.devices, 1))))

    owners, negated_speed = programme.minimise(-1, deadline)
    if owners is None:
        return known, 0.0
    bound = known_makespan * _UNIT / -negated_speed
    is_better = problem.seconds(owners).max() < known_makespan
    return (owners if is_better else known), bound


def _least_sum(problem: Problem, known: Ints, deadline: float) -> tuple[Ints, float]:
    """A time is convex in speed: hold it above tangents, adding more until the answer is on one."""
    seconds = problem.seconds(known)
    known_sum = seconds.sum()
    bound, bound_by_count = lagrangian_bound(problem, known, steps=200)
    if bound >= known_sum * _CLOSED:
        return known, bound
    # Each count that could still beat the known answer is an option, with a real for its time.
    devices, columns = np.nonzero(bound_by_count <= known_sum / _CLOSED)
    programme = _Programme(problem, devices, columns + 1, columns + 1, reals=devices.size)
    least_seconds = problem.best_seconds[devices, columns]
    scale = _UNIT / known_sum

    def add_tangents(at: Floats) -> None:
        # time >= 2·at·y - at²·speed. A speed of 2/at already makes that zero, so none counts more.
        slopes = np.minimum(programme.speeds * at[:, None], 2) * at[:, None]
        x = programme.weighted_sums(scale * slopes)
        y = programme.identity * (-2 * scale * at)
        programme.require(0, np.inf, x=x, y=y, reals=programme.identity)

    for multiple in _FIRST_TANGENTS:
        add_tangents(least_seconds * multiple)
    while bound < known_sum * _CLOSED:
        add_tangents(np.maximum(np.minimum(seconds[devices], 2 * known_sum), least_seconds))
        owners, scaled_bound = programme.minimise(1, deadline)
        if owners is None:
            break
        bound = max(bound, scaled_bound / scale)
        previous, seconds = seconds, problem.seconds(owners)
        if seconds.sum() < known_sum:
            known, known_sum = owners, seconds.sum()
        elif np.array_equal(seconds, previous):
            break
    return known, bound
