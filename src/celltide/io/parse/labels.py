"""The cell and the time of each row, from the columns that hold their parts."""

from collections.abc import Sequence

import polars as pl

from celltide.io.coding import Coded, encode, encode_together
from celltide.io.guarding import unguarded
from celltide.io.parse import spellings
from celltide.io.parse.times import parse_times

_DAYS_1900_TO_1904 = 1462
_MIDNIGHT = r"(?i)[ T](0?0:00(:00(\.0+)?)?|12:00(:00)? AM)$"


def clean_names(names: pl.Series) -> pl.Series:
    """Ids from a report, without padding, odd spaces, or what kept them text in a spreadsheet."""
    names = names.str.normalize("NFC").str.replace_all("[\u200b\u200e\u200f\ufeff]", "")
    names = names.str.replace_all("[\u00a0\u2007\u202f]", " ").str.strip_chars()
    return unguarded(names.str.replace(r'^="(.*)"$', "${1}").replace("", None))


def names_from(columns: Sequence[pl.Series], exact: bool) -> Coded:
    """One column's entries, which keep their type if `exact`, or several joined as a/b."""
    columns = [column.fill_nan(None) if column.dtype.is_float() else column for column in columns]
    parts, codes = encode_together(columns)
    if exact and len(parts) == 1:
        return Coded(parts[0], codes)
    text = [pl.lit(clean_names(part.cast(pl.String))) for part in parts]
    return Coded(pl.select(pl.concat_str(text, separator="/")).to_series(), codes)


def filled_down(column: pl.Series) -> pl.Series:
    """A report that names a cell or a date only on its first row leaves most rows blank."""
    if 2 * column.null_count() > len(column):
        return column.forward_fill()
    return column


def from_1904(column: pl.Series) -> pl.Series:
    """Day numbers that count from 1904 as the usual ones, which count from 1900."""
    days = column.cast(pl.Float64, strict=False) + _DAYS_1900_TO_1904
    return days.cast(pl.String).zip_with(column.str.contains(spellings.DAY_NUMBER), column)


def times_from(
    date: Sequence[pl.Series], hour: pl.Series | None = None, minute: pl.Series | None = None
) -> Coded:
    """Dates, datetimes or text. `date` is one column, or the year, the month and the day."""
    clock = [column for column in (hour, minute) if column is not None]
    if len(date) == 1 and not clock:
        is_time = date[0].dtype in (pl.Datetime, pl.Date)
        return encode(date[0] if is_time else date[0].cast(pl.String))
    parts, codes = encode_together([*date, *clock])
    times = _days(parts[: len(date)])
    # The first rows may all have been at midnight, in a column that has whole times.
    is_whole_time = times.str.contains(r"\d:\d\d").fill_null(False)
    if clock:
        time_of_day = "0:00" if hour is None else _clocks(parts[len(date)]).fill_null("?")
        times = times.zip_with(is_whole_time, times + " " + time_of_day)
    if minute is not None:
        up_to_hour = times.str.extract(r"^(.*[ Tt]\d{1,2}):00(:00(\.0+)?)?$")
        with_minute = up_to_hour + ":" + _text(parts[-1]).fill_null("?").str.zfill(2)
        times = with_minute.fill_null(times)
    return Coded(times, codes)


def _text(column: pl.Series) -> pl.Series:
    return column.cast(pl.String).str.strip_chars().str.replace(r"^(\d+)\.0$", "${1}")


def _days(parts: Sequence[pl.Series]) -> pl.Series:
    if len(parts) == 3:
        year, month, day = map(_text, parts)
        return year + "-" + month + "-" + day
    days = _text(parts[0]).str.replace(_MIDNIGHT, "")
    is_day_number = days.str.contains(r"^\d{5}$").fill_null(False)
    if not is_day_number.any():
        return days
    return parse_times(days.set(~is_day_number, None)).dt.to_string("%F").fill_null(days)


def _clocks(hour: pl.Series) -> pl.Series:
    if hour.dtype == pl.Duration:
        hour = hour.dt.total_nanoseconds().cast(pl.Time)
    clocks = _text(hour).str.to_lowercase()
    clocks = clocks.str.replace(f"^{spellings.SHEET_24}$", "24:00")
    clocks = clocks.str.replace(f"^{spellings.SHEET_DAY}", "")
    if clocks.str.contains(r"^\d{3,4}$").any():  # beside 715, 15 is a quarter past midnight
        return clocks.str.zfill(4)
    if clocks.str.contains(r"^0\.\d+$").any():  # a spreadsheet's fractions of a day
        seconds = (clocks.cast(pl.Float64, strict=False) * 86400).round().cast(pl.Int64)
        return (seconds * 1_000_000_000).cast(pl.Time, strict=False).cast(pl.String)
    clocks = clocks.str.replace(r"^\D{1,5}(\d\d?)$", "${1}")  # a label, as in slot 7
    return clocks.str.replace(spellings.HOUR_ALONE, "${1}:00")
