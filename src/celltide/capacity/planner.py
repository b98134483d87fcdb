"""`celltide.capacity`: from traffic to an outlook, crossings and a backtest."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from celltide.advice.cells import Cells, counter_named, read_cells, remark_on
from celltide.advice.rules import Threshold
from celltide.capacity.backtest import LEAST_PAST, backtest
from celltide.capacity.crossings import crossing_chances
from celltide.capacity.inputs import YEAR
from celltide.capacity.loads import busy_hours
from celltide.capacity.options import Question
from celltide.capacity.outlook import SILENT_WEEKS, Outlook, outlooks
from celltide.capacity.result import WEEKS_A_MONTH, CapacityPlan
from celltide.capacity.saturation import is_fraction
from celltide.core.arrays import Floats
from celltide.core.calendar import Calendar, check_country
from celltide.core.counters import Kind
from celltide.core.errors import CelltideError
from celltide.core.panel import Panel
from celltide.core.wording import counted
from celltide.data.reading import read_in, read_long_periods
from celltide.forecasting.keywords import checked_keywords

LEAST_DAYS = 14


@checked_keywords
def capacity(
    data: Any,
    *,
    months: int = Question.months,
    capacity: Threshold | None = None,
    cells: Any = None,
    growth: str | float | None = None,
    country: str | None = None,
    windows: int = Question.windows,
    **options: Any,
) -> CapacityPlan:
    """Say which cells run out of capacity, and in which month.

    Args:
        data: Traffic, as for `read`: hourly or finer, daily, weekly or monthly.
        months: How far the outlook reaches, from 1 to 36.
        capacity: Every cell's capacity, in the data's unit. A dict gives one for each counter. A
            lone number is for the counter in percent if there is one, and else for the first.
        cells: A file or frame of `unique_id` and `capacity`, which wins over `capacity`.
        growth: A scenario, such as "30%" or 0.3: every cell grows by that much a year.
        country: Public holidays of a country or region, such as "IT".
        windows: How many past cutoffs the outlook is tried at, or 0.
        **options: As for `read`, such as `value_col` or `events`.

    Example:
        >>> plan = celltide.capacity("busy_hours.csv", capacity=80)
        >>> plan.crossings.head()
    """
    question = Question(months, capacity, growth, country, windows)
    check_country(country)
    panel = read_in(country, read_long_periods, data, options)
    daily = busy_hours(panel)
    if daily.periods < LEAST_DAYS:
        raise CelltideError(
            f"a capacity plan needs at least {LEAST_DAYS} days of traffic, and better "
            f"{LEAST_PAST} weeks or more; the data has {counted(daily.periods, 'day')}"
        )
    limits, remarks = _capacities(daily, question, cells, options)

    shown = math.ceil(months * WEEKS_A_MONTH)
    weeks = max(shown, YEAR + 1)  # the chances reach a year in any case
    first, last = daily.grid.times([0, daily.periods + 7 * weeks]).dt.year()
    calendar = Calendar.of(range(first, last + 2), country)
    ahead = outlooks(daily, daily.periods, weeks, calendar, question.yearly_growth())
    chances = {name: crossing_chances(ahead[name], limits[name]) for name in daily.names}
    scores = backtest(daily, calendar, windows) if windows else []
    remarks += _remarks(daily, ahead)
    if windows and not scores:
        remarks.append("The outlook is not backtested: that takes 16 weeks of data")
    return CapacityPlan(
        panel, daily, question, shown, ahead, limits, chances, scores, tuple(remarks), data
    )


def _capacities(
    daily: Panel, question: Question, source: Any, options: dict[str, Any]
) -> tuple[dict[str, Floats], list[str]]:
    """Each counter's capacity for each cell, with NaN for none, and remarks on them."""
    # A capacity that names no counter is for the first, so a load in percent is put first.
    in_order = sorted(daily.counters, key=lambda counter: counter.kind is not Kind.PERCENT)
    panel = replace(daily, counters=tuple(in_order))
    table = Cells.blank(panel)
    if source is not None:
        table = read_cells(source, panel, options.get("encoding"), options.get("decimal"))
    limits = dict(table.capacity)
    for typed, load in question.capacities().items():
        name = counter_named(typed, panel, "`capacity`")
        limits[name] = np.where(np.isnan(limits[name]), load, limits[name])

    for counter in daily.counters:
        highest = np.fmax.reduce(limits[counter.name])
        if counter.kind is Kind.PERCENT and highest >= 10 and is_fraction(counter.values):
            raise CelltideError(
                f"{counter.name} never passes 1, and a capacity of it is {highest:g}; "
                f"give it in the traffic's own unit, such as {highest / 100:g}"
            )

    remarks = list(table.remarks)
    given = [name for name in daily.names if not np.isnan(limits[name]).all()]
    if not given:
        remarks.append("No crossings: give a `capacity`, or a column capacity in `cells`")
    for name in given:
        remarks += remark_on(
            daily.ids.filter(np.isnan(limits[name])), f"without a capacity of {name}"
        )
    return limits, remarks


def _remarks(daily: Panel, ahead: dict[str, Outlook]) -> list[str]:
    remarks = []
    if daily.periods < 7 * LEAST_PAST:
        remarks.append(f"With under {LEAST_PAST} weeks of data, the outlook can tell little growth")
    for name, outlook in ahead.items():
        silent = daily.ids.filter(np.isnan(outlook.median[:, 0]))
        remarks += remark_on(silent, f"left out, without {name} in the last {SILENT_WEEKS} weeks")
        if outlook.through_volume.any():
            mapped = counted(int(outlook.through_volume.sum()), "cell")
            remarks.append(f"The {name} of {mapped} follows from the forecast of their volume")
    return remarks
