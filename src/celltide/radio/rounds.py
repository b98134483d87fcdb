"""How many rounds reach a target loss gap (Theorem 1), and with how many devices (Algorithm 1)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import pairwise

from celltide.core.errors import CelltideError


@dataclass(frozen=True)
class Assumptions:
    """The constants of Assumptions 1-4. Squares are of norms over the whole model."""

    smoothness: float
    """L"""
    convexity: float
    """μ"""
    gradient_squared: float
    """G², the most that a stochastic gradient's square is on average"""
    gradient_variance: float
    """The mean of δ² over devices"""
    heterogeneity: float
    """χ of Eq. 5, or Γ: how far the global minimum is above the mean of the local ones"""
    local_steps: int
    """E"""
    devices: int
    """N, of which K take part in a round"""
    initial_squared: float
    """D₀, from the first model to the optimum"""
    independent_error: float
    """L(w), the squared error of one upload, of the kind that averaging divides by K"""
    shared_error: float = 0.0
    """The squared error that all uploads of a round have in common"""

    def __post_init__(self) -> None:
        for field in fields(self):
            if not 0 <= getattr(self, field.name) < math.inf:
                raise CelltideError(f"{field.name} must be finite and not negative.")
        if not 0 < self.convexity <= self.smoothness or min(self.local_steps, self.devices) < 1:
            raise CelltideError("The bounds need 0 < μ ≤ L, and at least one step and one device.")

    @property
    def a(self) -> float:
        """The offset of the learning rate's schedule in Theorem 1."""
        return max(8 * self.smoothness / self.convexity, self.local_steps)

    def learning_rate(self, step: int) -> float:
        """η of Theorem 1, which both bounds assume."""
        return (self.local_steps + 1) / (self.local_steps * self.convexity * (self.a + step))


def _check(given: Assumptions, participants: int, gap: float = 1.0) -> None:
    if not 1 <= participants <= given.devices or not 0 < gap < math.inf:
        raise CelltideError(f"K must be from 1 to {given.devices}, and the target gap above zero.")


def printed_rounds(given: Assumptions, participants: int, gap: float) -> int | None:
    """The rounds that Theorem 1 asks for as printed, or None where it gives no positive number.

    Args:
        given: The constants of the learning problem.
        participants: K, the devices in each round.
        gap: ε, how far the loss may stay above its minimum.
    """
    _check(given, participants, gap)
    a, mu, steps = given.a, given.convexity, given.local_steps
    drift = (  # the bracket that Eq. 7 and 8 share
        steps * 6 * given.smoothness * given.heterogeneity
        + 8 * steps * (steps - 1) ** 2 * given.gradient_squared
        + given.gradient_variance
    )
    u1 = given.independent_error / (participants**2 * (steps + 1))  # Eq. 6
    u2 = drift / (mu * steps * a) + u1  # Eq. 7
    u3 = a * u1 - 4 * a * given.gradient_squared / mu**2 + 2 * drift / (mu * steps)  # Eq. 8
    slack = 2 * gap / given.smoothness - u2
    discriminant = slack**2 + 4 * u1 * u3
    if u1 == 0 or discriminant < 0:
        return None
    rounds = math.ceil((slack + math.sqrt(discriminant)) / (2 * u1 * steps))  # Eq. 9
    return rounds if rounds > 0 else None


def _bound_coefficients(given: Assumptions, participants: int) -> tuple[float, float]:
    """u and v, such that the expected squared distance at τ = a + R·E is at most v/τ + u·τ."""
    steps = given.local_steps
    share_absent = (given.devices - participants) / max(given.devices - 1, 1)
    sampling = 4 * steps**2 * given.gradient_squared * share_absent
    b = (
        (given.gradient_variance + sampling) / participants
        + 6 * given.smoothness * given.heterogeneity
        + 8 * (steps - 1) ** 2 * given.gradient_squared
    )
    u = (given.shared_error + given.independent_error / participants) / (steps + 1)
    v = max((steps + 1) ** 2 * b / (steps * given.convexity**2), given.a * given.initial_squared)
    return u, v


def gap_bound(given: Assumptions, participants: int, rounds: int) -> float:
    """The most that the expected loss is above its minimum, if the errors have a mean of zero.

    Args:
        given: The constants of the learning problem.
        participants: K, the devices in each round.
        rounds: R, the rounds trained.
    """
    _check(given, participants)
    u, v = _bound_coefficients(given, participants)
    tau = given.a + rounds * given.local_steps
    return given.smoothness / 2 * (v / tau + u * tau)


def certified_rounds(given: Assumptions, participants: int, gap: float) -> int | None:
    """The first round at which `gap_bound` is within `gap`, or None if there is none.

    This is Theorem 1 corrected, and takes the arguments of `printed_rounds`.
    """
    _check(given, participants, gap)
    u, v = _bound_coefficients(given, participants)
    squared_distance = 2 * gap / given.smoothness
    discriminant = squared_distance * squared_distance - 4 * u * v
    if discriminant < 0:
        return None
    tau = 2 * v / (squared_distance + math.sqrt(discriminant))  # the smaller root
    rounds = max(math.ceil((tau - given.a) / given.local_steps), 0)
    # The bound rises again, so the stretch in which it is low enough may hold no whole round.
    return rounds if gap_bound(given, participants, rounds) <= gap * (1 + 1e-12) else None


def printed_participants(rounds: Sequence[float | None]) -> int:
    """Algorithm 1 as printed: the last K that needs fewer rounds than K - 1.

    Args:
        rounds: The rounds needed with 1, 2, 3... participants. None means never.

    Example:
        >>> printed_participants([None, 50, 10, 30, 20])
        5
    """
    needed = [math.inf if each is None else each for each in rounds]
    chosen = 1
    for participants, (with_one_fewer, with_these) in enumerate(pairwise(needed), start=2):
        if with_these < with_one_fewer:  # line 5
            chosen = participants
    return chosen


def best_participants(
    rounds: Sequence[float | None], round_seconds: Sequence[float] | None = None
) -> int | None:
    """The least K with the least total time (Eq. 12a), or None if no K gets there.

    Args:
        rounds: The rounds needed with 1, 2, 3... participants. None means never.
        round_seconds: The time of a round with as many. Without it, the fewest rounds win (Eq. 13).

    Example:
        >>> best_participants([None, 50, 10, 30, 20])
        3
    """
    if round_seconds is None:
        round_seconds = [1.0] * len(rounds)
    totals = {
        participants: needed * seconds
        for participants, (needed, seconds) in enumerate(zip(rounds, round_seconds, strict=True), 1)
        if needed is not None
    }
    return min(totals, key=totals.__getitem__, default=None)
