"""A run of rows from any format, checked and packed into about twelve bytes a row."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from celltide.core.errors import CelltideError
from celltide.io import limits
from celltide.io.coding import Coded, encode
from celltide.io.formats.tables import Table
from celltide.io.options import ReadOptions
from celltide.io.parse.columns import Column, Roles
from celltide.io.parse.numerals import (
    NotANumberError,
    are_numbers,
    decimal_mark,
    is_open,
    parse_numbers,
)
from celltide.io.parse.times import look_like_times, parse_times
from celltide.io.writing import unguarded

_TOTALS = (
    r"(?i)^\W*((grand|sub) ?)?(tot(al[es]?)?|sum(me|mary)?|gesamt|average|avg|mean|m(in|ax)(imum)?"
    r"|count|rows?|records?|number of|end|all)\b"
)


@dataclass(frozen=True, eq=False)
class Origin:
    """What the batches of one file or sheet share."""

    name: str
    columns: dict[str, list[str]]
    unit: str = "line"
    separator: str | None = None
    fallback: str | None = None  # the decimal mark, if no number proves one
    measure: str | None = None  # the value column's name, which files must agree on
    ends: bool = False
    counter: int = 0  # which of the counters asked for; -1 is availability


@dataclass(frozen=True)
class Batch:
    """Row i is line `first + i`, or `first + rows[i]` once some were dropped.

    `values` has NaN for missing. It is empty while `undecided` text waits for its decimal mark.
    """

    origin: Origin
    cell: Coded
    time: Coded
    values: NDArray[np.floating]
    site: Coded | None = None
    first: int = 0
    rows: NDArray[np.integer] | None = None
    period: int | None = None  # microseconds, where the format states it
    mark: str | None = None
    undecided: pl.Series | None = None
    skipped: list[int] = field(default_factory=list)  # lines that are neither data nor blank

    def place(self, row: int) -> str:
        line = self.first + int(row if self.rows is None else self.rows[row])
        return f"{self.origin.name}, {self.origin.unit} {line}"

    def with_values(self, column: pl.Series, mark: str | None) -> "Batch":
        try:
            if column.dtype == pl.String:
                column = parse_numbers(column, mark or ".")
        except NotANumberError as error:
            name = self.origin.measure or self.cell.distinct[int(self.cell.codes[error.row])]
            raise CelltideError(f"{self.place(error.row)}: {error} (in {name!r})") from None
        values = (column if column.dtype == pl.Float32 else column.cast(pl.Float64)).to_numpy()
        if (endless := np.isinf(values)).any():
            raise CelltideError(f"{self.place(int(endless.argmax()))}: the value is infinite")
        return replace(self, values=values, undecided=None)


def origin_of(table: Table, roles: Roles, counter: int = 0) -> Origin:
    groups = {"id": roles.ids, "time": roles.times, "value": roles.values, "site": roles.sites}
    columns = {role: [c.name for c in group] for role, group in groups.items() if group}
    columns = {"id": ["(the header)" if roles.wide else "(the file's name)"]} | columns
    measure = None if roles.wide else roles.values[0].name
    fallback = table.fallback
    if table.hints:
        fallback = decimal_mark(pl.Series(table.hints))
    return Origin(
        table.name, columns, table.unit, table.separator, fallback, measure, roles.ends, counter
    )


def pack(
    chunk: pl.DataFrame, first: int, table: Table, roles: Roles, origin: Origin, o: ReadOptions
) -> Batch:
    """Check a chunk of `table` and drop the rows that are not data."""
    rows = _long(chunk, table, roles)
    time, skipped = encode(rows["time"]), []
    if not (timed := _timed(time.distinct, o)).all():
        rows = rows if "row" in rows.columns else rows.with_row_index("row")
        untimed = rows.filter(~timed[time.codes])
        skipped = _skip(untimed, first, origin, roles)
        rows = rows.filter(timed[time.codes])
        time = encode(rows["time"])
    cell = _names(rows["id"], table.typed and not roles.wide)
    limits.check(len(cell.distinct), limits.CELLS, "cells", table.name)
    site = _names(rows["site"].cast(pl.String), table.typed) if roles.sites else None
    kept = rows["row"].to_numpy() if "row" in rows.columns else None
    batch = Batch(origin, cell, time, np.empty(0), site, first, kept, skipped=skipped)
    values = rows["value"]
    if values.dtype != pl.String or o.decimal:
        return batch.with_values(values, o.decimal)
    mark = decimal_mark(values)
    if mark is None and is_open(values):
        return replace(batch, undecided=values)
    return replace(batch.with_values(values, mark), mark=mark)


def _long(chunk: pl.DataFrame, table: Table, roles: Roles) -> pl.DataFrame:
    """The chunk as id, time, value and perhaps site, with `row` if that is not the row's index."""

    def get(column: Column, allowed: bool = True) -> pl.Series:
        series = chunk[str(column.index)]
        kind = series.dtype
        if kind.is_nested() or kind in (pl.Object, pl.Binary) or not allowed:
            raise CelltideError(f"{table.name}: column {column.name!r} holds {kind}")
        return series

    def joined(columns: list[Column]) -> pl.Series:
        if len(columns) == 1:
            return get(columns[0])
        parts = [get(c).cast(pl.String).str.strip_chars().replace("", None) for c in columns]
        return pl.select(pl.concat_str(map(pl.lit, parts), separator="/")).to_series()

    def numbers(column: Column) -> pl.Series:
        series = get(column, not chunk[str(column.index)].dtype.is_temporal())
        return series.cast(pl.String) if series.dtype in (pl.Categorical, pl.Enum) else series

    time = _time(*map(get, roles.times))
    values = [numbers(column) for column in roles.values]
    if roles.wide:
        kinds = {series.dtype for series in values}
        if len(kinds) > 1:
            values = [v.cast(pl.String if pl.String in kinds else pl.Float64) for v in values]
        cell, row = np.divmod(np.arange(len(values) * len(chunk), dtype=np.uint32), len(chunk) or 1)
        ids = pl.Series([column.name for column in roles.values]).gather(cell)
        value = pl.concat(values, rechunk=True)
        return pl.DataFrame({"id": ids, "time": time.gather(row), "value": value, "row": row})
    ids = joined(roles.ids) if roles.ids else pl.repeat(table.label, len(chunk), eager=True)
    site = {"site": joined(roles.sites)} if roles.sites else {}
    return pl.DataFrame({"id": ids, "time": time, "value": values[0], **site})


def _time(date: pl.Series, clock: pl.Series | None = None) -> pl.Series:
    """One column of dates, datetimes or text."""
    if clock is None:
        return date if date.dtype in (pl.Datetime, pl.Date) else date.cast(pl.String)
    days, clocks = encode(date), encode(clock)
    day = days.distinct.cast(pl.String).str.strip_chars()
    day = day.str.replace(r"(?i)[ T](0?0:00(:00(\.0+)?)?|12:00(:00)? AM)$", "")
    if (serial := day.str.contains(r"^\d{5}(\.0)?$").fill_null(False)).any():
        day = parse_times(day.set(~serial, None)).dt.to_string("%F").fill_null(day)
    if clocks.distinct.dtype == pl.Duration:
        clocks = Coded(clocks.distinct.dt.total_nanoseconds().cast(pl.Time), clocks.codes)
    hour = clocks.distinct.cast(pl.String).str.strip_chars().str.replace("^1899-12-3[01] ", "")
    # A column of hours holds 7, and one of hours and minutes 715 or 15: only the first is clear.
    bare = hour.str.contains(r"^\d{1,2}(\.0)?$").fill_null(False)
    if hour.str.contains(r"^\d{3,4}$").any():
        hour = hour.str.zfill(4)
    else:
        hour = (hour.str.replace(r"\.0$", "") + ":00").zip_with(bare, hour)
    return day.gather(days.codes) + " " + hour.fill_null("?").gather(clocks.codes)


def _timed(times: pl.Series, options: ReadOptions) -> NDArray[np.bool_]:
    if times.dtype == pl.String:
        return look_like_times(times, options.time_format).to_numpy()
    return times.is_not_null().to_numpy()


def _skip(untimed: pl.DataFrame, first: int, origin: Origin, roles: Roles) -> list[int]:
    """Blank rows, repeated headers, totals and footers go. A cell's value without a time stops."""
    text = untimed.select("row", pl.col("id", "time", "value").cast(pl.String).str.strip_chars())
    text = text.fill_null("").with_columns(number=are_numbers(text["value"]))
    cell, time, value = pl.col("id"), pl.col("time"), pl.col("value")
    named = cell if roles.ids else pl.lit("")
    header = time.str.starts_with(roles.times[0].name or "\n")
    total = named.str.contains(_TOTALS + r"\D*$|\btotal$") | time.str.contains(_TOTALS)
    nameless = (cell == "") & (time == "")
    wanted = roles.values[0].name if origin.measure else None
    lost = text.filter(pl.col("number") & ~total & ~header & ~nameless)
    moved = text.filter(header & (value != (cell if wanted is None else pl.lit(wanted))))
    notes = text.filter(~header & (named + time + value != ""))["row"].unique().sort()
    where = f"{origin.name}, {origin.unit}"
    if len(lost):
        row = lost.sort("row").row(0, named=True)
        fault = f"{row['time'][:80]!r} is not a time" if row["time"] else "the time is missing"
        raise CelltideError(
            f"{where} {first + row['row']}: {fault} (in {roles.times[0].name!r}); "
            "see --time-col and --time-format"
        )
    if len(moved) and not any(column.aliases for column in roles.values):
        raise CelltideError(
            f"{where} {first + moved['row'][0]} starts a table with other columns; "
            "give each table its own file"
        )
    others = text.filter(~header & ~total & (named + time).str.contains(r"\d:\d\d.*[,;\t|]"))
    if others["row"].n_unique() > 2:
        raise CelltideError(f"{where} {first + others['row'][0]} is not split like the header")
    return (notes + first).to_list()


def _names(column: pl.Series, exact: bool) -> Coded:
    coded = encode(column.fill_nan(None) if column.dtype.is_float() else column)
    return coded if exact else Coded(clean_names(coded.distinct), coded.codes)


def clean_names(names: pl.Series) -> pl.Series:
    """Ids from a report, without padding or what kept them text in a spreadsheet."""
    names = names.str.normalize("NFC").str.strip_chars()
    return unguarded(names.str.replace(r'^="(.*)"$', "${1}").replace("", None))
