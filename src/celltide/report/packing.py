"""Every cell's views, packed to fit the page. assets/scripts/views.js unpacks them.

Where they do not fit, they lose history and precision first, then resolution. Last, the least
urgent cells are left out.
"""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from math import ceil
from typing import Any

import numpy as np
import polars as pl
from jinja2.utils import htmlsafe_json_dumps

from celltide.core.arrays import Floats, Ints
from celltide.core.gaps import zero_of
from celltide.core.grid import Grid
from celltide.report.cards import LONGEST_NAME
from celltide.report.thinning import binned
from celltide.report.views import Fact, Spans, View, rows_of
from celltide.report.wording import duration

BUDGET = 4_500_000  # bytes of the page
MOST_CELLS = 100_000  # more never fit, so they need not be measured
FEWEST_POINTS = 12  # in one fan
MOST_POINTS = 700
BASE64 = 4 / 3  # characters for a byte


@dataclass(frozen=True)
class Layout:
    """A view from position `first`, with `stride` periods in a point: float32, or else a byte."""

    first: int
    stride: int
    exact: bool

    def bytes_for_rows(self, view: View) -> Floats:
        """What each row of `view` takes of the page."""
        points = ceil((view.history.shape[1] - self.first) / self.stride)
        points += sum(3 * ceil((fan.end - fan.start) / self.stride) for fan in view.fans)
        # Beside its facts, a row has its cell, its place and the two ends of its scale.
        numbers = np.full(len(view.ids), len(_facts_in_use(view)) + 5)
        for spans in view.spans:
            numbers += 3 * np.bincount(spans.rows, minlength=len(view.ids))
        return BASE64 * (points * (4 if self.exact else 1) + 4 * numbers)


def _facts_in_use(view: View) -> list[Fact]:
    return [fact for fact in view.facts if not np.isnan(fact.values).all()]


def layouts(view: View) -> Iterator[Layout]:
    """The ways to lay `view` out, from the finest down."""
    start = view.fans[0].start if view.fans else view.history.shape[1]
    finest = ceil(view.lookback / MOST_POINTS)
    coarsest = max(view.lookback // FEWEST_POINTS, finest)
    yield Layout(max(start - 3 * view.lookback, 0), finest, exact=True)
    first = max(start - view.lookback, 0)
    yield Layout(first, finest, exact=True)
    for stride in range(finest, coarsest + 1):
        divides_fans = all((fan.end - fan.start) % stride == 0 for fan in view.fans)
        if divides_fans or stride in (finest, coarsest):
            yield Layout(first, stride, exact=False)


def finest_layout(view: View, budget: float) -> Layout:
    """The first layout that fits, or else the smallest."""
    for layout in layouts(view):
        if layout.bytes_for_rows(view).sum() <= budget:
            break
    return layout


def as_text(array: np.ndarray, dtype: str) -> str:
    return b64encode(array.astype(dtype).tobytes()).decode()


def to_bytes(points: Floats) -> tuple[np.ndarray, Floats]:
    """A byte for each point, and the (bottom, top) of each row's scale.

    The codes 1 to 255 are square roots, which keeps the small loads of the night apart. 0 is a gap.
    """
    bottom = zero_of(points)
    top = np.fmax(np.fmax.reduce(points, axis=1, keepdims=True), bottom + 1e-30)
    roots = np.sqrt((points - bottom) / (top - bottom))
    return np.nan_to_num(np.rint(roots * 254) + 1), np.hstack([bottom, top])


def clock(grid: Grid, first: int, end: int) -> dict[str, Any]:
    """The local clock in milliseconds at `first`, and wherever it jumps before `end`."""
    local = grid.times(np.arange(first, end + 1)).dt.replace_time_zone(None)
    times = local.dt.epoch("ms").to_numpy()
    period = round(grid.period.total_seconds() * 1000)
    jumps = np.flatnonzero(np.diff(times) != period) + 1
    anchors = [[first + i, int(times[i])] for i in [0, *jumps.tolist()]]
    return {"period": period, "anchors": anchors}


def _pack_fact(fact: Fact, rows: Ints, cells: Floats) -> dict[str, Any]:
    values = fact.values[rows]
    if fact.unit == "cell":
        others = np.nan_to_num(values).astype(int)
        values = np.where(np.isnan(values), np.nan, cells[others])
    texts = {field.name: getattr(fact, field.name) for field in fields(fact)}
    return texts | {"values": as_text(values, "<f4")}


def _pack_spans(spans: Spans, cells: Floats) -> dict[str, Any]:
    table = np.column_stack([cells[spans.rows], spans.starts, spans.ends])
    shown = table[~np.isnan(table[:, 0])]
    return {"name": spans.name, "colour": spans.colour, "table": as_text(shown, "<i4")}


def _remark(view: View, layout: Layout) -> str:
    if layout.stride > 1:
        span = duration(layout.stride * view.grid.period)
        return f"To keep the page small, each point is a mean over {span}."
    return "" if layout.exact else "To keep the page small, values are rounded to about 1%."


def _pack_view(view: View, layout: Layout, cells: Floats) -> dict[str, Any]:
    """`cells` gives each row's number on the page, or NaN if it is left out."""
    rows = np.flatnonzero(~np.isnan(cells))
    now = view.history.shape[1]
    tracks = [view.history[rows, layout.first :]]
    tracks += [fan.values[rows, :, edge] for fan in view.fans for edge in range(3)]
    points = np.hstack([binned(track, layout.stride) for track in tracks])
    if layout.exact:
        stored = {"values": as_text(points, "<f4"), "scale": None}
    else:
        codes, scale = to_bytes(points)
        stored = {"values": as_text(codes, "u1"), "scale": as_text(scale, "<f4")}
    return stored | {
        "label": view.label,
        "cells": as_text(cells[rows], "<i4"),
        "clock": clock(view.grid, layout.first, max([now, *(fan.end for fan in view.fans)])),
        "stride": layout.stride,
        "history": {"start": layout.first, "end": now},
        "fans": [{"name": fan.name, "start": fan.start, "end": fan.end} for fan in view.fans],
        "spans": [_pack_spans(spans, cells) for spans in view.spans],
        "facts": [_pack_fact(fact, rows, cells) for fact in _facts_in_use(view)],
        "history_name": view.history_name,
        "middle_name": view.middle_name,
        "band_name": view.band_name,
        "described_from": view.described_from,
        "remark": _remark(view, layout),
    }


def _names_by_urgency(views: Sequence[View]) -> pl.Series:
    """Every name once: the first view's by urgency, then those that the other views add."""
    ranked = [v.ids if v.urgency is None else v.ids.gather(v.urgency) for v in views]
    return pl.concat([ids.cast(pl.String) for ids in ranked]).unique(maintain_order=True)


def _bytes_for_names(names: pl.Series) -> Floats:
    """What each name takes once it is escaped. Past `MOST_CELLS`, each takes the whole page."""
    measured = names.head(MOST_CELLS).to_list()
    escaped = htmlsafe_json_dumps(measured, separators=("\n", ":")).split("\n")
    sizes = np.full(len(names), float(BUDGET))
    sizes[: len(measured)] = [len(name) + 2 for name in escaped]
    return sizes


def pack(views: Sequence[View]) -> dict[str, Any]:
    """The views of as many cells as fit, ready for JSON. `total` counts the cells left out too."""
    names = _names_by_urgency(views)
    shown_names = names.str.slice(0, LONGEST_NAME)
    numbers = [rows_of(names, view.ids) for view in views]
    sizes = _bytes_for_names(shown_names)
    budget_of_a_row = (BUDGET - sizes.sum()) / sum(len(view.ids) for view in views)
    chosen = [finest_layout(view, budget_of_a_row * len(view.ids)) for view in views]
    places = np.full((len(names), 2), np.nan)
    for view, layout, cells in zip(views, chosen, numbers, strict=True):
        sizes[cells] += layout.bytes_for_rows(view)
        if view.places is not None:
            places[cells] = view.places
    count = int(np.searchsorted(np.cumsum(sizes), BUDGET, "right"))

    return {
        "names": shown_names.head(count).to_list(),
        "total": len(names),
        "ranked": views[0].urgency is not None,
        "places": as_text(places[:count], "<f4"),
        "views": [
            _pack_view(view, layout, np.where(cells < count, cells, np.nan))
            for view, layout, cells in zip(views, chosen, numbers, strict=True)
        ],
    }
