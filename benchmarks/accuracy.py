"""Accuracy on real traffic.

python benchmarks/accuracy.py tasks | methods | codec | one-step | further [--peers PYTHON]
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean, mean

import numpy as np
import polars as pl
from tasks import Task, real, row, tasks

from celltide import Forecaster
from celltide.core.gaps import mean_of
from celltide.forecasting.forecasts import DECILES, Forecasts
from celltide.forecasting.request import window_ends
from celltide.forecasting.scores import cell_scores

# Other spans and horizons: file, most cells, hours kept, horizon, windows, step.
FURTHER = {
    "jinan, 7 days ahead": ("jinan", 50, 696, 168, 2, 13),
    "milan, 7 days ahead": ("milan", 25, 720, 168, 3, 13),
    "lte_year, 7 days ahead": ("lte_year", 9, 8760, 168, 6, 101),
    "lte_year, first 75 days": ("lte_year", 9, 1800, 24, 14, 17),
    "lte_year, first 14 days": ("lte_year", 9, 336, 24, 14, 7),
    "milan, first 11 days": ("milan", 25, 264, 24, 8, 11),
    "jinan, first 9 days": ("jinan", 40, 216, 24, 6, 11),
    "trentino_call": ("trentino_call", 40, 168, 24, 7, 11),
    "itu, first 5 days": ("itu", 60, 120, 24, 4, 11),
}
METHODS = {
    "The prior alone": {"rounds": 0},
    "Each site alone": {"method": "local"},
    "FedAvg": {"method": "fedavg"},
    "FedMIC (default)": {},
    "FedMIC, a model for each cluster": {"method": "fedmic-clusters"},
    "Pooled data": {"method": "pooled"},
}


def ratio(task: Task, result: dict) -> float:
    return result["sql"] / task.peers["sql"]["chronos2"]


def main_tasks(_: argparse.Namespace) -> None:
    row("Task", "Quantile loss", "Over Chronos-2", "MASE", "Chronos-2", "LightGBM", "80%", "95%")
    ratios = []
    for name, task in tasks().items():
        found, peers = task.run(Forecaster()), task.peers["mase"]
        ratios.append(ratio(task, found))
        errors = found["mase"]["celltide"], peers["chronos2"], peers["lightgbm"]
        row(
            name,
            found["sql"],
            ratios[-1],
            *errors,
            found["coverage"]["80"],
            found["coverage"]["95"],
        )
    row("Geometric mean", "", geometric_mean(ratios))


def methods(options: argparse.Namespace) -> None:
    """Quantile loss over Chronos-2's: means over seeds, and the range of the geometric mean."""
    every = tasks()
    row("Method", *every, "Geometric mean")
    for name, settings in METHODS.items():
        seeds = range(1 if settings.get("rounds") == 0 else options.seeds)
        runs = [
            [ratio(t, t.run(Forecaster(seed=s, **settings))) for t in every.values()] for s in seeds
        ]
        means = [geometric_mean(run) for run in runs]
        row(name, *np.mean(runs, axis=0), f"{mean(means):.3f} ({min(means):.3f}-{max(means):.3f})")


def codec(_: argparse.Namespace) -> None:
    row("Task", "Uplink bytes", "Times fewer up", "Times fewer down", "Loss over float32's")
    losses = []
    for name, task in tasks().items():
        default, plain = task.run(Forecaster()), task.run(Forecaster(codec="none"))
        losses.append(default["sql"] / plain["sql"])
        fewer = (f"{plain[key] / default[key]:.1f}" for key in ("uplink_bytes", "downlink_bytes"))
        row(name, f"{default['uplink_bytes']:,}", *fewer, losses[-1])
    row("Geometric mean", "", "", "", geometric_mean(losses))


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


def chronos_loss(task: Task, python: str) -> float:
    panel, ends = task.panel, window_ends(task.panel, task.horizon, task.windows, task.step)
    contexts = [values[:end] for values in panel.values for end in ends]
    ids = np.repeat(np.arange(len(contexts)), [len(values) for values in contexts])
    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(folder) / "in.parquet", Path(folder) / "out.parquet"
        pl.DataFrame({"unique_id": ids, "y": np.concatenate(contexts)}).write_parquet(source)
        command = [python, Path(__file__).with_name("peers.py"), "chronos2", source, out]
        subprocess.run([*command, str(task.horizon), "24"], check=True, capture_output=True)
        values = pl.read_parquet(out).to_numpy().reshape(len(panel.ids), len(ends), task.horizon, 9)
    return float(mean_of(cell_scores(panel, Forecasts(ends, DECILES, values), ()).sql, 0))


def further(options: argparse.Namespace) -> None:
    row("Task", "Quantile loss", "Chronos-2", "Ratio", "80%", "95%")
    ratios = []
    for name, (file, cells, hours, horizon, windows, step) in FURTHER.items():
        whole = real(file)
        panel = whole.with_values(whole.values[:, :hours])
        seen, first = ~np.isnan(panel.values), window_ends(panel, horizon, windows, step)[0]
        usable = np.flatnonzero(
            (seen[:, :first].sum(axis=1) > 40) & (seen[:, first:].sum(axis=1) > 12)
        )
        chosen = usable[np.linspace(0, len(usable) - 1, min(cells, len(usable))).astype(int)]
        task = Task(panel.take(chosen), horizon, windows, step, {})
        found, peer = task.run(Forecaster()), chronos_loss(task, options.peers)
        ratios.append(found["sql"] / peer)
        row(name, found["sql"], peer, ratios[-1], found["coverage"]["80"], found["coverage"]["95"])
    row("Geometric mean", "", "", geometric_mean(ratios))


if __name__ == "__main__":
    parts = {
        "tasks": main_tasks,
        "methods": methods,
        "codec": codec,
        "one-step": one_step,
        "further": further,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--peers", default=sys.executable, help="a Python that has Chronos-2")
    chosen = parser.parse_args()
    parts[chosen.part](chosen)
