"""Capacity plans: their error on real traffic, how well their chances hold, and their speed.

python benchmarks/capacity.py accuracy [--chronos] | chances | speed

`--chronos` needs chronos-forecasting, and `speed` needs prophet.
"""

import argparse
import logging
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
from speed import CELLTIDE, measure
from tasks import folder, row

import celltide
from celltide.capacity.backtest import flat, line
from celltide.capacity.crossings import crossing_chances
from celltide.capacity.loads import busy_hours, weekly_means
from celltide.capacity.outlook import outlooks
from celltide.core.arrays import Floats
from celltide.core.calendar import Calendar
from celltide.core.counters import Counter
from celltide.core.gaps import mean_of
from celltide.core.grid import DAY, Grid
from celltide.core.panel import Panel
from celltide.data.daily_networks import country, demand

# For each set: its column, the weeks before the first cutoff, and the fewest after the last.
SETS = (
    ("lte_year", "y", 16, 13),
    ("more/libya", "y", 16, 13),
    ("more/rangpur", "y", 8, 6),
    ("more/java_brand", "y", 16, 13),
    ("more/libya", "users", 16, 13),
    ("more/libya", "ul_prb_util", 16, 13),
)
AHEAD = 26
HEADROOMS = (1.05, 1.1, 1.2, 1.35, 1.5, 2.0)  # capacities, in units of a cell's present load
CHRONOS_CELLS = 100


def real(name: str, column: str) -> Panel:
    return busy_hours(celltide.read(folder() / f"{name}.parquet", value_col=column))


def generated(seed: int, cells: int, days: int) -> Panel:
    rng = np.random.default_rng([1_000_000, seed])  # not a seed that the weights were trained on
    land = country(rng, days)
    ids = pl.Series("unique_id", [f"{cell:06}" for cell in range(cells)])
    grid = Grid(datetime(1970, 1, 1) + int(land.days[0]) * DAY, DAY)
    return Panel(ids, ids, grid, (Counter("y", 100 * demand(rng, land, cells)),))


def cutoffs(daily: Panel, first: int, least: int) -> Iterator[tuple[int, Floats, Floats]]:
    """Every fourth week: its day, the weekly loads before it and those after it."""
    weeks = weekly_means(daily.values[:, : daily.periods // 7 * 7])
    for cut in range(first, weeks.shape[1] - least + 1, 4):
        yield 7 * cut, weeks[:, :cut], weeks[:, cut : cut + AHEAD]


def chronos() -> Callable[[Floats, int], Floats]:
    """Medians from Chronos-2, zero-shot, with the cells of a batch read together."""
    from chronos import Chronos2Pipeline

    model = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")

    def medians(past: Floats, weeks: int) -> Floats:
        series = list(past.astype(np.float32))
        found, _ = model.predict_quantiles(series, weeks, [0.5], cross_learning=True)
        return np.array([each[0, :, 0].numpy() for each in found])

    return medians


def accuracy(with_chronos: bool) -> None:
    peers = {"Flat": flat, "Line": line} | ({"Chronos-2": chronos()} if with_chronos else {})
    row("Set", "celltide", *peers, "80% band holds")
    for name, column, first, least in SETS:
        daily, figures = real(name, column), []
        for end, past, truth in cutoffs(daily, first, least):
            weeks = truth.shape[1]
            (outlook,) = outlooks(daily, end, weeks, Calendar()).values()
            cells = np.flatnonzero(~np.isnan(past[:, -8:]).any(axis=1))
            cells = cells[:: -(-len(cells) // CHRONOS_CELLS)] if with_chronos else cells
            past, truth = past[cells], truth[cells]
            size = (mean_of(truth, 1) + past[:, -8:].mean(axis=1)) / 2
            forecasts = [outlook.median[cells], *(peer(past, weeks) for peer in peers.values())]
            errors = [mean_of(mean_of(np.abs(each - truth), 1) / size, 0) for each in forecasts]
            low, high = (outlook.quantile(share)[cells] for share in (0.1, 0.9))
            figures.append([*errors, ((low <= truth) & (truth <= high))[~np.isnan(truth)].mean()])
        row(f"{name} {column}", *np.mean(figures, axis=0).tolist())


def chances() -> None:
    """Among capacities that were given some chance of being passed, the share that were."""
    sources = {
        "real": [(real(name, column), first, 13) for name, column, first, _ in SETS],
        "generated": [
            (generated(seed, 10, 7 * (42 + seed % 40)), 16 + seed % 40, 26) for seed in range(150)
        ],
    }
    edges = [0, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 1.01]
    row("Traffic", "Months", *(f"from {edge:.0%}" for edge in edges[:-1]))
    for source, panels in sources.items():
        trials = pl.concat(trial for panel in panels for trial in _trials(*panel))
        trials = trials.with_columns(bin=np.digitize(trials["chance"], edges))
        for (months,), part in trials.group_by("months", maintain_order=True):
            means = part.group_by("bin").agg(pl.col("chance", "passed").mean()).sort("bin")
            row(source, months, *(f"{said:.0%}: {was:.0%}" for _, said, was in means.rows()))


def _trials(daily: Panel, first: int, least: int) -> Iterator[pl.DataFrame]:
    for end, past, truth in cutoffs(daily, first, least):
        (outlook,) = outlooks(daily, end, AHEAD, Calendar()).values()
        for headroom in HEADROOMS:
            capacity = headroom * flat(past, 1)[:, 0]
            capacity[np.arange(len(capacity)) % -(-len(capacity) // 50) > 0] = np.nan  # 50 cells
            given = crossing_chances(outlook, capacity)
            for months, weeks in ((3, 13), (6, 26)):
                if weeks <= truth.shape[1]:
                    passed = (truth[:, :weeks] > capacity[:, None]).any(axis=1)
                    trial = {"months": months, "chance": given[:, weeks - 1], "passed": passed}
                    yield pl.DataFrame(trial).drop_nans()


def speed(cells: int = 10_000, sample: int = 10) -> None:
    from prophet import Prophet

    logging.getLogger("cmdstanpy").disabled = True
    panel = generated(0, cells, 730)
    with tempfile.TemporaryDirectory() as scratch:
        traffic = Path(scratch) / "traffic.parquet"
        panel.to_frame().write_parquet(traffic)
        words = ["capacity", traffic, "--capacity", "150", "--out", Path(scratch) / "plan"]
        seconds, _ = measure(f"capacity, {cells:,} cells", CELLTIDE, *words)
    began = time.perf_counter()
    for (_,), cell in panel.take(np.arange(sample)).to_frame().group_by("unique_id"):
        model = Prophet().fit(cell.select("ds", "y").to_pandas())
        model.predict(model.make_future_dataframe(365, include_history=False))
    prophet = (time.perf_counter() - began) * cells / sample
    row(f"Prophet, from {sample} cells", f"{prophet:,.0f} s", f"{prophet / seconds:,.0f} times")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("accuracy", "chances", "speed"))
    parser.add_argument("--chronos", action="store_true")
    options = parser.parse_args()
    {"accuracy": lambda: accuracy(options.chronos), "chances": chances, "speed": speed}[
        options.what
    ]()
