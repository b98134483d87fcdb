"""A capacity plan: its tables, its figures and its sentences."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from celltide.capacity.backtest import Score
from celltide.capacity.crossings import first_week
from celltide.capacity.loads import weekly_means
from celltide.capacity.options import Question
from celltide.capacity.outlook import Outlook
from celltide.core.arrays import Floats, Ints
from celltide.core.panel import Panel
from celltide.core.wording import counted, listed
from celltide.io.formats.frames import like
from celltide.io.results import check_results, write_results
from celltide.io.sql.address import is_database
from celltide.models.daily.series import median

WEEKS_A_MONTH = 365.25 / 12 / 7
CHANCE_MONTHS = (3, 6, 12)
MONTH_AT_CHANCE = {"month": 0.5, "earliest": 0.1, "latest": 0.9}
QUANTILES = {"celltide": 0.5, "celltide-lo-80": 0.1, "celltide-hi-80": 0.9}
TABLES = ("outlook", "crossings", "backtest")
REPORT = "report.html"

_SCORE_COLUMNS = {
    "counter": pl.String,
    "method": pl.String,
    "error": pl.Float64,
    "coverage80": pl.Float64,
    "cutoffs": pl.Int64,
    "weeks": pl.Int64,
}


def table_names(out: str | Path) -> tuple[str, ...]:
    """What `TABLES` are called in `out`. In a database, advice has a `backtest` beside them."""
    return ("outlook", "crossings", "capacity_backtest") if is_database(out) else TABLES


@dataclass(frozen=True, eq=False)
class CapacityPlan:
    """What `celltide.capacity` gives. Its tables are of the same library as the data's frame.

    `panel` is the traffic and `daily` its busy hours. `weeks` is the length of the outlook. The
    dicts have an entry for each counter: `capacities[name][cell]`, and `chances[name][cell, week]`
    of having passed that capacity, both NaN where there is none.
    """

    panel: Panel
    daily: Panel
    question: Question
    weeks: int
    outlooks: dict[str, Outlook]
    capacities: dict[str, Floats]
    chances: dict[str, Floats]
    scores: list[Score]
    remarks: tuple[str, ...]
    source: Any = None

    @property
    def outlook(self) -> Any:
        """Each cell's mean busy-hour load in the seven days from `ds`, with an 80% band."""
        return like(self.tables["outlook"], self.source)

    @property
    def crossings(self) -> Any:
        """The month in which each cell passes its capacity, and the chances. Most urgent first."""
        return like(self.tables["crossings"], self.source)

    @property
    def backtest(self) -> Any:
        """The error of the outlook on the data's past, beside a flat forecast's and a line's."""
        return like(self.tables["backtest"], self.source)

    @cached_property
    def tables(self) -> dict[str, pl.DataFrame]:
        """`TABLES` by name, in Polars."""
        urgency = [f"chance_{months}m" for months in CHANCE_MONTHS]
        crossings = self._for_each_counter(self._crossings_of)
        crossings = crossings.sort(
            "month",
            *urgency,
            descending=[False, True, True, True],
            nulls_last=True,
            maintain_order=True,
        )
        scores = pl.DataFrame([asdict(score) for score in self.scores], schema=_SCORE_COLUMNS)
        return {
            "outlook": self._for_each_counter(self._outlook_of),
            "crossings": crossings,
            "backtest": scores if len(self.daily.counters) > 1 else scores.drop("counter"),
        }

    def past(self, name: str) -> Floats:
        """The weekly loads `[cell, week]` of one counter. The last week ends with the data."""
        return weekly_means(self.daily.counters[self.daily.names.index(name)].values)

    def week_starts(self, weeks: Ints) -> pl.Series:
        """Week 0 starts on the day after the data end, and past weeks are negative."""
        return self.daily.grid.times(self.daily.periods + 7 * weeks)

    def write(self, out: str | Path, page: str | None = None, table: str | None = None) -> None:
        """Write the tables, all in one step.

        Args:
            out: A folder for CSV files, in which other files stay, or a database's URL.
            page: The text of `report.html`, to be written beside the CSV files.
            table: What the names of the tables in a database begin with.
        """
        files = {} if page is None else {REPORT: page.encode(errors="replace")}
        names = table_names(out)
        check_results(names, files, out, table)
        tables = {name: self.tables[own] for name, own in zip(names, TABLES, strict=True)}
        write_results(tables, files, out, table, self.panel)

    @property
    def summary(self) -> dict[str, Any]:
        """The plan in figures, ready for JSON."""
        return {
            "cells": len(self.daily.ids),
            "starts": self.week_starts(np.zeros(1, int))[0].date().isoformat(),
            "weeks": self.weeks,
            "growth": self.question.yearly_growth(),
            "cells_with_capacity": self.tables["crossings"]["unique_id"].n_unique(),
            **{f"likely_within_{n}m": len(self._likely_within(n)) for n in CHANCE_MONTHS},
            "backtest": [asdict(score) for score in self.scores],
            "remarks": list(self.remarks),
        }

    def lines(self) -> list[str]:
        """The plan in sentences."""
        facts = self.summary
        scenario = "" if facts["growth"] is None else f", at {facts['growth']:.0%} growth a year"
        lines = [
            f"Outlook for {counted(facts['cells'], 'cell')}: "
            f"{counted(self.weeks, 'week')} from {facts['starts']}{scenario}"
        ]
        for months in CHANCE_MONTHS if facts["cells_with_capacity"] else ():
            likely = self._likely_within(months)
            names = f": {listed(likely)}" if likely else ""
            lines.append(
                f"Likely to pass capacity within {months} months: "
                f"{len(likely):,} of {counted(facts['cells_with_capacity'], 'cell')}{names}"
            )
        for name in dict.fromkeys(score.counter for score in self.scores):
            ours, flat, line = (score for score in self.scores if score.counter == name)
            of_counter = f" of {name}" if len(self.daily.counters) > 1 else ""
            lines.append(
                f"Backtest{of_counter}, {ours.weeks} weeks ahead from "
                f"{counted(ours.cutoffs, 'cutoff')}: error {ours.error:.1%} "
                f"(flat {flat.error:.1%}, line {line.error:.1%}); "
                f"the 80% band held {ours.coverage80:.0%}"
            )
        return [*lines, *self.remarks]

    def _likely_within(self, months: int) -> list[Any]:
        likely = self.tables["crossings"].filter(pl.col(f"chance_{months}m") >= 0.5)
        return likely["unique_id"].unique(maintain_order=True).to_list()

    def _for_each_counter(self, table_of: Callable[[str], pl.DataFrame]) -> pl.DataFrame:
        if len(self.daily.counters) == 1:
            return table_of(self.daily.names[0])
        return pl.concat(
            table_of(name).insert_column(1, pl.lit(name).alias("counter"))
            for name in self.daily.names
        )

    def _outlook_of(self, name: str) -> pl.DataFrame:
        outlook = self.outlooks[name]
        cells = np.flatnonzero(~np.isnan(outlook.median[:, 0]))
        weeks = np.arange(self.weeks)
        table = {
            "unique_id": self.daily.ids.gather(np.repeat(cells, self.weeks)),
            "ds": self.week_starts(weeks).gather(np.tile(weeks, len(cells))),
        }
        for column, share in QUANTILES.items():
            table[column] = pl.Series(outlook.quantile(share)[cells, : self.weeks].ravel())
        return pl.DataFrame(table)

    def _crossings_of(self, name: str) -> pl.DataFrame:
        cells = np.flatnonzero(~np.isnan(self.chances[name][:, 0]))
        chances = self.chances[name][cells]
        table = {
            "unique_id": self.daily.ids.gather(cells),
            "capacity": pl.Series(self.capacities[name][cells], dtype=pl.Float64),
            "load": pl.Series(median(self.past(name)[:, -3:])[cells], nan_to_null=True),
        }
        # A week belongs to the month of its middle day.
        middles = self.week_starts(np.arange(chances.shape[1])).dt.date().dt.offset_by("3d")
        months = middles.dt.month_start().extend_constant(None, 1)
        for column, chance in MONTH_AT_CHANCE.items():
            table[column] = months.gather(first_week(chances, chance))
        for count in CHANCE_MONTHS:
            within = chances[:, round(count * WEEKS_A_MONTH) - 1]
            table[f"chance_{count}m"] = pl.Series(within, dtype=pl.Float64).round(2)
        return pl.DataFrame(table)
