"""The whole job on a generated network."""

from pathlib import Path

import numpy as np
import polars as pl

from celltide.advice.adviser import advise
from celltide.advice.result import Advice, check_folder
from celltide.core.files import replacing
from celltide.core.panel import Panel
from celltide.core.progress import Progress, silent
from celltide.data.generator import generate
from celltide.forecasting.forecaster import Forecaster
from celltide.io.writing import write_table
from celltide.radio import Scenario
from celltide.report.page import REPORT, write_report
from celltide.report.plotting import plot

CELLS, DAYS, BACKTESTED_DAYS = 60, 35, 7
GROUP = 4  # cells, of which the largest covers the others
TRAFFIC, CELL_TABLE, PICTURE = "generated-traffic.csv", "generated-cells.csv", "forecast.png"
FILES = {
    REPORT: "the report, to open in a browser",
    PICTURE: "three cells' backtests beside seasonal naive",
    "sleep.csv": "the sleep windows, with the other advice beside it",
    TRAFFIC: "the generated export, to try other commands on",
    CELL_TABLE: "its capacities, thresholds and covering cells, for --cells",
}


def network() -> tuple[Panel, pl.DataFrame]:
    """Generated traffic, and a table of cells set from its first weeks."""
    panel, rng = generate(CELLS, DAYS), np.random.default_rng(0)
    panel = panel.with_values(panel.values.astype(float).round(2))
    busy = np.percentile(panel.values[:, : 21 * 24], 95, axis=1)
    group = np.arange(CELLS) // GROUP
    cover = group * GROUP + busy.reshape(-1, GROUP).argmax(axis=1)[group]
    covering = cover == np.arange(CELLS)
    place = rng.uniform((-0.09, -0.025), (0.09, 0.025), (CELLS // GROUP, 2))[group]
    place += rng.normal(0, 0.004, (CELLS, 2))
    cells = pl.DataFrame(
        {
            "unique_id": panel.ids,
            "capacity": (busy * rng.uniform(1.1, 2.2, CELLS)).round(),
            "sleep_below": np.where(covering, np.nan, (busy / 4).round()),
            "covered_by": panel.ids.gather(pl.Series(cover).set(pl.Series(covering), None)),
            "lon": place[:, 0].round(4),
            "lat": place[:, 1].round(4),
        },
        nan_to_null=True,
    )
    return panel, cells


def run(folder: Path, progress: Progress = silent) -> Advice:
    """Train once, on all but the last week; backtest on that week; advise; write `FILES`."""
    check_folder(folder)
    panel, cells = network()
    forecaster = Forecaster(radio=Scenario(), progress=progress)
    forecaster.fit(panel.until((DAYS - BACKTESTED_DAYS) * 24))
    advice = advise(panel, forecaster, cells=cells, windows=BACKTESTED_DAYS)
    assert advice.evaluation
    write_report(advice, folder / REPORT, generated=True)
    picture = plot(advice.evaluation)
    picture.suptitle("Generated traffic, not measurements", fontweight="bold")
    with replacing(folder / PICTURE) as scratch:
        picture.savefig(scratch)
    advice.write(folder)
    write_table(panel.to_frame(), folder / TRAFFIC)
    write_table(cells, folder / CELL_TABLE)
    return advice
