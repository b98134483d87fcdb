"""What the report shows of each cell, and `Chapter`, which is all that it shows of one result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from celltide.core.arrays import Floats, Ints
from celltide.core.grid import DAY, Grid
from celltide.core.panel import Panel
from celltide.report.cards import Colour, Section, Unit


@dataclass(frozen=True, eq=False)
class Fan:
    """A forecast from position `start`: `values[row, lead]` is (low, middle, high) of the band.

    `naive[row, lead]` is the seasonal naive forecast, which only `plot` has room to draw.
    """

    name: str
    start: int
    values: Floats
    naive: Floats | None = None

    @property
    def end(self) -> int:
        return self.start + self.values.shape[1]


@dataclass(frozen=True, eq=False)
class Spans:
    """Stretches of time to tint, such as sleep windows: from `starts` up to `ends`, in `rows`."""

    name: str
    colour: Colour
    rows: Ints
    starts: Ints
    ends: Ints


@dataclass(frozen=True, eq=False)
class Fact:
    """One number for each row of a view, with NaN where it does not apply.

    Each text that is given shows the fact in one place, with the number in place of `{}`. The
    units "time" and "month" take a position on the view's grid, and "cell" another of its rows.
    """

    values: Floats
    unit: Unit | Literal["time", "month", "cell"] = "amount"
    colour: Colour = "rival"
    sentence: str | None = None  # under the cell's name
    warning: str | None = None  # likewise, but set off
    tag: str | None = None  # in the list, where a cell has its first tag
    on_map: str | None = None  # the legend of the dots in this colour
    line: str | None = None  # the legend of a level line in the chart
    order: str | None = None  # in the list's menu, to sort by this number
    smallest_first: bool = False


@dataclass(frozen=True, eq=False)
class View:
    """One chart for each of `ids`: its `history[row, position]` on `grid`, and its forecasts.

    The page tells views apart by their `label`, which usually names the `counter`.
    """

    label: str
    counter: str
    ids: pl.Series
    grid: Grid
    history: Floats
    fans: Sequence[Fan] = ()
    spans: Sequence[Spans] = ()
    facts: Sequence[Fact] = ()
    urgency: Ints | None = None  # the rows, with those first that most need a look
    places: Floats | None = None  # (longitude, latitude) of each row
    history_name: str = "real load"
    middle_name: str = "median"
    band_name: str = "80% band"
    described_from: int = 0  # spans that end after this position are also given in words
    least_history: int = 0  # periods that are shown before the first fan, however short room is

    @property
    def lookback(self) -> int:
        """The periods of history that a chart needs before its first fan."""
        day = int(np.ceil(DAY / self.grid.period))
        horizons = [fan.end - fan.start for fan in self.fans]
        return max(day, 7, self.least_history, *horizons)


@dataclass(frozen=True, eq=False)
class Chapter:
    """The report on one result, which `subject` names in a word. `panel` is the data behind it.

    Where a page has several chapters, `appendices` with one id stand once, after all `sections`.
    """

    subject: str
    panel: Panel
    sections: Sequence[Section]
    views: Sequence[View]
    appendices: Sequence[Section] = ()
    noun: str = "cell"  # what a row of the views is


def load_label(counter: str, panel: Panel) -> str:
    """The counter's name, unless it is alone and has only the name that a plain table gives it."""
    return "load" if panel.names == ["y"] else counter


def view_label(subject: str, counter: str, panel: Panel) -> str:
    """Such as "alerts", or with several counters "alerts of users"."""
    return subject if len(panel.counters) == 1 else f"{subject} of {counter}"


def where(applies: np.ndarray, values: np.ndarray | float = 1.0) -> Floats:
    """The values of a `Fact` that holds only for the rows to which it `applies`."""
    return np.where(applies, values, np.nan)


def rows_of(ids: pl.Series, cells: pl.Series) -> Ints:
    """Where each of `cells` lies in `ids`."""
    rows = pl.Series(np.arange(len(ids)))
    found = cells.cast(pl.String).replace_strict(ids.cast(pl.String), rows, return_dtype=pl.Int64)
    return found.to_numpy()


def spread(ids: pl.Series, cells: pl.Series, values: pl.Series | np.ndarray) -> Floats:
    """The values of a `Fact` about `ids`, from a table that has them for some `cells`."""
    column = np.full(len(ids), np.nan)
    column[rows_of(ids, cells)] = np.asarray(values, float)
    return column
