"""Tables of events, from files or frames."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from celltide.core.errors import CelltideError
from celltide.core.events import CHANGE, OFF, Events
from celltide.core.grid import in_zone
from celltide.core.panel import Panel
from celltide.core.wording import quoted
from celltide.io.cell_table import places_of
from celltide.io.parse.names import split_names
from celltide.io.side_tables import SideTable, read_side_table

_CELL = ("unique_id", "cell", "cell_id", "cell_name", "id")
_START = ("start", "start_time", "from", "begin", "date")
_END = ("end", "end_time", "to", "until")
_KIND = ("kind", "type", "event")


def read_events(given: Any, panel: Panel) -> Events:
    """The events in `given`, on the clock of `panel` and with its spelling of the cells' names.

    `given` is a path, a frame, `Events`, a list of those, or None.
    """
    events = Events()
    for source in _listed(given):
        table = source.table if isinstance(source, Events) else _read(source)
        times = [_on_clock(table[name], panel.grid.timezone) for name in ("start", "end")]
        cells = _spelled_as(panel.ids.cast(pl.String), table["unique_id"])
        events = events.joined(Events(table.with_columns(*times, cells)))
    return events


def event_files(given: Any) -> list[Path]:
    """The paths among what the option `events` names."""
    paths = [source for source in _listed(given) if isinstance(source, str | os.PathLike)]
    return [Path(path).expanduser() for path in paths]


def _listed(given: Any) -> list[Any]:
    if given is None:
        return []
    if isinstance(given, list | tuple):
        return [source for entry in given for source in _listed(entry)]
    if isinstance(given, str):
        return split_names([given], lambda name: os.access(Path(name).expanduser(), os.F_OK))
    return [given]


def _spelled_as(ids: pl.Series, names: pl.Series) -> pl.Series:
    """`names`, of which each that fits one of `ids` is replaced by it."""
    places = places_of(names, ids)
    found = np.flatnonzero(places >= 0)
    return names.clone().scatter(found, ids.gather(places[found])) if len(found) else names


def _on_clock(times: pl.Series, timezone: str | None) -> pl.Series:
    zoned = getattr(times.dtype, "time_zone", None)
    if timezone is None:
        return times.dt.replace_time_zone(None)
    return times.dt.convert_time_zone(timezone) if zoned else in_zone(times, timezone)


def _read(source: Any) -> pl.DataFrame:
    table = read_side_table(source, (*_CELL, *_START, *_END, *_KIND))
    cell, start, end, kind = (table.find(*names) for names in (_CELL, _START, _END, _KIND))
    # A column of ids under another name must not turn its events into those of every cell.
    unknown = set(table.text.columns) - {cell, start, end, kind}
    if not start or not (end or kind) or (not cell and unknown):
        raise CelltideError(
            f"{table.name} has the columns {quoted(table.text.columns)}; `events` need "
            "unique_id (blank for all cells), start, end and kind"
        )
    if table.text.is_empty():
        return Events().table
    blank = pl.Series(dtype=pl.String).clear(len(table.text))
    starts = table.times(start)
    events = pl.DataFrame(
        {
            "unique_id": table.ids(cell) if cell else blank,
            "start": starts,
            "end": table.times(end) if end else starts.clear(len(starts)),
            "kind": (table.text[kind] if kind else blank).str.to_lowercase().fill_null(OFF),
        }
    )
    _check(events, table)
    return events


def _check(events: pl.DataFrame, table: SideTable) -> None:
    zone = getattr(events["start"].dtype, "time_zone", None)
    start, end, kind = events["start"], _on_clock(events["end"], zone), events["kind"]
    faults = {
        "has no start": start.is_null(),
        "must end after it starts; its end is exclusive": (end <= start) & (kind != CHANGE),
        "needs an end, as all but off and change do": end.is_null() & ~kind.is_in([OFF, CHANGE]),
    }
    for fault, rows in faults.items():
        if rows.any():
            raise CelltideError(f"{table.place(rows.arg_true()[0])}: the event {fault}")
