"""Backtests, and their accuracy beside the seasonal naive and last-value forecasts."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.core.panel import Panel
from celltide.core.wording import counted
from celltide.data.reading import read
from celltide.forecasting import tables
from celltide.forecasting.forecaster import Forecaster
from celltide.forecasting.model import Model, Progress
from celltide.forecasting.tables import Levels
from celltide.io.formats.frames import like
from celltide.models.history import History, windows_on_clock

DECILES = np.arange(1, 10) / 10
BANDS = (20, 40, 60, 80, 95)
FAN = (0.1, 0.5, 0.9)  # the quantiles that pictures draw
FORECASTERS = {
    "celltide": "celltide",
    "seasonal_naive": "seasonal naive",
    "last_value": "last value",
}
LOOK_BACK_DAYS = 7  # how far the seasonal naive forecast goes for a day without a gap
BLOCK = 1 << 23  # forecast values held at once


@dataclass(frozen=True, eq=False)
class Forecasts:
    """`values[cell, window, lead, quantile]` from each of `ends`; NaN before a cell begins."""

    ends: Ints
    quantiles: Floats
    values: Floats

    @classmethod
    def of(
        cls,
        model: Model,
        panel: Panel,
        ends: Ints,
        horizon: int,
        quantiles: Iterable[float],
        progress: Progress,
    ) -> "Forecasts":
        wanted = np.unique(list(quantiles))
        cells, starts, rows = model.forecast(panel, ends, horizon, wanted, progress)
        shape = (len(panel.ids), len(ends), *rows.shape[1:])
        if len(rows) == shape[0] * shape[1]:
            return cls(ends, wanted, rows.reshape(shape))
        values = np.full(shape, np.nan, rows.dtype)
        values[cells, np.searchsorted(ends, starts)] = rows
        return cls(ends, wanted, values)

    @property
    def horizon(self) -> int:
        return self.values.shape[2]

    @property
    def positions(self) -> Ints:
        """Where each (window, lead) lies on the grid."""
        return self.ends[:, None] + np.arange(self.horizon)

    def _place(self, quantile: float) -> int:
        place = int(np.abs(self.quantiles - quantile).argmin())
        assert abs(self.quantiles[place] - quantile) < 1e-9, f"{quantile} was not forecast"
        return place

    def at(self, quantile: float) -> Floats:
        return self.values[..., self._place(quantile)]

    def only(self, quantiles: Iterable[float]) -> "Forecasts":
        places = [self._place(quantile) for quantile in quantiles]
        return Forecasts(self.ends, self.quantiles[places], self.values[..., places])


def mean_of(values: Floats, axis: int | tuple[int, ...]) -> Floats:
    """The mean of what is not NaN, and quietly NaN where that is nothing."""
    seen = values == values
    with np.errstate(invalid="ignore"):
        return np.where(seen, values, 0).sum(axis, np.float64) / seen.sum(axis)


def _day(history: History) -> int:
    return max(round(history.per_day), 1)


def naive_forecasts(panel: Panel, ends: Ints, horizon: int) -> dict[str, Floats]:
    """The two baselines, each of shape (cells, windows, leads), from before `ends` only.

    Seasonal naive repeats the last day before the cutoff, by the local clock. In a gap it takes an
    earlier day, and after a week of those the last value.
    """
    history, cells = History.of(panel), np.arange(len(panel.ids))
    known, targets = windows_on_clock(panel.grid, ends, horizon)
    day = _day(history)
    seen = np.stack([history.last_seen(cells, np.full(len(cells), end)) for end in known], axis=1)
    last = np.where(seen < 0, np.nan, history.values[cells[:, None], seen])[..., None]
    latest = targets - day * np.maximum((targets - known[:, None]) // day + 1, 1)
    seasonal = np.full((len(cells), *targets.shape), np.nan, panel.values.dtype)
    for back in range(LOOK_BACK_DAYS):
        source, gaps = latest - back * day, np.isnan(seasonal)
        if gaps.any():
            np.copyto(
                seasonal, history.values[:, np.maximum(source, 0)], where=gaps & (source >= 0)
            )
    np.copyto(seasonal, last, where=np.isnan(seasonal))
    return {"seasonal_naive": seasonal, "last_value": np.broadcast_to(last, seasonal.shape)}


def daily_change(panel: Panel, end: int) -> Floats:
    """Each cell's mean absolute day-to-day change before `end`. NaN if it has none."""
    history = History.of(panel.with_values(panel.values[:, :end]))
    day = _day(history)
    change = mean_of(np.abs(history.values[:, day:] - history.values[:, :-day]), 1)
    return np.where(change > 0, change, np.nan)


def cell_scores(panel: Panel, forecasts: Forecasts, bands: Iterable[float]) -> dict[Any, Floats]:
    """Every measure with a row for each cell, NaN for a cell without a scale or a true value."""
    truth = panel.values[:, forecasts.positions]
    scale = daily_change(panel, int(forecasts.ends[0])).astype(truth.dtype)[:, None, None]
    points = naive_forecasts(panel, forecasts.ends, forecasts.horizon)
    scores: dict[Any, Floats] = {}
    for name, point in ({"celltide": forecasts.at(0.5)} | points).items():
        error = np.abs(truth - point) / scale
        scores["mase", name], scores["by_lead", name] = mean_of(error, (1, 2)), mean_of(error, 1)
    pinball = np.zeros_like(truth)
    for decile in DECILES.tolist():
        error = truth - forecasts.at(decile)
        pinball += np.maximum(decile * error, (decile - 1) * error)
    scores["sql"] = mean_of(pinball / scale, (1, 2)) * 2 / len(DECILES)
    scored = ~np.isnan(pinball / scale)
    for band in bands:
        low, high = forecasts.at(0.5 - band / 200), forecasts.at(0.5 + band / 200)
        held = ((low <= truth) & (truth <= high) & scored).sum((1, 2))
        with np.errstate(invalid="ignore"):
            scores["coverage", f"{band:.15g}"] = held / scored.sum((1, 2))
    return scores


def _accuracy(scores: dict[Any, Floats], windows: int) -> dict[str, Any] | None:
    if not (cells := int(np.isfinite(scores["sql"]).sum())):
        return None
    accuracy: dict[str, Any] = {"cells": cells, "windows": windows}
    for key, rows in scores.items():
        mean = mean_of(rows, 0)
        plain = np.where(np.isnan(mean), None, mean).tolist()  # type: ignore[call-overload]
        if isinstance(key, tuple):
            accuracy.setdefault(key[0], {})[key[1]] = plain
        else:
            accuracy[key] = plain
    better = scores["mase", "celltide"] < scores["mase", "seasonal_naive"]
    return accuracy | {"cells_better": int(better.sum())}


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A backtest of `model` on `panel`. `accuracy` is ready for JSON, or None if no cell has both
    a day-to-day change before the first cutoff and a true value after it."""

    panel: Panel
    model: Model
    forecasts: Forecasts
    accuracy: dict[str, Any] | None
    scores: dict[Any, Floats]
    columns: dict[str, float]
    source: Any = None

    @property
    def table(self) -> Any:
        """The forecasts and the truth, as `Forecaster.cross_validation` gives them."""
        ends, values = self.forecasts.ends, self.forecasts.only(self.columns.values()).values
        cells, window = np.nonzero(~np.isnan(values[:, :, 0, 0]))
        rows = cells, ends[window], values[cells, window]
        return like(tables.as_table(self.panel, ends, self.columns, *rows), self.source)


def evaluate_model(
    model: Model,
    panel: Panel,
    ends: Ints,
    horizon: int,
    columns: dict[str, float],
    progress: Progress,
) -> Evaluation:
    """Score a model that saw nothing from `ends[0]` on. Keeps the `FAN` and the `columns`."""
    asked = [round(100 - 200 * quantile, 10) for quantile in columns.values() if quantile < 0.5]
    bands, kept = sorted({*BANDS, *asked}), np.unique([*FAN, *columns.values()])
    quantiles = {*kept, *tables.quantile_columns(BANDS).values()}
    size = max(BLOCK // (len(ends) * horizon * len(quantiles)), 1)
    firsts = range(0, len(panel.ids), size)
    values = np.empty((len(panel.ids), len(ends), horizon, len(kept)), panel.values.dtype)
    parts = []
    for turn, first in enumerate(firsts):

        def overall(label: str, done: int, total: int, turn: int = turn) -> None:
            progress("Backtesting", turn * total + done, len(firsts) * total)

        block = panel.take(np.arange(first, min(first + size, len(panel.ids))))
        forecasts = Forecasts.of(model, block, ends, horizon, quantiles, overall)
        parts.append(cell_scores(block, forecasts, bands))
        values[first : first + size] = forecasts.only(kept).values
    scores = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    accuracy = _accuracy(scores, len(ends))
    return Evaluation(panel, model, Forecasts(ends, kept, values), accuracy, scores, columns)


def evaluate(
    data: Any,
    forecaster: Forecaster | None = None,
    *,
    windows: int = 1,
    step: int | str | None = None,
    horizon: int | str | None = None,
    level: Levels = None,
    **reading: Any,
) -> Evaluation:
    """`Forecaster.cross_validation` with its scores. Trains `forecaster` up to the first cutoff."""
    forecaster, panel = forecaster or Forecaster(), read(data, **reading)
    request = tables.backtest_request(panel, horizon, level, windows, step)
    model = forecaster.fit(panel.until(int(request.ends[0]))).model
    return replace(evaluate_model(model, panel, *request, forecaster.progress), source=data)


def accuracy_lines(accuracy: dict[str, Any] | None) -> list[str]:
    if not accuracy:
        return ["Accuracy is not scored: no cell changes from day to day before the first cutoff"]
    lines = [
        f"Accuracy over {counted(accuracy['windows'], 'window')} of "
        f"{counted(accuracy['cells'], 'cell')} (lower is better):",
        f"  {'':15}{'MASE':>8}{'first lead':>12}{'last lead':>11}{'quantile loss':>15}",
    ]
    for key, name in FORECASTERS.items():
        mase, leads = accuracy["mase"][key], [e for e in accuracy["by_lead"][key] if e is not None]
        # For a point forecast the loss over symmetric quantiles equals the absolute error.
        sql = accuracy["sql"] if key == "celltide" else mase
        lines.append(f"  {name:15} {mase:7.3f} {leads[0]:11.3f} {leads[-1]:10.3f} {sql:14.3f}")
    held = ", ".join(f"{band}% holds {share:.0%}" for band, share in accuracy["coverage"].items())
    return [*lines, f"  Bands: {held}"]
