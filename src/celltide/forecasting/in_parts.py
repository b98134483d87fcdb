"""Forecasts for a network whose data does not fit in memory, a part of its cells at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import polars as pl

from celltide.core.errors import CelltideError
from celltide.core.panel import Panel
from celltide.core.progress import Progress
from celltide.data.parts import CellParts
from celltide.io.summary import Summary

_ADDED_COUNTS = (
    *("cells", "sites", "rows", "observations", "gaps", "cells_with_gaps", "unavailable"),
    *("duplicates", "conflicts", "stray_rows"),
)
_JOINED_LISTS = ("empty_cells", "dead_cells", "short_cells", "stale_cells", "down_cells", "remarks")


def panels_of(
    parts: CellParts, read: Callable[[pl.DataFrame], Panel], progress: Progress
) -> Iterator[Panel]:
    """Each part as a panel that ends where all the data does."""
    with parts.quick_to_read() as quick:

        def read_part(number: int) -> Panel:
            try:
                return read(quick.part(number))
            except CelltideError as error:
                first = quick.index["id"][number * quick.size]
                raise CelltideError(f"in the cells from {first!r} on: {error}") from error

        latest = quick.latest_part()
        panel = read_part(latest)
        end = panel.grid.times([panel.periods])
        for number in range(len(quick)):
            if number or latest:
                panel = read_part(number)
            progress("Forecasting", number + 1, len(quick))
            yield _ending_at(panel, end)


def joined_summary(summaries: Sequence[Summary], parts: CellParts) -> Summary:
    """The summary of all `parts`. A site whose cells lie in several counts in each."""
    facts: dict[str, Any] = {"files": len(parts.files)}
    for name in _ADDED_COUNTS:
        facts[name] = sum(getattr(summary, name) for summary in summaries)
    for name in _JOINED_LISTS:
        entries = (entry for summary in summaries for entry in getattr(summary, name))
        facts[name] = list(dict.fromkeys(entries))
    unknown = [set(summary.unknown_event_cells) for summary in summaries]
    facts["unknown_event_cells"] = sorted(set.intersection(*unknown))
    facts["remarks"].append(f"Read in {len(parts):,} parts of up to {parts.size:,} cells")
    longest = max(summaries, key=lambda summary: summary.periods)
    return msgspec.structs.replace(longest, **facts)


def _ending_at(panel: Panel, end: pl.Series) -> Panel:
    """`panel` with a gap from its own end up to the time `end`."""
    missing = panel.grid.positions(end)[0] - panel.periods
    if missing < 0 or missing % 1:
        raise CelltideError(
            f"the cells from {panel.ids[0]!r} on do not keep the periods of the others, which end "
            f"at {end[0]}; forecast them apart"
        )
    if not missing:
        return panel
    later = ((0, 0), (0, int(missing)))
    counters = tuple(
        replace(counter, values=np.pad(counter.values, later, constant_values=np.nan))
        for counter in panel.counters
    )
    unavailable = None if panel.unavailable is None else np.pad(panel.unavailable, later)
    return replace(panel, counters=counters, unavailable=unavailable)
