"""Forecasts as tables in Nixtla's conventions."""

from collections.abc import Iterable
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
import polars as pl

from celltide.core.arrays import Floats, Ints
from celltide.core.errors import CelltideError
from celltide.core.grid import DAY
from celltide.core.panel import Panel
from celltide.core.spans import periods_in
from celltide.forecasting.model import Model, Progress

Levels = float | str | Iterable[float | str] | None

NAME = "celltide"
MAX_HORIZON_DAYS = 366
MAX_VALUES = 1_000_000_000  # rows times forecast columns


def horizon_in(span: int | str | None, panel: Panel) -> int:
    period = panel.grid.period
    horizon = -(-DAY // period) if span is None else periods_in(span, period, "--horizon")
    if horizon > MAX_HORIZON_DAYS * DAY / period:
        raise CelltideError(f"--horizon {span} is over the limit of {MAX_HORIZON_DAYS} days")
    return horizon


def quantile_columns(level: Levels) -> dict[str, float]:
    """The forecast's columns and their quantiles, in ascending order."""
    try:
        listed = (
            [] if level is None else [level] if isinstance(level, Real | float | str) else level
        )
        levels = sorted({float(part) for each in listed for part in str(each).split(",")})
    except (TypeError, ValueError):
        levels = [np.nan]
    if not all(0 < each < 100 for each in levels):
        raise CelltideError(
            f"--level takes numbers between 0 and 100, such as 80,95, not {level!r}"
        )
    names = {each: np.format_float_positional(each, trim="-") for each in levels}
    lower = {f"{NAME}-lo-{names[each]}": (100 - each) / 200 for each in reversed(levels)}
    upper = {f"{NAME}-hi-{names[each]}": min(0.5 + each / 200, 1 - 2e-16) for each in levels}
    return lower | {NAME: 0.5} | upper


def window_ends(panel: Panel, horizon: int, windows: int, step: int | str | None) -> Ints:
    """The first position of each backtest window. The last window ends with the data."""
    apart = horizon if step is None else periods_in(step, panel.grid.period, "--step")
    if (needed := horizon + (windows - 1) * apart) >= panel.periods:
        raise CelltideError(
            f"--windows {windows} with --step {apart} and --horizon {horizon} needs more than "
            f"{needed} periods, and the data has {panel.periods}"
        )
    return panel.periods - needed + apart * np.arange(windows)


def check_request(
    panel: Panel, horizon: int | str | None, level: Levels, windows: int = 1
) -> tuple[int, dict[str, float]]:
    """The horizon in periods and the forecast's columns, if such a forecast can be made."""
    if not isinstance(windows, Integral) or windows < 1:
        raise CelltideError(f"--windows must be a whole number from 1 up, not {windows!r}")
    periods, columns = horizon_in(horizon, panel), quantile_columns(level)
    if (size := len(panel.ids) * windows * periods * len(columns)) > MAX_VALUES:
        raise CelltideError(
            f"that would be {size:,} forecast values, over the limit of {MAX_VALUES:,}; "
            "ask for a shorter --horizon, fewer windows or fewer levels"
        )
    return periods, columns


class Backtest(NamedTuple):
    ends: Ints
    horizon: int
    columns: dict[str, float]


def backtest_request(
    panel: Panel, horizon: int | str | None, level: Levels, windows: int, step: int | str | None
) -> Backtest:
    periods, columns = check_request(panel, horizon, level, windows)
    return Backtest(window_ends(panel, periods, windows, step), periods, columns)


def forecast_table(
    model: Model,
    panel: Panel,
    ends: Ints,
    horizon: int,
    columns: dict[str, float],
    progress: Progress,
) -> pl.DataFrame:
    """A forecast from each of `ends`. Those inside the data also get `cutoff` and `y`."""
    quantiles: Floats = np.array(list(columns.values()))
    forecast = model.forecast(panel, ends, horizon, quantiles, progress)
    return as_table(panel, ends, columns, *forecast)


def as_table(
    panel: Panel, ends: Ints, columns: dict[str, float], cells: Ints, starts: Ints, values: Floats
) -> pl.DataFrame:
    """What `Model.forecast` gave for the quantiles of `columns`, as a table."""
    horizon = values.shape[1]
    positions = (starts[:, None] + np.arange(horizon)).ravel()
    cells, first = np.repeat(cells, horizon), ends.min() - 1
    times = panel.grid.times(np.arange(first, ends.max() + horizon))
    table = {"unique_id": panel.ids.gather(cells), "ds": times.gather(positions - first)}
    if ends.max() < panel.periods:
        table["cutoff"] = times.gather(np.repeat(starts - 1 - first, horizon))
        table["y"] = pl.Series(panel.values[cells, positions], nan_to_null=True)
    by_name = {name: pl.Series(values[..., i].ravel()) for i, name in enumerate(columns)}
    return pl.DataFrame(table | {NAME: by_name[NAME]} | by_name)
