"""The planner's choice against a grid of full runs: the paper's LSTM over a narrow, weak uplink.

The grid's seeds are not the trials', so a lucky trial earns nothing. A grid point reaches the
target at the round from which its mean error over those seeds stays at or below it. Each set and
grid seed takes over a minute. Data come from the folder in CELLTIDE_DATA.
"""

import argparse
import math
import os
from itertools import product
from pathlib import Path

import numpy as np

from celltide import Forecaster, plan_uplink, read
from celltide.planning.search import Choice, Point
from celltide.planning.simulation import Simulation
from celltide.radio import Scenario

RADIO = Scenario(subchannels=4, bandwidth_hz=15e3, extra_loss_db=55)
OVERHEAD_S, HORIZON = 1.0, 1
GIVEN_ROUNDS, FULL_ROUNDS = 20, 40
PARTICIPANTS, RATES = (1, 2, 5, 10), (0.00875, 0.035, 0.14, 0.56)


def forecaster(seed: int) -> Forecaster:
    return Forecaster(
        architecture="dual-lstm", codec="lowrank", rounds=GIVEN_ROUNDS, seed=seed, radio=RADIO
    )


def full_runs(simulations: list[Simulation], choice: Choice) -> list[Point]:
    """The mean curve over the seeds."""
    runs = np.array([list(simulation.run(choice, FULL_ROUNDS)) for simulation in simulations])
    return [Point(*row) for row in runs.mean(axis=0).tolist()]


def time_to(target: float, curve: list[Point]) -> float:
    worst_from = np.maximum.accumulate([point.error for point in curve][::-1])[::-1]
    met = (point for point, worst in zip(curve, worst_from, strict=True) if worst <= target)
    return next((point.rounds * OVERHEAD_S + point.latency_s for point in met), math.inf)


def judge(name: str, trial_seeds: list[int], grid_seeds: list[int]) -> None:
    panel = read(Path(os.environ["CELLTIDE_DATA"]) / f"{name}.parquet")
    simulations = [Simulation.of(forecaster(seed), panel, HORIZON) for seed in grid_seeds]
    grid = [Choice(*dials) for dials in product(PARTICIPANTS, RATES)]
    curves = {choice: full_runs(simulations, choice) for choice in grid}
    grid_work = sum(choice.participants for choice in grid) * FULL_ROUNDS
    for seed in trial_seeds:
        plan = plan_uplink(
            panel, forecaster(seed), overhead_s=OVERHEAD_S, max_rounds=FULL_ROUNDS, horizon=HORIZON
        )
        print(f"\n{name}, trial seed {seed}: seconds to a MASE of {plan.target:.4f}")
        print("K \\ rate" + "".join(f"{rate:>9}" for rate in RATES))
        for count in PARTICIPANTS:
            row = (time_to(plan.target, curves[Choice(count, rate)]) for rate in RATES)
            print(f"{count:>8}" + "".join(f"{seconds:>9.1f}" for seconds in row))
        if (best := plan.best) is None:
            print("The planner says that the target is out of reach")
            continue
        if best.choice not in curves:
            curves[best.choice] = full_runs(simulations, best.choice)
        times = {choice: time_to(plan.target, curves[choice]) for choice in (*grid, best.choice)}
        least = min(times.values())
        work = 2 * sum(each.choice.participants * each.points[-1].rounds for each in plan.trials)
        stopped = next(point for point in curves[best.choice] if point.rounds == best.rounds)
        print(
            f"Chosen: K = {best.choice.participants}, rate {best.choice.rate}, in "
            f"{times[best.choice]:.1f} s: {times[best.choice] / least:.2f} times the best "
            f"(median of the grid {np.median([times[c] for c in grid]) / least:.2f}, "
            f"as given {times[plan.trials[0].choice] / least:.2f})\n"
            f"Its {best.rounds} planned rounds ({best.seconds:.1f} s) end "
            f"{stopped.error / plan.target - 1:+.1%} from the target\n"
            f"{len(plan.trials)} trials: {work} local trainings, "
            f"{work / grid_work:.0%} of the grid's on one seed",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", default=["milan"], help="sets in CELLTIDE_DATA")
    parser.add_argument("--trial-seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--grid-seeds", type=int, nargs="+", default=[1])
    options = parser.parse_args()
    for name in options.data:
        judge(name, options.trial_seeds, options.grid_seeds)


if __name__ == "__main__":
    main()
