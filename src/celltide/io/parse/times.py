"""Times as exports spell them. The order of day and month is settled by the whole column."""

import re
from datetime import UTC, datetime

import numpy as np
import polars as pl

from celltide.core.errors import CelltideError
from celltide.io.parse.zones import zone_with_offsets

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3}
_MONTH = f"(?:{'|'.join(_MONTHS)})[a-z]*"
_DATE = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<a>[0-9]{{1,4}}|{_MONTH})(?P<mark>[-/.年 ]) ?(?P<b>[0-9]{{1,2}}|{_MONTH})"
    r"(?:st|nd|rd|th)?[-/.,月 ] ?(?P<c>[0-9]{1,4})[.日]?"
)
_CLOCK = (
    r"(?P<hour>[0-9]{1,2})(?:[:.h]?(?P<minute>[0-9]{2})"
    r"(?:[:.]?(?P<second>[0-9]{2})(?:[.,](?P<fraction>[0-9]+))?)?)?"
    r"(?: ?(?P<half>[ap])\.? ?m\.?)?"
)
_ZONE = (
    rf"(?: ?(?P<zone>{'|'.join(_ZONES)})?"
    r"(?:(?P<sign>[+-])(?P<hours>[0-9]{1,2}):?(?P<minutes>[0-9]{2})?)?)(?: ?\(?dst\)?)?"
)
_WRITTEN = rf"^{_DATE}(?:(?:t|_|,? |,| - | at ){_CLOCK}{_ZONE})?$"
_COMPACT = r"^((?:19|20)[0-9]{2})([01][0-9])([0-3][0-9])(?:\.0$|[t_. ]?([0-9].*)?$)"
_EPOCH = r"^(?:[0-9]{9,10}|[0-9]{12,13}|[0-9]{15,16}|[0-9]{18,19})(?:\.[0-9]+)?$"
_SERIAL = r"^[3-6][0-9]{4}(?:[.,][0-9]+)?$"  # a spreadsheet's days since 1899-12-30
_IS_WRITTEN = re.compile(_WRITTEN)
_IS_NUMERIC = re.compile(f"{_COMPACT}|{_EPOCH}|{_SERIAL}")
_IS_CLOCK = re.compile(rf"^(?:1899-12-3[01] )?(?=[0-9]+(?::| ?[ap])){_CLOCK}{_ZONE}$")


def _tidy(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().str.replace_all(r"\s+", " ").str.strip_chars(" '")


def time_kind(text: str) -> str | None:
    """One of time (a date with a time of day), date, clock, numeric (digits that may be a time)."""
    text = " ".join(text.lower().split()).strip("'")
    if _IS_CLOCK.match(text):
        return "clock"
    if (match := _IS_WRITTEN.match(text)) and not (match["mark"] == " " and match["b"].isdigit()):
        at_midnight = not int(match["hour"] or 0) % 12 and not int(match["minute"] or 0)
        return "date" if at_midnight and (match["hour"] != "12" or match["half"] == "a") else "time"
    return "numeric" if _IS_NUMERIC.match(text) else None


def look_like_times(text: pl.Series, time_format: str | None = None) -> pl.Series:
    """Which entries have the shape of a time. `parse_times` may still find them impossible."""
    shaped = _tidy(text).str.contains(f"{_WRITTEN}|{_IS_NUMERIC.pattern}").fill_null(False)
    if time_format and not shaped.all():
        return shaped | pl.Series([by_format(t, time_format) is not None for t in text])
    return shaped


def by_format(text: str | None, time_format: str) -> datetime | None:
    spelled_out = time_format.replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S")
    try:
        return datetime.strptime((text or "").strip(), spelled_out)
    except (ValueError, re.error):
        return None


def parse_times(
    text: pl.Series,
    time_format: str | None = None,
    timezone: str | None = None,
    consecutive: bool = True,
) -> pl.Series:
    """`text` as Datetime, null where it is no time. Times with offsets and epochs come zoned.

    `time_format` is as for `strptime`. Where it does not fit, it still orders day and month.
    `consecutive` says that days follow each other, as traffic's do, which may settle that order.
    """
    text = text.cast(pl.String)
    if time_format and len(text):
        given = [by_format(entry, time_format) for entry in text]
        spelled = pl.Series([time and time.isoformat() for time in given], dtype=pl.String)
        text = spelled.fill_null(text)
    text = _tidy(text)
    compact = text.str.replace(_COMPACT, "${1}-${2}-${3} ${4}").str.strip_chars()
    fields = compact.str.extract_groups(_WRITTEN).struct.unnest()
    clock = _clock_times(fields, _order(fields, text, time_format, consecutive))
    offset = fields.select(_offset()).to_series()
    if offset.n_unique() > 12 and (offset <= 0).all():  # not zones but ranges, as 00:00-01:00
        offset = offset.clear(len(offset))
    if clock.null_count():
        number = text.str.replace(",", ".").cast(pl.Float64, strict=False).to_numpy()
        epoch, serial = (text.str.contains(p).fill_null(False) for p in (_EPOCH, _SERIAL))
        # An epoch such as 2026031100 could be a date, so the column's majority decides.
        if (epoch & clock.is_null()).sum() <= (epoch & clock.is_not_null()).sum():
            epoch &= False
        scale = 1000.0 ** np.searchsorted([1e11, 1e14, 1e17], np.nan_to_num(number))
        for rows, seconds in ((epoch, number / scale), (serial, (number - 25569) * 86400)):
            times = pl.Series(np.round(seconds) * 1e6).cast(pl.Int64, strict=False)
            clock = times.cast(clock.dtype).zip_with(rows, clock)
        offset = offset.set(epoch, 0)
    return _zoned(clock, offset, text, timezone).alias(text.name)


def _number(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Int64, strict=False)


def _offset() -> pl.Expr:
    """Minutes east of UTC, or null."""
    written = _number("hours") * 60 + _number("minutes").fill_null(0)
    named = pl.col("zone").replace_strict(_ZONES, default=None, return_dtype=pl.Int64) * 60
    return pl.when(pl.col("sign") == "-").then(-written).otherwise(written).fill_null(named)


def _date(order: str) -> pl.Expr:
    """The date, if fields a, b and c come in `order`. A month's name or a long year fixes it."""

    def read(order: str) -> pl.Expr:
        y, m, d = (pl.col("abc"[order.index(part)]) for part in "ymd")
        year = pl.when(y.str.len_bytes() == 2).then("20" + y).when(y.str.len_bytes() == 4).then(y)
        month = m.str.head(3).replace(_MONTHS, [str(n) for n in range(1, 13)])
        spelled = pl.concat_str(year, month, d, separator="-")
        return spelled.str.to_date("%Y-%m-%d", strict=False)

    a, b = pl.col("a"), pl.col("b")
    return (
        pl.when(a.str.contains("^[0-9]{4}$"))
        .then(read("ymd"))
        .when(a.str.contains("^[a-z]"))
        .then(read("mdy"))
        .when(b.str.contains("^[a-z]") & pl.lit(order == "mdy"))
        .then(read("dmy"))
        .otherwise(read(order))
    )


def _clock_times(fields: pl.DataFrame, order: str) -> pl.Series:
    hour, minute, second = (_number(n).fill_null(0) for n in ("hour", "minute", "second"))
    half = pl.col("half")
    possible = (minute < 60) & (second < 61) & (hour * 60 + minute <= 24 * 60)
    hour = pl.when(half.is_null() | (hour > 12)).then(hour).otherwise(
        hour % 12 + 12 * (half == "p").cast(pl.Int64)
    )  # fmt: skip
    fraction = ("0." + pl.col("fraction")).cast(pl.Float64).fill_null(0).round().cast(pl.Int64)
    since_midnight = pl.duration(hours=hour, minutes=minute, seconds=second + fraction)
    day = _date(order).cast(pl.Datetime("us"))
    return fields.select(pl.when(possible).then(day + since_midnight)).to_series()


def _order(
    fields: pl.DataFrame, text: pl.Series, time_format: str | None, consecutive: bool
) -> str:
    """The order that makes a date of most entries, or else the one that keeps them together."""
    hinted = "".join(re.findall(r"%-?([dmyY])", time_format or "")).lower()
    if hinted in ("dmy", "mdy", "ymd"):
        return hinted
    fields = fields.with_columns(text=text).filter(pl.col("a").str.contains("^[0-9]{1,2}$"))
    if fields.is_empty():
        return "ymd"
    timed = (fields["hour"].n_unique() > 1) or fields["minute"].n_unique() > 1
    fields = fields.unique(["a", "b", "c"], maintain_order=True)
    readings = fields.select(**{order: _date(order) for order in ("dmy", "mdy", "ymd")})
    fewest = min(days.null_count() for days in readings)
    fitting = [days for days in readings if days.null_count() == fewest]
    # Traffic comes day after day, and read in the wrong order it would leap by months.
    steps = {days.name: _usual_step(days) * consecutive for days in fitting}
    orders = [order for order, step in steps.items() if step < 28 or min(steps.values()) >= 28]
    if not timed and len(fields) > 1 and {"dmy", "mdy"} <= set(steps):
        monthly = any((readings[order].dt.day() == 1).all() for order in ("dmy", "mdy"))
        orders = ["dmy", "mdy"] if monthly else orders
    if not {"dmy", "mdy"} <= set(orders) or (fields["mark"] == ".").all():
        return orders[0]
    differing = fields.filter(readings["dmy"].ne_missing(readings["mdy"]))
    if differing.is_empty():
        return "dmy"
    raise CelltideError(
        f"{differing['text'][0]!r} may have the day or the month first, and the other times do "
        "not settle it; give --time-format '%d/%m/%Y %H:%M' or --time-format '%m/%d/%Y %H:%M'"
    )


def _usual_step(days: pl.Series) -> float:
    steps = np.diff(np.unique(days.drop_nulls().to_physical().to_numpy()))
    return float(np.median(steps)) if len(steps) else 0


def _zoned(clock: pl.Series, offset: pl.Series, text: pl.Series, timezone: str | None) -> pl.Series:
    zoned = offset.is_not_null() & clock.is_not_null()
    if not zoned.any():
        return clock
    utc = (clock - (offset * 60_000_000).cast(pl.Duration("us"))).dt.replace_time_zone(str(UTC))
    plain = ~zoned & clock.is_not_null()
    if timezone:
        local = clock.dt.replace_time_zone(timezone, ambiguous="earliest", non_existent="null")
        return utc.dt.convert_time_zone(timezone).fill_null(local)
    if plain.any():
        raise CelltideError(
            f"{text.filter(zoned)[0]!r} has a time zone and {text.filter(plain)[0]!r} has none; "
            "give --timezone"
        )
    return utc.dt.convert_time_zone(zone_with_offsets(utc.filter(zoned), offset.filter(zoned)))
