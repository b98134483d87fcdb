"""`celltide.advise`: forecast, decide, and try the same decisions on the recent past."""

import copy
import os
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, datetime, timedelta
from typing import Any

from celltide.advice import timing
from celltide.advice.ahead import advise_ahead
from celltide.advice.backtest import Record, past_cutoffs, track_record
from celltide.advice.cells import Cells, read_cells
from celltide.advice.demand import Network
from celltide.advice.meter import split_meter
from celltide.advice.result import Advice
from celltide.advice.rules import Rules, Threshold
from celltide.advice.situation import Situation
from celltide.core.arrays import Floats, Ints
from celltide.core.errors import CelltideError
from celltide.core.grid import DAY
from celltide.core.panel import Panel
from celltide.core.spans import format_span
from celltide.forecasting.evaluation import Evaluation, backtest
from celltide.forecasting.forecaster import Forecaster, as_forecaster
from celltide.forecasting.keywords import checked_keywords
from celltide.forecasting.model import Model
from celltide.forecasting.request import Request, Span, check_request, quantile_columns
from celltide.forecasting.scores import BANDS
from celltide.io.parse.names import UnknownNameError
from celltide.models.tide.context import LONGEST_LEAD_DAYS


@checked_keywords
def advise(
    data: Any,
    model: Forecaster | str | os.PathLike[str] | None = None,
    *,
    cells: Any = None,
    horizon: Span = None,
    start: str | date | None = None,
    max_age: str | timedelta | None = None,
    sleep_below: Threshold | None = None,
    capacity: Threshold | None = None,
    sleep_share: float = Rules.sleep_share,
    risk: float = Rules.risk,
    min_sleep: str | int | timedelta = Rules.min_sleep,
    forbidden_hours: str | None = None,
    check_every: int = Rules.check_every,
    energy_col: str | None = None,
    windows: int | None = None,
    step: Span = None,
    **reading: Any,
) -> Advice:
    """Say which cells can sleep and which may congest, and how such advice has fared.

    Args:
        data: A path, a list of paths, a pandas or Polars frame, or a Panel.
        model: A saved model's folder, or a `Forecaster`. Of an untrained one a copy is trained.
        cells: A file or a frame with each cell's thresholds, cover, site and power.
        horizon: How long the advice is for, in periods or as a span. By default one day.
        start: When it begins: a time, a time of day, or "now". By default where the data end.
        max_age: Refuse data that ended longer ago than this span, such as "6h".
        sleep_below: A cell may sleep under this load. For several counters, a dict by name.
        capacity: A cell is congested above this load. For several counters, a dict by name.
        sleep_share: Without any sleep threshold, this share of a cell's 95th percentile is one.
        risk: The accepted chance that a period's load passes a threshold.
        min_sleep: The shortest window, in periods or as a span.
        forbidden_hours: When no cell sleeps, such as "6-9,17:30-22".
        check_every: A cell that keeps sleeping stays awake one night in this many. 0 is never.
        energy_col: The column with consumed energy or power, or "none". Usual names are found.
        windows: At how many past cutoffs the advice is tried, or 0. By default up to 7.
        step: Periods or a span between those cutoffs. By default the horizon in whole days.
        **reading: Options of `celltide.read`, such as `events` and `timezone`.

    Returns:
        The `schedule`, and tables such as `sleep`, `congestion` and `backtest`.

    Example:
        advice = celltide.advise("traffic.csv", cells="cells.csv", start="22:00", horizon="8h")
        advice.write("advice")
    """
    rules = Rules(sleep_below, capacity, sleep_share, risk, min_sleep, forbidden_hours, check_every)
    forecaster = Forecaster() if model is None else as_forecaster(model)
    data = list(data) if isinstance(data, Iterator) else data  # it may be read twice
    panel = _read(forecaster, data, reading)
    timing.check_age(panel, max_age)
    first = timing.start_position(panel, start)
    replayed = first < panel.periods
    panel, meter = split_meter(panel.until(first), data, energy_col, reading)
    watts = meter.watts if meter else None

    lead = first - panel.periods
    length = lead + check_request(panel, horizon, BANDS)[0]
    _check_reach(panel, lead, length)
    cutoffs = past_cutoffs(panel, length, windows, step)
    table = Cells.blank(panel)
    if cells is not None:
        table = read_cells(cells, panel, reading.get("encoding"), reading.get("decimal"))
    network = Network.of(panel, table, panel.periods)
    situation = Situation.at(network, panel.periods, lead, length, rules)

    current = _model(forecaster, network.demand, first if replayed else None)
    advice = advise_ahead(situation, current, watts, forecaster.progress)
    evaluation, record, remarks = None, None, []
    if forecaster.fitted and current is not forecaster.model:
        remarks.append("The model has seen data after `start`, so one like it was trained instead")
    if meter:
        remarks.append(f"The draw is fitted to {meter.name!r}, taken to be in {meter.unit}")
    if len(cutoffs):
        evaluation, record = _backtest(situation, forecaster, cutoffs, watts)
        evaluation = replace(evaluation, source=data)
        if forecaster.fitted and evaluation.model is not forecaster.model:
            remarks.append(
                "The model has seen the backtested days, so the backtest is of one with the "
                "same settings, trained up to the first cutoff"
            )
    elif windows is None:
        remarks.append("The advice is not backtested: the data are too short for its horizon")
    return replace(
        advice,
        evaluation=evaluation,
        record=record,
        remarks=(*remarks, *advice.remarks),
        source=data,
    )


def _backtest(
    situation: Situation, forecaster: Forecaster, cutoffs: Ints, watts: Floats | None
) -> tuple[Evaluation, Record]:
    """The same advice at `cutoffs`, from a model and covers that saw nothing after the first."""
    rules, first = situation.rules, int(cutoffs[0])
    network = Network.of(situation.network.reported, situation.network.cells, first)
    model = _model(forecaster, network.demand, first)
    band = round(abs(100 - 200 * rules.risk), 10)
    if band >= 1:
        columns = quantile_columns([80, band])
    else:  # so near the median that no band can be asked for
        columns = quantile_columns(80) | {"celltide-upper": 1 - rules.risk}
    request = Request(cutoffs, len(situation.advised), columns)
    evaluation = backtest(model, network.demand, request, forecaster.progress, network.off)
    return evaluation, track_record(network, evaluation.forecasts, situation.lead, rules, watts)


def _check_reach(panel: Panel, lead: int, length: int) -> None:
    """Past the leads that the default model is trained for, its bands only widen."""
    period = panel.grid.period
    if length * period <= LONGEST_LEAD_DAYS * DAY:
        return
    gap = f", as `start` is {format_span(lead * period)} after it" if lead else ""
    raise CelltideError(
        f"the advice would reach {format_span(length * period)} past the end of the data{gap}, "
        f"and the limit is {LONGEST_LEAD_DAYS}d; for congestion further ahead, use "
        "celltide capacity"
    )


def _read(forecaster: Forecaster, data: Any, reading: dict[str, Any]) -> Panel:
    """`data` as the model's own was read, and in the same sites if it has their column."""
    try:
        return forecaster.read(data, sites=True, **reading)
    except UnknownNameError as error:
        if error.option != "site_col":
            raise
        return forecaster.read(data, **reading)


def _model(forecaster: Forecaster, demand: Panel, cutoff: int | None = None) -> Model:
    """The forecaster's own model, unless it has none or that has seen data past `cutoff`.

    Otherwise a copy of it is trained on the `demand` before then.
    """
    own = forecaster.model if forecaster.fitted else None
    if own and (cutoff is None or _saw_nothing_from(own, demand, cutoff)):
        return own
    end = cutoff or demand.periods
    known = demand.until(end)
    if not len(known.ids):
        raise CelltideError(
            f"every cell was off until {demand.grid.times([end])[0]}, so there is no demand to "
            "learn from; check `events` and `available_col`"
        )
    return copy.copy(forecaster).fit(known).model


def _saw_nothing_from(model: Model, panel: Panel, position: int) -> bool:
    try:
        return bool(datetime.fromisoformat(model.until) < panel.grid.times([position])[0])
    except (TypeError, ValueError):  # only one of the two has a time zone, or there is no date
        return False
