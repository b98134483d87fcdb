"""Time zones: checking a name, and finding one for times that carry only their offsets."""

from zoneinfo import ZoneInfo

import polars as pl

from celltide.core.errors import CelltideError

# One zone for each common rule of summer time, and for each offset that is not a whole hour.
_RULES = (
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
            f"--timezone {name!r} is not a time zone's name, such as Europe/Rome or UTC"
        ) from None


def zone_with_offsets(times: pl.Series, minutes: pl.Series) -> str:
    """A zone whose clock is `minutes` east of UTC at each of `times`, or else UTC."""
    hours = int(minutes[0]) // 60
    fixed = f"Etc/GMT{-hours:+d}" if hours and -12 <= hours <= 14 else "UTC"
    for zone in (fixed, *_RULES):
        local = times.dt.convert_time_zone(zone).dt
        if ((local.base_utc_offset() + local.dst_offset()).dt.total_minutes() == minutes).all():
            return zone
    return "UTC"
