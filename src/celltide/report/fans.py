"""Every cell's recent load and forecast fan, packed to fit the page.

Where they do not fit, they lose precision and history first, then resolution, and last cells.
"""

from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from jinja2.utils import htmlsafe_json_dumps

from celltide.advice.limits import Flags
from celltide.core.arrays import Floats, Ints
from celltide.core.gaps import mean_of
from celltide.core.grid import DAY
from celltide.core.panel import Panel
from celltide.forecasting.forecasts import FAN, Forecasts

BUDGET = 4_500_000  # bytes of the page
LONGEST_NAME = 200
FEWEST_POINTS, MOST_POINTS = 12, 700  # in one fan
SCALE_NUMBERS = 2  # the bottom and top of each cell's scale


@dataclass(frozen=True, eq=False)
class Fan:
    """The last window of `forecasts`, and the sleep advised in it."""

    label: str
    forecasts: Forecasts
    asleep: Flags | None = None

    @property
    def start(self) -> int:
        return int(self.forecasts.ends[-1])


def binned(values: Floats | Flags, stride: int) -> Floats:
    """Means of `stride` columns at a time. The last may have fewer."""
    if stride == 1:
        return values.astype(float)
    padded = np.full((len(values), -(-values.shape[1] // stride) * stride), np.nan)
    padded[:, : values.shape[1]] = values
    return mean_of(padded.reshape(len(values), -1, stride), 2)


def _text(array: np.ndarray, kind: str) -> str:
    return b64encode(array.astype(kind).tobytes()).decode()


def _forms(panel: Panel, horizon: int) -> Iterator[tuple[int, int, int]]:
    """(bytes for a value, periods of history, periods in a point), from the finest down."""
    history = max(-(-DAY // panel.grid.period), horizon, 7)
    finest = -(-history // MOST_POINTS)
    yield 2, 3 * history, finest
    coarsest = max(history // FEWEST_POINTS, finest)
    even = [s for s in range(finest, coarsest) if horizon % s == 0 or s == finest]
    yield from ((1, history, stride) for stride in (*even, coarsest))


def _layout(panel: Panel, fans: list[Fan], name_bytes: int, numbers: int) -> tuple[int, ...]:
    """The finest of `_forms` that fits, with its first position and the bytes for a cell."""
    horizon = fans[0].forecasts.horizon
    for depth, history, stride in _forms(panel, horizon):
        first = max(fans[0].start - history, 0)
        tracks = sum(len(FAN) + (fan.asleep is not None) for fan in fans)
        points = -(-(panel.periods - first) // stride) + tracks * -(-horizon // stride)
        size = -(-(points * depth + 4 * numbers) * 4 // 3)
        if size * len(panel.ids) + name_bytes <= BUDGET:
            break
    return depth, first, stride, size


def pack_fans(
    panel: Panel, fans: list[Fan], numbers: dict[str, Floats], cover: Ints, order: Ints
) -> tuple[dict[str, Any], Ints]:
    """What the page's script unpacks, and the cells in it: as many of `order` as fit."""
    names = panel.ids.cast(pl.String).str.slice(0, LONGEST_NAME).gather(order).to_list()
    spelled = htmlsafe_json_dumps(names, separators=("\n", ":")).split("\n")
    name_bytes = np.array([len(name) + 2 for name in spelled])
    count = len(numbers) + SCALE_NUMBERS + 1
    depth, first, stride, size = _layout(panel, fans, int(name_bytes.sum()), count)
    cells = order[: np.searchsorted(np.cumsum(name_bytes + size), BUDGET, "right")]

    loads = [binned(panel.values[cells, first:], stride)]
    loads += [binned(fan.forecasts.at(q)[cells, -1], stride) for fan in fans for q in FAN]
    joined = np.concatenate(loads, axis=1)
    bottom = np.fmin(np.fmin.reduce(joined, axis=1), 0)
    top = np.fmax(np.fmax.reduce(joined, axis=1), bottom + 1e-30)
    # Codes are square roots, which keeps the small loads of the night apart. 0 is a gap.
    roots = np.sqrt((joined - bottom[:, None]) / (top - bottom)[:, None])
    codes = [np.nan_to_num(np.rint(roots * (256**depth - 2)) + 1)]
    codes += [binned(fan.asleep[cells], stride) >= 0.5 for fan in fans if fan.asleep is not None]
    place = np.full(len(panel.ids), np.nan)
    place[cells] = np.arange(len(cells))
    columns = {name: column[cells] for name, column in numbers.items()}
    columns |= {"bottom": bottom, "top": top}
    columns["cover"] = np.where(cover < 0, np.nan, place[np.maximum(cover, 0)])[cells]
    return {
        "names": names[: len(cells)],
        "numbers": {name: _text(column, "<f4") for name, column in columns.items()},
        "codes": _text(np.concatenate(codes, axis=1), f"<u{depth}"),
        "depth": depth,
        "stride": stride,
        "first": first,
        "history": loads[0].shape[1],
        "points": loads[1].shape[1],
        "horizon": fans[0].forecasts.horizon,
        "fans": [{"label": f.label, "start": f.start, "sleep": f.asleep is not None} for f in fans],
    }, cells
