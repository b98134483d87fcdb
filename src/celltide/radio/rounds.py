"""How many rounds reach a target loss gap (Theorem 1), and with how many devices (Algorithm 1)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields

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
        return max(8 * self.smoothness / self.convexity, self.local_steps)

    def learning_rate(self, step: int) -> float:
        """The schedule that both bounds assume."""
        return (self.local_steps + 1) / (self.local_steps * self.convexity * (self.a + step))


def _check(given: Assumptions, participants: int, gap: float = 1.0) -> None:
    if not 1 <= participants <= given.devices or not 0 < gap < math.inf:
        raise CelltideError(f"K must be from 1 to {given.devices}, and the target gap above zero.")


def printed_rounds(given: Assumptions, participants: int, gap: float) -> int | None:
    """Eq. 6-9 as printed, or None where they give no positive real number."""
    _check(given, participants, gap)
    a, mu, steps, g2 = given.a, given.convexity, given.local_steps, given.gradient_squared
    drift = steps * 6 * given.smoothness * given.heterogeneity + 8 * steps * (steps - 1) ** 2 * g2
    drift += given.gradient_variance
    u1 = given.independent_error / (participants**2 * (steps + 1))
    u2 = drift / (mu * steps * a) + u1
    u3 = a * u1 - 4 * a * g2 / mu**2 + 2 * drift / (mu * steps)
    slack = 2 * gap / given.smoothness - u2
    discriminant = slack**2 + 4 * u1 * u3
    if u1 == 0 or discriminant < 0:
        return None
    rounds = math.ceil((slack + math.sqrt(discriminant)) / (2 * u1 * steps))
    return rounds if rounds > 0 else None


def _growing_and_falling(given: Assumptions, participants: int) -> tuple[float, float]:
    """u and v, such that the expected squared distance at τ = a + R·E is at most v/τ + u·τ."""
    steps, g2 = given.local_steps, given.gradient_squared
    absent = (given.devices - participants) / max(given.devices - 1, 1)
    b = (
        (given.gradient_variance + 4 * steps**2 * g2 * absent) / participants
        + 6 * given.smoothness * given.heterogeneity
        + 8 * (steps - 1) ** 2 * g2
    )
    u = (given.shared_error + given.independent_error / participants) / (steps + 1)
    v = max((steps + 1) ** 2 * b / (steps * given.convexity**2), given.a * given.initial_squared)
    return u, v


def gap_bound(given: Assumptions, participants: int, rounds: int) -> float:
    """The most that the expected loss is above its minimum, if the errors have a mean of zero."""
    _check(given, participants)
    u, v = _growing_and_falling(given, participants)
    tau = given.a + rounds * given.local_steps
    return given.smoothness / 2 * (v / tau + u * tau)


def certified_rounds(given: Assumptions, participants: int, gap: float) -> int | None:
    """The first round at which `gap_bound` is within `gap`, or None if there is none."""
    _check(given, participants, gap)
    u, v = _growing_and_falling(given, participants)
    e = 2 * gap / given.smoothness
    if e * e < 4 * u * v:
        return None
    tau = 2 * v / (e + math.sqrt(e * e - 4 * u * v))
    rounds = max(math.ceil((tau - given.a) / given.local_steps), 0)
    # The bound rises again, so the stretch in which it is low enough may hold no whole round.
    return rounds if gap_bound(given, participants, rounds) <= gap * (1 + 1e-12) else None


def printed_participants(rounds: Sequence[float | None]) -> int:
    """Algorithm 1 as printed: the last K that needs fewer rounds than K - 1.

    `rounds[K - 1]` is for K participants, and None means never.
    """
    needed = [math.inf if r is None else r for r in rounds]
    return max((k + 1 for k in range(1, len(needed)) if needed[k] < needed[k - 1]), default=1)


def best_participants(
    rounds: Sequence[float | None], round_seconds: Sequence[float] | None = None
) -> int | None:
    """The least K with the least total time, or without `round_seconds` the fewest rounds."""
    each = [1.0] * len(rounds) if round_seconds is None else round_seconds
    pairs = enumerate(zip(rounds, each, strict=True), start=1)
    totals = [(r * seconds, k) for k, (r, seconds) in pairs if r is not None]
    return min(totals)[1] if totals else None
