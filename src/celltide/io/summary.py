"""What was read, and what is wrong with it."""

from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from celltide.core.grid import DAY
from celltide.core.panel import Panel
from celltide.core.spans import format_span
from celltide.core.wording import counted, listed

_BLOCK = 1 << 19  # values looked at in one go, which then stay in the processor's cache


def _periods(panel: Panel, span: timedelta, least: int) -> int:
    return max(least, -(-span // panel.grid.period))


def stale_cells(panel: Panel) -> NDArray[np.bool_]:
    """Cells with no value in the panel's last day, or its last three periods if that is longer."""
    return np.asarray(np.isnan(panel.values[:, -_periods(panel, DAY, 3) :]).all(axis=1))


def summarise(panel: Panel) -> dict[str, Any]:
    """Facts about `panel`, ready for JSON. A gap lies between a cell's first value and its last."""
    blocks = []
    step = max(1, _BLOCK // panel.periods)
    for first in range(0, len(panel.values), step):
        values = panel.values[first : first + step]
        blocks.append(_coverage(values))
    observed, spanned, dead = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
    names, notes = panel.ids.cast(pl.String), panel.notes
    start, end = panel.grid.times([0, panel.periods - 1])

    def named(cells: NDArray[np.bool_]) -> list[str]:
        return names.filter(cells).to_list()

    return {
        "cells": len(panel.ids),
        "sites": panel.sites.n_unique(),
        "period": format_span(panel.grid.period),
        "period_seconds": int(panel.grid.period.total_seconds()),
        "periods": panel.periods,
        "start": start.isoformat(" "),
        "end": end.isoformat(" "),
        "timezone": panel.grid.timezone,
        "files": notes.files,
        "rows": notes.rows,
        "columns": notes.columns,
        "observations": int(observed.sum()),
        "gaps": int((spanned - observed).sum()),
        "cells_with_gaps": int((spanned > observed).sum()),
        "duplicates": notes.duplicates,
        "conflicts": notes.conflicts,
        "stray_rows": notes.stray_rows,
        "empty_cells": list(notes.empty_cells),
        "dead_cells": named(dead),
        "short_cells": named(observed < _periods(panel, 2 * DAY, 7)),
        "stale_cells": named(stale_cells(panel)),
        "remarks": list(notes.remarks),
    }


def _coverage(values: NDArray[np.floating]) -> tuple[NDArray[Any], ...]:
    """For each cell: its values' count, the periods from first to last, and whether all are 0."""
    seen = values == values
    dead = ~((values != 0) & seen).any(axis=1)
    observed = np.full(len(values), values.shape[1])
    spanned = observed.copy()
    gappy = ~seen.all(axis=1)
    seen = seen[gappy]
    observed[gappy] = np.bitwise_count(np.packbits(seen, axis=1)).sum(axis=1)
    spanned[gappy] -= seen.argmax(axis=1) + seen[:, ::-1].argmax(axis=1)
    return observed, spanned, dead


def describe(summary: dict[str, Any]) -> list[str]:
    """`summary` as lines for people."""
    s = summary
    zone = f" ({s['timezone']})" if s["timezone"] else ""
    lines = [
        f"{counted(s['cells'], 'cell')} at {counted(s['sites'], 'site')}, every {s['period']} "
        f"from {s['start']} to {s['end']}{zone}"
    ]
    if s["columns"]:
        used = (f"{role} = {listed(names, 3)}" for role, names in s["columns"].items())
        lines.append(f"Columns: {'; '.join(used)}")
    gaps = f"{s['gaps']:,} missing in {counted(s['cells_with_gaps'], 'cell')}"
    repeats = f"{counted(s['duplicates'], 'row')} collapsed"
    lines.append(
        f"Values: {s['observations']:,}; gaps: {gaps if s['gaps'] else 'none'}; "
        f"duplicates: {repeats if s['duplicates'] else 'none'}"
    )
    if s["conflicts"]:
        lines.append(f"Conflicts resolved: {s['conflicts']:,}")
    for key, title in (
        ("empty_cells", "Empty (no value at all, left out)"),
        ("dead_cells", "Dead (always zero)"),
        ("short_cells", "Short (little history)"),
        ("stale_cells", "Stale (no recent value)"),
    ):
        if s[key]:
            lines.append(f"{title}: {listed(s[key])}")
    return lines + s["remarks"]
