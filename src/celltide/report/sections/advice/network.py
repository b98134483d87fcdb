"""The advice over the whole network: who is down, the hours ahead, and the backtest."""

from collections.abc import Callable

import numpy as np

from celltide.advice.backtest import Result
from celltide.advice.console import hours, wrongly
from celltide.advice.result import Advice
from celltide.core.wording import counted
from celltide.report.cards import TABLE_ROWS, CellLink, Chart, Column, Series, Strong, Table
from celltide.report.thinning import stride_for, thinned
from celltide.report.wording import amount, duration, moment


def down_tables(advice: Advice) -> list[Table]:
    """One, if any cell is down or silent."""
    rows, count = advice.down_cells.head(TABLE_ROWS).to_dicts(), len(advice.down_cells)
    columns = [
        Column("Cell", [CellLink(row["unique_id"]) for row in rows]),
        Column("State", [Strong(row["state"], "gold") for row in rows]),
        Column("Since", [f"{row['since']:%a %d %b %H:%M}" for row in rows]),
        Column("Hours", [hours(row["hours"]) for row in rows], numeric=True),
        Column("Cells that it would cover", [f"{row['covers']:,}" for row in rows], numeric=True),
    ]
    footnote = f"All {count:,} are in down.csv." if count > len(rows) else ""
    return [Table("down", "Down or silent now", columns, footnote)] if rows else []


def outlook_chart(advice: Advice) -> Chart:
    at_risk = np.zeros_like(advice.asleep)
    for outlook in advice.outlooks.values():
        at_risk |= outlook.ahead.at(1 - advice.rules.risk)[:, 0] > outlook.limits.capacity[:, None]
    advised = slice(advice.lead, None)
    positions = advice.ahead.positions[0, advised]
    span = len(positions) * advice.panel.grid.period
    times = advice.panel.grid.times(positions[:: stride_for(len(positions))])
    return Chart(
        "outlook",
        f"The {duration(span)} ahead",
        f"Cells asleep or quiet, and cells at risk of passing their {advice.limit_name}.",
        [moment(time, span) for time in times],
        [
            Series("Asleep or quiet", "sleep", thinned(advice.asleep.sum(axis=0)[advised]), "bars"),
            Series("At risk", "risk", thinned(at_risk.sum(axis=0)[advised]), "bars"),
        ],
        smallest_step=1,
    )


def record_tables(advice: Advice) -> list[Table]:
    """One, if the advice was backtested."""
    if not advice.evaluation:
        return []
    results = advice.figures.backtest
    measures: dict[str, Callable[[Result], str]] = {
        "Slept": lambda each: hours(each.slept_hours),
        "Slept wrongly": lambda each: f"{hours(each.wrong_hours)} ({wrongly(each)})",
        "Unchecked, as off": lambda each: hours(each.unchecked_hours),
        "Quiet hours found": lambda each: f"{hours(each.found_hours)} of {hours(each.quiet_hours)}",
        "Cover overloaded": lambda each: hours(each.cover_overloaded_hours),
        "kWh saved": lambda each: amount(each.kwh),
        "Congestion missed": lambda e: f"{hours(e.missed_hours)} of {hours(e.congested_hours)}",
        "False alarms": lambda each: hours(each.false_alarm_hours),
    }
    if not any(each.unchecked_hours for each in results):
        del measures["Unchecked, as off"]
    if not (advice.cover >= 0).any():
        del measures["Cover overloaded"]
    if results[0].kwh is None:
        del measures["kWh saved"]
    columns = [Column("", [Strong(each.adviser) for each in results])]
    for name, measure in measures.items():
        columns.append(Column(name, [measure(each) for each in results], numeric=True))
    cutoffs = counted(len(advice.evaluation.forecasts.ends), "past cutoff")
    return [Table("record", f"The same advice at {cutoffs}, in cell-hours", columns)]
