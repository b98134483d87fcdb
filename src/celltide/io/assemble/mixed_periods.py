"""Tables that hold a longer period among a shorter one without saying so, as hours among quarters.

Taken for gaps, such a stretch would pass an hour's traffic for a quarter's.
"""

from datetime import timedelta

import numpy as np

from celltide.core.arrays import Flags, Ints
from celltide.core.errors import CelltideError
from celltide.core.grid import DAY, HOUR
from celltide.core.panel import Panel
from celltide.core.spans import format_span
from celltide.io.assemble.coarsening import BLOCK, buckets, joined_by
from celltide.io.options import ReadOptions
from celltide.io.parse.table import AVAILABILITY

_RUN = 12  # this many values in a row, each alone at the start of a longer period, are that period


def even_out(panel: Panel, options: ReadOptions) -> None:
    """Spread each such value over its period, in place, or refuse if `freq` does not hold it."""
    fine = panel.grid.period
    for period in (timedelta(minutes=15), HOUR, DAY):
        if period > fine and not period % fine and panel.periods > (_RUN - 1) * (period // fine):
            _even_out(panel, period, options)


def _even_out(panel: Panel, period: timedelta, options: ReadOptions) -> None:
    step = max(1, BLOCK // panel.periods)
    edges = None
    for counter in panel.counters:
        for first in range(0, len(panel.ids), step):
            block = counter.values[first : first + step]
            seen = ~np.isnan(block)
            cells = np.flatnonzero(~seen.all(axis=1))
            if not len(cells):
                continue
            if edges is None:
                edges = buckets(panel.grid, panel.periods, period)[1]
                edges = edges[edges >= 0]
            alone = _alone_in_runs(seen[cells], edges[:-1])
            is_held = options.period and not options.period % period
            if alone.any() and not is_held and counter.name != AVAILABILITY:
                cell, bucket = np.argwhere(alone)[0]
                raise _mixed(panel, first + int(cells[cell]), int(edges[bucket]), period)
            for bucket in np.flatnonzero(alone.any(axis=0)):
                rows = cells[alone[:, bucket]]
                start, end = edges[bucket : bucket + 2]
                parts = end - start if joined_by(counter, options.aggregate) == "sum" else 1
                block[rows, start:end] = block[rows, start, None] / parts


def _alone_in_runs(seen: Flags, starts: Ints) -> Flags:
    """Which longer periods lie in a run of those that have a value at their start only."""
    alone = seen[:, starts] & (np.add.reduceat(seen, starts, axis=1, dtype=np.int32) == 1)
    in_run = np.zeros_like(alone)
    if alone.shape[1] < _RUN or not alone.any():
        return in_run
    begins_run = np.lib.stride_tricks.sliding_window_view(alone, _RUN, axis=1).all(axis=2)
    for shift in range(_RUN):
        in_run[:, shift : shift + begins_run.shape[1]] |= begins_run
    for bucket in range(1, alone.shape[1]):  # a run goes on across its own gaps
        in_run[:, bucket] |= alone[:, bucket] & in_run[:, max(0, bucket - 3) : bucket].any(axis=1)
    return in_run


def _mixed(panel: Panel, cell: int, position: int, period: timedelta) -> CelltideError:
    longer, shorter = format_span(period), format_span(panel.grid.period)
    return CelltideError(
        f"cell {panel.ids[cell]!r} has a value every {longer} from "
        f"{panel.grid.times([position])[0]}, and other values come every {shorter}; give "
        f"`freq={longer}` to join the shorter periods, or `freq={shorter}` if those are gaps"
    )
