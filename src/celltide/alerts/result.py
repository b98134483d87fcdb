"""What `celltide.alerts` returns."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import msgspec
import polars as pl

from celltide.alerts.backtest import Backtest
from celltide.core.panel import Panel
from celltide.core.wording import counted, listed
from celltide.io.formats.frames import is_pandas, like

_SHOWN = 10  # alerts in `lines`


class AlertSummary(msgspec.Struct, frozen=True):
    """The search from `since` up to `until`, in figures.

    `unjudged_cells` had too little history, or too few values, to be judged for drops and surges.
    """

    since: datetime
    until: datetime
    false_alarms: float
    alerts: int
    alerts_by_kind: dict[str, int]
    listed_cells: int
    unjudged_cells: int
    backtest: Backtest | None

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON."""
        return dict(msgspec.to_builtins(self))


@dataclass(frozen=True, eq=False)
class Alerts:
    """The alerts about `panel`, ranked. `frame` is always Polars; `source` is what was read."""

    panel: Panel = field(repr=False)
    frame: pl.DataFrame
    summary: AlertSummary
    source: Any = field(default=None, repr=False)

    @property
    def table(self) -> Any:
        """`unique_id`, `start`, `end`, `kind`, `severity`, `expected` and `observed`.

        It is pandas if pandas went in. With several counters it also has `counter`.
        """
        ids = self.frame["unique_id"]
        if not is_pandas(self.source) or not ids.has_nulls():
            return like(self.frame, self.source)
        table = self.frame.to_pandas()  # the source's type of ids may have no room for a blank
        return table.astype({"unique_id": "Int64"}) if ids.dtype.is_integer() else table

    def lines(self) -> list[str]:
        """The summary and the first alerts, as text."""
        summary = self.summary
        span = f"from {summary.since:%Y-%m-%d %H:%M} to {summary.until:%Y-%m-%d %H:%M}"
        headline = f"No alerts {span}"
        if summary.alerts:
            kinds = ", ".join(f"{n:,} {kind}" for kind, n in summary.alerts_by_kind.items())
            cells = counted(summary.listed_cells, "cell")
            headline = f"{counted(summary.alerts, 'alert')} on {cells} {span}: {kinds}"
        lines = [headline, *map(_line, self.frame.head(_SHOWN).iter_rows(named=True))]
        if summary.alerts > _SHOWN:
            lines.append(f"  and {summary.alerts - _SHOWN:,} more")
        if summary.unjudged_cells:
            cells = counted(summary.unjudged_cells, "cell")
            lines.append(f"Not judged for drops and surges, for lack of values: {cells}")
        return lines + (summary.backtest.lines() if summary.backtest else [])


def _line(alert: dict[str, Any]) -> str:
    subject = "the whole network" if alert["unique_id"] is None else listed([alert["unique_id"]])
    if "counter" in alert:
        subject += f" ({listed([alert['counter']])})"
    line = (
        f"  {alert['kind']:<8}{alert['start']:%m-%d %H:%M} to {alert['end']:%m-%d %H:%M}  {subject}"
    )
    if alert["observed"] is None or alert["expected"] is None:
        return line
    return f"{line}: {_load(alert['observed'])} where {_load(alert['expected'])} is usual"


def _load(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
