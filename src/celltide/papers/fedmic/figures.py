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


def _figure(
    table: pl.DataFrame, title: str, panel: Callable[[Axes, pl.DataFrame], None], wide: bool = False
) -> Figure:
    """One panel for each series: side by side, or stacked if they are `wide`."""
    parts = table.partition_by("series")
    size = (11, 1.2 + 2.8 * len(parts)) if wide else (2.5 + 4.5 * len(parts), 4.8)
    figure = Figure(figsize=size, dpi=130, layout="constrained")
    figure.suptitle(title)
    shape = (len(parts), 1) if wide else (1, len(parts))
    for axes, part in zip(figure.subplots(*shape, squeeze=False).flat, parts, strict=True):
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_title(part["series"][0], parse_math=False)
        panel(axes, part)
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=4, frameon=False)
    return figure


def _methods(part: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    return ((m, rows) for m in _COLOURS if len(rows := part.filter(method=m)))


def _forecasts(axes: Axes, part: pl.DataFrame) -> None:
    times = part["ds"].dt.replace_time_zone(None).to_numpy()
    axes.plot(times, part["y"].to_numpy(), color="black", lw=2, label="Truth")
    for method in ("last-value", *FEDERATED):
        axes.plot(times, part[method].to_numpy(), **_style(method, 0.9))
    axes.xaxis.set_major_locator(locator := AutoDateLocator())
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    axes.set_title(f"{part['series'][0]}, cell {part['unique_id'][0]}", parse_math=False)
    axes.set_ylabel("Traffic")


def _errors(axes: Axes, part: pl.DataFrame) -> None:
    for method, rows in _methods(part):
        axes.plot(rows["error_z"], rows["share"], **_style(method))
    reach = part.filter(pl.col("share") <= 0.97)["error_z"].to_numpy().max() or 1
    axes.set(xlabel="Absolute error, z units", ylabel="Share of errors below", xlim=(0, reach))


def _band(axes: Axes, x: Any, rows: pl.DataFrame, column: str, method: str) -> None:
    mean, spread = rows[column].to_numpy(), rows[f"{column}_sd"].fill_null(0).to_numpy()
    if method in NAIVE:
        axes.axhline(mean[0], **_style(method))
    else:
        axes.plot(x, mean, marker="o", ms=3, **_style(method))
        axes.fill_between(x, mean - spread, mean + spread, color=_COLOURS[method], alpha=0.15, lw=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _rounds(axes: Axes, part: pl.DataFrame) -> None:
    for method, rows in _methods(part):
        _band(axes, rows["round"].to_numpy(), rows, "r2_z", method)
    axes.set(xlabel="Round", ylabel="R² on the test, z units")
    # The first rounds lie far below, and would flatten all the rest.
    later = part.filter((pl.col("round") == 0) | (pl.col("round") >= pl.col("round").max() / 10))
    low, high = np.quantile(later["r2_z"].to_numpy(), [0, 1])
    if high > low:
        axes.set_ylim(low - (high - low) / 2, high + (high - low) / 3)


def _counts(axes: Axes, part: pl.DataFrame) -> None:
    rows = part.filter(~pl.col("clusters").is_in(list(NAIVE)))
    _band(axes, np.array(rows["clusters"].cast(int)), rows, "mae_z", "fedmic")
    for method in NAIVE:
        _band(axes, None, part.filter(clusters=method), "mae_z", method)
    axes.set(xlabel="Clusters", ylabel="MAE, z units")


_SPREAD = "(bands: spread over seeds)"
DRAW: dict[str, Callable[[pl.DataFrame], Figure]] = {
    "figure5": lambda t: _figure(t, "Figure 5: forecasts one step ahead", _forecasts, wide=True),
    "figure6": lambda t: _figure(t, "Figure 6: distribution of errors", _errors),
    "figure7": lambda t: _figure(t, f"Figure 7: accuracy by round {_SPREAD}", _rounds),
    "figure8": lambda t: _figure(t, f"Figure 8: error by cluster count {_SPREAD}", _counts),
}
