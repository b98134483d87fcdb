"""Forecasts as arrays, and the pieces in which large ones are made."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.core.panel import Panel
from celltide.core.progress import Progress, silent
from celltide.forecasting.means import NODES, mean_from
from celltide.forecasting.model import Model
from celltide.forecasting.prediction import Predictor
from celltide.forecasting.series import part_of, rows_of, series_count

DECILES = np.arange(1, 10) / 10
FAN = (0.1, 0.5, 0.9)  # the quantiles that pictures draw

# A piece stays within all three.
PIECE_CELLS = 8192
PIECE_ROWS = 1 << 20
PIECE_VALUES = 1 << 23


@dataclass(frozen=True, eq=False)
class Forecasts:
    """`values[series, window, lead, quantile]` from each of `ends`; NaN before a series begins.

    With one counter a series is a cell. `means[series, window, lead]` are there if asked for.
    """

    ends: Ints
    quantiles: Floats
    values: Floats
    means: Floats | None = None

    @classmethod
    def of(
        cls,
        model: Model,
        panel: Panel,
        ends: Ints,
        horizon: int,
        quantiles: Iterable[float],
        progress: Progress = silent,
    ) -> "Forecasts":
        """Forecasts of every series of `panel`, for `horizon` periods from each of `ends`."""
        source = CellForecasts(Predictor.of(model, panel, ends, horizon))
        parts = (piece.forecasts for piece in pieces(source, quantiles, progress=progress))
        return cls.joined(parts, series_count(panel))

    @classmethod
    def joined(cls, parts: Iterable["Forecasts"], series: int) -> "Forecasts":
        """`parts` one after another, which have `series` rows in all. One is held at a time."""
        whole, filled = None, 0
        for part in parts:
            if whole is None:
                values = np.empty((series, *part.values.shape[1:]), part.values.dtype)
                means = None if part.means is None else np.empty_like(values[..., 0])
                whole = cls(part.ends, part.quantiles, values, means)
            rows = slice(filled, filled + len(part.values))
            whole.values[rows] = part.values
            if whole.means is not None:
                whole.means[rows] = part.means
            filled = rows.stop
        assert whole is not None and filled == series
        return whole

    @property
    def horizon(self) -> int:
        return self.values.shape[2]

    @property
    def positions(self) -> Ints:
        """Where each (window, lead) lies on the grid."""
        return self.ends[:, None] + np.arange(self.horizon)

    def at(self, quantile: float) -> Floats:
        """`values[series, window, lead]` of one quantile."""
        return self.values[..., self._place(quantile)]

    def only(self, quantiles: Iterable[float]) -> "Forecasts":
        """With these quantiles alone."""
        places = [self._place(quantile) for quantile in quantiles]
        return Forecasts(self.ends, self.quantiles[places], self.values[..., places], self.means)

    def take(self, rows: Ints | slice) -> "Forecasts":
        """Of these series alone."""
        means = None if self.means is None else self.means[rows]
        return Forecasts(self.ends, self.quantiles, self.values[rows], means)

    def _place(self, quantile: float) -> int:
        place = int(np.abs(self.quantiles - quantile).argmin())
        assert abs(self.quantiles[place] - quantile) < 1e-9, f"{quantile} was not forecast"
        return place


class Source(Protocol):
    """What forecasts the series of `panel`, for `horizon` periods from each of `ends`."""

    @property
    def panel(self) -> Panel: ...

    @property
    def ends(self) -> Ints: ...

    @property
    def horizon(self) -> int: ...

    def forecast(self, rows: Ints, quantiles: Floats, mean: bool, progress: Progress) -> Forecasts:
        """The ascending `quantiles`, and with `mean` the means, of some series of one counter."""


class CellForecasts:
    """The `Source` of the model's own forecasts, of each cell in the data's periods."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor
        self.panel = predictor.panel
        self.ends = predictor.ends
        self.horizon = predictor.horizon

    def forecast(self, rows: Ints, quantiles: Floats, mean: bool, progress: Progress) -> Forecasts:
        needed = np.union1d(quantiles, NODES) if mean else quantiles
        forecasts = Forecasts(self.ends, needed, self.predictor.quantiles(rows, needed, progress))
        if not mean:
            return forecasts
        means = mean_from(forecasts.only(NODES).values)
        return Forecasts(self.ends, quantiles, forecasts.only(quantiles).values, means)


class Piece(NamedTuple):
    """One counter of some cells, and their forecasts."""

    panel: Panel
    forecasts: Forecasts


def pieces(
    source: Source,
    quantiles: Iterable[float],
    mean: bool = False,
    progress: Progress = silent,
    label: str = "Forecasting",
) -> Iterator[Piece]:
    """The forecasts of all series of `source`, in order, a few megabytes at a time."""
    panel, wanted = source.panel, np.unique(list(quantiles))
    width = len(wanted) + (len(NODES) if mean else 0)
    chosen = slices(panel, len(source.ends) * source.horizon, width)

    def overall(finished: int, _: str, done: int, total: int) -> None:
        progress(label, finished * total + done, len(chosen) * total)

    for number, (counter, cells) in enumerate(chosen):
        rows = rows_of(panel, counter, cells)
        forecasts = source.forecast(rows, wanted, mean, partial(overall, number))
        yield Piece(part_of(panel, counter, cells), forecasts)


def slices(panel: Panel, rows_per_cell: int, width: int) -> list[tuple[int, slice]]:
    """The counter and the cells of each piece."""
    size = cells_in_a_piece(rows_per_cell, width)
    return [
        (counter, slice(first, first + size))
        for counter in range(len(panel.counters))
        for first in range(0, len(panel.ids), size)
    ]


def cells_in_a_piece(rows_per_cell: int, width: int) -> int:
    """Where each cell has so many rows of a table, with `width` forecast values in each."""
    rows = min(PIECE_ROWS, PIECE_VALUES // width)
    return min(max(rows // rows_per_cell, 1), PIECE_CELLS)
