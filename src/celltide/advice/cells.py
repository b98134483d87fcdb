"""The table of cells: thresholds, covering cells, sites, power and places."""

from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np
import polars as pl

from celltide.advice.rules import FIRST_COUNTER
from celltide.core.arrays import Floats, Ints
from celltide.core.errors import CelltideError
from celltide.core.panel import Panel
from celltide.core.wording import counted, listed, quoted
from celltide.io.cell_table import id_column, places_of, read_cell_table
from celltide.io.parse.names import matching, plain
from celltide.io.parse.numerals import MISSING, decimal_mark
from celltide.io.side_tables import SideTable

NO_COVER = -1
UNKNOWN_COVER = -2  # named, but not in the traffic

THRESHOLDS = {"capacity": ("capacity",), "sleep_below": ("sleep_below", "sleep_threshold")}
TEXTS = {"covered_by": ("covered_by", "covering_cell"), "site": ("site", "site_id", "site_name")}
NUMBERS = {
    "bandwidth": ("bandwidth", "bandwidth_mhz"),
    "power_w": ("power_w",),
    "sleep_w": ("sleep_w",),
    "lon": ("lon", "longitude", "lng"),
    "lat": ("lat", "latitude"),
}
# Advice without one of these would be less safe, so a misspelt heading is not passed over.
RULING = ("capacity", "sleep_below", "covered_by")


@dataclass(frozen=True, eq=False)
class Cells:
    """What the user said about each cell of a panel, in its order. NaN or null where nothing.

    `capacity` and `sleep_below` have an array for each counter. `cover` is the row of the cell
    that `covered_by` names, `NO_COVER` or `UNKNOWN_COVER`.
    """

    capacity: dict[str, Floats]
    sleep_below: dict[str, Floats]
    cover: Ints
    covered_by: pl.Series
    site: pl.Series
    bandwidth: Floats
    power_w: Floats
    sleep_w: Floats
    lon: Floats
    lat: Floats
    remarks: tuple[str, ...] = ()

    @classmethod
    def blank(cls, panel: Panel) -> "Cells":
        """For a panel that came without a table."""
        return _cells_of(panel, {}, ())

    def descriptions(self) -> pl.DataFrame:
        """The columns other than thresholds that have entries, as `read_cells` takes them."""
        columns = {name: getattr(self, name) for name in (*TEXTS, *NUMBERS)}
        table = pl.DataFrame(columns, nan_to_null=True)
        return pl.DataFrame([column for column in table if column.is_not_null().any()])


# The name of an entry, and for a threshold also its counter.
Entry = str | tuple[str, str]


def read_cells(
    source: Any, panel: Panel, encoding: str | None = None, decimal: str | None = None
) -> Cells:
    """The entries for the cells of `panel` in `source`, which is a file or a frame."""
    headings = [name for names in (THRESHOLDS | TEXTS | NUMBERS).values() for name in names]
    table, rows = read_cell_table(source, panel, headings, encoding)
    key = id_column(table, panel)
    ids, names = panel.ids.cast(pl.String), table.ids(key)

    columns = _find_columns(table, panel)
    counter_column = table.find("counter")
    used = {key, counter_column, *columns.values()}
    unused = [column for column in table.text.columns if column not in used]
    _refuse_misspelt(table, unused, columns)

    entries = _entries(table, columns, decimal)
    if counter_column:
        entries = _by_counter(entries, table, counter_column, panel)
    by_cell = {}
    for entry, values in entries.items():
        if isinstance(entry, tuple):
            heading = columns.get(entry) or columns[entry[0], panel.names[0]]
            _check_unit(table, heading, values, panel.counters[panel.names.index(entry[1])].values)
        # A cell that has a row for each counter need not repeat its other entries in all of them.
        given = values.is_not_null().to_numpy() if counter_column else np.ones(len(rows), bool)
        lines = np.flatnonzero(given & (rows >= 0))
        meant = _respelled(values, ids) if entry == "covered_by" else values
        _refuse_conflicts(table, names, lines, rows, meant)
        by_cell[entry] = values.clear(len(ids)).scatter(rows[lines], values.gather(lines))

    remarks = [f"Columns of {table.name} that are not used: {listed(unused)}"] if unused else []
    unlisted = ~np.isin(np.arange(len(ids)), rows)
    remarks += remark_on(names.filter(rows < 0), f"in {table.name} but not in the traffic")
    remarks += remark_on(ids.filter(unlisted), f"in the traffic but not in {table.name}")
    return _cells_of(panel, by_cell, tuple(remarks))


def remark_on(ids: pl.Series, what: str) -> list[str]:
    """A sentence that says `what` of the cells `ids`, or none if there are none."""
    return [f"{counted(len(ids), 'cell')} {what}: {listed(ids.to_list())}"] if len(ids) else []


def counter_named(typed: str, panel: Panel, where: str) -> str:
    """The counter of `panel` that a threshold in `where` is for."""
    if typed == FIRST_COUNTER:
        return panel.names[0]
    found = matching(typed, [[name] for name in panel.names])
    if len(found) != 1:
        raise CelltideError(
            f"{where} names the counter {typed!r}, and the traffic has {quoted(panel.names)}; "
            "read it too with `value_col`, or correct the name"
        )
    return panel.names[found[0]]


def _respelled(names: pl.Series, ids: pl.Series) -> pl.Series:
    """`names` as `ids` spells them, where it has them."""
    rows = pl.Series(places_of(names, ids))
    return ids.gather(rows.set(rows < 0, None)).fill_null(names)


def _cells_of(panel: Panel, entries: dict[Entry, pl.Series], remarks: tuple[str, ...]) -> Cells:
    def column(entry: Entry, kind: type[pl.DataType]) -> pl.Series:
        return entries.get(entry, pl.Series(dtype=kind).clear(len(panel.ids))).cast(kind)

    def numbers(entry: Entry) -> Floats:
        return column(entry, pl.Float64).to_numpy()

    covered_by = column("covered_by", pl.String)
    cover = np.full(len(panel.ids), NO_COVER)
    named = covered_by.is_not_null().to_numpy()
    if named.any():
        rows = places_of(covered_by.filter(named), panel.ids.cast(pl.String))
        cover[named] = np.where(rows < 0, UNKNOWN_COVER, rows)
    coverless = panel.ids.filter(cover == UNKNOWN_COVER)
    return Cells(
        capacity={name: numbers(("capacity", name)) for name in panel.names},
        sleep_below={name: numbers(("sleep_below", name)) for name in panel.names},
        cover=cover,
        covered_by=covered_by,
        site=column("site", pl.String),
        **{name: numbers(name) for name in NUMBERS},
        remarks=(*remarks, *remark_on(coverless, "kept awake, as the cover has no traffic")),
    )


def _find_columns(table: SideTable, panel: Panel) -> dict[Entry, str]:
    """The heading of each entry that the table has. `sleep_below_users` is for the counter users,
    and plain `sleep_below` for the first counter."""
    found: dict[Entry, str | None] = {
        name: table.find(*headings) for name, headings in (TEXTS | NUMBERS).items()
    }
    for name, headings in THRESHOLDS.items():
        for counter in panel.names:
            found[name, counter] = table.find(*(f"{each}_{counter}" for each in headings))
        first = (name, panel.names[0])
        found[first] = found[first] or table.find(*headings)
    return {entry: heading for entry, heading in found.items() if heading}


def _refuse_misspelt(table: SideTable, unused: list[str], columns: dict[Entry, str]) -> None:
    present = {entry if isinstance(entry, str) else entry[0] for entry in columns}
    absent = [name for name in RULING if name not in present]
    for column in unused:
        meant = get_close_matches(plain(column), absent, 1, cutoff=0.75)
        if meant:
            raise CelltideError(
                f"{table.name}: is the column {column!r} meant as {meant[0]}? "
                "Rename it, or remove it"
            )
        if plain(column).startswith(plain("sleep_below")):
            raise CelltideError(
                f"{table.name}: the column {column!r} is for none of the traffic's counters; "
                "read that counter too with `value_col`, or remove the column"
            )


def _entries(
    table: SideTable, columns: dict[Entry, str], decimal: str | None
) -> dict[Entry, pl.Series]:
    """Each entry, parsed, with a value for each row of the table."""
    entries: dict[Entry, pl.Series] = {}
    for entry, heading in columns.items():
        if entry in TEXTS:
            names = table.ids(heading)
            missing = names.str.to_lowercase().is_in(list(MISSING)).fill_null(False)
            entries[entry] = names.set(missing, None)
        else:
            entries[entry] = table.numbers(heading, decimal_mark(table.text[heading]) or decimal)
    _check_physical(table, entries)
    return entries


def _by_counter(
    entries: dict[Entry, pl.Series], table: SideTable, counter_column: str, panel: Panel
) -> dict[Entry, pl.Series]:
    """With a column `counter`, each row's thresholds are for the counter that it names."""
    typed = table.text[counter_column].fill_null(FIRST_COUNTER)
    names = {each: counter_named(each, panel, table.name) for each in typed.unique()}
    counters = typed.replace(names)
    spread = dict(entries)
    for name, headings in THRESHOLDS.items():
        if not table.find(*headings):
            continue
        loads = entries[name, panel.names[0]]
        for counter in panel.names:
            spread[name, counter] = loads.zip_with(counters == counter, loads.clear(len(loads)))
    return spread


def _check_unit(table: SideTable, heading: str, loads: pl.Series, traffic: Floats) -> None:
    """Refuse a threshold that cannot be in the unit of the traffic."""
    negative = (loads < 0).fill_null(False)
    percentage = table.text[heading].str.contains("%").fill_null(False) & loads.is_not_null()
    if not (negative | percentage).any():
        return
    low, high = np.nanmin(traffic), np.nanmax(traffic)
    in_percent = 1.5 < high < 105
    wrong = (negative & bool(low >= 0)) | (percentage & (not in_percent))
    if wrong.any():
        row = wrong.arg_true()[0]
        raise CelltideError(
            f"{table.place(row)}: {heading} is {table.text[heading][row]!r}, and the traffic "
            f"runs from {low:g} to {high:g}; give it in the traffic's own unit"
        )


def _check_physical(table: SideTable, entries: dict[Entry, pl.Series]) -> None:
    blank = pl.Series(dtype=pl.Float64).clear(len(table.text))
    bandwidth, awake, asleep = (entries.get(n, blank) for n in ("bandwidth", "power_w", "sleep_w"))
    faults = {
        "bandwidth must be above 0": bandwidth <= 0,
        "power_w must be above 0": awake <= 0,
        "sleep_w cannot be negative": asleep < 0,
        "sleep_w is above power_w; are they swapped?": asleep > awake,
    }
    for fault, rows in faults.items():
        if rows.any():
            raise CelltideError(f"{table.place(rows.arg_true()[0])}: {fault}")


def _refuse_conflicts(
    table: SideTable, names: pl.Series, lines: Ints, rows: Ints, values: pl.Series
) -> None:
    """Among `lines` of the table, no cell may have two different `values`."""
    given = pl.DataFrame({"line": lines, "cell": rows[lines], "value": values.gather(lines)})
    distinct = given.unique(["cell", "value"], keep="first", maintain_order=True)
    twice = distinct.filter(pl.col("cell").is_duplicated()).sort("cell", "line")["line"]
    if len(twice):
        raise CelltideError(
            f"{table.name}, lines {table.lines[twice[0]]} and {table.lines[twice[1]]}: "
            f"cell {names[twice[0]]!r} is there twice with different entries; keep one"
        )
