"""Wall time and peak memory of whole processes, on generated traffic, beside the peers.

python benchmarks/speed.py small | jinan | large | huge | quarter-hours [--peers PYTHON]
"""

import argparse
import compileall
import subprocess
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from tasks import folder as real_folder
from tasks import row

import celltide
from celltide import Forecaster
from celltide.data.generator import generate

CELLTIDE = Path(sys.executable).with_name("celltide")
DAYS = 56
SAMPLES = {"chronos2": 128, "lightgbm": 1000, "mstl": 200}  # cells; their time is scaled up

# A child inherits its parent's peak memory, so a small process starts the one that is measured.
LAUNCH = """import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6)"""


class Times(NamedTuple):
    """Seconds for `forecast`, with a saved model and with training."""

    saved: float
    training: float


def measure(label: str, *command: Any, repeats: int = 1) -> tuple[float, list[str]]:
    """Print a row for the median run of `command`; return its seconds and what it printed."""
    compileall.compile_dir(Path(celltide.__file__).parent, quiet=1)  # as installing does
    launch = [sys.executable, "-c", LAUNCH, *map(str, command)]
    runs = []
    for _ in range(repeats):
        done = subprocess.run(launch, check=True, capture_output=True, text=True)
        *lines, last = done.stdout.splitlines()
        runs.append(tuple(map(float, last.split())))
    seconds, gigabytes = sorted(runs)[repeats // 2]
    row(label, f"{seconds:.2f} s", f"{gigabytes:.2f} GB")
    return seconds, lines


def export(folder: Path, cells: int, minutes: int = 60) -> Path:
    """Past 10,000 cells the same ones repeat at other sizes, under other names."""
    frame = generate(min(cells, 10_000), DAYS, timedelta(minutes=minutes), seed=11).to_frame()
    copies = [
        frame.lazy().with_columns(unique_id=f"{i}-" + pl.col("unique_id"), y=pl.col("y") * (1 + i))
        for i in range(max(cells // 10_000, 1))
    ]
    pl.concat(copies).sink_parquet(path := folder / f"{cells}.parquet")
    return path


def spine(folder: Path, cells: int, minutes: int = 60, repeats: int = 1) -> tuple[Path, Times]:
    data, model = export(folder, cells, minutes), folder / "model"
    measure(f"train, {cells:,} cells", CELLTIDE, "train", data, "--out", model)
    forecast = [CELLTIDE, "forecast", data, "--level", "80", "--out", folder / "forecast.parquet"]
    saved, _ = measure("forecast --model", *forecast, "--model", model, repeats=repeats)
    training, _ = measure("forecast, which trains", *forecast, repeats=repeats)
    return data, Times(saved, training)


def others(folder: Path, data: Path) -> None:
    out, model = ["--out", folder / "out.parquet"], ["--model", folder / "model"]
    measure("inspect", CELLTIDE, "inspect", data)
    measure(
        "forecast --model --horizon 7d", CELLTIDE, "forecast", data, *model, "--horizon", "7d", *out
    )
    measure("backtest --windows 7", CELLTIDE, "backtest", data, "--windows", 7, *out)
    measure("advise", CELLTIDE, "advise", data, "--out", folder / "advice")
    measure("alerts --model", CELLTIDE, "alerts", data, *model, *out)
    measure("advise --model", CELLTIDE, "advise", data, *model, "--out", folder / "advice")
    table = [f"sqlite:///{folder}/results.db", "--table", "forecast"]
    measure("forecast --model, into SQLite", CELLTIDE, "forecast", data, *model, "--out", *table)
    later = pl.scan_parquet(data).with_columns(pl.col("ds") + timedelta(days=7))
    later.sink_parquet(folder / "later.parquet")
    measure("update", CELLTIDE, "update", folder / "later.parquet", *model)


def peers(folder: Path, python: str, cells: int, ours: Times) -> None:
    for name, most in SAMPLES.items():
        sample = min(cells, most)
        command = [python, Path(__file__).with_name("peers.py"), name, export(folder, sample)]
        seconds, lines = measure(
            f"{name}, {sample:,} cells", *command, folder / "peer.parquet", 24, 24
        )
        whole = float(lines[0]) + (seconds - float(lines[0])) * cells / sample
        row(
            f"{name}, scaled to {cells:,} cells",
            f"{whole:.0f} s",
            f"{whole / ours.saved:.1f} times forecast --model",
            f"{whole / ours.training:.1f} times forecast",
        )


def small(folder: Path, python: str | None) -> None:
    measure("--help", CELLTIDE, "--help")
    measure("demo", CELLTIDE, "demo", "--out", folder / "demo")
    floor, _ = measure("importing", sys.executable, "-c", "import numpy, polars", repeats=7)
    data, ours = spine(folder, 25, repeats=7)
    row("forecast over importing NumPy and Polars", f"{ours.training / floor:.1f}", "")
    forecaster, frame, times = Forecaster.load(folder / "model"), pl.read_parquet(data), []
    for _ in range(30):
        began = time.perf_counter()
        forecaster.predict(frame, level=80)
        times.append(time.perf_counter() - began)
    row("warm predict, from a frame", f"{1e3 * np.median(times):.1f} ms", "")
    others(folder, data)
    if python:
        peers(folder, python, 25, ours)


def large(folder: Path, python: str | None) -> None:
    data, ours = spine(folder, 10_000, repeats=3)
    others(folder, data)
    if python:
        peers(folder, python, 10_000, ours)


def jinan(folder: Path, _: str | None) -> None:
    task = ["--horizon", 24, "--windows", 21, "--step", 7, "--level", "20,40,60,80"]
    data, out = real_folder() / "jinan.parquet", folder / "out.parquet"
    measure("backtest of jinan", CELLTIDE, "backtest", data, *task, "--out", out)


if __name__ == "__main__":
    parts = {
        "jinan": jinan,
        "small": small,
        "large": large,
        "huge": lambda folder, _: spine(folder, 100_000),
        "quarter-hours": lambda folder, _: spine(folder, 10_000, 15),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--peers", help="a Python that has the packages of peers.py")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        parts[options.part](Path(scratch), options.peers)
