"""A capacity plan: which cells run out, and in which month."""

from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl

from celltide.capacity.result import CHANCE_MONTHS, CapacityPlan
from celltide.core.grid import DAY
from celltide.core.wording import counted
from celltide.forecasting.forecasts import FAN
from celltide.report.cards import (
    Bar,
    Card,
    CellLink,
    Chart,
    Column,
    Figure,
    Section,
    Series,
    Strong,
    Table,
    Text,
)
from celltide.report.sections import problems
from celltide.report.views import Chapter, Fact, Fan, View, rows_of, spread, view_label, where
from celltide.report.wording import amount, percent, sentence

LISTED = 10
LIKELY = 0.5
METHODS = {"celltide": "celltide", "flat": "flat", "line": "straight line"}


def chapter(plan: CapacityPlan) -> Chapter:
    crossings = plan.tables["crossings"]
    figures: list[Card] = [_crossings_figure(crossings)] if len(crossings) else []
    figures += _backtest_figures(plan)
    details: list[list[Card]] = [[_table(plan)], [_chart(plan)]] if len(crossings) else []
    start, growth = plan.week_starts(np.zeros(1, int))[0], plan.question.yearly_growth()
    scenario = "" if growth is None else f", if traffic grows by {growth:.0%} a year"
    section = Section(
        "capacity",
        "Capacity",
        _headline(plan),
        [figures, *details],
        lead=f"Each week's mean busy-hour load, for {counted(plan.weeks, 'week')} from "
        f"{start:%d %B %Y}{scenario}.",
        notes=[sentence(remark) for remark in plan.remarks],
    )
    views = [_view(plan, counter) for counter in plan.daily.names]
    return Chapter("capacity plan", plan.panel, [section], views, [problems.section(plan.panel)])


def _likely_within(crossings: pl.DataFrame, months: int) -> int:
    return crossings.filter(pl.col(f"chance_{months}m") >= LIKELY)["unique_id"].n_unique()


def _headline(plan: CapacityPlan) -> Text:
    crossings, months = plan.tables["crossings"], CHANCE_MONTHS[-1]
    if crossings.is_empty():
        return f"The outlook for {counted(len(plan.daily.ids), 'cell')}"
    count = _likely_within(crossings, months)
    cells = Strong(counted(count, "cell"), "risk") if count else "No cell"
    verb = "are" if count > 1 else "is"
    return [cells, f" {verb} likely to run out of capacity within {months} months"]


def _crossings_figure(crossings: pl.DataFrame) -> Figure:
    counts = {months: _likely_within(crossings, months) for months in CHANCE_MONTHS}
    soonest = CHANCE_MONTHS[0]
    return Figure(
        "Likely to run out",
        [Strong(counted(counts[soonest], "cell"), "risk"), f" within {soonest} months"],
        "risk",
        f"Of {counted(crossings['unique_id'].n_unique(), 'cell')} with a capacity",
        [Bar(f"{months} months", count, f"{count:,}") for months, count in counts.items()],
    )


def _backtest_figures(plan: CapacityPlan) -> list[Figure]:
    figures = []
    for counter in dict.fromkeys(score.counter for score in plan.scores):
        scores = [score for score in plan.scores if score.counter == counter]
        ours = scores[0]
        figure = Figure(
            "Error of the outlook" + (f" of {counter}" if len(plan.daily.counters) > 1 else ""),
            [Strong(percent(ours.error), "good"), f" up to {ours.weeks} weeks ahead"],
            caption=f"At {counted(ours.cutoffs, 'past cutoff')}",
            bars=[Bar(METHODS[each.method], each.error, percent(each.error)) for each in scores],
            footnote=f"The 80% band held {percent(ours.coverage80)} of the weeks.",
        )
        figures.append(figure)
    return figures


def _month(month: date | None) -> str:
    return "later" if month is None else f"{month:%b %Y}"


def _range(earliest: date, latest: date | None) -> str:
    return (
        f"{_month(earliest)} or later"
        if latest is None
        else f"{_month(earliest)} to {_month(latest)}"
    )


def _table(plan: CapacityPlan) -> Table:
    at_risk = plan.tables["crossings"].drop_nulls("earliest")
    rows = at_risk.head(LISTED).to_dicts()
    counters = [row.get("counter", plan.daily.names[0]) for row in rows]
    labels = [view_label("capacity", counter, plan.daily) for counter in counters]
    loads = [f"{amount(row['load'])} / {amount(row['capacity'])}" for row in rows]
    columns = [
        Column("Cell", list(map(CellLink, at_risk["unique_id"], labels))),
        Column("Likely in", [Strong(_month(row["month"]), "risk") for row in rows]),
        Column("80% range", [_range(row["earliest"], row["latest"]) for row in rows]),
        Column("Load now / capacity", loads, numeric=True),
    ]
    for months in CHANCE_MONTHS:
        chances = [percent(row[f"chance_{months}m"]) for row in rows]
        columns.append(Column(f"Chance in {months} months", chances, numeric=True))
    if len(plan.daily.counters) > 1:
        columns.insert(1, Column("Counter", counters))
    footnote = "Every cell is in crossings.csv." if len(at_risk) > len(rows) else ""
    return Table("crossings", "The first to run out", columns, footnote, "No cell comes near.")


def _chart(plan: CapacityPlan) -> Chart:
    """A cell has run out once any of its counters has, so the likeliest counter stands for it."""
    chances = np.nan_to_num(np.fmax.reduce(list(plan.chances.values())))[:, : plan.weeks]
    weeks = plan.week_starts(np.arange(plan.weeks)).dt.strftime("%d %b %Y")
    return Chart(
        "running-out",
        "Cells that have run out",
        "By each week: the sum of the cells' chances, and the cells whose chance is over a half.",
        weeks.to_list(),
        [
            Series("expected", "risk", chances.sum(axis=0, dtype=float).tolist()),
            Series("likely", "rival", (chances >= LIKELY).sum(axis=0).tolist()),
        ],
        point="The week from {}",
        smallest_step=1,
    )


def _view(plan: CapacityPlan, counter: str) -> View:
    ids, past, crossings = plan.daily.ids, plan.past(counter), plan.tables["crossings"]
    if "counter" in crossings.columns:
        crossings = crossings.filter(counter=counter)
    now = past.shape[1]
    weekly = replace(plan.daily.grid.moved(plan.daily.periods - 7 * now), period=7 * DAY)
    band = [plan.outlooks[counter].quantile(share)[:, : plan.weeks] for share in FAN]

    has_passed = plan.chances[counter] >= LIKELY
    week = where(np.any(has_passed, axis=1), now + has_passed.argmax(axis=1))
    months = CHANCE_MONTHS[-1]
    chance = spread(ids, crossings["unique_id"], crossings[f"chance_{months}m"])
    facts = [
        Fact(
            week,
            "month",
            "risk",
            sentence="likely to run out in {}",
            tag="{}",
            order="Soonest to run out first",
            smallest_first=True,
        ),
        Fact(chance, "percent", sentence=f"{{}} chance within {months} months"),
        Fact(plan.capacities[counter], colour="risk", line="capacity {}"),
    ]
    rank = np.full(len(ids), len(ids))
    rank[rows_of(ids, crossings["unique_id"])] = np.arange(len(crossings))
    return View(
        view_label("capacity", counter, plan.daily),
        counter,
        ids,
        weekly,
        past,
        [Fan("outlook", now, np.stack(band, axis=2))],
        facts=facts,
        urgency=np.argsort(rank, kind="stable") if len(crossings) else None,
        history_name="busy-hour load",
    )
