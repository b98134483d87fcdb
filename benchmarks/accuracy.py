"""Accuracy on real traffic.

python benchmarks/accuracy.py tasks | methods | broken | one-step
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from statistics import geometric_mean

import numpy as np
from tasks import Task, real, row, tasks

from celltide import Forecaster
from celltide.core.arrays import Floats
from celltide.core.gaps import mean_of
from celltide.forecasting.model import Model

METHODS = {
    "Each cell alone": {"rounds": 0},
    "Each site alone": {"method": "local"},
    "FedAvg": {"method": "fedavg"},
    "FedMIC (default)": {},
    "Pooled data": {"method": "pooled"},
    "The default with float32 uploads": {"codec": "none"},
}
PARTS: dict[str, Callable[[Model], Model]] = {
    "The default": lambda model: model,
    "Without curves": lambda model: replace(model, settings=model.settings.changed(curves=False)),
    "Without the clusters' curves": lambda model: replace(
        model,
        clusters={},
        curves={
            name: replace(curves, shares=curves.shares[:1], sites=curves.sites[:1])
            for name, curves in model.curves.items()
        },
    ),
    "Without trained weights": lambda model: replace(
        model, members=[model.architecture.initial(0)]
    ),
}
BREAKAGES: dict[str, Callable[[Floats, np.random.Generator], Floats]] = {
    "A billion times as large": lambda load, _: load * 1e9,
    "Noise": lambda load, rng: rng.lognormal(0, 2, load.shape),
    "Stuck": lambda load, _: np.ones_like(load),
    "A running total": lambda load, _: np.nancumsum(load),
    "1,000-fold for the last five days": lambda load, _: np.r_[load[:-120], 1000 * load[-120:]],
}


def by_suite(every: dict[str, Task], ratios: Floats) -> dict[str, float]:
    """The geometric mean of the tasks' `ratios` in each suite, and in all."""
    suites = np.array([task.about["suite"] for task in every.values()])
    means = {str(suite): geometric_mean(ratios[suites == suite]) for suite in dict.fromkeys(suites)}
    return means | {"all": geometric_mean(ratios)}


def main_tasks(options: argparse.Namespace) -> None:
    """Each task, and what is lost when a part is taken from the trained model. Means over seeds."""
    every = tasks()
    row("Task", "Loss", "Over the best peer's", "80% holds", "Bytes up", "Alone", *list(PARTS)[1:])
    table = []  # tasks by seeds by parts
    for name, task in every.items():
        models = [task.trained(task.forecaster(seed=seed)) for seed in range(options.seeds)]
        alone = task.loss(task.trained(task.forecaster(rounds=0)))
        losses = np.array(
            [[*(task.loss(part(m)) for part in PARTS.values()), alone] for m in models]
        )
        table.append(losses / task.best_peer)
        default, *without, alone = table[-1].mean(axis=0)
        held = float(mean_of(task.scores(models[0]).coverage["80"], 0))
        uplink = f"{models[0].summary()['uplink_bytes']:,}"
        row(f"`{name}`", default * task.best_peer, default, held, uplink, alone, *without)
    row("Model", *by_suite(every, np.ones(len(every))), "Range of all over seeds")
    for part, ratios in zip([*PARTS, "Each cell alone"], np.transpose(table), strict=True):
        overall = [geometric_mean(of_seed) for of_seed in ratios]
        spread = f"{min(overall):.3f}-{max(overall):.3f}"
        means = by_suite(every, ratios.mean(axis=0)).values()
        row(part, *(f"{mean:.4f}" for mean in means), spread)


def methods(options: argparse.Namespace) -> None:
    """Quantile loss over the best peer's, and the bytes up, for one seed."""
    every = {name: task for name, task in tasks().items() if name in options.tasks}
    row("Method", *every, "Geometric mean", "Bytes up")
    for name, settings in METHODS.items():
        runs = [task.run(task.forecaster(**settings)) for task in every.values()]
        ratios = [
            run["sql"] / task.best_peer for run, task in zip(runs, every.values(), strict=True)
        ]
        row(name, *ratios, geometric_mean(ratios), f"{sum(run['uplink_bytes'] for run in runs):,}")


def broken_cell(options: argparse.Namespace) -> None:
    """How the other cells' loss changes when the first cell is broken, in training and after."""
    row("Task", *BREAKAGES)
    for name in options.tasks:
        task = tasks()[name]
        losses = []
        for breakage in (lambda load, _: load, *BREAKAGES.values()):
            values = task.panel.values.copy()
            values[0] = breakage(values[0], np.random.default_rng(0))
            broken = replace(task, panel=task.panel.with_values(values))
            losses.append(mean_of(broken.scores(broken.trained(task.forecaster())).sql[1:], 0))
        row(name, *(f"{loss / losses[0] - 1:+.2%}" for loss in losses[1:]))


def one_step(_: argparse.Namespace) -> None:
    row("Series", "MSE", "Repeating the last hour")
    for name in ("trentino_internet", "trentino_call", "trentino_sms"):
        panel = real(name)
        table = Forecaster().cross_validation(panel, horizon=1, windows=167, step=1)
        row(
            name,
            ((table["y"] - table["celltide"]) ** 2).mean(),
            float((np.diff(panel.values) ** 2).mean()),
        )


if __name__ == "__main__":
    parts = {"tasks": main_tasks, "methods": methods, "broken": broken_cell, "one-step": one_step}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tasks", nargs="+", default=["milan", "jinan", "lte_year"])
    chosen = parser.parse_args()
    parts[chosen.part](chosen)
