"""`celltide.alerts`."""

import copy
import os
from datetime import timedelta
from math import ceil
from numbers import Integral
from typing import Any

from celltide.alerts.backtest import backtest
from celltide.alerts.baseline import FEWEST_DAYS
from celltide.alerts.days import slots_in_day
from celltide.alerts.detector import spread_rows
from celltide.alerts.result import Alerts, AlertSummary
from celltide.alerts.search import find_alerts
from celltide.core.errors import CelltideError
from celltide.core.panel import Panel
from celltide.core.spans import periods_in
from celltide.forecasting.forecaster import Forecaster, as_forecaster
from celltide.forecasting.keywords import checked_keywords
from celltide.forecasting.model import Model

FEWEST_PAST_DAYS = FEWEST_DAYS + 2  # the further two show how much a cell varies
MOST_LISTED_DAYS = 92
_LOWEST_RATE, _HIGHEST_RATE = 0.0001, 0.2
_BACKTESTED_CELLS = 500


@checked_keywords
def alerts(
    data: Any,
    model: Forecaster | str | os.PathLike[str] | None = None,
    *,
    last: int | str | timedelta | None = None,
    false_alarms: float | str = 0.01,
    windows: int = 0,
    **reading: Any,
) -> Alerts:
    """List the cells that behaved abnormally at the end of `data`, the most severe first.

    Args:
        data: A path, a list of paths, a pandas or Polars frame, or a Panel. Four weeks before the
            span to judge are best, and five days are the least.
        model: A saved model's folder, or a `Forecaster`, whose forecast must be surprised too. One
            that is not trained yet is trained on a copy. By default nothing is trained.
        last: The span to judge: periods, or a span such as "24h". By default one day.
        false_alarms: The share of healthy cells to list in a day for a drop, surge or shift, such
            as 0.01 or "1%". Outages are listed whatever this is.
        windows: Backtest on this many days, by putting made-up faults into them.
        **reading: Options of `celltide.read`, such as `events` and `available_col`.

    Returns:
        The alerts as `table`, and their `summary`, which holds any backtest.

    Example:
        found = celltide.alerts("traffic.csv", last="24h", events="sleep.csv")
        print(found.table.head(10))
    """
    rate = _rate_in(false_alarms)
    if not isinstance(windows, Integral) or windows < 0:
        raise CelltideError(f"`windows` must be a whole number from 0 up, not {windows!r}")
    forecaster = Forecaster(rounds=0) if model is None else as_forecaster(model)
    panel = forecaster.read(data, **reading)
    slots = slots_in_day(panel.grid)
    listed_periods = slots if last is None else periods_in(last, panel.grid.period, "`last`")
    _check_length(panel, max(ceil(listed_periods / slots), windows))

    first = panel.periods - listed_periods
    fitted = forecaster.model if forecaster.fitted else _trained(forecaster, panel, first)
    found = find_alerts(panel, fitted, listed_periods, rate)
    tried = None
    if windows:
        if any((counter.values < 0).any() for counter in panel.counters):
            raise CelltideError(
                "`windows` multiplies loads to make faults, so none can be negative"
            )
        sample = panel.take(spread_rows(len(panel.ids), _BACKTESTED_CELLS))
        earlier = _trained(forecaster, sample, panel.periods - windows * slots)
        tried = backtest(sample, earlier, windows, rate, forecaster.progress)

    since, until = panel.grid.times([first, panel.periods])
    by_kind = found.table["kind"].value_counts().sort("count", "kind", descending=[True, False])
    summary = AlertSummary(
        since=since,
        until=until,
        false_alarms=rate,
        alerts=len(found.table),
        alerts_by_kind=dict(by_kind.rows()),
        listed_cells=found.table["unique_id"].drop_nulls().n_unique(),
        unjudged_cells=len(panel.ids) - found.judged_cells,
        backtest=tried,
    )
    return Alerts(panel, found.table, summary, data)


def _trained(forecaster: Forecaster, panel: Panel, end: int) -> Model:
    """A model with the forecaster's settings that has seen nothing from `end` on."""
    known = panel.until(end)
    if forecaster.settings.rounds == 0:  # it learns nothing from further cells
        known = known.take(spread_rows(len(known.ids), _BACKTESTED_CELLS))
    return copy.copy(forecaster).fit(known).model


def _rate_in(given: float | str) -> float:
    text = str(given).strip()
    try:
        rate = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        rate = -1
    if not _LOWEST_RATE <= rate <= _HIGHEST_RATE:
        raise CelltideError(
            f"`false_alarms` is a share from {_LOWEST_RATE:.2%} to {_HIGHEST_RATE:.0%}, "
            f"such as 0.01 or 1%, not {given!r}"
        )
    return rate


def _check_length(panel: Panel, judged_days: int) -> None:
    if judged_days > MOST_LISTED_DAYS:
        raise CelltideError(f"`last` and `windows` may cover up to {MOST_LISTED_DAYS} days")
    days = panel.periods / slots_in_day(panel.grid)
    if days < judged_days + FEWEST_PAST_DAYS:
        raise CelltideError(
            f"the data has {days:.3g} days, and alerts need {FEWEST_PAST_DAYS} before the "
            f"{judged_days} to judge, so as to know what is usual; pass the weeks before as well"
        )
