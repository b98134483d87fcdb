"""Advice as tables and figures."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import polars as pl

from celltide.advice import console
from celltide.advice.backtest import Record, Result, results_table
from celltide.advice.cells import Cells
from celltide.advice.limits import Limits
from celltide.advice.rules import Rules
from celltide.advice.schedule import Schedule, as_json, as_table, total_kwh
from celltide.advice.situation import Situation
from celltide.advice.sleep import SleepPlan
from celltide.core.arrays import Flags, Ints
from celltide.core.grid import HOUR
from celltide.core.panel import Panel
from celltide.forecasting.evaluation import Evaluation
from celltide.forecasting.forecasts import Forecasts
from celltide.forecasting.model import Model
from celltide.io.formats.frames import like
from celltide.io.results import check_results, write_results
from celltide.io.sql.address import is_database
from celltide.io.writing import Place

TABLES = ("down", "sleep", "quiet_hours", "congestion", "busy_hour", "backtest", "thresholds")
SCHEDULE, REPORT = "schedule.json", "report.html"
FILES = (SCHEDULE, *(f"{name}.csv" for name in TABLES))


def check_folder(folder: Place, inputs: Iterable[Place] = (), table: str | None = None) -> None:
    """Refuse a folder in which advice cannot be written, or would replace one of `inputs`."""
    check_results(TABLES, (SCHEDULE, REPORT), folder, table, inputs)


def joined_counters(tables: dict[str, pl.DataFrame]) -> pl.DataFrame:
    """The tables of all counters as one, with a column `counter` if there are several."""
    if len(tables) == 1:
        return next(iter(tables.values()))
    labelled = [
        table.select("unique_id", pl.lit(name).alias("counter"), pl.exclude("unique_id"))
        for name, table in tables.items()
    ]
    return pl.concat(labelled, how="vertical_relaxed")


class Figures(msgspec.Struct, frozen=True, kw_only=True):
    """The advice in figures. Sleep is either scheduled or, without a known cover, quiet hours.

    `check_hours` are quiet, and left awake to see their demand. kWh are None without power data.
    """

    expired: bool
    warnings: list[str]
    down_cells: list[str]
    issued_at: datetime
    starts_at: datetime
    expires_at: datetime
    horizon: int
    risk: float
    assumed: list[str]
    sleep_cells: int
    sleep_windows: int
    sleep_hours: float
    scheduled_hours: float
    quiet_hours: float
    check_hours: float
    kwh: float | None
    scheduled_kwh: float | None
    congested_cells: int
    backtest: list[Result]
    accuracy: Any
    advice_remarks: list[str]


@dataclass(frozen=True, eq=False)
class Outlook:
    """One counter's forecast of what each cell will carry, and its limits."""

    ahead: Forecasts
    limits: Limits


@dataclass(frozen=True, eq=False)
class Advice:
    """What `celltide.advise` gives.

    `down`, `sleep`, `quiet_hours`, `congestion`, `busy_hour`, `backtest` and `thresholds` are
    tables: pandas if pandas went in, and otherwise Polars. `windows`, `congested`, `busiest` and
    `down_cells` are always Polars. Arrays of periods ahead begin where the data end.

    Attributes:
        schedule: What `schedule.json` holds.
        evaluation: The backtest of the forecasts, or None without a backtest.
        record: The backtest of the advice, or None likewise.
        source: The data as the user gave it.
    """

    situation: Situation
    model: Model
    outlooks: dict[str, Outlook]
    plan: SleepPlan
    schedule: Schedule
    windows: pl.DataFrame
    congested: pl.DataFrame
    busiest: pl.DataFrame
    evaluation: Evaluation | None
    record: Record | None
    remarks: tuple[str, ...]
    source: Any = None

    # What the advice was made from.

    @property
    def panel(self) -> Panel:
        return self.situation.network.reported

    @property
    def cells(self) -> Cells:
        return self.situation.network.cells

    @property
    def rules(self) -> Rules:
        return self.situation.rules

    @property
    def cover(self) -> Ints:
        """The row of each cell's cover, or a negative number."""
        return self.situation.network.covers.row

    @property
    def off(self) -> Flags:
        """Where cells were off in the past."""
        return self.situation.network.off

    @property
    def lead(self) -> int:
        """How many periods lie between the end of the data and the start of the advice."""
        return self.situation.lead

    @property
    def ahead(self) -> Forecasts:
        """The first counter's forecast."""
        return self.outlooks[self.panel.names[0]].ahead

    @property
    def limits(self) -> Limits:
        """The first counter's limits."""
        return self.situation.limits[0]

    @property
    def limit_name(self) -> str:
        """What congestion is judged against."""
        assumed = all("capacity" in limits.assumed for limits in self.situation.limits)
        return "recent peak" if assumed else "capacity"

    @property
    def asleep(self) -> Flags:
        return self.plan.asleep

    # Its tables.

    @cached_property
    def down_cells(self) -> pl.DataFrame:
        """The cells that are down or silent now: first those that others rely on."""
        panel, network, status = self.panel, self.situation.network, self.situation.status
        cells = np.flatnonzero(status.down)
        reports = np.any([~np.isnan(each.values[cells, -1]) for each in panel.counters], axis=0)
        guest_count = np.bincount(self.cover[network.covers.guests], minlength=len(panel.ids))
        table = {
            "unique_id": panel.ids.gather(cells),
            "state": pl.Series(np.where(reports, "down", "silent"), dtype=pl.String),
            "since": panel.grid.times(panel.periods - status.off_for[cells]),
            "hours": status.off_for[cells] * (panel.grid.period / HOUR),
            "covers": guest_count[cells],
        }
        return pl.DataFrame(table).sort("covers", "since", descending=True, maintain_order=True)

    @property
    def down(self) -> Any:
        return like(self.down_cells, self.source)

    @property
    def sleep(self) -> Any:
        """Every window: those of the schedule, and the quiet hours."""
        return self._windows_as_table(self.windows)

    @property
    def quiet_hours(self) -> Any:
        """The windows of cells without a known cover."""
        return self._windows_as_table(self.windows.filter(~pl.col("scheduled")))

    @property
    def congestion(self) -> Any:
        return like(self.congested, self.source)

    @property
    def busy_hour(self) -> Any:
        return like(self.busiest, self.source)

    @property
    def backtest(self) -> Any:
        return like(results_table(self.record.results if self.record else []), self.source)

    @property
    def thresholds(self) -> Any:
        """The thresholds as used, and the rest of the table of cells, which this can replace."""
        described, tables = self.cells.descriptions(), {}
        for name, outlook in self.outlooks.items():
            limits = outlook.limits
            columns = {"capacity": limits.capacity, "sleep_below": limits.sleep_below}
            table = pl.DataFrame({"unique_id": self.panel.ids} | columns, nan_to_null=True)
            tables[name] = table.with_columns(described)
        return like(joined_counters(tables), self.source)

    def _windows_as_table(self, windows: pl.DataFrame) -> Any:
        power = [] if self.schedule.kwh is None else ["kwh"]
        return like(windows.select("unique_id", "start", "end", *power), self.source)

    def write(self, folder: Place, page: str | None = None, table: str | None = None) -> None:
        """Write `schedule.json` and each table as CSV in `folder`, all in one step.

        Args:
            folder: It is made if need be, and other files in it stay. Or a SQL URL, which gets
                the tables and the schedule's windows, and no page.
            page: The text of `report.html`, to be written in the same step.
            table: With a SQL URL, how the tables' names begin.
        """
        check_folder(folder, table=table)
        in_polars = replace(self, source=None)
        tables = {name: getattr(in_polars, name) for name in TABLES}
        if is_database(folder):
            tables["schedule"] = as_table(self.schedule)
        files = {SCHEDULE: as_json(self.schedule)}
        if page is not None:
            files[REPORT] = page.encode(errors="replace")
        write_results(tables, files, folder, table, self.panel)

    # Its figures and sentences.

    @cached_property
    def figures(self) -> Figures:
        def hours(flags: Flags) -> float:
            return int(flags.sum()) * self.panel.grid.period / HOUR

        schedule, certain = self.schedule, self.situation.network.covers.certain
        assumed = {name for limits in self.situation.limits for name in limits.assumed}
        return Figures(
            expired=schedule.expired,
            warnings=self.warnings,
            down_cells=self.down_cells["unique_id"].cast(pl.String).to_list(),
            issued_at=schedule.issued_at,
            starts_at=schedule.starts_at,
            expires_at=schedule.expires_at,
            horizon=self.ahead.horizon - self.lead,
            risk=schedule.risk,
            assumed=sorted(assumed, reverse=True),
            sleep_cells=int(self.asleep.any(axis=1).sum()),
            sleep_windows=len(self.windows),
            sleep_hours=hours(self.asleep),
            scheduled_hours=hours(self.asleep[certain]),
            quiet_hours=hours(self.asleep[~certain]),
            check_hours=hours(self.plan.checking),
            kwh=None if schedule.kwh is None else total_kwh(self.windows["kwh"]),
            scheduled_kwh=schedule.kwh,
            congested_cells=self.congested["unique_id"].n_unique(),
            backtest=self.record.results if self.record else [],
            accuracy=self.evaluation.accuracy if self.evaluation else None,
            advice_remarks=[*self.remarks, *self.cells.remarks],
        )

    @property
    def summary(self) -> dict[str, Any]:
        """`figures` as a dict, ready for JSON."""
        return dict(msgspec.to_builtins(self.figures))

    @property
    def warnings(self) -> list[str]:
        """What must be read before anything else."""
        return [*console.time_warnings(self.schedule), *console.down_warnings(self.down_cells)]

    def lines(self) -> list[str]:
        """The advice for people, with `warnings` first."""
        return console.lines(self)
