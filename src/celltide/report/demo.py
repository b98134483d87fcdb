"""Every job on a generated network."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import polars as pl

from celltide.advice.adviser import advise
from celltide.advice.result import Advice, check_folder
from celltide.alerts.api import alerts
from celltide.alerts.result import Alerts
from celltide.capacity.planner import capacity
from celltide.capacity.result import CapacityPlan
from celltide.core.files import replacing
from celltide.core.progress import Progress, silent
from celltide.forecasting.evaluation import Evaluation, backtest
from celltide.forecasting.forecaster import Forecaster
from celltide.forecasting.request import backtest_request
from celltide.io.writing import write_table
from celltide.radio import Scenario
from celltide.report.demo_network import cell_table, year_of_traffic
from celltide.report.page import REPORT, render
from celltide.report.plotting import plot

TRAINED_DAYS = 28
BACKTESTED_DAYS = 7

PICTURE = "forecast.png"
ALERTS = "alerts.csv"
CAPACITY = "capacity"
TRAFFIC = "generated-traffic.csv"
BUSY_HOURS = "generated-busy-hours.csv"
CELL_TABLE = "generated-cells.csv"
FILES = {
    REPORT: "the report, to open in a browser",
    PICTURE: "three cells' backtests beside seasonal naive",
    "schedule.json": "the sleep schedule, with the other advice beside it",
    ALERTS: "the cells that behaved abnormally in the last day",
    CAPACITY: "the outlook for a year, and when each cell runs out",
    TRAFFIC: "the last five weeks, to try other commands on",
    BUSY_HOURS: "the year's busy hours, to try capacity on",
    CELL_TABLE: "capacities, covering cells, power and regions, for `cells`",
}


class Demo(NamedTuple):
    """The results, in the order of the report."""

    advice: Advice
    alerts: Alerts
    plan: CapacityPlan
    totals: Evaluation


def run(folder: Path, progress: Progress = silent) -> Demo:
    """Train once, on what precedes the last week; do every job with that model; write `FILES`."""
    check_folder(folder)
    year = year_of_traffic(datetime.now(UTC).date())
    recent = year.since(year.periods - 24 * (TRAINED_DAYS + BACKTESTED_DAYS))
    cells = cell_table(recent)
    forecaster = Forecaster(radio=Scenario(), progress=progress)
    forecaster.fit(recent.until(24 * TRAINED_DAYS))

    by_region = backtest_request(
        recent, windows=BACKTESTED_DAYS, mean=True, group_by="region", cells=cells
    )
    totals = backtest(forecaster.model, recent, by_region, progress)
    demo = Demo(
        advise(recent, forecaster, cells=cells.drop("region"), windows=BACKTESTED_DAYS),
        alerts(recent, forecaster),
        capacity(year, cells=cells.select("unique_id", "capacity")),
        replace(totals, group_by="region"),
    )

    demo.advice.write(folder, render(demo, generated=True))
    demo.plan.write(folder / CAPACITY)
    write_table(demo.alerts.frame, folder / ALERTS)
    # Read back, "+00:00" may be London's time, whose next change would stop a forecast.
    times_in_utc = pl.col("ds").dt.to_string("%Y-%m-%d %H:%M:%SZ")
    write_table(recent.to_frame().with_columns(times_in_utc), folder / TRAFFIC)
    write_table(demo.plan.daily.to_frame(), folder / BUSY_HOURS)
    write_table(cells, folder / CELL_TABLE)
    picture = plot(demo.advice.evaluation)
    picture.suptitle("Generated traffic, not measurements", fontweight="bold")
    with replacing(folder / PICTURE) as scratch:
        picture.savefig(scratch)
    return demo
