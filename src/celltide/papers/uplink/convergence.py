"""Figure 1: federated averaging under distortion, on a generated strongly convex problem.

The paper does not give its problem. This one meets Assumptions 1-3, and its scales were chosen so
that, as in the paper, about 250 rounds bring the model within 0.2 of the optimum.
"""

from dataclasses import dataclass

import msgspec
import numpy as np

from celltide.core.arrays import Floats
from celltide.radio.rounds import Assumptions

DEVICES = 100
TARGET_DISTANCE = 0.2
LOCAL_STEPS = 5
CURVATURES = np.linspace(1.0, 4.0, 10)
START = 12.0  # each weight's first distance from the optimum
SPREAD = 0.3  # standard deviation, for each weight, of the devices' own optima
GRADIENT_NOISE = 1.0
WEIGHT_NOISE = 0.03  # σ of Eq. 3
RELATIVE_NOISE = 3.0  # the other kind of error: this many times the update's RMS


class Convergence(msgspec.Struct, frozen=True):
    """One point of Figure 1(b). None means that the target is never reached."""

    participants: int
    rounds: int | None
    total_latency_s: float | None
    least_distance: float
    last_distance: float
    printed_rounds: int | None
    certified_rounds: int | None


@dataclass(frozen=True)
class Quadratics:
    """Device k's loss is Σ CURVATURES (w - optima[k])² / 2. The global optimum is zero."""

    optima: Floats

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Quadratics":
        optima = rng.normal(0, SPREAD, (DEVICES, CURVATURES.size))
        return cls(optima - optima.mean(axis=0))

    @property
    def assumptions(self) -> Assumptions:
        """The constants, with G taken at the start, where the gradients are largest."""
        weights = CURVATURES.size
        variance = weights * GRADIENT_NOISE**2
        steepest = np.square(CURVATURES * (START - self.optima)).sum(axis=1).max()
        return Assumptions(
            smoothness=CURVATURES.max(),
            convexity=CURVATURES.min(),
            gradient_squared=steepest + variance,
            gradient_variance=variance,
            heterogeneity=(CURVATURES * self.optima**2).sum(axis=1).mean() / 2,
            local_steps=LOCAL_STEPS,
            devices=DEVICES,
            initial_squared=weights * START**2,
            independent_error=weights * WEIGHT_NOISE**2,
        )

    def distances(
        self, participants: int, rounds: int, runs: int, relative: bool, rng: np.random.Generator
    ) -> Floats:
        """The root mean square, over `runs`, of the distance to the optimum after each round.

        The error of an upload has a fixed size, or one that is `relative` to the update.
        """
        learning_rate = self.assumptions.learning_rate
        model = np.full((runs, 1, CURVATURES.size), START)
        squares = np.empty(rounds)
        for round in range(rounds):
            chosen = rng.random((runs, DEVICES)).argsort()[:, :participants]
            optima = self.optima[chosen]
            *gradient_noise, upload_noise = rng.standard_normal(
                (LOCAL_STEPS + 1, *optima.shape), np.float32
            )
            local = model
            for step, noise in enumerate(gradient_noise, start=round * LOCAL_STEPS):
                gradient = CURVATURES * (local - optima) + GRADIENT_NOISE * noise
                local = local - learning_rate(step) * gradient
            sigma = WEIGHT_NOISE
            if relative:
                sigma = RELATIVE_NOISE * np.square(local - model).mean(axis=2, keepdims=True) ** 0.5
            received = local + sigma * upload_noise  # Eq. 3
            model = received.mean(axis=1, keepdims=True)  # Eq. 2, with data sets of one size
            squares[round] = np.square(model).sum() / runs
        return np.sqrt(squares)


def first_round_within(distances: Floats) -> int | None:
    within = np.flatnonzero(distances < TARGET_DISTANCE)
    return int(within[0]) + 1 if within.size else None
