"""Numbers, times and remarks as the report writes them. scripts/numbers.js rounds alike."""

import re
from datetime import datetime, timedelta

import numpy as np

from celltide.core.grid import DAY, HOUR
from celltide.core.spans import format_span
from celltide.core.wording import counted
from celltide.report.cards import Code, Phrase

UNKNOWN = "n/a"
LARGE_UNITS = {"T": 1e12, "B": 1e9, "M": 1e6}
BYTE_UNITS = {"GB": 1e9, "MB": 1e6, "kB": 1e3}

_FOLDERS = re.compile(r"(?<!\S)\S*[/\\](?=[^\s/\\]+\.[a-zA-Z]{2,7}\b)")


def sentence(remark: str) -> list[Phrase]:
    """One of the library's remarks, with a full stop, and with its `options` set as code.

    Files lose their folders, since a report gets sent on.
    """
    remark = _FOLDERS.sub("", remark)
    parts = re.split(r"`([a-z_]+(?:=[^`]+)?)`", remark.removesuffix(".") + ".")
    return [Code(part) if place % 2 else part for place, part in enumerate(parts)]


def amount(value: float | None) -> str:
    """A load: whole from 100 to a million, and otherwise to three digits, as 0.123 or 1.23M."""
    if value is None or not np.isfinite(value):
        return UNKNOWN
    if value == 0:
        return "0"
    if not 1e-3 <= abs(value) < 1e14:
        digits, exponent = f"{value:.2e}".split("e")
        return f"{float(digits):g}E{int(exponent)}"
    value = float(np.float32(value))  # what the page's charts hold
    if 100 <= abs(value) < 1e6:
        return f"{value:,.0f}"
    rounded = float(f"{value:.3g}")
    for suffix, size in LARGE_UNITS.items():
        if abs(rounded) >= size:
            return f"{rounded / size:g}{suffix}"
    return f"{rounded:g}"


def percent(share: float | None) -> str:
    if share is None or np.isnan(share):
        return UNKNOWN
    share = float(np.float32(share))  # as for `amount`
    return f"{share:.1%}" if 0 < share < 0.1 else f"{share:.0%}"


def score(value: float | None) -> str:
    return UNKNOWN if value is None or np.isnan(value) else f"{value:,.2f}"


def size_in_bytes(count: float) -> str:
    for suffix, size in BYTE_UNITS.items():
        if count >= size:
            return f"{amount(count / size)} {suffix}"
    return f"{amount(count)} B"


def duration(span: timedelta) -> str:
    """`span` in words, with up to two days in hours."""
    if span % HOUR:
        return format_span(span).replace("min", " min")
    if span <= 2 * DAY or span % DAY:
        return counted(span // HOUR, "hour")
    return counted(span.days, "day")


def moment(time: datetime, within: timedelta) -> str:
    """As briefly as tells `time` from the others `within` that span: a weekday, or else a date."""
    return time.strftime("%a %H:%M" if within < 7 * DAY else "%d %b %H:%M")


def window(start: datetime, end: datetime, within: timedelta) -> str:
    until = end.strftime("%H:%M") if end - start < DAY else moment(end, within)
    return f"{moment(start, within)}–{until}"
