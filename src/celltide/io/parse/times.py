"""Times as exports spell them."""

import re
from datetime import datetime
from enum import Enum, auto
from functools import lru_cache

import numpy as np
import polars as pl

from celltide.core.errors import CelltideError
from celltide.io.parse import spellings
from celltide.io.parse.dates import dates_in, order_of
from celltide.io.parse.zones import zone_with_offsets

_DAYS_TO_1970 = 25569  # in a spreadsheet
_DAY_MINUTES = 24 * 60
_ONLY_DIGITS = "|".join((spellings.COMPACT, spellings.EPOCH, spellings.DAY_NUMBER))
_MONTH_OR_WEEK = "|".join(
    (spellings.YEAR_MONTH, spellings.MONTH_YEAR, spellings.MONTH_SHORT_YEAR, spellings.YEAR_WEEK)
)


class Shape(Enum):
    """What an entry, or a column of them, looks like."""

    TIME = auto()  # a date with a time of day
    DATE = auto()  # or a time at midnight
    MONTH = auto()  # or a week
    CLOCK = auto()  # a time of day alone
    DIGITS = auto()  # may be a time: an epoch, a day number, 20260311
    NUMBER = auto()
    TEXT = auto()
    EMPTY = auto()


@lru_cache(maxsize=1 << 12)  # the first rows are looked at several times
def shape_of(entry: str) -> Shape:
    """Which sort of time `entry` is written like, or else TEXT."""
    if re.fullmatch(r"\D*|\d{1,4}(\.\d+)?", entry):  # as most names and values are
        return Shape.TEXT
    entry = " ".join(entry.lower().split()).strip("'")
    if ":" in entry and (span := re.match(spellings.RANGE, entry)):
        entry = span["start"]
    if re.match(spellings.CLOCK_ALONE, entry):
        return Shape.CLOCK
    written = re.match(spellings.WRITTEN, entry)
    if written and not (written["mark"] == " " and written["middle"].isdigit()):  # as in 1 23 456
        hour, minute = int(written["hour"] or 0), int(written["minute"] or 0)
        is_midnight = not minute and (hour in (0, 24) or (hour == 12 and written["half"] == "a"))
        return Shape.DATE if is_midnight else Shape.TIME
    if re.match(_MONTH_OR_WEEK, entry):
        return Shape.MONTH
    return Shape.DIGITS if re.match(_ONLY_DIGITS, entry) else Shape.TEXT


def look_like_times(text: pl.Series, time_format: str | None = None) -> pl.Series:
    """Which entries have the shape of a time. `parse_times` may still find them impossible."""
    starts = _tidy(text).str.replace(spellings.RANGE, "${start}")
    pattern = f"{spellings.WRITTEN}|{_ONLY_DIGITS}|{_MONTH_OR_WEEK}"
    shaped = starts.str.contains(pattern).fill_null(False)
    if time_format and not shaped.all():
        return shaped | pl.Series([by_format(entry, time_format) is not None for entry in text])
    return shaped


def by_format(entry: str | None, time_format: str) -> datetime | None:
    spelled_out = time_format.replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S")
    try:
        return datetime.strptime((entry or "").strip(), spelled_out)
    except (ValueError, re.error):
        return None


def parse_times(
    text: pl.Series,
    time_format: str | None = None,
    timezone: str | None = None,
    consecutive: bool = True,
    trust_dots: bool = True,
) -> pl.Series:
    """`text` as Datetime, null where it is no time. Times with offsets and epochs come zoned.

    A range gives its start, and a month or a week its first day. `time_format` is as for
    `strptime`. Where it does not fit, it still orders day and month. `consecutive` says that days
    follow each other, as traffic's do, which may settle that order. With `trust_dots`, dates with
    dots have the day first where nothing else settles it.
    """
    name, text = text.name, text.cast(pl.String)
    if time_format:
        given = [by_format(entry, time_format) for entry in text]
        spelled = pl.Series([time and time.isoformat() for time in given], dtype=pl.String)
        text = spelled.fill_null(text)
    text = _first_days(range_starts(text))
    spread_out = text.str.replace(spellings.COMPACT, "${1}-${2}-${3} ${4}").str.strip_chars()
    fields = spread_out.str.extract_groups(spellings.WRITTEN).struct.unnest()
    dates = dates_in(order_of(fields.with_columns(text=text), time_format, consecutive, trust_dots))
    clock, offset = fields.select(clock=_at_time_of_day(dates), offset=_offset())
    if clock.null_count():
        clock, offset = _with_counted_times(text, clock, offset)
    return _zoned(clock, offset, text, timezone).alias(name)


def range_starts(text: pl.Series) -> pl.Series:
    """`text` in lower case, with the start in place of each range such as 07:00-08:00."""
    text = _tidy(text)
    if not text.str.contains(spellings.RANGE).any():
        return text
    parts = text.str.extract_groups(spellings.RANGE).struct.unnest()
    # Only a bare hyphen before a bare hour and minute may also start an offset from UTC.
    hyphen = (
        (parts["dash"] == "-") & parts["end_date"].is_null() & (parts["ends"].str.len_bytes() <= 5)
    )
    hyphen = hyphen.fill_null(False)
    if hyphen.any() and not _are_ranges(parts.filter(hyphen)):
        return text.zip_with(hyphen, parts["start"]).fill_null(text)
    return parts["start"].fill_null(text)


def _are_ranges(parts: pl.DataFrame) -> bool:
    """The end of a range keeps its distance from the start, where an offset stays as it is."""

    def minutes(name: str) -> pl.Expr:
        hour, minute = (pl.col(name).str.extract(r"(\d+):(\d+)", n).cast(pl.Int32) for n in (1, 2))
        return 60 * hour + minute

    pairs = parts.select(begins=minutes("begins"), ends=minutes("ends")).unique()
    lengths = (pairs["ends"] - pairs["begins"]) % _DAY_MINUTES
    if pairs["ends"].n_unique() > 1:
        return bool((2 * lengths.unique_counts() > len(pairs)).any())
    if pairs["ends"][0] > 12 * 60:  # no zone lies that far west
        return True
    like_iso = parts["start"].str.contains(r"\dt\d|:\d\d:").any()
    return len(pairs) == 1 and 0 < lengths[0] <= 60 and not like_iso


def _tidy(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().str.replace_all(r"\s+", " ").str.strip_chars(" '")


def _first_days(text: pl.Series) -> pl.Series:
    """With a date in place of each month and each week."""
    if not text.str.contains(_MONTH_OR_WEEK).any():
        return text
    mondays = text.str.replace(spellings.YEAR_WEEK, "${1}w${2}-1")
    mondays = mondays.str.to_date("%Gw%V-%u", strict=False).cast(pl.String)
    text = text.str.replace(spellings.YEAR_MONTH, "${1}-${2}-01").str.replace("月-", "-")
    text = text.str.replace(spellings.MONTH_YEAR, "${2}-${1}-01")
    text = text.str.replace(spellings.MONTH_SHORT_YEAR, "20${2}-${1}-01")
    return mondays.fill_null(text)


def _number(field: str) -> pl.Expr:
    return pl.col(field).cast(pl.Int64, strict=False)


def _at_time_of_day(dates: pl.Expr) -> pl.Expr:
    hour, minute, second = (_number(field).fill_null(0) for field in ("hour", "minute", "second"))
    possible = (minute < 60) & (second < 61) & (60 * hour + minute <= _DAY_MINUTES)
    by_twelve = pl.col("half").is_not_null() & (hour <= 12)
    afternoon = (pl.col("half") == "p").cast(pl.Int64)
    hour = pl.when(by_twelve).then(hour % 12 + 12 * afternoon).otherwise(hour)
    rounding = ("0." + pl.col("fraction")).cast(pl.Float64).fill_null(0).round().cast(pl.Int64)
    since_midnight = pl.duration(hours=hour, minutes=minute, seconds=second + rounding)
    return pl.when(possible).then(dates.cast(pl.Datetime("us")) + since_midnight)


def _offset() -> pl.Expr:
    """Minutes east of UTC, or null."""
    size = 60 * _number("zone_hours") + _number("zone_minutes").fill_null(0)
    signed = pl.when(pl.col("sign") == "-").then(-size).otherwise(size)
    named = pl.col("zone").replace_strict(spellings.ZONE_HOURS, default=None, return_dtype=pl.Int64)
    return signed.fill_null(60 * named)


def _with_counted_times(
    text: pl.Series, clock: pl.Series, offset: pl.Series
) -> tuple[pl.Series, pl.Series]:
    """Fill in epochs, which are in UTC, and a spreadsheet's day numbers."""
    number = text.str.replace(",", ".").cast(pl.Float64, strict=False).to_numpy()
    is_day_number = text.str.contains(spellings.DAY_NUMBER).fill_null(False)
    is_epoch = text.str.contains(spellings.EPOCH).fill_null(False)
    # An epoch such as 2026031100 could be a date, so the column's majority decides.
    if (is_epoch & clock.is_null()).sum() <= (is_epoch & clock.is_not_null()).sum():
        is_epoch &= False
    per_second = 1000.0 ** np.searchsorted([1e11, 1e14, 1e17], np.nan_to_num(number))
    readings = ((is_epoch, number / per_second), (is_day_number, (number - _DAYS_TO_1970) * 86400))
    for rows, seconds in readings:
        microseconds = pl.Series(np.round(seconds) * 1e6).cast(pl.Int64, strict=False)
        clock = microseconds.cast(clock.dtype).zip_with(rows, clock)
    return clock, offset.set(is_epoch, 0)


def _zoned(clock: pl.Series, offset: pl.Series, text: pl.Series, timezone: str | None) -> pl.Series:
    with_offset = offset.is_not_null() & clock.is_not_null()
    if not with_offset.any():
        return clock
    utc = (clock - (offset * 60_000_000).cast(pl.Duration("us"))).dt.replace_time_zone("UTC")
    if timezone:
        local = clock.dt.replace_time_zone(timezone, ambiguous="earliest", non_existent="null")
        return utc.dt.convert_time_zone(timezone).fill_null(local)
    without = ~with_offset & clock.is_not_null()
    if without.any():
        raise CelltideError(
            f"{text.filter(with_offset)[0]!r} has a time zone and {text.filter(without)[0]!r} "
            "has none; give `timezone`"
        )
    zone = zone_with_offsets(utc.filter(with_offset), offset.filter(with_offset))
    return utc.dt.convert_time_zone(zone)
