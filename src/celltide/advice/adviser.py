"""`celltide.advise`: forecast, decide, and try the same decisions on the recent past."""

import copy
import os
from dataclasses import fields, replace
from datetime import datetime
from typing import Any

import numpy as np

from celltide.advice import peaks
from celltide.advice.cells import Cells, read_cells
from celltide.advice.limits import limits_at
from celltide.advice.record import track_record
from celltide.advice.result import Advice
from celltide.advice.rules import Rules
from celltide.advice.sleep import allowed_periods, plan_sleep
from celltide.core.arrays import Ints
from celltide.core.errors import CelltideError
from celltide.core.grid import DAY
from celltide.core.panel import Panel
from celltide.core.spans import format_span, periods_in
from celltide.forecasting.evaluation import evaluate_model
from celltide.forecasting.forecaster import Forecaster
from celltide.forecasting.forecasts import FAN, Forecasts
from celltide.forecasting.model import Model
from celltide.forecasting.request import check_request, quantile_columns, window_ends
from celltide.forecasting.scores import BANDS
from celltide.io.options import ReadOptions

WINDOWS = 7
LARGEST_PAST = 1 / 3  # of the data is backtested by default


def _past_ends(panel: Panel, horizon: int, windows: int | None, step: int | str | None) -> Ints:
    """By default whole days apart, so that each cutoff is at the same time of day as the advice."""
    day = -(-DAY // panel.grid.period)
    days = -(-horizon // day) * day
    length = days if step is None else horizon
    if windows is None:
        apart = days if step is None else periods_in(step, panel.grid.period, "--step")
        windows = min(max(int(panel.periods * LARGEST_PAST - length) // apart + 1, 0), WINDOWS)
    if windows == 0:
        return np.zeros(0, int)
    check_request(panel, horizon, (50, 80), windows)
    return window_ends(panel, length, windows, step)


def _saw_nothing_from(model: Model, panel: Panel, end: int) -> bool:
    try:
        return bool(datetime.fromisoformat(model.until) < panel.grid.times([end])[0])
    except (TypeError, ValueError):  # only one of the two has a time zone, or there is no date
        return False


def _trained(forecaster: Forecaster) -> Model | None:
    try:
        return forecaster.model
    except CelltideError:
        return None


def advise(
    data: Any,
    model: Forecaster | str | os.PathLike[str] | None = None,
    *,
    cells: Any = None,
    horizon: int | str | None = None,
    windows: int | None = None,
    step: int | str | None = None,
    **options: Any,
) -> Advice:
    """Say which cells can sleep and which will congest, from the end of `data`.

    `model` is a saved model's folder or a `Forecaster`, which is trained first if it is not yet.
    `cells` is a file or a frame. `options` are fields of `Rules`, and the rest go to `read`.
    The advice is backtested at `windows` cutoffs, by a model that saw nothing after the first.
    """
    rules = Rules(**{f.name: options.pop(f.name) for f in fields(Rules) if f.name in options})
    for name in options.keys() - {f.name for f in fields(ReadOptions)}:
        raise CelltideError(f"advise has no option {name!r}; training options go to a Forecaster")
    if not isinstance(model, Forecaster):
        model = Forecaster() if model is None else Forecaster.load(os.fspath(model))
    forecaster, panel, given = model, model.read(data, **options), _trained(model)
    grid, now, progress = panel.grid, panel.periods, forecaster.progress
    if given:
        given.check(panel)
    quantiles = np.round([*peaks.QUANTILES, 1 - rules.risk], 12)
    periods, _ = check_request(panel, horizon, BANDS)
    ends, shortest = _past_ends(panel, periods, windows, step), rules.shortest(grid.period)
    table = Cells.blank(len(panel.ids))
    if cells is not None:
        table = read_cells(cells, panel, options.get("encoding"), options.get("decimal"))

    evaluation, record, remarks = None, None, []
    if len(ends):
        earlier = given
        if not (earlier and _saw_nothing_from(earlier, panel, ends[0])):
            earlier = copy.copy(forecaster).fit(panel.until(int(ends[0]))).model
            if given:
                remarks.append(
                    "The model has seen the backtested days, so the backtest is of one with the "
                    "same settings, trained up to the first cutoff"
                )
        columns = quantile_columns([80, round(abs(100 - 200 * rules.risk), 10) or 80])
        evaluation = evaluate_model(earlier, panel, ends, periods, columns, progress)
        evaluation = replace(evaluation, source=data)
        record = track_record(panel, evaluation.forecasts, table, rules)
    elif windows is None:
        remarks.append("The advice is not backtested: the data are too short for its horizon")

    current, edges = given or forecaster.fit(panel).model, peaks.day_edges(grid, now, periods)
    days = Forecasts.of(current, panel, np.array([now]), edges[-1] - now, quantiles, progress)
    ahead = replace(days, values=days.values[:, :, :periods])
    limits = limits_at(panel, now, table, rules)
    allowed = allowed_periods(grid, ahead.positions[0], rules)
    if shortest > periods:
        least = format_span(shortest * grid.period)
        remarks.append(f"No cell can sleep: --min-sleep is {least}, and the horizon is shorter")
    if grid.period >= DAY:
        remarks.append("Periods of a day have no busy hour")
    if np.isnan(limits.sleep_below).all():
        remarks.append("No cell can sleep: loads below zero need --sleep-below or --cells")
    return Advice(
        panel,
        current,
        rules,
        table,
        limits,
        ahead.only(np.unique([*FAN, 1 - rules.risk])),
        plan_sleep(ahead.at(1 - rules.risk)[:, 0], limits, allowed, shortest),
        peaks.congestion(panel, ahead, limits, rules.risk),
        peaks.busy_hours(panel, days.at(0.5)[:, 0], edges),
        evaluation,
        record,
        tuple(remarks),
        data,
    )
