"""Sleep and congestion advice, and how the same advice fared at past cutoffs."""

from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl

from celltide.advice.console import hours
from celltide.advice.result import Advice
from celltide.core.arrays import Flags, Floats
from celltide.core.grid import HOUR
from celltide.core.runs import runs
from celltide.core.wording import counted
from celltide.forecasting.scores import Accuracy
from celltide.report.cards import (
    TABLE_ROWS,
    Bar,
    Card,
    CellLink,
    Chart,
    Column,
    Figure,
    Map,
    Phrase,
    Section,
    Series,
    Strong,
    Table,
)
from celltide.report.sections import accuracy, federation, problems
from celltide.report.thinning import stride_for, thinned
from celltide.report.views import Chapter, Fact, Spans, View, spread, where
from celltide.report.wording import amount, duration, moment, percent, score, window


def chapter(advice: Advice) -> Chapter:
    panel, view = advice.panel, _view(advice)
    appendices = accuracy.trust(advice.evaluation) if advice.evaluation else []
    appendices.append(federation.section(panel, advice.model))
    appendices.append(problems.section(panel, advice.cells.remarks))
    return Chapter("advice", panel, [_answer(advice), _network(advice, view)], [view], appendices)


def _horizon(advice: Advice) -> timedelta:
    return advice.ahead.horizon * advice.panel.grid.period


def _hours_asleep(advice: Advice) -> Floats:
    return np.asarray(advice.asleep.sum(axis=1) * (advice.panel.grid.period / HOUR))


def _view(advice: Advice) -> View:
    panel, limits, congested = advice.panel, advice.limits, advice.congested
    slept = _hours_asleep(advice)
    coming = advice.busiest.filter(~pl.col("observed")).unique("unique_id", keep="first")
    facts = [
        problems.stale_fact(panel),
        Fact(
            spread(panel.ids, congested["unique_id"], congested["peak_probability"]),
            "percent",
            "risk",
            sentence="{} chance of passing its " + advice.limit_name,
            tag="{}",
            on_map="At risk",
        ),
        Fact(
            where(slept > 0, slept),
            colour="sleep",
            tag="{} h",
            on_map="Sleeps",
            order="Most sleep first",
        ),
        Fact(
            spread(panel.ids, coming["unique_id"], panel.grid.positions(coming["start"])),
            "time",
            sentence="next busy hour {}",
        ),
        Fact(where(advice.cover >= 0, advice.cover), "cell", sentence="covered by {}"),
        Fact(limits.capacity, colour="risk", line=advice.limit_name + " {}"),
        Fact(limits.sleep_below, colour="sleep", line="sleep below {}"),
    ]
    fans = [accuracy.last_fan("forecast", advice.ahead)]
    windows = [_sleep_spans(advice.asleep, panel.periods)]
    if advice.evaluation and advice.record:
        facts += accuracy.score_facts(advice.evaluation)
        fans.insert(0, accuracy.last_fan("backtest", advice.evaluation.forecasts))
        windows.insert(0, _sleep_spans(advice.record.asleep[:, -1], fans[0].start))
    facts.append(federation.cluster_fact(panel, advice.model))

    rank = spread(panel.ids, congested["unique_id"], np.arange(len(congested)))
    places = np.column_stack([advice.cells.lon, advice.cells.lat])
    return View(
        panel.names[0],
        panel.names[0],
        panel.ids,
        panel.grid,
        panel.values,
        fans,
        windows,
        facts,
        urgency=np.lexsort((-slept, np.nan_to_num(rank, nan=np.inf))),
        places=places if np.isfinite(places).all(axis=1).any() else None,
        described_from=panel.periods,
    )


def _sleep_spans(asleep: Flags, start: int) -> Spans:
    rows, starts, ends = runs(asleep)
    return Spans("asleep", "sleep", rows, start + starts, start + ends)


def _answer(advice: Advice) -> Section:
    figures: list[Card] = [_sleep_figure(advice), _congestion_figure(advice)]
    notes = [f"{sentence}." for sentence in advice.remarks]
    if advice.evaluation and advice.evaluation.accuracy:
        figures.insert(0, _error_figure(advice.evaluation.accuracy))
    elif advice.evaluation:
        notes.append(accuracy.NOT_SCORED)
    start = advice.panel.grid.times([advice.panel.periods])[0]
    return Section(
        "advice",
        "Advice",
        _headline(advice),
        [figures, [_congestion_table(advice), _sleep_table(advice)]],
        lead=f"In the {duration(_horizon(advice))} from {start:%A %d %B %Y, %H:%M}, "
        f"at a risk of {100 * advice.rules.risk:g}% in each period.",
        notes=[*notes, *problems.stale_notes(advice.panel)],
    )


def _headline(advice: Advice) -> list[Phrase]:
    sleeping, congested = advice.summary["sleep_cells"], len(advice.congested)
    sleepers = Strong(counted(sleeping, "cell"), "sleep") if sleeping else "No cell"
    if not congested:
        return [sleepers, f" can sleep, and none is likely to pass its {advice.limit_name}"]
    limit = f" may pass {'its' if congested == 1 else 'their'} {advice.limit_name}"
    return [sleepers, " can sleep, and ", Strong(counted(congested, "cell"), "risk"), limit]


def _error_figure(scores: Accuracy) -> Figure:
    if gain := accuracy.gain_over_naive(scores, "less", "more"):
        return accuracy.error_figure(scores, [gain, " than seasonal naive"])
    mase = Strong(score(scores["mase"]["celltide"]), "good")
    return accuracy.error_figure(scores, [mase, " of the usual day-to-day change"])


def _share_bar(row: dict[str, Any], share: str) -> Bar:
    return Bar(row["adviser"], row[share] or 0, percent(row[share]))


def _sleep_figure(advice: Advice) -> Figure:
    summary = advice.summary
    slept = Strong(f"{hours(summary['sleep_hours'])} cell-hours", "sleep")
    headline: list[Phrase] = [slept, f" in {counted(summary['sleep_windows'], 'window')}"]
    if not summary["backtest"]:
        return Figure("Sleep", headline)
    ours, theirs = summary["backtest"]
    return Figure(
        "Sleep",
        headline,
        "sleep",
        "Hours slept wrongly in the backtest",
        [_share_bar(row, "wrong_share") for row in (ours, theirs)],
        f"Quiet hours found: {percent(ours['found_share'])}, "
        f"against {percent(theirs['found_share'])}",
    )


def _congestion_figure(advice: Advice) -> Figure:
    limit, congested = advice.limit_name, advice.congested
    title = "Congestion" if limit == "capacity" else "New peaks"
    headline: list[Phrase] = [Strong(counted(len(congested), "cell"), "risk"), " at risk"]
    if len(congested):
        headline.append(f", from {moment(congested['start'].sort()[0], _horizon(advice))}")
    if not advice.summary["backtest"]:
        return Figure(title, headline)
    ours, theirs = advice.summary["backtest"]
    if not ours["congested_hours"]:
        return Figure(title, headline, footnote=f"No cell passed its {limit} in the backtest.")

    false_alarms = f"False alarms: {hours(ours['false_alarm_hours'])} h"
    if limit == "capacity":
        rival = _share_bar(theirs, "missed_share")
        false_alarms += f", against {hours(theirs['false_alarm_hours'])} h"
    else:  # yesterday's load can never pass the recent peak, so it is no fair rival
        rival = Bar("with no warning at all", 1, "100%")
    caption = f"Missed, of {hours(ours['congested_hours'])} h over {limit} in the backtest"
    bars = [_share_bar(ours, "missed_share"), rival]
    return Figure(title, headline, "risk", caption, bars, false_alarms)


def _congestion_table(advice: Advice) -> Table:
    rows, within = advice.congested.head(TABLE_ROWS).to_dicts(), _horizon(advice)
    cells: list[list[Phrase]] = [
        [CellLink(row["unique_id"]), " (stale)" if row["stale"] else ""] for row in rows
    ]
    chances = [Strong(percent(row["peak_probability"]), "risk") for row in rows]
    loads = [f"{amount(row['peak_load'])} / {amount(row['capacity'])}" for row in rows]
    limit = "capacity" if advice.limit_name == "capacity" else "their recent peak"
    count = len(advice.congested)
    return Table(
        "congestion",
        f"Most likely to pass {limit}",
        [
            Column("Cell", cells),
            Column("At risk from", [moment(row["start"], within) for row in rows]),
            Column("Worst at", [moment(row["peak"], within) for row in rows]),
            Column("Chance", chances, numeric=True),
            Column("Forecast / limit", loads, numeric=True),
        ],
        footnote=f"All {count:,} are in congestion.csv." if count > len(rows) else "",
        if_empty=f"No cell's chance is above {100 * advice.rules.risk:g}%.",
    )


def _longest_window(advice: Advice, row: int) -> str:
    _, starts, ends = runs(advice.asleep[[row]])
    longest = (ends - starts).argmax()
    edges = advice.panel.periods + np.array([starts[longest], ends[longest]])
    start, end = advice.panel.grid.times(edges)
    more = f" and {len(starts) - 1} more" if len(starts) > 1 else ""
    return window(start, end, _horizon(advice)) + more


def _sleep_table(advice: Advice) -> Table:
    ids, slept = advice.panel.ids, _hours_asleep(advice)
    count = np.count_nonzero(slept)
    rows = np.argsort(-slept, kind="stable")[: min(TABLE_ROWS, count)].tolist()
    covers = advice.cover[rows].tolist()
    columns = [
        Column("Cell", [CellLink(ids[row]) for row in rows]),
        Column("Window", [_longest_window(advice, row) for row in rows]),
    ]
    if any(cover >= 0 for cover in covers):
        links = [CellLink(ids[cover]) if cover >= 0 else "" for cover in covers]
        columns.append(Column("Covered by", links))
    columns.append(Column("Hours", [Strong(hours(slept[r]), "sleep") for r in rows], numeric=True))
    return Table(
        "sleep",
        "Longest asleep",
        columns,
        footnote=f"All {count:,} are in sleep.csv." if count > len(rows) else "",
        if_empty="No cell stays safely under its threshold for long enough.",
    )


def _network(advice: Advice, view: View) -> Section:
    pictures: list[Card] = [_outlook_chart(advice)]
    if view.places is not None:
        pictures.append(Map("Where", "By longitude and latitude. Choose a dot to see its cell."))
    record = [_record_table(advice)] if advice.evaluation else []
    return Section("network", "Across the network", "Across the network", [pictures, record])


def _outlook_chart(advice: Advice) -> Chart:
    upper = advice.ahead.at(1 - advice.rules.risk)[:, 0]
    at_risk = upper > advice.limits.capacity[:, None]
    positions = advice.ahead.positions[0, :: stride_for(advice.ahead.horizon)]
    return Chart(
        "outlook",
        f"The {duration(_horizon(advice))} ahead",
        f"Cells asleep, and cells at risk of passing their {advice.limit_name}.",
        [moment(time, _horizon(advice)) for time in advice.panel.grid.times(positions)],
        [
            Series("Asleep", "sleep", thinned(advice.asleep.sum(axis=0)), "bars"),
            Series("At risk", "risk", thinned(at_risk.sum(axis=0)), "bars"),
        ],
        smallest_step=1,
    )


def _record_table(advice: Advice) -> Table:
    assert advice.evaluation
    rows = advice.summary["backtest"]

    def column(name: str, part: str, whole: str = "") -> Column:
        texts = [hours(r[part]) + (f" of {hours(r[whole])}" if whole else "") for r in rows]
        return Column(name, texts, numeric=True)

    wrong = [f"{hours(row['wrong_hours'])} ({percent(row['wrong_share'])})" for row in rows]
    columns = [
        Column("", [Strong(row["adviser"]) for row in rows]),
        column("Slept", "slept_hours"),
        Column("Slept wrongly", wrong, numeric=True),
        column("Quiet hours found", "found_hours", "quiet_hours"),
        column("Congestion missed", "missed_hours", "congested_hours"),
        column("False alarms", "false_alarm_hours"),
    ]
    if (advice.cover >= 0).any():
        columns.insert(4, column("Cover overloaded", "cover_overloaded_hours"))
    cutoffs = counted(len(advice.evaluation.forecasts.ends), "past cutoff")
    return Table("record", f"The same advice at {cutoffs}, in cell-hours", columns)
