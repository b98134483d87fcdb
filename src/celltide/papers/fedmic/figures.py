"""Figures 5 to 8, each drawn from the table that is saved beside it."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from celltide.papers.fedmic.tables import FEDERATED, METHODS, NAIVE

_COLOURS = {
    "last-value": "#555555",
    "seasonal-naive": "#aaaaaa",
    "svr": "#b8a800",
    "local": "#56b4e9",
    "fedavg": "#0072b2",
    "fedatt": "#009e73",
    "fedda": "#cc79a7",
    "fedmic": "#d55e00",
}


def _style(method: str, width: float = 1.3) -> dict[str, Any]:
    line = "--" if method in NAIVE else "-"
    return {"color": _COLOURS[method], "label": METHODS[method], "ls": line, "lw": width}


def draw(name: str, table: pl.DataFrame) -> Figure:
    """One of `NAMES`, with a panel for each series."""
    title, draw_panel = _FIGURES[name]
    parts = table.partition_by("series")
    if name == "figure5":  # a week of hours needs the whole width
        size, shape = (11.0, 1.2 + 2.8 * len(parts)), (len(parts), 1)
    else:
        size, shape = (2.5 + 4.5 * len(parts), 4.8), (1, len(parts))
    figure = Figure(figsize=size, dpi=130, layout="constrained")
    figure.suptitle(title)
    for axes, part in zip(figure.subplots(*shape, squeeze=False).flat, parts, strict=True):
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_title(part["series"][0], parse_math=False)
        draw_panel(axes, part)
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=4, frameon=False)
    return figure


def _methods(part: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    for method in _COLOURS:
        rows = part.filter(method=method)
        if len(rows):
            yield method, rows


def _forecasts(axes: Axes, part: pl.DataFrame) -> None:
    times = part["ds"].dt.replace_time_zone(None).to_numpy()
    axes.plot(times, part["y"].to_numpy(), color="black", lw=2, label="Truth")
    for method in ("last-value", *FEDERATED):
        axes.plot(times, part[method].to_numpy(), **_style(method, 0.9))
    locator = AutoDateLocator()
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    axes.set_title(f"{part['series'][0]}, cell {part['unique_id'][0]}", parse_math=False)
    axes.set_ylabel("Traffic")


def _errors(axes: Axes, part: pl.DataFrame) -> None:
    for method, rows in _methods(part):
        axes.plot(rows["error_z"], rows["share"], **_style(method))
    reach = part.filter(pl.col("share") <= 0.97)["error_z"].to_numpy().max() or 1
    axes.set(xlabel="Absolute error, z units", ylabel="Share of errors below", xlim=(0, reach))


def _mean_and_spread(axes: Axes, rows: pl.DataFrame, x: str, y: str, method: str) -> None:
    """A line in a band of one standard deviation. A naive method does not depend on x."""
    mean = rows[y].to_numpy()
    if method in NAIVE:
        axes.axhline(mean[0], **_style(method))
        return
    places = rows[x].cast(int).to_numpy()
    spread = rows[f"{y}_sd"].fill_null(0).to_numpy()
    axes.plot(places, mean, marker="o" if len(rows) <= 20 else "", ms=3, **_style(method))
    axes.fill_between(
        places, mean - spread, mean + spread, color=_COLOURS[method], alpha=0.15, lw=0
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _rounds(axes: Axes, part: pl.DataFrame) -> None:
    for method, rows in _methods(part):
        _mean_and_spread(axes, rows, "round", "r2_z", method)
    axes.set(xlabel="Round", ylabel="R² on the test, z units")
    # The first rounds lie far below, and would flatten all the rest.
    later = part.filter((pl.col("round") == 0) | (pl.col("round") >= pl.col("round").max() / 10))
    low, high = np.quantile(later["r2_z"].to_numpy(), [0, 1])
    if high > low:
        axes.set_ylim(low - (high - low) / 2, high + (high - low) / 3)


def _counts(axes: Axes, part: pl.DataFrame) -> None:
    rows = part.filter(~pl.col("clusters").is_in(list(NAIVE)))
    _mean_and_spread(axes, rows, "clusters", "mae_z", "fedmic")
    for method in NAIVE:
        _mean_and_spread(axes, part.filter(clusters=method), "clusters", "mae_z", method)
    axes.set(xlabel="Clusters", ylabel="MAE, z units")


_FIGURES: dict[str, tuple[str, Callable[[Axes, pl.DataFrame], None]]] = {
    "figure5": ("Figure 5: forecasts one step ahead", _forecasts),
    "figure6": ("Figure 6: distribution of errors", _errors),
    "figure7": ("Figure 7: accuracy by round (bands: spread over seeds)", _rounds),
    "figure8": ("Figure 8: error by cluster count (bands: spread over seeds)", _counts),
}
NAMES = tuple(_FIGURES)
