"""Advice as tables, figures and sentences."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from celltide.advice.cells import Cells
from celltide.advice.limits import RECENT_DAYS, Flags, Limits
from celltide.advice.record import Record, record_table
from celltide.advice.rules import Rules
from celltide.advice.sleep import spans
from celltide.core.files import replacing
from celltide.core.grid import HOUR
from celltide.core.panel import Panel
from celltide.core.spans import format_span
from celltide.core.wording import counted, listed
from celltide.forecasting.evaluation import Evaluation
from celltide.forecasting.forecasts import Forecasts
from celltide.forecasting.model import Model
from celltide.forecasting.scores import accuracy_lines
from celltide.io.formats.frames import like
from celltide.io.writing import check_output, write_table

TABLES = ("sleep", "congestion", "busy_hour", "backtest", "thresholds")


def check_folder(folder: Path, inputs: Iterable[Path] = ()) -> None:
    for name in TABLES:
        check_output(folder / f"{name}.csv", inputs)


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}" if 0 < share < 0.1 else f"{share:.0%}"


def hours(count: float) -> str:
    return f"{count:,.0f}" if count >= 100 else f"{round(count, 1):g}"


@dataclass(frozen=True, eq=False)
class Advice:
    """`sleep`, `congestion`, `busy_hour`, `backtest` and `thresholds` are tables: pandas if pandas
    went in, and otherwise Polars. `evaluation` and `record` are None without a backtest."""

    panel: Panel
    model: Model
    rules: Rules
    cells: Cells
    limits: Limits
    ahead: Forecasts
    asleep: Flags
    congested: pl.DataFrame
    busiest: pl.DataFrame
    evaluation: Evaluation | None
    record: Record | None
    remarks: tuple[str, ...]
    source: Any = None

    @property
    def sleep(self) -> Any:
        rows, starts, ends = spans(self.asleep)
        times = self.panel.grid.times(self.panel.periods + np.arange(self.ahead.horizon + 1))
        table = {"unique_id": self.panel.ids[rows], "start": times[starts], "end": times[ends]}
        return like(pl.DataFrame(table), self.source)

    @property
    def congestion(self) -> Any:
        return like(self.congested, self.source)

    @property
    def busy_hour(self) -> Any:
        return like(self.busiest, self.source)

    @property
    def backtest(self) -> Any:
        return like(self.record.table if self.record else record_table({}), self.source)

    @property
    def thresholds(self) -> Any:
        limits = {"capacity": self.limits.capacity, "sleep_below": self.limits.sleep_below}
        table = pl.DataFrame({"unique_id": self.panel.ids} | limits, nan_to_null=True)
        return like(table, self.source)

    def write(self, folder: str | Path) -> None:
        """Write each table as a CSV file in `folder`. None replaces another until all are whole."""
        check_folder(Path(folder))
        in_polars = replace(self, source=None)
        with ExitStack() as stack:
            for name in TABLES:
                scratch = stack.enter_context(replacing(Path(folder) / f"{name}.csv"))
                write_table(getattr(in_polars, name), scratch)

    @property
    def summary(self) -> dict[str, Any]:
        """The advice in figures, ready for JSON."""
        period = self.panel.grid.period
        return {
            "horizon": self.ahead.horizon,
            "risk": self.rules.risk,
            "assumed": list(self.limits.assumed),
            "sleep_cells": int(self.asleep.any(axis=1).sum()),
            "sleep_windows": len(spans(self.asleep)[0]),
            "sleep_hours": int(self.asleep.sum()) * period / HOUR,
            "congested_cells": len(self.congested),
            "backtest": self.record.table.to_dicts() if self.record else [],
            "accuracy": self.evaluation.accuracy if self.evaluation else None,
            "advice_remarks": [*self.assumptions(), *self.remarks, *self.cells.remarks],
        }

    def assumptions(self) -> list[str]:
        sentences = {
            "sleep_below": "No sleep threshold was given, so each cell's is "
            f"{100 * self.rules.sleep_share:g}% of its own 95th percentile of the last "
            f"{RECENT_DAYS} days (set --sleep-below or --cells)",
            "capacity": "No capacity was given, so each cell is judged against its own peak of the "
            f"last {RECENT_DAYS} days, which yesterday's load can never pass (set --capacity or "
            "--cells)",
        }
        return [sentences[name] for name in self.limits.assumed]

    @property
    def limit_name(self) -> str:
        return "recent peak" if "capacity" in self.limits.assumed else "capacity"

    def lines(self) -> list[str]:
        """The advice for people."""
        s, span = self.summary, format_span(self.ahead.horizon * self.panel.grid.period)
        first = self.panel.grid.times([self.panel.periods])[0].isoformat(" ", "minutes")
        names = listed(self.congested["unique_id"].to_list(), 3)
        lines = [
            f"Advice for {span} from {first}, at a risk of {s['risk']:g}:",
            f"  Sleep: {counted(s['sleep_cells'], 'cell')}, {hours(s['sleep_hours'])} h in "
            f"{counted(s['sleep_windows'], 'window')}",
            f"  At risk of passing their {self.limit_name}: "
            + (f"{counted(s['congested_cells'], 'cell')} ({names})" if names else "none"),
        ]
        if self.evaluation:
            windows = counted(len(self.evaluation.forecasts.ends), "past cutoff")
            lines += [
                f"The same advice at {windows}:",
                f"  {'':18}{'slept':>11}{'wrongly':>9}{'quiet found':>13}{'congestion missed':>22}",
            ]
            for row in s["backtest"]:
                missed = f"{hours(row['missed_hours'])} of {hours(row['congested_hours'])} h"
                lines.append(
                    f"  {row['adviser']:18}{hours(row['slept_hours']):>9} h"
                    f"{percent(row['wrong_share']):>9}{percent(row['found_share']):>13}{missed:>22}"
                )
            lines += accuracy_lines(s["accuracy"])
        return lines + s["advice_remarks"]
