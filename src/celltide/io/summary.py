"""What was read, and what is wrong with it."""

import math
from datetime import timedelta
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl

from celltide.core.arrays import Flags, Floats, Ints
from celltide.core.counters import Kind
from celltide.core.grid import DAY
from celltide.core.outages import off_periods
from celltide.core.panel import Panel
from celltide.core.spans import format_span
from celltide.core.wording import counted, listed

_BLOCK = 1 << 19  # values looked at in one go, which then stay in the processor's cache


class Summary(msgspec.Struct, frozen=True):
    """Facts about a Panel. Values and gaps are counted over all its counters."""

    cells: int
    sites: int
    counters: dict[str, Kind]
    other_counters: list[str]  # in the export but not read, likely traffic first
    period: str
    period_seconds: int
    periods: int
    start: str
    end: str
    timezone: str | None
    files: int
    rows: int
    columns: dict[str, list[str]]
    observations: int
    gaps: int  # periods without a value between a cell's first value and its last
    cells_with_gaps: int
    unavailable: int  # periods in which the export's availability says that a cell was off
    events: int
    unknown_event_cells: list[str]  # named by an event, but not in the data
    duplicates: int
    conflicts: int
    stray_rows: int
    empty_cells: list[str]
    dead_cells: list[str]
    short_cells: list[str]
    stale_cells: list[str]
    down_cells: list[str]
    remarks: list[str]

    def to_dict(self) -> dict[str, Any]:
        """The facts, ready for JSON."""
        return dict(msgspec.to_builtins(self))


class _Coverage(NamedTuple):
    """For each cell of one counter."""

    observed: Ints
    gaps: Ints
    all_zero: Flags


def stale_cells(panel: Panel) -> Flags:
    """Cells with no value in the panel's last day, or its last three periods if that is longer."""
    recent = _periods_in(DAY, panel, at_least=3)
    silent = [np.isnan(counter.values[:, -recent:]).all(axis=1) for counter in panel.counters]
    return np.asarray(np.all(silent, axis=0))


def down_cells(panel: Panel) -> Flags:
    """Cells that are unavailable or read zero as the data end, other than in their daily sleep."""
    last = np.array([counter.values[:, -1] for counter in panel.counters])
    suspect = (last == 0).any(axis=0) & ~(np.abs(last) > 0).any(axis=0)
    known = panel.known_off()
    rows = np.flatnonzero(suspect if known is None else suspect | known[:, -1])
    down = np.zeros(len(panel.ids), bool)
    if not len(rows):
        return down
    suspects = panel.take(rows)
    off = np.any([off_periods(suspects, name) for name in panel.names], axis=0)
    since_yesterday = off[:, -1 - _periods_in(DAY, panel, at_least=1) :]
    asleep_again = since_yesterday[:, 0] & ~since_yesterday.all(axis=1)
    down[rows] = off[:, -1] & ~asleep_again
    return down


def summarise(panel: Panel) -> Summary:
    """Count what `panel` holds, and name the cells that need a look."""
    coverage = [_coverage(counter.values) for counter in panel.counters]
    observed = np.array([each.observed for each in coverage])
    gaps = np.sum([each.gaps for each in coverage], axis=0)
    dead = np.all([each.all_zero for each in coverage], axis=0)
    short = observed.max(axis=0) < _periods_in(2 * DAY, panel, at_least=7)
    names = panel.ids.cast(pl.String)
    in_events = panel.events.table["unique_id"].drop_nulls().unique(maintain_order=True)
    notes = panel.notes
    start, end = panel.grid.times([0, panel.periods - 1])
    return Summary(
        cells=len(panel.ids),
        sites=panel.sites.n_unique(),
        counters={counter.name: counter.kind for counter in panel.counters},
        other_counters=list(notes.other_counters),
        period=format_span(panel.grid.period),
        period_seconds=int(panel.grid.period.total_seconds()),
        periods=panel.periods,
        start=start.isoformat(" "),
        end=end.isoformat(" "),
        timezone=panel.grid.timezone,
        files=notes.files,
        rows=notes.rows,
        columns=notes.columns,
        observations=int(observed.sum()),
        gaps=int(gaps.sum()),
        cells_with_gaps=int(np.count_nonzero(gaps)),
        unavailable=0 if panel.unavailable is None else int(panel.unavailable.sum()),
        events=len(panel.events),
        unknown_event_cells=in_events.filter(~in_events.is_in(names.implode())).to_list(),
        duplicates=notes.duplicates,
        conflicts=notes.conflicts,
        stray_rows=notes.stray_rows,
        empty_cells=list(notes.empty_cells),
        dead_cells=names.filter(dead).to_list(),
        short_cells=names.filter(short).to_list(),
        stale_cells=names.filter(stale_cells(panel)).to_list(),
        down_cells=names.filter(down_cells(panel)).to_list(),
        remarks=list(notes.remarks),
    )


def _periods_in(span: timedelta, panel: Panel, at_least: int) -> int:
    return max(at_least, math.ceil(span / panel.grid.period))


def _coverage(values: Floats) -> _Coverage:
    cells, periods = values.shape
    observed = np.full(cells, periods)
    gaps = np.zeros(cells, np.int64)
    all_zero = np.zeros(cells, bool)
    step = max(1, _BLOCK // periods)
    for first in range(0, cells, step):
        block = values[first : first + step]
        seen = ~np.isnan(block)
        all_zero[first : first + step] = ~((block != 0) & seen).any(axis=1)
        incomplete = np.flatnonzero(~seen.all(axis=1))
        seen = seen[incomplete]
        count = np.bitwise_count(np.packbits(seen, axis=1)).sum(axis=1, dtype=np.int64)
        spanned = periods - seen.argmax(axis=1) - seen[:, ::-1].argmax(axis=1)
        observed[first + incomplete] = count
        gaps[first + incomplete] = np.where(count > 0, spanned - count, 0)
    return _Coverage(observed, gaps, all_zero)


def describe(summary: Summary) -> list[str]:
    """`summary` as lines for people."""
    zone = f" ({summary.timezone})" if summary.timezone else ""
    lines = [
        f"{counted(summary.cells, 'cell')} at {counted(summary.sites, 'site')}, "
        f"every {summary.period} from {summary.start} to {summary.end}{zone}"
    ]
    if summary.columns:
        used = (f"{role} = {listed(names, 3)}" for role, names in summary.columns.items())
        lines.append(f"Columns: {'; '.join(used)}")
    if list(summary.counters.values()) != [Kind.VOLUME]:
        kinds = [f"{name} is {kind}" for name, kind in summary.counters.items()]
        lines.append(f"Kinds: {listed(kinds, 10)}")
    gaps = f"{summary.gaps:,} missing in {counted(summary.cells_with_gaps, 'cell')}"
    duplicates = f"{counted(summary.duplicates, 'row')} collapsed"
    lines.append(
        f"Values: {summary.observations:,}; gaps: {gaps if summary.gaps else 'none'}; "
        f"duplicates: {duplicates if summary.duplicates else 'none'}"
    )
    counts = {
        "Conflicts resolved": summary.conflicts,
        "Periods in which a cell was unavailable": summary.unavailable,
        "Events": summary.events,
    }
    lines += [f"{title}: {count:,}" for title, count in counts.items() if count]
    cells = {
        "Empty (no value at all, left out)": summary.empty_cells,
        "Dead (always zero)": summary.dead_cells,
        "Short (little history)": summary.short_cells,
        "Stale (no recent value)": summary.stale_cells,
        "Down (off when the data end)": summary.down_cells,
        "Named by an event, but not in the data": summary.unknown_event_cells,
    }
    lines += [f"{title}: {listed(names)}" for title, names in cells.items() if names]
    return lines + summary.remarks
