"""The table of cells: capacities, sleep thresholds, covering cells and places."""

import os
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np
import polars as pl

from celltide.core.arrays import Floats, Ints
from celltide.core.errors import CelltideError
from celltide.core.panel import Panel
from celltide.core.wording import counted, listed, quoted
from celltide.io.formats.frames import frame_table
from celltide.io.parse.names import plain
from celltide.io.parse.numerals import MISSING, decimal_mark
from celltide.io.side_tables import SideTable, read_side_table

NO_COVER, UNKNOWN_COVER = -1, -2
RULING = ("capacity", "sleep_below", "covered_by")
IDS = ("unique_id", "cell", "cell_id", "cell_name", "id", "name")
COLUMNS = {
    "capacity": ("capacity",),
    "sleep_below": ("sleep_below", "sleep_threshold"),
    "covered_by": ("covered_by", "covering_cell"),
    "lon": ("lon", "longitude", "lng"),
    "lat": ("lat", "latitude"),
}


@dataclass(frozen=True, eq=False)
class Cells:
    """One entry for each cell of a panel, NaN where none is given. `cover` is a cell's row."""

    capacity: Floats
    sleep_below: Floats
    lon: Floats
    lat: Floats
    cover: Ints
    remarks: tuple[str, ...] = ()

    @classmethod
    def blank(cls, count: int) -> "Cells":
        nothing = np.full(count, np.nan)
        return cls(nothing, nothing, nothing, nothing, np.full(count, NO_COVER))


def _frame(source: Any) -> SideTable:
    table = frame_table(source)
    text = pl.concat(load().cast(pl.String) for load, _ in table.chunks(table.columns))
    text.columns = [column.name for column in table.columns]
    return SideTable("the table of cells", text, list(range(1, len(text) + 1)), ",")


def _loose(names: pl.Series) -> pl.Series:
    """Ids without what spreadsheets and typing change: case, leading zeros and a final .0."""
    return names.str.strip_chars().str.to_lowercase().str.replace(r"^0*(\d+)(\.0+)?$", "${1}")


def _rows_of(names: pl.Series, ids: pl.Series) -> Ints:
    """Where each of `names` is in `ids`, or -1. A loose spelling counts if it fits only one."""
    rows, loose = pl.int_range(len(ids), eager=True), _loose(ids)
    only = loose.is_unique()
    exact = names.replace_strict(ids, rows, default=None, return_dtype=pl.Int64)
    near = _loose(names).replace_strict(
        loose.filter(only), rows.filter(only), default=None, return_dtype=pl.Int64
    )
    return exact.fill_null(near).fill_null(-1).to_numpy()


def _loads(table: SideTable, column: str, panel: Panel, decimal: str | None) -> pl.Series:
    """A column of numbers, refused if it cannot be in the unit of the traffic."""
    text = table.text[column]
    numbers = table.numbers(column, decimal_mark(text) or decimal)
    for row in ((numbers < 0) | text.str.contains("%")).arg_true()[:1]:
        low, high = np.nanmin(panel.values), np.nanmax(panel.values)
        if low >= 0 if numbers[row] < 0 else not 1.5 < high < 105:
            raise CelltideError(
                f"{table.name}, line {table.lines[row]}: {column} is {text[row]!r}, and the "
                f"traffic runs from {low:g} to {high:g}; give it in the traffic's own unit"
            )
    return numbers


def _refuse_misspelt(table: SideTable, unused: list[str], absent: list[str]) -> None:
    """Passing over such a column would give advice without the limit that it holds."""
    for column in unused:
        for name in get_close_matches(plain(column), absent, 1, cutoff=0.75):
            raise CelltideError(
                f"{table.name}: is the column {column!r} meant as {name}? Rename it, or remove it"
            )


def _refuse_conflicts(table: SideTable, names: pl.Series, entries: pl.DataFrame) -> None:
    distinct = entries.with_row_index().filter(pl.col("row") >= 0)
    distinct = distinct.unique(entries.columns, keep="first", maintain_order=True)
    twice = distinct.filter(pl.col("row").is_duplicated()).sort("row", "index")["index"]
    if len(twice):
        raise CelltideError(
            f"{table.name}, lines {table.lines[twice[0]]} and {table.lines[twice[1]]}: "
            f"cell {names[twice[0]]!r} is there twice with different entries; keep one"
        )


def read_cells(
    source: Any, panel: Panel, encoding: str | None = None, decimal: str | None = None
) -> Cells:
    """The entries for `panel` in a file or a frame."""
    if isinstance(source, str | os.PathLike):
        known = [*IDS, *(name for names in COLUMNS.values() for name in names)]
        table = read_side_table(source, [*known, *panel.notes.columns.get("id", [])], encoding)
    else:
        table, decimal = _frame(source), "."
    own = panel.notes.columns.get("id", [])
    if not (key := table.find(IDS[0], *(own if len(own) == 1 else ()), *IDS[1:])):
        raise CelltideError(
            f"{table.name} has no column unique_id; its columns are {quoted(table.text.columns)}"
        )
    ids, names = panel.ids.cast(pl.String), table.ids(key)
    rows = _rows_of(names, ids)
    for row in names.is_null().arg_true():
        raise CelltideError(f"{table.name}, line {table.lines[row]}: {key} is empty")
    if not (rows >= 0).any():
        raise CelltideError(
            f"{table.name} names none of the traffic's cells: it has "
            f"{quoted(names.to_list(), 3) or 'no rows'}, and they are {quoted(ids.to_list(), 3)}"
        )
    found = {name: column for name, ways in COLUMNS.items() if (column := table.find(*ways))}
    unused = [column for column in table.text.columns if column not in (key, *found.values())]
    _refuse_misspelt(table, unused, [name for name in RULING if name not in found])
    entries, remarks = {"row": pl.Series(rows)}, []
    for name, column in found.items():
        if name == "covered_by":
            covers = table.ids(column)
            cover = _rows_of(covers, ids)
            named = (~covers.str.to_lowercase().is_in(list(MISSING))).fill_null(False).to_numpy()
            entries["cover"] = pl.Series(np.where(named & (cover < 0), UNKNOWN_COVER, cover))
        elif name in ("lon", "lat"):
            entries[name] = table.numbers(column, decimal_mark(table.text[column]) or decimal)
        else:
            entries[name] = _loads(table, column, panel, decimal)
    _refuse_conflicts(table, names, pl.DataFrame(entries))

    blank = Cells.blank(len(ids))
    arrays = {name: array.copy() for name, array in vars(blank).items() if name != "remarks"}
    for name in arrays.keys() & entries.keys():
        arrays[name][rows[rows >= 0]] = entries[name].to_numpy()[rows >= 0]
    if unused:
        remarks.append(f"Columns of {table.name} that are not used: {listed(unused)}")
    for what, who in (
        (f"in {table.name} but not in the traffic", names.filter(rows < 0)),
        (f"in the traffic but not in {table.name}", ids.filter(~np.isin(range(len(ids)), rows))),
        ("kept awake, as the covering cell has no traffic", ids.filter(arrays["cover"] < NO_COVER)),
    ):
        if len(who):
            remarks.append(f"{counted(len(who), 'cell')} {what}: {listed(who.to_list())}")
    return Cells(**arrays, remarks=tuple(remarks))
