"""Time zones: checking a name, and finding one for times that carry only their offsets."""

from datetime import timedelta
from zoneinfo import ZoneInfo

import polars as pl

from celltide.core.errors import CelltideError

# One zone for each common rule of summer time, and for each offset that is not a whole hour.
_TYPICAL_ZONES = (
    *("Europe/London", "CET", "EET", "Africa/Cairo", "Asia/Jerusalem", "America/Santiago"),
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles"),
    *("America/Halifax", "America/Anchorage", "Australia/Sydney", "Pacific/Auckland"),
    *("Asia/Kolkata", "Asia/Kathmandu", "Asia/Tehran", "Asia/Kabul", "Asia/Yangon"),
    *("Australia/Darwin", "Australia/Adelaide", "America/St_Johns"),
)


def check_zone(name: str) -> None:
    try:
        ZoneInfo(name)
        pl.Series(dtype=pl.Datetime("us")).dt.replace_time_zone(name)
    except (KeyError, ValueError, OSError, pl.exceptions.PolarsError):
        raise CelltideError(
            f"`timezone` {name!r} is not a time zone's name, such as Europe/Rome or UTC"
        ) from None


def zone_of(times: pl.Series) -> str | None:
    return getattr(times.dtype, "time_zone", None)


def zone_with_offsets(times: pl.Series, minutes: pl.Series) -> str:
    """A zone whose clock is `minutes` east of UTC at each of `times`, or else UTC."""
    hours = int(minutes[0]) // 60
    fixed = f"Etc/GMT{-hours:+d}" if hours and -12 <= hours <= 14 else "UTC"
    # A period that ends as the clocks change may have its end written by the old clock.
    just_before = times - timedelta(seconds=1)
    for zone in (fixed, *_TYPICAL_ZONES):
        if ((_offsets(times, zone) == minutes) | (_offsets(just_before, zone) == minutes)).all():
            return zone
    return "UTC"


def _offsets(times: pl.Series, zone: str) -> pl.Series:
    local = times.dt.convert_time_zone(zone).dt
    return (local.base_utc_offset() + local.dst_offset()).dt.total_minutes()
