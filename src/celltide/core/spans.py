"""Lengths of time as users write them: 24, 36h, 7d, 90min."""

import re
from datetime import timedelta
from fractions import Fraction

from celltide.core.errors import CelltideError

_UNITS = {
    "w": (604_800, "wk|weeks?"),
    "d": (86_400, "days?"),
    "h": (3_600, "hrs?|hours?"),
    "min": (60, "m|t|mins|minutes?"),
    "s": (1, "secs?|seconds?"),
}
_PART = r"(\d{1,9}(?:\.\d{1,9})?)?\s*([a-z]+)\s*"


def parse_span(span: str | timedelta, option: str) -> timedelta:
    """`span` as a duration. Parts add up, as in 1d12h."""
    text = format_span(span) if isinstance(span, timedelta) else str(span).strip().lower()
    wrong = CelltideError(f"{option} must be a span such as 90min, 36h or 7d, not {span!r}")
    parts = list(re.finditer(_PART, text))
    if "".join(part[0] for part in parts) != text:
        raise wrong
    seconds = Fraction(0)
    for count, unit in (part.groups() for part in parts):
        sizes = [s for name, (s, more) in _UNITS.items() if re.fullmatch(f"{name}|{more}", unit)]
        if not sizes:
            raise wrong
        seconds += Fraction(count or 1) * sizes[0]
    if not 0 < seconds < timedelta.max.total_seconds():
        raise wrong
    return timedelta(seconds=float(seconds))


def format_span(span: timedelta) -> str:
    """`span` in the largest unit that measures it, so that `parse_span` gives it back."""
    for name in ("d", "h", "min"):
        if not span % (unit := timedelta(seconds=_UNITS[name][0])):
            return f"{span // unit}{name}"
    return f"{span.total_seconds():f}".rstrip("0").rstrip(".") + "s"


def periods_in(span: int | str | timedelta, period: timedelta, option: str) -> int:
    """How many periods `span` is: a count as it stands, or a duration that they must fill."""
    text = format_span(span) if isinstance(span, timedelta) else str(span).strip()
    if re.fullmatch(r"[+-]?\d{1,18}", text):
        if int(text) < 1:
            raise CelltideError(f"{option} must be at least one period, not {text}")
        return int(text)
    count, rest = divmod(parse_span(text, option), period)
    if rest:
        raise CelltideError(
            f"{option} {text} is not a whole number of the data's {format_span(period)} periods; "
            f"give a count of periods, or a span such as {format_span((count + 1) * period)}"
        )
    return count
