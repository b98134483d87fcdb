"""What the service works out from each new state of the data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import polars as pl

from celltide.advice.adviser import advise
from celltide.advice.result import SCHEDULE
from celltide.advice.schedule import as_json, as_table
from celltide.alerts.api import alerts
from celltide.core.errors import CelltideError
from celltide.core.panel import Panel
from celltide.forecasting.forecaster import Forecaster
from celltide.forecasting.request import Levels, Span
from celltide.report import page
from celltide.service.results import Issue, Result, Rows

ADVICE_TABLES = ("sleep", "congestion", "down")
SCHEDULE_TABLE = "schedule"  # which stands for schedule.json in a database
TABLES = ("forecast", *ADVICE_TABLES, SCHEDULE_TABLE, "alerts")
FILES = (SCHEDULE, page.REPORT)


@dataclass(frozen=True)
class Jobs:
    """The options of the jobs. `advice` holds keywords of `celltide.advise`."""

    horizon: Span = None
    level: Levels = None
    advice: Mapping[str, Any] = field(default_factory=dict)


class Refresh:
    """The jobs on one `panel`. Each can fail by itself, and the report shows those that did not."""

    def __init__(self, jobs: Jobs, forecaster: Forecaster, panel: Panel) -> None:
        self._jobs, self._forecaster, self._panel = jobs, forecaster, panel
        self._for_report: list[page.Result] = []

    def in_order(self) -> dict[str, Callable[[], Result]]:
        return {
            "forecast": self._forecast,
            "advice": self._advice,
            "alerts": self._alerts,
            "report": self._report,
        }

    def _forecast(self) -> Result:
        jobs = self._jobs
        table = self._forecaster.predict(self._panel, horizon=jobs.horizon, level=jobs.level)
        return self._result({"forecast": table}, figures={"cells": len(self._panel.ids)})

    def _advice(self) -> Result:
        # A backtest would train a second model in every period.
        options = {"horizon": self._jobs.horizon, "windows": 0, **self._jobs.advice}
        advice = advise(self._panel, self._forecaster, **options)
        self._for_report.append(advice)
        figures = {
            "down_cells": len(advice.figures.down_cells),
            "congested_cells": advice.figures.congested_cells,
            "scheduled_sleep_hours": advice.figures.scheduled_hours,
            "scheduled_kwh": advice.figures.scheduled_kwh,
            "schedule_expiry_timestamp_seconds": advice.schedule.expires_at.timestamp(),
        }
        tables = {name: getattr(advice, name) for name in ADVICE_TABLES}
        return self._result(
            tables | {SCHEDULE_TABLE: as_table(advice.schedule)},
            {SCHEDULE: as_json(advice.schedule)},
            {name: figure for name, figure in figures.items() if figure is not None},
        )

    def _alerts(self) -> Result:
        found = alerts(self._panel, self._forecaster)
        self._for_report.append(found)
        return self._result({"alerts": found.frame})

    def _report(self) -> Result:
        if not self._for_report:
            raise CelltideError("there is neither advice nor a list of alerts to report on")
        text = page.render(self._for_report)
        return self._result({}, {page.REPORT: text.encode(errors="replace")})

    def _result(
        self,
        tables: dict[str, pl.DataFrame],
        files: dict[str, bytes] | None = None,
        figures: dict[str, float] | None = None,
    ) -> Result:
        end = self._panel.grid.times([self._panel.periods])[0]
        # Times without a zone are taken to be on this machine's clock, as the schedule takes them.
        issue = Issue(datetime.now(UTC), end if end.tzinfo else end.astimezone())
        rows = {name: Rows(table) for name, table in tables.items()}
        return Result(issue, rows, files or {}, figures or {})
