"""Alerts on real traffic with made-up faults, on real drops, and on 10,000 generated cells.

python benchmarks/alerts.py faults | real-drops | speed
"""

import argparse
import tempfile
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
from speed import CELLTIDE, export, measure
from tasks import folder, row

import celltide
from celltide.alerts.backtest import listed_by_z_score
from celltide.core.panel import Panel

SETS = ("more/china_lte", "jinan", "milan", "lte_year", "more/rangpur")
DROP_DAY = -5  # in `days_from_event`
GROUPS = 8  # of carriers, which take turns to drop
QUIET_DAY = -25  # the others are shown as they were before this


def real(name: str) -> Panel:
    return celltide.read(folder() / f"{name}.parquet", value_col="y")


def faults() -> None:
    row("Set", "Method", "Outages", "Drops", "Surges", "Others listed")
    for name in SETS:
        backtest = celltide.alerts(real(name), windows=6).summary.backtest
        assert backtest is not None
        for method in ("celltide", "z_score"):
            row(name, method, *msgspec.structs.astuple(getattr(backtest, method)))


def real_drops() -> None:
    """The set aligns all drops on one date, which would be one change of the whole network."""
    frame = pl.read_parquet(folder() / "more/ran_updates.parquet")
    event_day = frame.filter(pl.col("days_from_event") == 0)["ds"].unique()
    panel = celltide.read(frame.select("unique_id", "ds", "y"))
    event = int(panel.grid.positions(event_day)[0])
    group_of = np.arange(len(panel.ids)) % GROUPS
    delayed = np.full(panel.values.shape, np.nan)
    delayed[:, DROP_DAY - QUIET_DAY :] = panel.values[:, : QUIET_DAY - DROP_DAY]

    for false_alarms in ("1%", "5%", "z-score"):
        found = np.zeros(len(panel.ids), bool)
        others = []
        for group in range(GROUPS):
            drops = group_of == group
            values = np.where(drops[:, None], panel.values, delayed)
            for day in range(3):
                end = event + DROP_DAY + day + 1
                known = panel.with_values(values).until(end)
                listed, has_fallen = _listed(known, false_alarms)
                found |= drops & has_fallen
                others.append(listed[~drops].mean())
        row(
            false_alarms, f"{found.sum()} of {len(found)} found", f"{np.mean(others):.1%} of others"
        )


def _listed(panel: Panel, false_alarms: str) -> tuple[np.ndarray, np.ndarray]:
    """The cells that are listed, and those of them that are listed for being low."""
    if false_alarms == "z-score":
        # The baseline takes logarithms, so it gets positive loads.
        listed = listed_by_z_score(panel.with_values(np.exp(panel.values / 4)))[:, -1]
        return listed, listed & (panel.values[:, -1] < np.nanmedian(panel.values[:, -15:], axis=1))
    table = celltide.alerts(panel, false_alarms=false_alarms).frame
    low = table.filter(pl.col("observed") < pl.col("expected"))
    return tuple(panel.ids.is_in(each["unique_id"].implode()).to_numpy() for each in (table, low))


def speed() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        traffic, model = export(Path(scratch), 10_000), Path(scratch) / "model"
        celltide.Forecaster(rounds=2).fit(traffic).save(model)
        out = ("--model", model, "--out", Path(scratch) / "out.parquet")
        measure("alerts", CELLTIDE, "alerts", traffic, *out)
        measure("forecast, for its 99% band", CELLTIDE, "forecast", traffic, "--level", 99, *out)


if __name__ == "__main__":
    jobs = {"faults": faults, "real-drops": real_drops, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    jobs[parser.parse_args().job]()
