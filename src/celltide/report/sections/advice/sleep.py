"""The sleep windows, and the energy that they save."""

import numpy as np
import polars as pl

from celltide.advice.console import hours, wrongly
from celltide.advice.result import Advice
from celltide.core.arrays import Floats
from celltide.core.grid import HOUR
from celltide.core.wording import counted
from celltide.report.cards import TABLE_ROWS, Bar, CellLink, Column, Figure, Phrase, Strong, Table
from celltide.report.wording import amount, percent, window


def hours_asleep(advice: Advice) -> Floats:
    return np.asarray(advice.asleep.sum(axis=1) * (advice.panel.grid.period / HOUR))


def figure(advice: Advice) -> Figure:
    figures = advice.figures
    headline: list[Phrase] = [Strong(f"{hours(figures.sleep_hours)} cell-hours", "sleep")]
    if figures.quiet_hours:
        headline.append(f", of which {hours(figures.scheduled_hours)} have a checked cover")
    if not figures.backtest:
        return Figure("Sleep", headline, footnote=f"In {counted(figures.sleep_windows, 'window')}")
    ours, theirs = figures.backtest
    return Figure(
        "Sleep",
        headline,
        "sleep",
        "Hours slept wrongly in the backtest",
        [Bar(each.adviser, each.wrong_share or 0, wrongly(each)) for each in figures.backtest],
        f"Quiet hours found: {percent(ours.found_share)}, against {percent(theirs.found_share)}",
    )


def energy_figures(advice: Advice) -> list[Figure]:
    """One, if anything is known of the cells' power."""
    figures = advice.figures
    if figures.scheduled_kwh is None or figures.kwh is None:
        return []
    footnote = "Net of the covers' extra draw."
    if figures.kwh > figures.scheduled_kwh:
        footnote += f" Quiet hours would add {amount(figures.kwh - figures.scheduled_kwh)} kWh."
    bars = [Bar(each.adviser, max(each.kwh or 0, 0), amount(each.kwh)) for each in figures.backtest]
    headline: list[Phrase] = [Strong(f"{amount(figures.scheduled_kwh)} kWh", "green"), " saved"]
    caption = "kWh saved in the backtest" if bars else ""
    return [Figure("Energy", headline, "green", caption, bars, footnote)]


def tables(advice: Advice) -> list[Table]:
    """The schedule's longest sleepers and, apart from them, those of the quiet hours."""
    quiet = _by_cell(advice.windows.filter(~pl.col("scheduled")))
    scheduled = _by_cell(advice.windows.filter("scheduled"))
    found = []
    if len(scheduled) or not len(quiet):
        columns = _columns(advice, scheduled)
        covers = scheduled["covered_by"].head(TABLE_ROWS)
        columns.insert(2, Column("Covered by", [CellLink(cover) for cover in covers]))
        more = (
            f"All {len(scheduled):,} are in schedule.json." if len(scheduled) > TABLE_ROWS else ""
        )
        none = "No cell stays safely under its threshold for long enough."
        found.append(Table("sleep", "Longest asleep", columns, more, none))
    if len(quiet):
        footnote = (
            f"No cover is known for {counted(len(quiet), 'quiet cell')}, which the schedule "
            "therefore leaves awake. See quiet_hours.csv."
        )
        found.append(Table("quiet", "Quiet hours only", _columns(advice, quiet), footnote))
    return found


def _by_cell(windows: pl.DataFrame) -> pl.DataFrame:
    """Each cell's longest window, with its count of windows and their sums; the longest first."""
    length = (pl.col("end") - pl.col("start")).dt.total_seconds() / HOUR.total_seconds()
    cells = windows.group_by("unique_id", maintain_order=True).agg(
        pl.col("start", "end", "covered_by").get(length.arg_max()),
        windows=pl.len(),
        hours=length.sum(),
        kwh=pl.when(pl.col("kwh").count() > 0).then(pl.col("kwh").sum()),
    )
    return cells.sort("hours", descending=True, maintain_order=True)


def _columns(advice: Advice, cells: pl.DataFrame) -> list[Column]:
    rows = cells.head(TABLE_ROWS).to_dicts()
    within = advice.schedule.expires_at - advice.schedule.starts_at
    windows = []
    for row in rows:
        more = f" and {row['windows'] - 1} more" if row["windows"] > 1 else ""
        windows.append(window(row["start"], row["end"], within) + more)
    columns = [
        Column("Cell", [CellLink(row["unique_id"]) for row in rows]),
        Column("Window", windows),
        Column("Hours", [Strong(hours(row["hours"]), "sleep") for row in rows], numeric=True),
    ]
    if advice.figures.kwh is not None:
        columns.append(Column("kWh", [amount(row["kwh"]) for row in rows], numeric=True))
    return columns
