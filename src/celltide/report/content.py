"""What the report says about advice or a backtest."""

from typing import Any

import numpy as np
import polars as pl

from celltide.advice.cells import NO_COVER
from celltide.advice.result import Advice
from celltide.advice.sleep import spans
from celltide.core.arrays import Floats, Ints
from celltide.core.grid import HOUR
from celltide.forecasting.evaluation import Evaluation
from celltide.io.summary import summarise
from celltide.report import series
from celltide.report.fans import Fan, pack_fans

TABLE_ROWS = 5


def _numbers(result: Advice | Evaluation, evaluation: Evaluation | None) -> dict[str, Floats]:
    """What the page shows beside each cell's fan."""
    clusters = series.cell_clusters(result.panel, result.model)
    numbers = {"cluster": np.where(clusters < 0, np.nan, clusters)}
    if evaluation:
        numbers["mase"] = evaluation.scores.mase["celltide"]
        numbers["naive"] = evaluation.scores.mase["seasonal_naive"]
    if isinstance(result, Advice):
        numbers["chance"] = np.full(len(clusters), np.nan)
        numbers["chance"][_rows(result, result.congested)] = result.congested[
            "peak_probability"
        ].to_numpy()
        numbers["sleep"] = result.asleep.sum(axis=1) * (result.panel.grid.period / HOUR)
        numbers |= {"capacity": result.limits.capacity, "below": result.limits.sleep_below}
        numbers["busy"] = _next_busy_hour(result)
        if np.isfinite(result.cells.lon + result.cells.lat).any():
            numbers |= {"lon": result.cells.lon, "lat": result.cells.lat}
    return numbers


def _rows(advice: Advice, table: pl.DataFrame) -> Ints:
    """Where the cells of one of the advice's tables lie in its panel."""
    row = {name: row for row, name in enumerate(advice.panel.ids.to_list())}
    return np.array([row[name] for name in table["unique_id"].to_list()], int)


def _next_busy_hour(advice: Advice) -> Floats:
    """How many periods ahead each cell's first busy hour to come begins."""
    coming = advice.busiest.filter(~pl.col("observed")).unique("unique_id", keep="first")
    now, grid = advice.panel.periods, advice.panel.grid
    ahead = (coming["start"] - grid.times([now])).to_numpy() / np.timedelta64(grid.period)
    periods = np.full(len(advice.panel.ids), np.nan)
    periods[_rows(advice, coming)] = np.rint(ahead)
    return periods


def _order(result: Advice | Evaluation, numbers: dict[str, Floats]) -> Ints:
    """Cells by how much they need a look: congestion, then sleep; or else by name."""
    if not isinstance(result, Advice):
        return np.arange(len(result.panel.ids))
    rank = np.full(len(result.panel.ids), np.inf)
    rank[_rows(result, result.congested)] = np.arange(len(result.congested))
    return np.lexsort((-numbers["sleep"], rank))


def _sleepers(advice: Advice, slept: Floats) -> list[dict[str, Any]]:
    rows = []
    for cell in np.argsort(-slept, kind="stable")[: min(TABLE_ROWS, np.count_nonzero(slept))]:
        _, starts, ends = spans(advice.asleep[[cell]])
        longest = (ends - starts).argmax()
        edges = advice.panel.periods + np.array([starts[longest], ends[longest]])
        start, end = advice.panel.grid.times(edges)
        cover = int(advice.limits.cover[cell])
        rows.append(
            {"name": advice.panel.ids[int(cell)], "start": start, "end": end}
            | {"more": len(starts) - 1, "hours": slept[cell]}
            | {"cover": advice.panel.ids[cover] if cover >= 0 else None}
        )
    return rows


def content(result: Advice | Evaluation) -> dict[str, Any]:
    """The template's variables. `charts` is what its script gets."""
    advice = result if isinstance(result, Advice) else None
    evaluation = result.evaluation if isinstance(result, Advice) else result
    panel, fans = result.panel, []
    if evaluation:
        advised = advice.record.asleep[:, -1] if advice and advice.record else None
        fans.append(Fan("backtest", evaluation.forecasts, advised))
    if advice:
        fans.append(Fan("forecast", advice.ahead, advice.asleep))
    numbers, horizon = _numbers(result, evaluation), fans[0].forecasts.horizon
    cover = advice.limits.cover if advice else np.full(len(panel.ids), NO_COVER)
    packed, shown = pack_fans(panel, fans, numbers, cover, _order(result, numbers))
    accuracy = evaluation.accuracy if evaluation else None
    charts = {
        "cells": packed,
        "now": panel.periods,
        "clock": series.clock(panel.grid, packed["first"], fans[-1].start + horizon),
        "limit": advice and advice.limit_name,
        "outlook": advice and series.outlook(advice),
        "leads": accuracy and series.thinned(accuracy["by_lead"]),
        "coverage": accuracy and accuracy["coverage"],
        "shapes": series.shapes(panel, series.cell_clusters(panel, result.model)),
        "training": series.training(result.model),
    }
    first, last, ahead = panel.grid.times([0, panel.periods - 1, panel.periods])
    return {
        "charts": charts,
        "data": summarise(panel).to_dict(),
        "times": {"first": first, "last": last, "ahead": ahead},
        "period": panel.grid.period,
        "horizon": horizon * panel.grid.period,
        "model": result.model.summary(),
        "accuracy": accuracy,
        "windows": len(evaluation.forecasts.ends) if evaluation else 0,
        "advice": advice,
        "summary": advice and advice.summary,
        "congested": advice.congested.head(TABLE_ROWS).to_dicts() if advice else [],
        "sleepers": _sleepers(advice, numbers["sleep"]) if advice else [],
        "shown": len(shown),
        "mapped": "lon" in numbers,
    }
