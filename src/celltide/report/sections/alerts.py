"""The cells that behaved abnormally."""

from math import ceil

import numpy as np
import polars as pl

from celltide.alerts.backtest import Backtest
from celltide.alerts.findings import AlertKind
from celltide.alerts.result import Alerts
from celltide.core.grid import DAY
from celltide.core.wording import counted
from celltide.report.cards import (
    Bar,
    Card,
    CellLink,
    Colour,
    Column,
    Figure,
    Section,
    Strong,
    Table,
    Text,
)
from celltide.report.sections import problems
from celltide.report.views import Chapter, Fact, Spans, View, rows_of, spread, view_label
from celltide.report.wording import amount, percent, window

LISTED = 10
DAYS_BEFORE = 3  # of history in a chart at the least, to show what is usual
COLOURS: dict[str, Colour] = {
    AlertKind.OUTAGE: "risk",
    AlertKind.SILENT: "risk",
    AlertKind.MISSING: "gold",
    AlertKind.DROP: "pink",
    AlertKind.SURGE: "green",
    AlertKind.SHIFT: "sleep",
}


def chapter(found: Alerts) -> Chapter:
    summary = found.summary
    listing: list[Card] = [_table(found), _kinds_figure(found)] if summary.alerts else []
    backtest: list[Card] = [_backtest_table(summary.backtest)] if summary.backtest else []
    notes = []
    if summary.unjudged_cells:
        cells = counted(summary.unjudged_cells, "cell")
        notes.append(f"Not judged for drops and surges, for lack of values: {cells}.")
    section = Section(
        "alerts",
        "Alerts",
        _headline(found),
        [listing, backtest],
        lead=f"From {summary.since:%A %d %B %H:%M} to {summary.until:%A %d %B %Y, %H:%M}. About "
        f"{100 * summary.false_alarms:g}% of healthy cells are listed in a day by chance.",
        notes=notes,
    )
    views = [_view(found, counter) for counter in found.panel.names]
    return Chapter("alerts", found.panel, [section], views, [problems.section(found.panel)])


def _headline(found: Alerts) -> Text:
    cells = found.summary.listed_cells
    network = "the whole network" if found.frame["unique_id"].has_nulls() else ""
    if not cells:
        return [
            Strong("The whole network", "pink") if network else "No cell",
            " behaved abnormally",
        ]
    subjects = counted(cells, "cell") + (f" and {network}" if network else "")
    return [Strong(subjects, "pink"), " behaved abnormally"]


def _view(found: Alerts, counter: str) -> View:
    """Of the cells with an alert in any counter, or else of all."""
    panel, alerts = found.panel, found.frame.drop_nulls("unique_id")
    if len(alerts):
        panel = panel.take(rows_of(panel.ids, alerts["unique_id"].unique(maintain_order=True)))
    if "counter" in alerts.columns:
        alerts = alerts.filter(pl.col("counter").is_null() | (pl.col("counter") == counter))

    spans, facts = [], []
    for kind, colour in COLOURS.items():
        own = alerts.filter(kind=str(kind))
        starts, ends = (panel.grid.positions(own[edge]).astype(int) for edge in ("start", "end"))
        spans.append(Spans(str(kind), colour, rows_of(panel.ids, own["unique_id"]), starts, ends))
        marked = spread(panel.ids, own["unique_id"], np.ones(len(own)))
        facts.append(Fact(marked, colour=colour, tag=str(kind)))
    worst = alerts.group_by("unique_id").agg(pl.col("severity").max())
    severity = spread(panel.ids, worst["unique_id"], worst["severity"])
    facts.append(Fact(severity, colour="pink", sentence="severity {}", order="Worst alert first"))

    span = found.summary.until - found.summary.since + DAYS_BEFORE * DAY
    return View(
        view_label("alerts", counter, panel),
        counter,
        panel.ids,
        panel.grid,
        panel.counters[panel.names.index(counter)].values,
        spans=spans,
        facts=facts,
        urgency=np.arange(len(panel.ids)) if found.summary.listed_cells else None,
        least_history=ceil(span / panel.grid.period),
    )


def _table(found: Alerts) -> Table:
    rows, panel = found.frame.head(LISTED).to_dicts(), found.panel
    cells: list[Text] = []
    for row in rows:
        label = view_label("alerts", row.get("counter") or panel.names[0], panel)
        is_network = row["unique_id"] is None
        cells.append("The whole network" if is_network else CellLink(row["unique_id"], label))
    within = found.summary.until - found.frame["start"].head(LISTED).sort()[0]
    columns = [
        Column("Cell", cells),
        Column("Kind", [Strong(row["kind"], COLOURS[row["kind"]]) for row in rows]),
        Column("When", [window(row["start"], row["end"], within) for row in rows]),
        Column("Observed", [amount(row["observed"]) for row in rows], numeric=True),
        Column("Usual", [amount(row["expected"]) for row in rows], numeric=True),
        Column("Severity", [amount(row["severity"]) for row in rows], numeric=True),
    ]
    if "counter" in found.frame.columns:
        columns.insert(1, Column("Counter", [row["counter"] or "all" for row in rows]))
    count = found.summary.alerts
    footnote = f"The first {len(rows)} of {count:,} alerts." if count > len(rows) else ""
    return Table("alert-list", "The most severe", columns, footnote)


def _kinds_figure(found: Alerts) -> Figure:
    summary = found.summary
    bars = [Bar(kind, count, f"{count:,}") for kind, count in summary.alerts_by_kind.items()]
    return Figure("By kind", Strong(counted(summary.alerts, "alert"), "pink"), "rival", bars=bars)


def _backtest_table(backtest: Backtest) -> Table:
    methods = {"celltide": backtest.celltide, "z-score": backtest.z_score}
    measures = {
        "Outages found": "outage",
        "Drops found": "drop",
        "Surges found": "surge",
        "Other cells listed": "false_alarms",
    }
    columns = [Column("", [Strong(name) for name in methods])]
    for name, field in measures.items():
        shares = [percent(getattr(each, field)) for each in methods.values()]
        columns.append(Column(name, shares, numeric=True))
    title = f"Backtest: {backtest.faults:,} made-up faults on {counted(backtest.days, 'day')}"
    return Table("alert-backtest", title, columns)
