"""`celltide.plot`: a few cells as a Matplotlib figure, for notebooks and slides."""

import re
from collections.abc import Sequence
from dataclasses import replace
from io import BytesIO
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from celltide.core.errors import CelltideError
from celltide.core.panel import Panel
from celltide.core.wording import quoted
from celltide.data.reading import read
from celltide.forecasting.evaluation import Evaluation
from celltide.forecasting.forecasts import FAN
from celltide.forecasting.naive import naive_forecasts
from celltide.forecasting.request import MEDIAN
from celltide.report.page import CHAPTERS, chapter_on
from celltide.report.views import Fan, View, rows_of
from celltide.report.wording import amount

MOST_CELLS = 50
# The light colours of assets/page.css.
COLOURS = {
    "ink": "#17202b",
    "good": "#08798a",
    "sleep": "#5650c9",
    "risk": "#c8401a",
    "rival": "#8d97a5",
    "gold": "#9c6d00",
    "green": "#2f8a46",
    "pink": "#c2408c",
}


class NotebookFigure(Figure):
    """A figure that a notebook shows by itself, without pyplot and its global state."""

    def _repr_png_(self) -> bytes:
        picture = BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


def plot(
    data: Any,
    forecast: Any = None,
    *,
    cells: int | str | Sequence[Any] = 3,
    counter: str | None = None,
    **reading: Any,
) -> Figure:
    """Draw a few cells' recent loads and forecasts, one above the other.

    Args:
        data: Any result that `write_report` takes, or else traffic: a frame, paths or a Panel.
        forecast: With traffic, the table that `predict` or `cross_validation` gave.
        cells: The names of the cells, or how many to draw, with the most urgent first.
        counter: Which counter to draw. By default the first.
        **reading: With traffic, options of `celltide.read`.

    Returns:
        A Matplotlib figure. A notebook shows it, and `savefig` writes it to a file.

    Example:
        >>> forecast = celltide.Forecaster().fit(frame).predict(level=80)
        >>> celltide.plot(frame, forecast, cells=["A", "B"]).savefig("forecast.png")
    """
    if type(data) not in CHAPTERS:
        panel = read(data, **reading)
        view = _view_of_table(panel, forecast, counter or panel.names[0])
    elif forecast is not None or reading:
        raise CelltideError("a result brings its own data and forecasts: pass it alone")
    else:
        view = _view_of_result(data, counter)

    rows = _chosen_rows(view, cells)
    figure = NotebookFigure(figsize=(11, 0.6 + 2 * len(rows)), dpi=110, layout="constrained")
    panes = figure.subplots(len(rows), sharex=True, squeeze=False)[:, 0]
    keys: dict[str, Artist] = {}
    for axes, row in zip(panes, rows, strict=True):
        _draw(axes, view, row)
        handles, labels = axes.get_legend_handles_labels()
        keys |= dict(zip(labels, handles, strict=True))
    figure.legend(
        list(keys.values()), list(keys), loc="outside lower center", ncols=7, frameon=False
    )
    return figure


def _view_of_result(result: Any, counter: str | None) -> View:
    views = chapter_on(result).views
    named = [view for view in views if counter in (None, view.counter)]
    if not named:
        known = quoted([view.counter for view in views])
        raise CelltideError(f"there is no counter {counter!r}; the result has {known}")
    if isinstance(result, Evaluation):
        return _with_every_window(named[0], result.only(named[0].counter))
    return named[0]


def _with_every_window(view: View, evaluation: Evaluation) -> View:
    """The page has room for a backtest's last window only, and not for seasonal naive."""
    forecasts = evaluation.forecasts.only(FAN)
    naive = naive_forecasts(evaluation.panel, forecasts.ends, forecasts.horizon)["seasonal_naive"]
    fans = [
        Fan("backtest", int(end), forecasts.values[:, window], naive[:, window])
        for window, end in enumerate(forecasts.ends)
    ]
    return replace(view, fans=fans)


def _view_of_table(panel: Panel, forecast: Any, counter: str) -> View:
    panel = panel.only(counter)
    view = View(counter, counter, panel.ids, panel.grid, panel.values)
    if forecast is None:
        return replace(view, least_history=panel.periods)
    table = nw.from_native(forecast, eager_only=True).to_polars()
    if not {"unique_id", "ds", MEDIAN} <= set(table.columns):
        raise CelltideError(f"`forecast` needs the columns unique_id, ds and {MEDIAN}")
    if "counter" in table.columns:
        table = table.filter(pl.col("counter") == counter)
    known = panel.ids.cast(pl.String).implode()
    table = table.filter(pl.col("unique_id").cast(pl.String).is_in(known))
    if table.is_empty():
        raise CelltideError("`forecast` has no rows for any cell of the data")

    levels = re.findall(rf"{MEDIAN}-lo-(\S+)", " ".join(table.columns))
    level = min(levels, key=lambda text: abs(float(text) - 80), default=None)
    edges = [f"{MEDIAN}-lo-{level}", MEDIAN, f"{MEDIAN}-hi-{level}"]
    windows = table.partition_by("cutoff") if "cutoff" in table.columns else [table]
    fans = sorted((_fan_of(panel, window, edges) for window in windows), key=lambda fan: fan.start)
    urgency = np.unique(rows_of(panel.ids, table["unique_id"]))
    return replace(view, fans=fans, urgency=urgency, band_name=f"{level}% band")


def _fan_of(panel: Panel, table: pl.DataFrame, edges: list[str]) -> Fan:
    rows = rows_of(panel.ids, table["unique_id"])
    positions = np.rint(panel.grid.positions(table["ds"])).astype(int)
    leads = positions - positions.min()
    values = np.full((len(panel.ids), leads.max() + 1, len(edges)), np.nan)
    for edge, column in enumerate(edges):
        if column in table.columns:
            values[rows, leads, edge] = table[column].to_numpy()
    return Fan("forecast", int(positions.min()), values)


def _chosen_rows(view: View, cells: int | str | Sequence[Any]) -> list[int]:
    if isinstance(cells, int):
        order = np.arange(len(view.ids)) if view.urgency is None else view.urgency
        rows = order[: max(cells, 0)]
    else:
        names = pl.Series(
            [cells] if isinstance(cells, str) else list(map(str, cells)), dtype=pl.String
        )
        unknown = names.filter(~names.is_in(view.ids.cast(pl.String).implode()))
        if len(unknown):
            raise CelltideError(f"there is no cell {quoted(unknown.to_list())}")
        rows = rows_of(view.ids, names)
    if not 1 <= len(rows) <= MOST_CELLS:
        raise CelltideError(f"`cells` must come to 1 to {MOST_CELLS} cells, not {len(rows):,}")
    return list(rows.tolist())


def _draw(axes: Axes, view: View, row: int) -> None:
    def times(start: int, end: int) -> np.ndarray:
        return view.grid.times(np.arange(start, end)).dt.replace_time_zone(None).to_numpy()

    now = view.history.shape[1]
    start = view.fans[0].start if view.fans else now
    first = max(start - 2 * view.lookback, 0)
    load = view.history[row, first:]
    axes.plot(times(first, now), load, color=COLOURS["ink"], lw=1.2, label=view.history_name)
    for fan in view.fans:
        ahead, (low, middle, high) = times(fan.start, fan.end), fan.values[row].T
        dot = "o" if len(ahead) == 1 else ""
        axes.plot(ahead, middle, color=COLOURS["good"], lw=1.6, marker=dot, label=view.middle_name)
        if not np.isnan(low).all():
            band = axes.fill_between(ahead, low, high, color=COLOURS["good"], alpha=0.2, lw=0)
            band.set_label(view.band_name)
        if fan.naive is not None:
            naive = fan.naive[row]
            axes.plot(ahead, naive, "--", color=COLOURS["gold"], lw=1, label="seasonal naive")
    for spans in view.spans:
        own = (spans.rows == row) & (spans.ends > first)
        for begins, ends in zip(spans.starts[own], spans.ends[own], strict=True):
            edges = times(max(begins, first), ends + 1)[[0, -1]]
            axes.axvspan(*edges, color=COLOURS[spans.colour], alpha=0.16, lw=0, label=spans.name)

    heading = [str(view.ids[row])]
    for fact in view.facts:
        if fact.line and not np.isnan(level := fact.values[row]):
            name = fact.line.format("").strip()
            axes.axhline(level, color=COLOURS[fact.colour], ls="--", lw=1, label=name)
            heading.append(fact.line.format(amount(level)))
    axes.set_title(" · ".join(heading), loc="left", fontsize=10, parse_math=False)
    dates = AutoDateLocator()
    axes.xaxis.set(major_locator=dates, major_formatter=ConciseDateFormatter(dates))
    axes.update_datalim([(axes.get_xlim()[0], 0)], updatex=False)
    axes.margins(x=0)
    axes.spines[["top", "right"]].set_visible(False)
