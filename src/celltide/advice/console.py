"""Advice in sentences."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from celltide.advice.backtest import Result
from celltide.advice.cells import remark_on
from celltide.advice.energy import SLEEP_SHARE, Savings
from celltide.advice.schedule import Schedule
from celltide.advice.situation import Situation
from celltide.advice.status import RECENT_DAYS
from celltide.advice.timing import roughly
from celltide.core.counters import Kind
from celltide.core.grid import DAY
from celltide.core.spans import format_span
from celltide.core.wording import counted, listed
from celltide.forecasting.scores import accuracy_lines

if TYPE_CHECKING:
    from celltide.advice.result import Advice


def percent(share: float | None) -> str:
    if share is None:
        return "n/a"
    return f"{share:.1%}" if 0 < share < 0.1 else f"{share:.0%}"


def hours(count: float) -> str:
    return f"{count:,.0f}" if count >= 100 else f"{round(count, 1):g}"


def wrongly(result: Result) -> str:
    """The wrong share of the slept hours, which cannot be told if too many were not observed."""
    if result.wrong_share is None and result.slept_hours:
        return "cannot tell"
    return percent(result.wrong_share)


def time_warnings(schedule: Schedule) -> list[str]:
    if schedule.expired:
        ago = roughly(schedule.issued_at - schedule.expires_at)
        return [
            f"This advice is for a time that has passed: it ended {ago} ago, and its schedule is "
            "expired. Give newer data, or set `start`"
        ]
    elapsed = schedule.issued_at - schedule.starts_at
    half_over = elapsed > schedule.expires_at - schedule.issued_at
    if half_over or any(window.end <= schedule.issued_at for window in schedule.windows):
        return [
            f"Part of this advice is for a time that has passed: it began {roughly(elapsed)} ago. "
            "Give newer data, or set `start=now`"
        ]
    return []


def down_warnings(down: pl.DataFrame) -> list[str]:
    if down.is_empty():
        return []
    shown = down.head(5).select("unique_id", "state", "hours").rows()
    names = [f"{cell} ({state} for {hours(length)} h)" for cell, state, length in shown]
    sentence = f"Down or silent now, and covering nobody: {listed(names)}"
    if len(down) > len(shown):
        sentence += f" and {len(down) - len(shown):,} more"
    if guests := int(down["covers"].sum()):
        sentence += f". That keeps {counted(guests, 'cell')} awake"
    return [sentence]


def remarks_on(situation: Situation, savings: Savings, schedule: Schedule) -> list[str]:
    """What was assumed, and why some of the advice may be empty."""
    network, rules = situation.network, situation.rules
    panel, covers, period = network.reported, network.covers, network.reported.grid.period
    remarks = _assumed_thresholds(situation)
    remarks += remark_on(
        panel.ids.filter(covers.layer),
        "kept awake as the coverage layer, being always on where others are locked",
    )
    remarks += remark_on(
        panel.ids.filter(savings.assumed),
        f"assumed to draw {SLEEP_SHARE:.0%} of their power asleep, for want of sleep_w",
    )
    has_threshold = ~np.isnan([limits.sleep_below for limits in situation.limits])
    if savings.known:
        unknown = panel.ids.filter(np.isnan(savings.fixed_w) & has_threshold.any(axis=0))
        remarks += remark_on(unknown, "without a known draw, and so without kWh")
    in_percent = any(counter.kind is Kind.PERCENT for counter in panel.counters)
    if "bandwidth" in network.cells.descriptions().columns and not in_percent:
        remarks.append("Bandwidth is not used: it scales only counters with `kind=percent`")
    shortest = rules.shortest_sleep(period)
    if shortest > situation.advised.sum():
        least = format_span(shortest * period)
        remarks.append(f"No cell can sleep: `min_sleep` is {least}, and the horizon is shorter")
    if not has_threshold.any():
        remarks.append("No cell can sleep: loads below zero need `sleep_below` or `cells`")
    if period >= DAY:
        remarks.append("Periods of a day have no busy hour")
    if schedule.windows and not schedule.timezone:
        remarks.append(
            "The data have no time zone, so the schedule has this machine's offset, "
            f"{schedule.starts_at:%z}; set `timezone` if the network's differs"
        )
    return remarks


def _assumed_thresholds(situation: Situation) -> list[str]:
    names = situation.network.reported.names
    limits = dict(zip(names, situation.limits, strict=True))
    remarks = []
    if "sleep_below" in situation.limits[0].assumed:
        remarks.append(
            "No sleep threshold was given, so each cell's is "
            f"{100 * situation.rules.sleep_share:g}% of its own 95th percentile of the last "
            f"{RECENT_DAYS} days (set `sleep_below` or `cells`)"
        )
    free = [name for name in names if np.isnan(limits[name].sleep_below).all()]
    if 0 < len(free) < len(names):
        remarks.append(f"Sleep does not depend on {listed(free)}, for which no threshold was given")
    unbounded = [name for name in names if "capacity" in limits[name].assumed]
    if unbounded:
        which = f" for {listed(unbounded)}" if len(unbounded) < len(names) else ""
        remarks.append(
            f"No capacity was given{which}, so each cell is judged against its own peak of the "
            f"last {RECENT_DAYS} days, which yesterday's load can never pass (set `capacity` or "
            "`cells`)"
        )
    return remarks


def lines(advice: "Advice") -> list[str]:
    figures, grid = advice.figures, advice.panel.grid
    start = grid.times([advice.panel.periods + advice.lead])[0].isoformat(" ", "minutes")
    congested = advice.congested["unique_id"].unique(maintain_order=True).to_list()
    at_risk = f"{counted(len(congested), 'cell')} ({listed(congested, 3)})" if congested else "none"
    text = [
        *figures.warnings,
        f"Advice for {format_span(figures.horizon * grid.period)} from {start}, "
        f"at a risk of {figures.risk:g}:",
        *_sleep_lines(advice),
        f"  At risk of passing their {advice.limit_name}: {at_risk}",
    ]
    if advice.evaluation:
        cutoffs = counted(len(advice.evaluation.forecasts.ends), "past cutoff")
        text += [f"The same advice at {cutoffs}:", *_backtest_lines(figures.backtest)]
        text += accuracy_lines(figures.accuracy)
    return text + figures.advice_remarks


def _sleep_lines(advice: "Advice") -> list[str]:
    def saving(kwh: float | None) -> str:
        return "" if kwh is None else f", saving {kwh:,.1f} kWh"

    figures = advice.figures
    text = [
        f"  Sleep: {counted(figures.sleep_cells, 'cell')}, {hours(figures.sleep_hours)} h in "
        f"{counted(figures.sleep_windows, 'window')}{saving(figures.kwh)}"
    ]
    if figures.quiet_hours:
        text += [
            f"    in the schedule, with a checked cover: {hours(figures.scheduled_hours)} h"
            + saving(figures.scheduled_kwh),
            f"    quiet hours only, as no cover is known: {hours(figures.quiet_hours)} h "
            "(name covers in `cells`)",
        ]
    if figures.check_hours:
        text.append(f"  Left awake, to see their demand again: {hours(figures.check_hours)} h")
    return text


def _backtest_lines(results: list[Result]) -> list[str]:
    """A row for each measure, and a column for each adviser."""
    rows = {
        "": [each.adviser for each in results],
        "slept": [f"{hours(each.slept_hours)} h" for each in results],
        "  wrongly": [wrongly(each) for each in results],
        "  unchecked, as off or silent": [f"{hours(each.unchecked_hours)} h" for each in results],
        "  kWh saved": [f"{each.kwh or 0:,.1f}" for each in results],
        "quiet hours found": [percent(each.found_share) for each in results],
        "congestion missed": [
            f"{hours(each.missed_hours)} of {hours(each.congested_hours)} h" for each in results
        ],
        "false alarms": [f"{hours(each.false_alarm_hours)} h" for each in results],
    }
    if not any(each.unchecked_hours for each in results):
        del rows["  unchecked, as off or silent"]
    if results[0].kwh is None:
        del rows["  kWh saved"]
    return [f"  {label:30}{ours:>14}{theirs:>20}" for label, (ours, theirs) in rows.items()]
