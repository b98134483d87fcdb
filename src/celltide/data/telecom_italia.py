"""Telecom Italia's daily files for Milan and Trentino, and their grid.

Barlacchi et al., Scientific Data 2:150055 (2015). A row holds one square's activity with one
country in ten minutes, and there is no row, or an empty field, where there was none.
"""

import json
import os
import re
import zipfile
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np
import polars as pl

from celltide.data.assembly import assemble, wanted_period
from celltide.data.batches import Batch, Origin
from celltide.data.cadence import HOUR, MINUTE
from celltide.data.coding import Coded, encode
from celltide.data.columns import plain
from celltide.data.delimited import count_lines
from celltide.data.options import ReadOptions
from celltide.data.panel import Panel
from celltide.data.sources import sources
from celltide.data.text import blocks
from celltide.data.timeline import MICROSECOND
from celltide.data.wording import quoted
from celltide.errors import CelltideError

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
_HEADER = re.compile(
    rb"(?i)[^\n]*([\t,;])\W*country[^\n]*sms\W?_?in[^\n]*call[^\n]*internet[^\n]*\n"
)

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def separator_of(block: bytes) -> str | None:
    """The separator, if `block` starts one of these files."""
    top = block[:4096]
    header = _HEADER.match(top)
    lines = top[header.end() if header else 0 :].strip(b"\r\n").split(b"\n")[:3]
    row = _ROW.match(lines[0])
    whole = row and (header or any(line.count(row[1]) == 7 for line in lines))
    return row[1].decode() if row and whole else None


def chosen_series(options: ReadOptions, name: str) -> str:
    choices = [*SERIES, *_FIELDS[:4]]
    if (chosen := plain(options.value_col or "")) not in choices:
        raise CelltideError(
            f"{name} is a Telecom Italia file, and the value could be {quoted(choices)}; "
            "choose with --value-col"
        )
    if options.site_col or options.wide:
        raise CelltideError(f"{name} is a Telecom Italia file: --site-col and --wide do not apply")
    return chosen


def activity_batches(
    name: str, first: bytes, rest: Iterator[bytes], series: list[str], options: ReadOptions
) -> Iterator[list[Batch]]:
    """A batch for each of `series`, summed over countries, and over hours unless --freq says."""
    freq = wanted_period(options)
    period = HOUR if freq is None else int(np.gcd(freq // MICROSECOND, HOUR))
    if period % _STEP:
        raise CelltideError(f"{name}: the data's period is 10min, and --freq is not a multiple")
    separator = str(separator_of(first))
    header = _HEADER.match(first[:4096])
    held: list[pl.DataFrame] = []
    line = 2 if header else 1
    for block in chain([first[header.end() if header else 0 :]], rest):
        held.append(_parse(block, separator, series, name, line))
        line += count_lines(block)
        if sum(map(len, held)) > _HELD_ROWS and len(held) % 8 == 0:  # days joined in one file
            rows = pl.concat(held)
            day = (_slot(rows["key"]) + _DAY_SHIFT) // 144
            held = [rows.filter(day == day[-1])]
            yield _summed(rows.filter(day != day[-1]), name, period, options)
    yield _summed(pl.concat(held), name, period, options)


def _slot(keys: pl.Series) -> pl.Series:
    return keys // (1 << _COUNTRY_BITS) % (1 << _SLOT_BITS)


def _parse(block: bytes, separator: str, series: list[str], name: str, line: int) -> pl.DataFrame:
    header = separator.join(_SCHEMA).encode() + b"\n"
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
    try:
        table = pl.scan_csv(header + block, separator=separator, schema=_SCHEMA)
        rows = table.filter(~blank).select(key=pl.when(valid).then(key), **sums).collect()
    except pl.exceptions.PolarsError:
        rows = None
    if rows is None or rows["key"].null_count() or not np.isfinite(rows.sum().row(0)[1:]).all():
        for number, text in enumerate(block.split(b"\n"), line):
            if text.strip() and not _is_row(text):
                line, block = number, text
                break
        shown = block[:80].decode(errors="replace").strip()
        raise CelltideError(f"{name}, line {line}: {shown!r} is not a row of Telecom Italia's")
    return rows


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


def read_activity(paths: Paths, freq: str | None = None) -> dict[str, Panel]:
    """The `sms`, `call` and `internet` panels of daily files, in one pass; hourly by default."""
    options = ReadOptions(freq=freq)
    found: dict[str, list[Batch]] = {series: [] for series in SERIES}
    for source in sources([paths] if isinstance(paths, str | os.PathLike) else paths):
        rest = blocks(source, None)
        if not separator_of(first := next(rest, b"")):
            raise CelltideError(f"{source.name} is not one of Telecom Italia's daily files")
        for batches in activity_batches(source.name, first, rest, list(SERIES), options):
            for series, batch in zip(SERIES, batches, strict=True):
                found[series].append(batch)
    if not found["sms"]:
        raise CelltideError("no files to read")
    return {series: assemble(found.pop(series), options, []) for series in SERIES}


def is_activity_file(path: str | os.PathLike[str]) -> bool:
    """Whether `path`, or the first file in it, is one of the daily files."""
    return any(separator_of(source.head) for source in islice(sources([path]), 1))


def read_squares(path: str | os.PathLike[str]) -> pl.DataFrame:
    """`unique_id`, `lon` and `lat` of each square's centre, from the grid's GeoJSON."""
    rows = []
    try:
        if zipfile.is_zipfile(path):
            raise ValueError("unpack it first")
        for source in sources([path]):
            for feature in json.load(source.stream)["features"]:
                properties = {plain(k): v for k, v in feature["properties"].items()}
                corners = np.asarray(feature["geometry"]["coordinates"], float)
                corners = corners.reshape(-1, corners.shape[-1])[:, :2]
                lon, lat = (corners.min(axis=0) + corners.max(axis=0)) / 2
                if abs(lon) > 180 or abs(lat) > 90:
                    raise ValueError("the corners are not longitudes and latitudes")
                rows.append((str(int(properties["cellid"])), lon, lat))
    except CelltideError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise CelltideError(
            f"{path} is not a GeoJSON grid of polygons that each have a cellId: {error}"
        ) from error
    schema = {"unique_id": pl.String, "lon": pl.Float64, "lat": pl.Float64}
    return pl.DataFrame(rows, schema=schema, orient="row").sort("unique_id")
