"""The cells that may pass their capacity or, where none is given, their recent peak."""

from datetime import datetime

from celltide.advice.console import hours
from celltide.advice.result import Advice
from celltide.core.wording import counted
from celltide.report.cards import TABLE_ROWS, Bar, CellLink, Column, Figure, Phrase, Strong, Table
from celltide.report.wording import amount, moment, percent


def _time(advice: Advice, time: datetime) -> str:
    return moment(time, advice.schedule.expires_at - advice.schedule.starts_at)


def figure(advice: Advice) -> Figure:
    limit, figures = advice.limit_name, advice.figures
    title = "Congestion" if limit == "capacity" else "New peaks"
    headline: list[Phrase] = [Strong(counted(figures.congested_cells, "cell"), "risk"), " at risk"]
    if figures.congested_cells:
        headline.append(f", from {_time(advice, advice.congested['start'].sort()[0])}")
    if not figures.backtest:
        return Figure(title, headline)
    ours, theirs = figures.backtest
    if not ours.congested_hours:
        return Figure(title, headline, footnote=f"No cell passed its {limit} in the backtest.")

    bars = [Bar(e.adviser, e.missed_share or 0, percent(e.missed_share)) for e in (ours, theirs)]
    false_alarms = f"False alarms: {hours(ours.false_alarm_hours)} h"
    if limit == "capacity":
        false_alarms += f", against {hours(theirs.false_alarm_hours)} h"
    else:  # yesterday's load can never pass the recent peak, so it is no fair rival
        bars[1] = Bar("with no warning at all", 1, "100%")
    caption = f"Missed, of {hours(ours.congested_hours)} h over {limit} in the backtest"
    return Figure(title, headline, "risk", caption, bars, false_alarms)


def table(advice: Advice) -> Table:
    rows = advice.congested.head(TABLE_ROWS).to_dicts()
    cells: list[list[Phrase]] = [
        [CellLink(row["unique_id"], row.get("counter")), " (stale)" if row["stale"] else ""]
        for row in rows
    ]
    chances = [Strong(percent(row["peak_probability"]), "risk") for row in rows]
    loads = [f"{amount(row['peak_load'])} / {amount(row['capacity'])}" for row in rows]
    columns = [
        Column("Cell", cells),
        Column("At risk from", [_time(advice, row["start"]) for row in rows]),
        Column("Worst at", [_time(advice, row["peak"]) for row in rows]),
        Column("Chance", chances, numeric=True),
        Column("Forecast / limit", loads, numeric=True),
    ]
    if "counter" in advice.congested.columns:
        columns.insert(1, Column("Counter", [row["counter"] for row in rows]))
    limit = "capacity" if advice.limit_name == "capacity" else "their recent peak"
    count = len(advice.congested)
    return Table(
        "congestion",
        f"Most likely to pass {limit}",
        columns,
        footnote=f"All {count:,} are in congestion.csv." if count > len(rows) else "",
        if_empty=f"No cell's chance is above {100 * advice.rules.risk:g}%.",
    )
