"""Backtests: forecasts of what is already known, and their accuracy."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from celltide.core.arrays import Flags, Ints
from celltide.core.errors import CelltideError
from celltide.core.outages import off_periods
from celltide.core.panel import Panel
from celltide.core.progress import Progress, silent
from celltide.data.reading import read, read_in
from celltide.forecasting.comparison import Comparison, Trial, comparison_of, other_ways
from celltide.forecasting.forecaster import Forecaster
from celltide.forecasting.forecasts import FAN, Forecasts, Piece, pieces, slices
from celltide.forecasting.keywords import checked_keywords
from celltide.forecasting.model import Model
from celltide.forecasting.request import Levels, Request, Span, backtest_request, quantile_columns
from celltide.forecasting.scores import BANDS, Accuracy, Scores, cell_scores
from celltide.forecasting.series import part_of, rows_of, series_count
from celltide.forecasting.tables import as_table, source_for
from celltide.io.formats.frames import like


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A backtest of `model` on `panel`. `forecasts` and `scores` have a row for each series.

    `accuracy` is ready for JSON, or None if no cell has both a day-to-day change before the first
    cutoff and a true value after it. `source` is the data as the user gave it.
    `comparison` is there if it was asked for and `accuracy` is not None. With `group_by`, the
    rows of `panel` are the groups' totals.
    """

    panel: Panel
    model: Model
    forecasts: Forecasts
    accuracy: Accuracy | None
    scores: Scores
    columns: dict[str, float]
    source: Any = None
    comparison: Comparison | None = None
    group_by: str | None = None

    @property
    def table(self) -> Any:
        """The forecasts and the truth, as `Forecaster.cross_validation` gives them."""
        return like(pl.concat(self.tables()), self.source)

    def tables(self) -> Iterator[pl.DataFrame]:
        """`table` in pieces, always as Polars."""
        panel = self.panel
        for counter, cells in slices(panel, self.forecasts.positions.size, len(self.columns) + 1):
            forecasts = self.forecasts.take(rows_of(panel, counter, cells))
            piece = Piece(part_of(panel, counter, cells), forecasts)
            yield as_table(piece, self.columns, with_counter=len(panel.counters) > 1)

    def zeros_of_outages(self) -> int:
        """How many scored values are zeros of a cell that seems off, though nothing says so."""
        panel, positions = self.panel, np.unique(self.forecasts.positions)
        known = panel.known_off()
        count = 0
        for counter in panel.counters:
            zeros = counter.values[:, positions] == 0
            if known is not None:
                zeros &= ~known[:, positions]
            rows = np.flatnonzero(zeros.any(axis=1))
            off = off_periods(panel.take(rows), counter.name)
            count += int((zeros[rows] & off[:, positions]).sum())
        return count

    def only(self, name: str) -> "Evaluation":
        """The backtest of one counter, with a row for each cell of `panel.only(name)`."""
        panel = self.panel.only(name)
        if panel is self.panel:
            return self
        reports = self.panel.ids.is_in(panel.ids.implode()).to_numpy()
        rows = rows_of(self.panel, self.panel.names.index(name))[reports]
        forecasts, scores = self.forecasts.take(rows), self.scores.take(rows)
        accuracy = scores.accuracy(len(forecasts.ends))
        return replace(
            self,
            panel=panel,
            forecasts=forecasts,
            accuracy=accuracy,
            scores=scores,
            comparison=None,
        )


@checked_keywords
def evaluate(
    data: Any,
    forecaster: Forecaster | None = None,
    *,
    windows: int = 1,
    step: Span = None,
    horizon: Span = None,
    level: Levels = None,
    mean: bool = False,
    group_by: str | None = None,
    cells: Any = None,
    per: Span = None,
    compare: bool = False,
    **reading: Any,
) -> Evaluation:
    """Backtest and score: train up to the first cutoff, and forecast from each.

    Args:
        data: A path, a list of paths, a pandas or Polars frame, or a Panel.
        forecaster: How to train. A copy is trained, so this one stays as it is.
        windows: How many forecasts of each cell. The last ends with the data. Also `n_windows`.
        step: Periods or a span between cutoffs, by default the horizon. Also `step_size`.
        horizon: Periods, or a span such as "36h". By default one day. Also `h`.
        level: Central bands in percent for the table, such as [80, 95].
        mean: Whether the table gets `celltide-mean`.
        group_by: Backtest the total of each group: a column of `cells`, "site", or "all".
        cells: A file or frame with `unique_id` and the column `group_by`.
        per: Backtest totals over longer periods, such as "1d".
        compare: Whether to backtest each cell alone, each site alone and pooled data too. The
            result's `comparison` then says whether federating pays.
        **reading: Options of `celltide.read`.

    Returns:
        The scores as `accuracy`, the forecasts as `table`, and the `model` that made them.

    Example:
        result = celltide.evaluate("traffic.csv", windows=7, level=80)
        print(result.accuracy["mase"]["celltide"])
    """
    if not isinstance(forecaster, Forecaster | None):
        raise CelltideError("evaluate takes a Forecaster; open a saved one with Forecaster.load")
    forecaster = copy.copy(forecaster) if forecaster else Forecaster()
    if compare and not (forecaster.method.topology.federated and forecaster.settings.rounds):
        raise CelltideError("`compare` needs a federated `method` and at least one of `rounds`")
    panel = read_in(forecaster.settings.country, read, data, reading)
    request = backtest_request(
        panel,
        windows=windows,
        step=step,
        horizon=horizon,
        level=level,
        mean=mean,
        group_by=group_by,
        cells=cells,
        per=per,
    )
    model = forecaster.fit(panel.until(request.first_cutoff)).model
    result = backtest(model, panel, request, forecaster.progress)
    result = replace(result, source=data, group_by=group_by)
    if compare and result.accuracy:
        comparison = _compared(result, panel, request, forecaster.progress)
        return replace(result, comparison=comparison)
    return result


def _compared(
    federated: Evaluation, panel: Panel, request: Request, progress: Progress
) -> Comparison:
    """Backtest the other ways of training on `panel`, for the same `request`."""
    own = federated.model.architecture if "architecture" in federated.model.custom else None
    trials = {"federation": Trial(federated.scores, federated.model.summary()["uplink_bytes"])}
    for name, (settings, data) in other_ways(federated.model, panel).items():
        forecaster = Forecaster(settings, architecture=own, progress=progress)
        model = forecaster.fit(data.until(request.first_cutoff)).model
        scores = backtest(model, data, request, progress).scores
        trials[name] = Trial(scores, model.summary()["uplink_bytes"])
    return comparison_of(trials, pl.concat([federated.panel.sites] * len(panel.counters)))


def evaluate_model(
    model: Model,
    panel: Panel,
    ends: Ints,
    horizon: int,
    columns: dict[str, float],
    progress: Progress = silent,
) -> Evaluation:
    """`backtest` of each cell, from the positions `ends`."""
    return backtest(model, panel, Request(ends, horizon, columns), progress)


def backtest(
    model: Model,
    panel: Panel,
    request: Request,
    progress: Progress = silent,
    estimated: Flags | None = None,
) -> Evaluation:
    """Score a model that saw nothing from the first cutoff on.

    Of the quantiles that are scored, the result keeps the request's and the `FAN`. Values that are
    only `estimated[cell, position]` inform the forecasts, but are not scored.
    """
    asked = request.columns.values()
    bands = sorted({*BANDS, *(round(100 - 200 * edge, 10) for edge in asked if edge < 0.5)})
    kept = np.unique([*FAN, *asked])
    scored = {*kept, *quantile_columns(BANDS).values()}
    source = source_for(model, panel, request)
    scores_of_pieces = []

    def score(piece: Piece) -> Forecasts:
        truth = piece.panel
        if estimated is not None:
            cells = panel.ids.search_sorted(truth.ids).to_numpy()
            truth = truth.with_values(np.where(estimated[cells], np.nan, truth.values))
        scores_of_pieces.append(cell_scores(truth, piece.forecasts, bands))
        return piece.forecasts.only(kept)

    made = pieces(source, scored, request.mean, progress, "Backtesting")
    forecasts = Forecasts.joined(map(score, made), series_count(source.panel))
    scores = Scores.joined(scores_of_pieces)
    windows = len(request.ends)
    accuracy = scores.accuracy(windows)
    if accuracy and len(panel.counters) > 1:
        accuracy["counters"] = {
            name: scores.take(rows_of(source.panel, counter)).accuracy(windows)
            for counter, name in enumerate(panel.names)
        }
    return Evaluation(source.panel, model, forecasts, accuracy, scores, request.columns)
