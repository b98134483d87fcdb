"""What advice must obey. Imports nothing heavy, since `--help` loads it."""

import math
import re
from dataclasses import dataclass
from datetime import timedelta
from numbers import Real

from celltide.core.errors import CelltideError
from celltide.core.options import flag, option
from celltide.core.spans import parse_span

MINUTES_A_DAY = 1440
_TIME = r"\s*([01]?\d|2[0-4])(?:[:.h]([0-5]\d))?\s*"


@dataclass(frozen=True)
class Rules:
    """Each field is a keyword of `celltide.advise` and an option of `celltide advise`."""

    sleep_below: float | None = option(
        None, "A cell may sleep under this load, in the data's unit."
    )
    capacity: float | None = option(None, "A cell is congested above this load.")
    sleep_share: float = option(
        0.25, "With no sleep threshold given: this share of a cell's own 95th percentile."
    )
    risk: float = option(0.1, "The accepted chance that a period's load passes a threshold.")
    min_sleep: str | int = option("2h", "The shortest sleep: a span, or periods. 0 is no minimum.")
    forbidden_hours: str | None = option(
        None, "When no cell sleeps, such as 6-9,17:30-22.", several=True
    )

    def __post_init__(self) -> None:
        for name in ("sleep_below", "capacity"):
            given = getattr(self, name)
            if given is not None and not (isinstance(given, Real) and math.isfinite(given)):
                raise CelltideError(f"{flag(name)} must be a number, not {given!r}")
        for name, low, high in (("risk", 0.001, 0.999), ("sleep_share", 0, 1)):
            if not (isinstance(given := getattr(self, name), Real) and low <= float(given) <= high):
                raise CelltideError(
                    f"{flag(name)} must be a share from {low} to {high}, such as "
                    f"{getattr(Rules, name)}, not {given!r}"
                )
        if self.capacity is not None and (self.sleep_below or -math.inf) > self.capacity:
            raise CelltideError("--sleep-below is above --capacity; are they swapped?")
        self.shortest(timedelta(hours=1))
        self.forbidden()

    def shortest(self, period: timedelta) -> int:
        """The periods that a sleep must last."""
        text = str(self.min_sleep).strip()
        if count := re.fullmatch(r"(\d{1,9})|0 ?[a-z]+", text):
            return max(int(count[1] or 0), 1)
        span = self.min_sleep if isinstance(self.min_sleep, timedelta) else None
        return max(-(-(span or parse_span(text, "--min-sleep")) // period), 1)

    def forbidden(self) -> list[tuple[int, int]]:
        """Each forbidden span's first minute of the day, and its length in minutes."""
        spans = []
        for part in str(self.forbidden_hours).split(",") if self.forbidden_hours else ():
            found = re.fullmatch(f"{_TIME}[-–]{_TIME}", part)
            numbers = [int(number or 0) for number in found.groups()] if found else [0] * 4
            start, end = 60 * numbers[0] + numbers[1], 60 * numbers[2] + numbers[3]
            if start == end or max(start, end) > MINUTES_A_DAY:
                raise CelltideError(
                    "--forbidden-hours takes spans of the day such as 6-9 or 22:30-01:00, with "
                    f"commas between them, not {part!r}"
                )
            spans.append((start, (end - start) % MINUTES_A_DAY or MINUTES_A_DAY))
        return spans
