"""A series is one counter of one cell. Their rows run through all cells, counter by counter."""

from dataclasses import replace

import numpy as np

from celltide.core.arrays import Ints
from celltide.core.panel import Panel


def series_count(panel: Panel) -> int:
    return len(panel.counters) * len(panel.ids)


def rows_of(panel: Panel, counter: int, cells: slice = slice(None)) -> Ints:
    """The rows of these cells' series of the counter at this place in `panel.counters`."""
    return counter * len(panel.ids) + np.arange(len(panel.ids))[cells]


def part_of(panel: Panel, counter: int, cells: slice = slice(None)) -> Panel:
    """A view of the series that `rows_of` gives. Cells that lack the counter stay in it."""
    whole = panel.counters[counter]
    return replace(
        panel,
        ids=panel.ids[cells],
        sites=panel.sites[cells],
        counters=(replace(whole, values=whole.values[cells]),),
        unavailable=None if panel.unavailable is None else panel.unavailable[cells],
    )
