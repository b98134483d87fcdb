"""Sleep advice that is followed every night, on real traffic.

CELLTIDE_DATA names the folder with the Parquet files. The model is trained once, on the data before
the first night. Each midnight it gets the last eight weeks, in which the hours slept so far come
back in one of four ways. The last nights are judged by the true loads, and then by celltide's own
backtest, which sees only what came back. A cell's threshold is a quarter of its 95th percentile of
the four weeks before the first night.
"""

import argparse
import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

import celltide
from celltide.advice.console import wrongly
from celltide.advice.result import Advice
from celltide.core.events import Events
from celltide.core.panel import Panel
from celltide.core.runs import runs

FEEDBACKS = ("true", "zero", "blank", "logged")
DAY, WEEK = 24, 7 * 24


class Trial(NamedTuple):
    file: str
    first_night: int
    nights: int
    judged_nights: int


TRIALS = {
    "lte_year": Trial("lte_year.parquet", 26 * 7, 70, 21),
    "jinan": Trial("jinan.parquet", 8, 21, 14),
}


def as_reported(truth: Panel, slept: np.ndarray, feedback: str) -> Panel:
    if feedback == "true":
        return truth
    panel = truth.with_values(np.where(slept, np.nan if feedback == "blank" else 0, truth.values))
    if feedback != "logged":
        return panel
    cells, firsts, ends = runs(slept)
    log = {"start": truth.grid.times(firsts), "end": truth.grid.times(ends), "kind": pl.lit("off")}
    names = truth.ids.gather(cells).cast(pl.String)
    return replace(panel, events=Events(names.to_frame("unique_id").with_columns(**log)))


def follow(truth: Panel, trial: Trial, feedback: str, model: celltide.Forecaster) -> str:
    first = trial.first_night * DAY
    below = np.nanquantile(truth.values[:, max(first - 4 * WEEK, 0) : first], 0.95, axis=1) / 4
    cells = pl.DataFrame({"unique_id": truth.ids, "sleep_below": below})
    slept = np.zeros(truth.values.shape, bool)

    def advise(now: int, windows: int) -> Advice:
        past = as_reported(truth, slept, feedback).until(now).since(max(now - 8 * WEEK, 0))
        return celltide.advise(past, model, cells=cells, windows=windows)

    end = first + trial.nights * DAY
    for now in range(first, end, DAY):
        slept[:, now : now + DAY] = advise(now, 0).asleep
    judged = np.s_[:, end - trial.judged_nights * DAY : end]
    hours = (slept & ~np.isnan(truth.values))[judged].sum()
    wrong = (slept & (truth.values >= below[:, None]))[judged].sum() / hours
    record = advise(end, trial.judged_nights).record
    assert record
    return f"slept {hours:6,} h  wrong {wrong:6.2%}  own backtest: {wrongly(record.results[0])}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="*", default=list(TRIALS))
    parser.add_argument("--feedback", nargs="+", choices=FEEDBACKS, default=FEEDBACKS)
    given = parser.parse_args()
    folder = os.environ.get("CELLTIDE_DATA") or parser.error("set CELLTIDE_DATA")
    for name in given.trials:
        trial = TRIALS[name]
        truth = celltide.read(Path(folder) / trial.file)
        model = celltide.Forecaster().fit(truth.until(trial.first_night * DAY))
        for feedback in given.feedback:
            print(f"{name:10}{feedback:8}{follow(truth, trial, feedback, model)}", flush=True)


if __name__ == "__main__":
    main()
