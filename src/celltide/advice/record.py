"""The same advice at past cutoffs, judged by what happened."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from celltide.advice.cells import Cells
from celltide.advice.limits import Flags, limits_at
from celltide.advice.rules import Rules
from celltide.advice.sleep import allowed_periods, overloaded, plan_sleep
from celltide.core.grid import HOUR
from celltide.core.panel import Panel
from celltide.forecasting.forecasts import Forecasts
from celltide.forecasting.naive import naive_forecasts

ADVISERS = ("celltide", "same as yesterday")
HOURS = (
    *("slept", "wrong", "unchecked", "quiet", "found", "cover_overloaded"),
    *("congested", "missed", "false_alarm"),
)


@dataclass(frozen=True, eq=False)
class Record:
    """`table` has a row for each adviser. `asleep[cell, window, lead]` is what celltide advised."""

    table: pl.DataFrame
    asleep: Flags


def _share(part: str, whole: pl.Expr) -> pl.Expr:
    return (pl.col(part) / whole).fill_nan(None)


def record_table(hours: dict[str, dict[str, float]]) -> pl.DataFrame:
    schema = {"adviser": pl.String} | {f"{key}_hours": pl.Float64 for key in HOURS}
    rows = [[name, *(counts[key] for key in HOURS)] for name, counts in hours.items()]
    return pl.DataFrame(rows, schema, orient="row").with_columns(
        wrong_share=_share("wrong_hours", pl.col("slept_hours") - pl.col("unchecked_hours")),
        found_share=_share("found_hours", pl.col("quiet_hours")),
        missed_share=_share("missed_hours", pl.col("congested_hours")),
    )


def track_record(panel: Panel, past: Forecasts, cells: Cells, rules: Rules) -> Record:
    """Both advisers obey the same rules: one with the upper forecast, one with yesterday's load."""
    yesterday = naive_forecasts(panel, past.ends, past.horizon)["seasonal_naive"]
    loads = dict(zip(ADVISERS, (past.at(1 - rules.risk), yesterday), strict=True))
    counts = {name: Counter[str]() for name in ADVISERS}
    advised, shortest = np.zeros(yesterday.shape, bool), rules.shortest(panel.grid.period)
    for window, positions in enumerate(past.positions):
        limits, truth = limits_at(panel, positions[0], cells, rules), panel.values[:, positions]
        allowed = allowed_periods(panel.grid, positions, rules)
        below, capacity = limits.sleep_below[:, None], limits.capacity[:, None]
        quiet, congested = (truth < below) & allowed, truth > capacity
        for name, load in loads.items():
            asleep = plan_sleep(load[:, window], limits, allowed, shortest)
            warned = load[:, window] > capacity
            flags = {
                "slept": asleep,
                "wrong": asleep & (truth >= below),
                "unchecked": asleep & np.isnan(truth),
                "quiet": quiet,
                "found": asleep & quiet,
                "cover_overloaded": overloaded(truth, asleep, limits),
                "congested": congested,
                "missed": congested & ~warned,
                "false_alarm": warned & (truth <= capacity),
            }
            counts[name].update({key: int(np.count_nonzero(each)) for key, each in flags.items()})
            if name == ADVISERS[0]:
                advised[:, window] = asleep
    period = panel.grid.period
    hours = {n: {k: count[k] * period / HOUR for k in HOURS} for n, count in counts.items()}
    return Record(record_table(hours), advised)
