"""Telecom Italia's rows of activity, summed over countries and into hours.

A row holds one square's activity with one country in ten minutes, and there is no row, or an empty
field, where there was none. The published files have no header; copies that have one are tables.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import polars as pl

from celltide.core.arrays import Ints
from celltide.core.errors import CelltideError
from celltide.core.wording import quoted
from celltide.io.assemble.cadence import HOUR, MICROSECOND, MINUTE
from celltide.io.assemble.values import with_numbers
from celltide.io.formats.fields import count_lines
from celltide.io.formats.frames import frame_table
from celltide.io.options import ReadOptions, names_in
from celltide.io.parse.batches import Origin, pack
from celltide.io.parse.columns import find_roles
from celltide.io.parse.names import plain
from celltide.io.parse.table import Column, Roles, Table, TimeColumns
from celltide.io.parse.times import parse_times

SERIES = {"sms": ("smsin", "smsout"), "call": ("callin", "callout"), "internet": ("internet",)}
_FIELDS = ("smsin", "smsout", "callin", "callout", "internet")
_SUMMANDS = SERIES | {name: (name,) for name in _FIELDS}
_SCHEMA = {
    **dict.fromkeys(("square", "time", "country"), pl.Int64),
    **dict.fromkeys(_FIELDS, pl.Float64),
}
_ROW = re.compile(rb"\d{1,6}([\t,;])1\d{7}00000\1\d*(\1[\d.eE+-]*){1,5}\r?$")
_ZONE = "Europe/Rome"
_SLOT = 10 * MINUTE
_HELD_ROWS = 6_000_000  # more than any one day has
# A row's key packs its square, its slot of ten minutes since 1970 and its country, each below this.
_SQUARES, _SLOTS, _COUNTRIES = 1 << 20, 1 << 23, 1 << 20


class TelecomItalia:
    """The dialect of the daily files, as `celltide.io.formats.contents.Dialect` describes it."""

    def from_text(
        self, name: str, first: bytes, rest: Iterator[bytes], options: ReadOptions
    ) -> Iterator[Table] | None:
        separator = published_separator(first)
        if separator is None:
            return None
        series = _chosen_series(name, options)
        rows = _published_rows(name, chain([first], rest), separator, series)
        return _tables(name, rows, series, options)

    def from_table(self, table: Table, options: ReadOptions) -> Iterator[Table] | None:
        if not is_copy(table):
            return None
        series = _chosen_series(table.name, options)
        return _tables(table.name, _copied_rows(table, series, options), series, options)


def published_separator(block: bytes) -> str | None:
    """The separator, if `block` starts one of the published files."""
    start = block[:4096].lstrip(b"\r\n")
    if not start[:1].isdigit():
        return None
    lines = start.split(b"\n")[:3]
    row = _ROW.match(lines[0])
    return row[1].decode() if row and any(line.count(row[1]) == 7 for line in lines) else None


def is_copy(table: Table) -> bool:
    """Whether `table` is one of the files with a header added."""
    return len(table.columns) >= 8 and len(_fields(table)) == 6


def _fields(table: Table) -> dict[str, Column]:
    names = {re.sub("(traffic)?(activity)?$|code$", "", plain(c.name)): c for c in table.columns}
    return {name: names[name] for name in ("country", *_FIELDS) if name in names}


def _chosen_series(name: str, options: ReadOptions) -> dict[str, str]:
    """The series that each name in `value_col` stands for."""
    typed = [part for text in names_in(options.value_col) for part in text.split(",")]
    if not typed or any(plain(each) not in _SUMMANDS for each in typed):
        raise CelltideError(
            f"{name} is a Telecom Italia file, and the value could be {quoted(list(_SUMMANDS))}; "
            "choose with `value_col`"
        )
    if options.site_col or options.wide:
        raise CelltideError(f"{name} is a Telecom Italia file: `site_col` and `wide` do not apply")
    return {each: plain(each) for each in typed}


def _tables(
    name: str, keyed: Iterator[pl.DataFrame], series: dict[str, str], options: ReadOptions
) -> Iterator[Table]:
    """The sums over countries, and over hours unless `freq` is shorter."""
    period = math.gcd(options.period // MICROSECOND, HOUR) if options.period else HOUR
    if period % _SLOT:
        raise CelltideError(f"{name}: the data's period is 10min, and `freq` is not a multiple")
    for number, rows in enumerate(_whole_days(keyed)):
        if rows.is_empty():
            continue
        table = frame_table(_summed(rows, name, period // _SLOT, options), f"{name}, summed")
        square, time, *sums = table.columns
        by_name = {column.name: column for column in sums}
        counters = {typed: by_name[each] for typed, each in series.items()}
        roles = Roles([square], TimeColumns([time]), counters)
        yield replace(table, roles=roles, period=period * MICROSECOND, files=int(number == 0))


def _whole_days(keyed: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """All rows at once, or, where many days are joined in one file, a few days at a time."""
    held: list[pl.DataFrame] = []
    for part in keyed:
        held.append(part)
        if sum(map(len, held)) > _HELD_ROWS and len(held) % 8 == 0:
            rows = pl.concat(held)
            # The files are of winter, when a day starts an hour before UTC's.
            day = (rows["key"] // _COUNTRIES % _SLOTS * _SLOT + HOUR) // (24 * HOUR)
            held = [rows.filter(day == day[-1])]
            yield rows.filter(day != day[-1])
    yield pl.concat(held)


def _keyed(rows: pl.LazyFrame, series: dict[str, str]) -> pl.DataFrame:
    """Each row's key, null if it has none, and its part of each series."""
    square = pl.col("square")
    slot = pl.col("time") // (_SLOT // 1000)
    country = pl.col("country").fill_null(_COUNTRIES - 1)
    is_valid = (
        square.is_between(0, _SQUARES - 1)
        & slot.is_between(0, _SLOTS - 1)
        & country.is_between(0, _COUNTRIES - 1)
    )
    key = (square * _SLOTS + slot) * _COUNTRIES + country
    sums = {name: pl.sum_horizontal(_SUMMANDS[name]) for name in series.values()}
    is_blank = square.is_null() & pl.col("time").is_null()
    return rows.filter(~is_blank).select(key=pl.when(is_valid).then(key), **sums).collect()


def _published_rows(
    name: str, blocks: Iterator[bytes], separator: str, series: dict[str, str]
) -> Iterator[pl.DataFrame]:
    header = separator.join(_SCHEMA).encode() + b"\n"
    line = 1
    for block in blocks:
        try:
            rows = _keyed(pl.scan_csv(header + block, separator=separator, schema=_SCHEMA), series)
        except pl.exceptions.PolarsError:
            rows = None
        if rows is None or rows["key"].null_count() or not np.isfinite(rows.sum().row(0)).all():
            lines = enumerate(block.split(b"\n"), line)
            bad = ((number, text) for number, text in lines if text.strip() and not _is_row(text))
            line, text = next(bad, (line, block))
            shown = text[:80].decode(errors="replace").strip()
            raise CelltideError(f"{name}, line {line}: {shown!r} is not a row of activity")
        yield rows
        line += count_lines(block)


def _is_row(text: bytes) -> bool:
    row = _ROW.match(text)
    try:
        return bool(row and [float(field or 0) for field in text.strip().split(row[1])])
    except ValueError:
        return False


def _copied_rows(
    table: Table, series: dict[str, str], options: ReadOptions
) -> Iterator[pl.DataFrame]:
    """A copy with a header may be saved in any way, so each field is read as any value is."""
    fields = _fields(table)
    others = [column for column in table.columns if column not in fields.values()]
    simplified = replace(table, columns=[*others, fields["internet"]])
    roles = find_roles(simplified, replace(options, value_col=None))
    if len(roles.ids) != 1:
        raise CelltideError(f"{table.name}: name the column of squares with `id_col`")
    wanted = ["country", *(field for name in series.values() for field in _SUMMANDS[name])]
    origin = Origin.of(table, replace(roles, counters={name: fields[name] for name in wanted}))
    for chunk in table.chunks(origin.roles.used):
        [batch] = with_numbers([pack(chunk, table, origin, options)])
        columns = {
            name: pl.Series(reading.values, nan_to_null=True).cast(_SCHEMA[name])
            for name, reading in batch.readings.items()
        }
        squares = batch.cell.distinct.cast(pl.String).cast(pl.Float64, strict=False)
        times = parse_times(batch.time.distinct, options.time_format, _ZONE)
        if times.dtype == pl.Datetime("us"):
            times = times.dt.replace_time_zone(_ZONE, ambiguous="earliest", non_existent="null")
        columns["square"] = squares.cast(pl.Int64, strict=False).gather(batch.cell.codes)
        columns["time"] = times.dt.epoch("ms").gather(batch.time.codes)
        rows = _keyed(pl.LazyFrame(columns), series)
        keyless = rows["key"].is_null().arg_true()
        if len(keyless):
            raise CelltideError(f"{batch.place(keyless[0])} lacks a square's number or a time")
        yield rows


def _summed(
    rows: pl.DataFrame, name: str, slots_in_period: int, options: ReadOptions
) -> pl.DataFrame:
    """The columns square, interval and each series. Rows that were sent twice count once."""
    if not rows["key"].is_sorted():
        rows = rows.sort("key")
    keys = rows["key"].to_numpy()
    repeats = np.flatnonzero(keys[1:] == keys[:-1]) + 1
    square_slots = keys // _COUNTRIES
    slot_starts = _run_starts(square_slots)
    square, slot = np.divmod(square_slots[slot_starts], _SLOTS)
    slot = slot // slots_in_period * slots_in_period
    period_starts = _run_starts(square * _SLOTS + slot)
    sums = {
        "square": pl.Series(square[period_starts]).cast(pl.String),
        "interval": pl.Series(slot[period_starts] * _SLOT).cast(pl.Datetime("us", _ZONE)),
    }
    for series in rows.columns[1:]:
        values = rows[series].to_numpy().copy()
        differing = repeats[values[repeats] != values[repeats - 1]]
        if len(differing):
            which_square, which_slot = divmod(int(square_slots[differing[0]]), _SLOTS)
            raise CelltideError(
                f"{name}: square {which_square} has different rows for one country at time "
                f"{which_slot * _SLOT // 1000}"
            )
        values[repeats] = 0
        join = np.maximum if options.aggregate == "max" else np.add
        values = join.reduceat(np.add.reduceat(values, slot_starts), period_starts)
        sums[series] = pl.Series(
            values / slots_in_period if options.aggregate == "mean" else values
        )
    return pl.DataFrame(sums)


def _run_starts(numbers: Ints) -> Ints:
    return np.flatnonzero(np.append(True, numbers[1:] != numbers[:-1]))
