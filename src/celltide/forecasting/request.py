"""What a user asks for, checked before any work: horizon, bands and backtest windows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import timedelta
from math import ceil
from numbers import Integral, Real
from typing import Any

import numpy as np

from celltide.core.arrays import Ints
from celltide.core.errors import CelltideError
from celltide.core.grid import DAY
from celltide.core.panel import Panel
from celltide.core.spans import periods_in
from celltide.forecasting.groups import Groups, groups_for
from celltide.forecasting.long_periods import LongPeriods
from celltide.forecasting.series import series_count

Span = int | str | timedelta | None
Levels = float | str | Iterable[float | str] | None

MEDIAN, MEAN = "celltide", "celltide-mean"
MAX_HORIZON_DAYS = 366
MAX_VALUES = 1_000_000_000  # rows times forecast columns


@dataclass(frozen=True, eq=False)
class Request:
    """Forecasts of `horizon` periods from each of the positions `ends`, which they may not see.

    `columns` are the table's names for the quantiles. With `groups` the forecasts are of their
    totals. With `per` they are of totals over those periods, in which `ends` and `horizon` count.
    """

    ends: Ints
    horizon: int
    columns: dict[str, float]
    mean: bool = False
    groups: Groups | None = None
    per: LongPeriods | None = None

    @property
    def first_cutoff(self) -> int:
        """The first position of the data that a backtest must not train on."""
        return int(self.per.starts(self.ends[0]) if self.per else self.ends[0])


def forecast_request(
    panel: Panel,
    *,
    horizon: Span = None,
    level: Levels = None,
    mean: bool = False,
    group_by: str | None = None,
    cells: Any = None,
    per: Span = None,
) -> Request:
    """One forecast from the end of the data. The keywords are those of `Forecaster.predict`."""
    long_periods, end = None, panel.periods
    if per is not None:
        long_periods = LongPeriods.of(panel.grid, per)
        end = ceil(long_periods.position_of(panel.periods))
    periods, columns = check_request(_in_periods(panel, long_periods), horizon, level)
    groups = groups_for(panel, group_by, cells)
    return Request(np.array([end]), periods, columns, mean, groups, long_periods)


def backtest_request(
    panel: Panel,
    *,
    windows: int = 1,
    step: Span = None,
    horizon: Span = None,
    level: Levels = None,
    per: Span = None,
    **others: Any,
) -> Request:
    """Forecasts of the end of the data. The keywords are those of `Forecaster.cross_validation`."""
    request = forecast_request(panel, horizon=horizon, level=level, per=per, **others)
    target = _in_periods(panel, request.per)
    check_request(target, horizon, level, windows)
    return replace(request, ends=window_ends(target, request.horizon, windows, step))


def _in_periods(panel: Panel, per: LongPeriods | None) -> Panel:
    """`panel` in the periods that are forecast, as far as it has whole ones."""
    if per is None:
        return panel
    whole = int(per.position_of(panel.periods))
    if whole < 1:
        raise CelltideError("the data does not cover one whole period of `per`")
    return per.totals(panel, whole)


def check_request(
    panel: Panel, horizon: Span, level: Levels, windows: int = 1
) -> tuple[int, dict[str, float]]:
    """The horizon in periods and the forecast's columns, if such a forecast can be made."""
    if not isinstance(windows, Integral) or windows < 1:
        raise CelltideError(f"`windows` must be a whole number from 1 up, not {windows!r}")
    periods = horizon_in(horizon, panel)
    columns = quantile_columns(level)
    size = series_count(panel) * windows * periods * len(columns)
    if size > MAX_VALUES:
        raise CelltideError(
            f"that would be {size:,} forecast values, over the limit of {MAX_VALUES:,}; "
            "ask for a shorter `horizon`, fewer windows or fewer levels"
        )
    return periods, columns


def horizon_in(span: Span, panel: Panel) -> int:
    """The horizon in the panel's periods. By default one day."""
    per_day = DAY / panel.grid.period
    if span is None:
        return ceil(per_day)
    horizon = periods_in(span, panel.grid.period, "`horizon`")
    if horizon > MAX_HORIZON_DAYS * per_day:
        raise CelltideError(f"`horizon={span}` is over the limit of {MAX_HORIZON_DAYS} days")
    return horizon


def window_ends(panel: Panel, horizon: int, windows: int, step: Span) -> Ints:
    """The first position of each backtest window. The last window ends with the data."""
    apart = horizon if step is None else periods_in(step, panel.grid.period, "`step`")
    needed = horizon + (windows - 1) * apart
    if needed >= panel.periods:
        raise CelltideError(
            f"`windows={windows}` with `step={apart}` and `horizon={horizon}` needs more than "
            f"{needed} periods, and the data has {panel.periods}"
        )
    return panel.periods - needed + apart * np.arange(windows)


def quantile_columns(level: Levels) -> dict[str, float]:
    """The columns for the median and the bands of `level`, by ascending quantile."""
    columns = {MEDIAN: 0.5}
    for percent in _levels_in(level):
        name = np.format_float_positional(percent, trim="-")
        columns[f"{MEDIAN}-lo-{name}"] = (100 - percent) / 200
        columns[f"{MEDIAN}-hi-{name}"] = min(0.5 + percent / 200, 1 - 2e-16)
    return dict(sorted(columns.items(), key=lambda column: column[1]))


def _levels_in(level: Levels) -> set[float]:
    if level is None:
        return set()
    wrong = CelltideError(f"`level` takes numbers between 0 and 100, such as 80,95, not {level!r}")
    try:
        entries = [level] if isinstance(level, Real | float | str) else list(level)
        levels = {float(part) for entry in entries for part in str(entry).split(",")}
    except (TypeError, ValueError):
        raise wrong from None
    for percent in levels:
        if not 0 < percent < 100:
            raise wrong
        if percent < 1:
            raise CelltideError(
                f"`level` is in percent, and a band of {percent:g}% holds next to nothing; "
                f"did you mean {100 * percent:g}?"
            )
    return levels
