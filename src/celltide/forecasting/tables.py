"""Forecasts as tables in Nixtla's conventions."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import numpy as np
import polars as pl

from celltide.core.arrays import Ints
from celltide.core.panel import Panel
from celltide.core.progress import Progress, silent
from celltide.core.threads import made_ahead
from celltide.forecasting.forecasts import CellForecasts, Piece, Source, pieces
from celltide.forecasting.group_totals import GroupTotals
from celltide.forecasting.model import Model
from celltide.forecasting.period_totals import PeriodTotals
from celltide.forecasting.prediction import Predictor
from celltide.forecasting.request import MEAN, MEDIAN, Request


def source_for(model: Model, panel: Panel, request: Request) -> Source:
    """What makes the forecasts that `request` asks for."""

    def in_data_periods(ends: Ints, horizon: int) -> Source:
        if request.groups:
            return GroupTotals(model, panel, ends, horizon, request.groups)
        return CellForecasts(Predictor.of(model, panel, ends, horizon))

    if request.per:
        ends, horizon = request.ends, request.horizon
        return PeriodTotals(in_data_periods, request.per, ends, horizon, panel.periods)
    return in_data_periods(request.ends, request.horizon)


def forecast_tables(
    model: Model, panel: Panel, request: Request, progress: Progress = silent
) -> Iterator[pl.DataFrame]:
    """The table that answers `request`, in pieces."""
    source = source_for(model, panel, request)
    made = pieces(source, request.columns.values(), request.mean, progress)
    return (as_table(piece, request.columns, len(panel.counters) > 1) for piece in made)


def tables_of_parts(
    model: Model, panels: Iterable[Panel], ask: Callable[[Panel], Request], progress: Progress
) -> Iterator[pl.DataFrame]:
    """The `forecast_tables` of each of `panels`.

    Reading a panel, forecasting a piece and the caller's use of a table all go on at once.
    """
    prepared = (forecast_tables(model, panel, ask(panel), progress) for panel in panels)
    return made_ahead(chain.from_iterable(made_ahead(prepared)))


def as_table(piece: Piece, columns: dict[str, float], with_counter: bool) -> pl.DataFrame:
    """A row for each period forecast. Forecasts from inside the data also get `cutoff` and `y`."""
    panel, forecasts = piece
    ends, horizon = forecasts.ends, forecasts.horizon
    made = ~np.isnan(forecasts.values[:, :, 0, 0])
    cells, windows = np.nonzero(made)
    cells = np.repeat(cells, horizon)
    positions = forecasts.positions[windows].ravel()

    # Working out a local time is slow, so it is done once for each position.
    first = ends.min() - 1
    times = panel.grid.times(np.arange(first, ends.max() + horizon))

    table = {"unique_id": panel.ids.gather(cells)}
    if with_counter:
        table["counter"] = pl.repeat(panel.names[0], len(cells), dtype=pl.String, eager=True)
    table["ds"] = times.gather(positions - first)
    if ends.max() < panel.periods:
        table["cutoff"] = times.gather(np.repeat(ends[windows] - 1 - first, horizon))
        truth = panel.values[cells, positions].astype(forecasts.values.dtype, copy=False)
        table["y"] = pl.Series(truth, nan_to_null=True)
    table[MEDIAN] = pl.Series(forecasts.at(0.5)[made].ravel())
    if forecasts.means is not None:
        table[MEAN] = pl.Series(forecasts.means[made].ravel())
    for name, quantile in columns.items():
        if name != MEDIAN:
            table[name] = pl.Series(forecasts.at(quantile)[made].ravel())
    return pl.DataFrame(table)
