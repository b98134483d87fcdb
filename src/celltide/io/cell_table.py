"""A table with a row for each cell, such as its capacity or its region, beside the traffic."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from celltide.core.arrays import Ints
from celltide.core.errors import CelltideError
from celltide.core.panel import Panel
from celltide.core.wording import quoted
from celltide.io.side_tables import SideTable, read_side_table

ID_COLUMNS = ("unique_id", "cell", "cell_id", "cell_name", "id", "name")


def read_cell_table(
    source: Any, panel: Panel, expected: Sequence[str] = (), encoding: str | None = None
) -> tuple[SideTable, Ints]:
    """The table in a file or a frame, and for each of its rows the cell of `panel`, or -1.

    `expected` are names of other columns, by which the header can be found.
    """
    own = panel.notes.columns.get("id", [])
    table = read_side_table(source, [*ID_COLUMNS, *own, *expected], encoding)
    key = id_column(table, panel)
    names, ids = table.ids(key), panel.ids.cast(pl.String)
    if names.has_nulls():
        raise CelltideError(f"{table.place(names.is_null().arg_true()[0])}: {key} is empty")
    rows = places_of(names, ids)
    if not (rows >= 0).any():
        raise CelltideError(
            f"{table.name} names none of the traffic's cells: it has "
            f"{quoted(names.to_list(), 3) or 'no rows'}, and they are {quoted(ids.to_list(), 3)}"
        )
    return table, rows


def id_column(table: SideTable, panel: Panel) -> str:
    """The column that names the cell: unique_id, the traffic's own, or one with a usual name."""
    own = panel.notes.columns.get("id", [])
    key = table.find(ID_COLUMNS[0], *(own if len(own) == 1 else ()), *ID_COLUMNS[1:])
    if key is None:
        columns = quoted(table.text.columns)
        raise CelltideError(f"{table.name} has no column unique_id; its columns are {columns}")
    return key


def places_of(names: pl.Series, ids: pl.Series) -> Ints:
    """Where each of `names` is in `ids`, or -1. A loose spelling counts if it fits only one."""
    places, loose = pl.int_range(len(ids), eager=True), _loose(ids)
    unique = loose.is_unique()
    exact = names.replace_strict(ids, places, default=None, return_dtype=pl.Int64)
    near = _loose(names).replace_strict(
        loose.filter(unique), places.filter(unique), default=None, return_dtype=pl.Int64
    )
    return exact.fill_null(near).fill_null(-1).to_numpy()


def _loose(names: pl.Series) -> pl.Series:
    """Ids without what spreadsheets and typing change: case, leading zeros and a final .0."""
    return names.str.strip_chars().str.to_lowercase().str.replace(r"^0*(\d+)(\.0+)?$", "${1}")
