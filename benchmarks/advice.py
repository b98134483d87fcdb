"""Sleep advice on real traffic, and the time that advice and its report take at scale.

CELLTIDE_DATA names the folder with tasks.json and each task's Parquet file. A cell's threshold is
a quarter of its 95th percentile up to the first cutoff, and a sleep may be one period long.
"""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import celltide
from celltide.data.generator import generate
from celltide.forecasting.request import window_ends

MOST_WRONG, LEAST_FOUND = 0.02, 0.80  # the targets on jinan


def sleep_record(file: Path, task: dict[str, Any], rounds: int | None) -> pl.DataFrame:
    panel = celltide.read(file)
    windows = {name: task[name] for name in ("horizon", "windows", "step")}
    training = panel.until(int(window_ends(panel, **windows)[0]))
    below = np.nanpercentile(training.values, 95, axis=1) / 4
    cells = pl.DataFrame({"unique_id": training.ids, "sleep_below": below})
    forecaster = celltide.Forecaster(**{} if rounds is None else {"rounds": rounds}).fit(training)
    return celltide.advise(panel, forecaster, cells=cells, min_sleep=0, **windows).backtest


def at_scale(count: int) -> None:
    """Generated cells, four in five of them covered by the fifth, with the shipped prior."""
    panel = generate(count, 28)
    cover = pl.Series(np.arange(count) // 5 * 5).set(pl.Series(np.arange(count) % 5 == 0), None)
    cells = pl.DataFrame({"unique_id": panel.ids, "covered_by": panel.ids.gather(cover)})
    forecaster = celltide.Forecaster(rounds=0).fit(panel.until(21 * 24))
    clock = [time.perf_counter()]
    advice = celltide.advise(panel, forecaster, cells=cells)
    clock.append(time.perf_counter())
    with tempfile.TemporaryDirectory() as folder:
        advice.write(folder)
        celltide.write_report(advice, report := Path(folder) / "report.html")
        clock.append(time.perf_counter())
        size = report.stat().st_size
    deciding, writing = np.diff(clock)
    print(
        f"{count:,} generated cells, training left out: advice with 7 backtested days "
        f"{deciding:.1f} s, tables and report {writing:.1f} s, report {size / 1e6:.2f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=["jinan", "milan", "lte_year"])
    parser.add_argument("--rounds", type=int, help="0 uses the shipped prior alone")
    parser.add_argument("--cells", type=int, default=10_000, help="for the timing; 0 skips it")
    given = parser.parse_args()
    if not (folder := os.environ.get("CELLTIDE_DATA")):
        parser.error("set CELLTIDE_DATA to the folder with tasks.json")
    tasks = json.loads((Path(folder) / "tasks.json").read_text())
    for name in given.tasks:
        record = sleep_record(Path(folder) / f"{name}.parquet", tasks[name], given.rounds)
        for row in record.iter_rows(named=True):
            wrong, found = row["wrong_share"] or 0, row["found_share"] or 0
            verdict = ""
            if (name, row["adviser"]) == ("jinan", "celltide"):
                met = wrong <= MOST_WRONG and found >= LEAST_FOUND
                verdict = (
                    f"  target {MOST_WRONG:.0%}, {LEAST_FOUND:.0%}: {'met' if met else 'MISSED'}"
                )
            print(
                f"{name:10}{row['adviser']:19}slept {row['slept_hours']:7,.0f} h  "
                f"wrong {wrong:6.2%}  found {found:6.2%} of {row['quiet_hours']:,.0f} quiet h"
                + verdict,
                flush=True,
            )
    if given.cells:
        at_scale(given.cells)


if __name__ == "__main__":
    main()
