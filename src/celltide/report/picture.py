"""A backtest as a PNG picture."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from celltide.core.files import replacing
from celltide.forecasting.evaluation import Evaluation
from celltide.forecasting.forecasts import FAN
from celltide.forecasting.naive import naive_forecasts

INK, OURS, RIVAL = "#17202b", "#08798a", "#d49a1a"


def write_picture(evaluation: Evaluation, path: Path, title: str, cells: int = 3) -> None:
    """The first `cells` over all windows, which should follow one another without overlap."""
    panel, forecasts = evaluation.panel.take(np.arange(cells)), evaluation.forecasts
    naive = naive_forecasts(panel, forecasts.ends, forecasts.horizon)["seasonal_naive"]
    x, days = forecasts.positions.ravel(), panel.grid.times(forecasts.ends).dt.strftime("%a %d %b")
    figure = Figure(figsize=(11, 6.6), dpi=110)
    figure.subplots_adjust(left=0.05, right=0.99, top=0.88, bottom=0.06, hspace=0.3)
    for cell, axes in enumerate(np.ravel(figure.subplots(cells, sharex=True))):
        low, median, high = (forecasts.at(quantile)[cell].ravel() for quantile in FAN)
        axes.plot(x, panel.values[cell, x], color=INK, lw=1.2, label="load", zorder=4)
        axes.plot(x, median, color=OURS, lw=1.6, label="celltide", zorder=3)
        axes.fill_between(x, low, high, color=OURS, alpha=0.2, lw=0, label="80% band")
        axes.plot(x, naive[cell].ravel(), color=RIVAL, lw=1, ls="--", label="seasonal naive")
        ours, theirs = (evaluation.scores.mase[k][cell] for k in ("celltide", "seasonal_naive"))
        heading = f"{panel.ids[cell]}: MASE {ours:.2f}, seasonal naive {theirs:.2f}"
        axes.set_title(heading, loc="left", fontsize=10, parse_math=False)
        axes.set_xticks(forecasts.ends, days.to_list())
        axes.set(xlim=(x[0], x[-1]), ylim=(min(low.min(), 0), None))
        axes.grid(axis="x", color="#e2e6eb")
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(title, x=0.05, y=0.975, ha="left", fontsize=13, fontweight="bold")
    figure.legend(*axes.get_legend_handles_labels(), loc="upper right", ncols=4, frameon=False)
    with replacing(path) as scratch:
        figure.savefig(scratch)
