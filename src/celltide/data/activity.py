"""Telecom Italia's rows of activity, summed over countries and into hours.

A row holds one square's activity with one country in ten minutes, and there is no row, or an empty
field, where there was none. The published files have no header; copies that have one are tables.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from celltide.core.errors import CelltideError
from celltide.core.wording import quoted
from celltide.io.assemble.assembly import wanted_period
from celltide.io.assemble.cadence import HOUR, MINUTE
from celltide.io.assemble.timeline import MICROSECOND
from celltide.io.batches import Batch, Origin, origin_of, pack
from celltide.io.coding import Coded, encode
from celltide.io.formats.delimited import count_lines
from celltide.io.formats.tables import Table
from celltide.io.options import ReadOptions, names_in
from celltide.io.parse.columns import Column, Roles, find_roles
from celltide.io.parse.names import plain
from celltide.io.parse.numerals import assumed_mark
from celltide.io.parse.times import parse_times

SERIES = {"sms": ("smsin", "smsout"), "call": ("callin", "callout"), "internet": ("internet",)}
_FIELDS = ("smsin", "smsout", "callin", "callout", "internet")
_SCHEMA = dict.fromkeys(("square", "time", "country"), pl.Int64) | dict.fromkeys(
    _FIELDS, pl.Float64
)
_ZONE = "Europe/Rome"
_STEP = 10 * MINUTE
_DAY_SHIFT = HOUR // _STEP  # the files are of winter, when a day starts an hour before UTC's
_HELD_ROWS = 6_000_000  # more than any one day has
# A row's key packs its square, its ten minutes since 1970 and its country, in this many bits.
_SQUARE_BITS, _SLOT_BITS, _COUNTRY_BITS = 20, 23, 20
_ROW = re.compile(rb"\d{1,6}([\t,;])1\d{7}00000\1\d*(\1[\d.eE+-]*){1,5}\r?$")


@dataclass(frozen=True)
class DailyFile:
    """A file as published."""

    name: str
    separator: str
    blocks: Iterator[bytes]


def separator_of(block: bytes) -> str | None:
    """The separator, if `block` starts one of the published files."""
    lines = block[:4096].strip(b"\r\n").split(b"\n")[:3]
    row = _ROW.match(lines[0])
    return row[1].decode() if row and any(line.count(row[1]) == 7 for line in lines) else None


def _fields(table: Table) -> dict[str, Column]:
    names = {re.sub("(traffic)?(activity)?$|code$", "", plain(c.name)): c for c in table.columns}
    return {name: names[name] for name in ("country", *_FIELDS) if name in names}


def is_activity(content: object) -> bool:
    if isinstance(content, Table):
        return len(content.columns) >= 8 and len(_fields(content)) == 6
    return isinstance(content, DailyFile)


def chosen_series(options: ReadOptions, name: str) -> str:
    choices = [*SERIES, *_FIELDS[:4]]
    if (chosen := plain(",".join(names_in(options.value_col)))) not in choices:
        raise CelltideError(
            f"{name} is a Telecom Italia file, and the value could be {quoted(choices)}; "
            "choose with --value-col"
        )
    if options.site_col or options.wide:
        raise CelltideError(f"{name} is a Telecom Italia file: --site-col and --wide do not apply")
    return chosen


def activity_batches(
    content: DailyFile | Table, series: list[str], options: ReadOptions
) -> Iterator[list[Batch]]:
    """A batch for each of `series`, summed over countries, and over hours unless --freq says."""
    name, freq = content.name, wanted_period(options)
    period = HOUR if freq is None else int(np.gcd(freq // MICROSECOND, HOUR))
    if period % _STEP:
        raise CelltideError(f"{name}: the data's period is 10min, and --freq is not a multiple")
    if isinstance(content, Table):
        parts = _table_rows(content, series, options)
    else:
        parts = _published_rows(content, series)
    held: list[pl.DataFrame] = []
    for part in parts:
        held.append(part)
        if sum(map(len, held)) > _HELD_ROWS and len(held) % 8 == 0:  # days joined in one file
            rows = pl.concat(held)
            slot = rows["key"] // (1 << _COUNTRY_BITS) % (1 << _SLOT_BITS)
            day = (slot + _DAY_SHIFT) // 144
            held = [rows.filter(day == day[-1])]
            yield _summed(rows.filter(day != day[-1]), name, period, options)
    yield _summed(pl.concat(held), name, period, options)


def _keyed(table: pl.LazyFrame, series: list[str]) -> pl.DataFrame:
    """Each row's key, null if it has none, and its part of each series."""
    slot = pl.col("time") // (_STEP // 1000)
    country = pl.col("country").fill_null((1 << _COUNTRY_BITS) - 1)
    valid = (
        pl.col("square").is_between(0, (1 << _SQUARE_BITS) - 1)
        & slot.is_between(0, (1 << _SLOT_BITS) - 1)
        & country.is_between(0, (1 << _COUNTRY_BITS) - 1)
    )
    key = (pl.col("square") * (1 << _SLOT_BITS) + slot) * (1 << _COUNTRY_BITS) + country
    sums = {s: pl.sum_horizontal(SERIES.get(s, (s,))) for s in series}
    blank = pl.col("square").is_null() & pl.col("time").is_null()
    return table.filter(~blank).select(key=pl.when(valid).then(key), **sums).collect()


def _published_rows(file: DailyFile, series: list[str]) -> Iterator[pl.DataFrame]:
    header, line = file.separator.join(_SCHEMA).encode() + b"\n", 1
    for block in file.blocks:
        try:
            table = pl.scan_csv(header + block, separator=file.separator, schema=_SCHEMA)
            rows = _keyed(table, series)
        except pl.exceptions.PolarsError:
            rows = None
        if rows is None or rows["key"].null_count() or not np.isfinite(rows.sum().row(0)).all():
            lines = enumerate(block.split(b"\n"), line)
            bad = ((n, text) for n, text in lines if text.strip() and not _is_row(text))
            line, text = next(bad, (line, block))
            shown = text[:80].decode(errors="replace").strip()
            raise CelltideError(f"{file.name}, line {line}: {shown!r} is not a row of activity")
        yield rows
        line += count_lines(block)


def _table_rows(table: Table, series: list[str], o: ReadOptions) -> Iterator[pl.DataFrame]:
    """A copy with a header may be saved in any way, so each field is read as any value is."""
    fields = _fields(table)
    others = [c for c in table.columns if c not in fields.values()]
    roles = find_roles([*others, fields["internet"]], replace(o, value_col=None), table.name)
    if len(roles.ids) != 1:
        raise CelltideError(f"{table.name}: name the column of squares with --id-col")
    wanted = ["country", *(field for s in series for field in SERIES.get(s, (s,)))]
    used = replace(roles, values=[fields[name] for name in wanted]).used
    for load, first in table.chunks(used):
        chunk, columns = load(), {}
        for name in wanted:
            one: Roles = replace(roles, values=[fields[name]])
            batch = pack(chunk, first, table, one, origin_of(table, one), o)
            if (text := batch.undecided) is not None:
                batch = batch.with_values(text, assumed_mark(text, table.separator, table.name))
            columns[name] = pl.Series(batch.values, nan_to_null=True).cast(_SCHEMA[name])
        squares = batch.cell.distinct.cast(pl.String).cast(pl.Float64, strict=False)
        times = parse_times(batch.time.distinct, o.time_format, _ZONE)
        if times.dtype == pl.Datetime("us"):
            times = times.dt.replace_time_zone(_ZONE, ambiguous="earliest", non_existent="null")
        columns["square"] = squares.cast(pl.Int64, strict=False).gather(batch.cell.codes)
        columns["time"] = times.dt.epoch("ms").gather(batch.time.codes)
        rows = _keyed(pl.LazyFrame(columns), series)
        for row in rows["key"].is_null().arg_true():
            raise CelltideError(f"{batch.place(row)} lacks a square's number or a time")
        yield rows


def _is_row(text: bytes) -> bool:
    row = _ROW.match(text)
    try:
        return bool(row and [float(field or 0) for field in text.strip().split(row[1])])
    except ValueError:
        return False


def _summed(rows: pl.DataFrame, name: str, period: int, options: ReadOptions) -> list[Batch]:
    keys = rows["key"].to_numpy()
    order = None if (keys[1:] >= keys[:-1]).all() else np.argsort(keys, kind="stable")
    keys = keys if order is None else keys[order]
    repeats = np.flatnonzero(keys[1:] == keys[:-1]) + 1
    slots = keys >> _COUNTRY_BITS
    ten_minutes = np.flatnonzero(np.diff(slots, prepend=-1))
    square, slot = np.divmod(slots[ten_minutes], 1 << _SLOT_BITS)
    slot -= slot % (period // _STEP)
    starts = np.flatnonzero(np.diff(square, prepend=-1) | np.diff(slot, prepend=-1))
    cell, time = encode(pl.Series(square[starts])), encode(pl.Series(slot[starts] * _STEP))
    cell = Coded(cell.distinct.cast(pl.String), cell.codes)
    time = Coded(time.distinct.cast(pl.Datetime("us", _ZONE)), time.codes)
    batches = []
    for series in rows.columns[1:]:
        values = rows[series].to_numpy()
        values = values.copy() if order is None else values[order]
        if (differing := repeats[values[repeats] != values[repeats - 1]]).size:
            at = int(keys[differing[0]] >> _COUNTRY_BITS)
            raise CelltideError(
                f"{name}: square {at >> _SLOT_BITS} has different rows for one country at time "
                f"{at % (1 << _SLOT_BITS) * _STEP // 1000}"
            )
        values[repeats] = 0
        values = np.add.reduceat(values, ten_minutes) if len(values) else values
        join = np.maximum if options.aggregate == "max" else np.add
        values = join.reduceat(values, starts) if len(values) else values
        values /= period // _STEP if options.aggregate == "mean" else 1
        columns = {"id": ["square"], "time": ["interval"], "value": [series]}
        origin = Origin(name, columns, "sum", measure=series)
        batches.append(Batch(origin, cell, time, values, first=1, period=period))
    return batches
