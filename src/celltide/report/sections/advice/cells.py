"""The chart and the facts of each advised cell, with a view for each counter."""

import numpy as np
import polars as pl

from celltide.advice.layout import periods_a_day
from celltide.advice.result import Advice
from celltide.core.arrays import Flags, Ints
from celltide.core.runs import runs
from celltide.forecasting.series import rows_of
from celltide.report.cards import Colour
from celltide.report.sections import accuracy, federation, problems
from celltide.report.sections.advice.sleep import hours_asleep
from celltide.report.views import Fact, Spans, View, load_label, spread, where

OFF_DAYS = 5  # of past off time are tinted, or as many horizons if that is longer


def views_of(advice: Advice) -> list[View]:
    panel, spans, urgency = advice.panel, _spans(advice), _urgency(advice)
    places = np.column_stack([advice.cells.lon, advice.cells.lat])
    views = []
    for number, counter in enumerate(panel.counters):
        fans = [accuracy.last_fan("forecast", advice.outlooks[counter.name].ahead)]
        facts = [
            *_state_facts(advice),
            *_counter_facts(advice, counter.name),
            *_sleep_facts(advice),
        ]
        if advice.evaluation:
            rows = rows_of(panel, number)
            fans.insert(0, accuracy.last_fan("backtest", advice.evaluation.forecasts.take(rows)))
            facts += accuracy.score_facts(advice.evaluation.scores.take(rows))
        facts.append(federation.cluster_fact(panel, advice.model))
        view = View(
            load_label(counter.name, panel),
            counter.name,
            panel.ids,
            panel.grid,
            counter.values,
            fans,
            spans,
            facts,
            urgency=urgency,
            places=places if np.isfinite(places).all(axis=1).any() else None,
            described_from=panel.periods,
        )
        views.append(view)
    return views


def _urgency(advice: Advice) -> Ints:
    """Cells that are down come first, then those at risk, then those that sleep longest."""
    named = pl.concat([advice.down_cells["unique_id"], advice.congested["unique_id"]])
    named = named.unique(maintain_order=True)
    rank = spread(advice.panel.ids, named, np.arange(len(named)))
    return np.lexsort((-hours_asleep(advice), np.nan_to_num(rank, nan=np.inf)))


def _state_facts(advice: Advice) -> list[Fact]:
    panel, facts = advice.panel, [problems.stale_fact(advice.panel)]
    for state in ("down", "silent"):
        cells = advice.down_cells.filter(state=state)
        since = spread(panel.ids, cells["unique_id"], panel.grid.positions(cells["since"]))
        warning = state.title() + " since {}: it neither sleeps nor covers another cell."
        facts.append(
            Fact(since, "time", "gold", warning=warning, tag=state, on_map="Down or silent")
        )
    return facts


def _counter_facts(advice: Advice, counter: str) -> list[Fact]:
    def own(table: pl.DataFrame) -> pl.DataFrame:
        return table.filter(counter=counter) if "counter" in table.columns else table

    ids, limits = advice.panel.ids, advice.outlooks[counter].limits
    congested = own(advice.congested)
    coming = own(advice.busiest).filter(~pl.col("observed")).unique("unique_id", keep="first")
    limit = "recent peak" if "capacity" in limits.assumed else "capacity"
    return [
        Fact(
            spread(ids, congested["unique_id"], congested["peak_probability"]),
            "percent",
            "risk",
            sentence="{} chance of passing its " + limit,
            tag="{}",
            on_map="At risk",
        ),
        Fact(
            spread(ids, coming["unique_id"], advice.panel.grid.positions(coming["start"])),
            "time",
            sentence="next busy hour {}",
        ),
        Fact(limits.capacity, colour="risk", line=limit + " {}"),
        Fact(limits.sleep_below, colour="sleep", line="sleep below {}"),
    ]


def _sleep_facts(advice: Advice) -> list[Fact]:
    slept = hours_asleep(advice)
    savings = advice.windows.drop_nulls("kwh").group_by("unique_id").agg(pl.col("kwh").sum())
    kwh = spread(advice.panel.ids, savings["unique_id"], savings["kwh"])
    hours = where(slept > 0, slept)
    return [
        Fact(hours, colour="sleep", tag="{} h", on_map="Sleeps", order="Most sleep first"),
        Fact(where(advice.cover >= 0, advice.cover), "cell", sentence="covered by {}"),
        Fact(kwh, colour="green", sentence="saves {} kWh", order="Most kWh first"),
    ]


def _spans(advice: Advice) -> list[Spans]:
    def spans(name: str, colour: Colour, flags: Flags, start: int) -> Spans:
        rows, starts, ends = runs(flags)
        return Spans(name, colour, rows, start + starts, start + ends)

    now, has_cover = advice.panel.periods, advice.situation.network.covers.certain[:, None]
    shown = OFF_DAYS * max(advice.ahead.horizon, periods_a_day(advice.panel.grid))
    first = max(now - shown, 0)
    found = [spans("off", "rival", advice.off[:, first:], first)]
    if advice.evaluation and advice.record:
        cutoff = int(advice.evaluation.forecasts.ends[-1])
        found.append(spans("advised then", "sleep", advice.record.asleep[:, -1], cutoff))
    return [
        *found,
        spans("asleep", "sleep", advice.asleep & has_cover, now),
        spans("quiet, without a known cover", "pink", advice.asleep & ~has_cover, now),
        spans("quiet, left awake to see its demand", "green", advice.plan.checking, now),
    ]
