"""How near the optimum the allocators land on generated channels, and how long they take."""

import argparse
import time

import numpy as np

from celltide.radio import Allocation, Problem, Scenario, allocate
from celltide.radio.channel import draw_rates
from celltide.radio.scenario import OBJECTIVES

PAPER_SIZES = ((3, 15), (5, 30), (10, 10), (10, 20), (10, 30), (15, 30))
CARRIER = (100, 273)


def problems(size: tuple[int, int], loss_db: float, draws: int, seed: int) -> list[Problem]:
    scenario = Scenario(subchannels=size[1], extra_loss_db=loss_db)
    rates = draw_rates(scenario, (draws, size[0]), np.random.default_rng([seed, *size]))
    return [Problem(draw, 1e6) for draw in rates]


def timed(
    cases: list[Problem], objective: str, allocator: str
) -> tuple[list[Allocation], np.ndarray]:
    """The answers, and the milliseconds that each took with its lower bound."""
    answers, clock = [], [time.perf_counter()]
    for case in cases:
        answers.append(allocate(Problem(case.rates, case.payloads), objective, allocator))
        clock.append(time.perf_counter())
    return answers, 1e3 * np.diff(clock)


def percent_over(answers: list[Allocation], judges: list[Allocation]) -> np.ndarray:
    pairs = zip(answers, judges, strict=True)
    return np.array([100 * (a.seconds / judge.lower_bound_seconds - 1) for a, judge in pairs])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=20, help="for each size and channel")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    for loss in (0, 40):
        small, large = (
            [p for size in sizes for p in problems(size, loss, options.draws, options.seed)]
            for sizes in (PAPER_SIZES, [CARRIER])
        )
        for objective in OBJECTIVES:
            print(f"{objective}, Table I with {loss} dB more loss")
            optima, exact_ms = timed(small, objective, "exact")
            print(f"  the paper's sizes, exact: {exact_ms.mean():.0f} ms")
            for allocator in ("fast", "coalition", "fair"):
                answers, ms = timed(small, objective, allocator)
                gaps = percent_over(answers, optima)
                print(
                    f"  the paper's sizes, {allocator}: {gaps.mean():.3f}% over the optimum "
                    f"(median {np.median(gaps):.3f}%, worst {gaps.max():.2f}%), {ms.mean():.1f} ms"
                )
            ratios = [
                allocate(Problem(p.rates, p.payloads, Scenario.bandwidth_hz), objective).seconds
                / full.seconds
                for p, full in zip(small, optima, strict=True)
            ]
            print(f"  split power: {np.mean(ratios):.2f} times as long (worst {max(ratios):.2f})")
            answers, ms = timed(large, objective, "fast")
            gaps = percent_over(answers, answers)
            print(
                f"  {CARRIER[0]} x {CARRIER[1]}, fast: {gaps.mean():.3f}% over its bound "
                f"(worst {gaps.max():.2f}%), {ms.mean():.0f} ms (worst {ms.max():.0f} ms)"
            )


if __name__ == "__main__":
    main()
