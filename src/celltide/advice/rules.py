"""What advice must obey. Imports nothing heavy, since `--help` loads it."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from numbers import Integral, Real
from typing import NamedTuple

from celltide.core.errors import CelltideError
from celltide.core.options import option
from celltide.core.spans import parse_span

Threshold = str | float | Mapping[str, float]

FIRST_COUNTER = ""  # the name under which a threshold stands that names no counter
MINUTES_A_DAY = 1440
_TIME_OF_DAY = re.compile(r"\s*([01]?\d|2[0-4])(?:[:.h]([0-5]\d))?\s*")


class DaySpan(NamedTuple):
    """A part of every day, which may cross midnight."""

    first_minute: int
    minutes: int


@dataclass(frozen=True)
class Rules:
    """Each field is a keyword of `celltide.advise` and an option of `celltide advise`."""

    sleep_below: Threshold | None = option(
        None,
        "A cell may sleep under this load, in the data's unit. For several counters, NAME=LOAD.",
        several=True,
    )
    capacity: Threshold | None = option(
        None, "A cell is congested above this load. For several counters, NAME=LOAD.", several=True
    )
    sleep_share: float = option(
        0.25, "With no sleep threshold given: this share of a cell's own 95th percentile."
    )
    risk: float = option(0.1, "The accepted chance that a period's load passes a threshold.")
    min_sleep: str | int | timedelta = option(
        "2h", "The shortest sleep: a span, or periods. 0 is no minimum."
    )
    forbidden_hours: str | None = option(
        None, "When no cell sleeps, such as 6-9,17:30-22.", several=True
    )
    check_every: int = option(
        20, "A cell that keeps sleeping stays awake one night in this many. 0 is never."
    )

    def __post_init__(self) -> None:
        _check_share("risk", self.risk, 0.001, 0.999)
        _check_share("sleep_share", self.sleep_share, 0, 1)
        if not isinstance(self.check_every, Integral) or not (
            self.check_every == 0 or self.check_every >= 2
        ):
            raise CelltideError(
                f"`check_every` must be 2 or more nights, or 0 for never, not {self.check_every!r}"
            )
        capacities = self.thresholds("capacity")
        for counter, load in self.thresholds("sleep_below").items():
            if load > capacities.get(counter, math.inf):
                raise CelltideError("`sleep_below` is above `capacity`; are they swapped?")
        self.shortest_sleep(timedelta(hours=1))
        self.forbidden_spans()

    def thresholds(self, name: str) -> dict[str, float]:
        """The loads given as `sleep_below` or `capacity`, by the counter's name as it was typed."""
        given = getattr(self, name)
        if given is None:
            return {}
        if isinstance(given, Mapping):
            entries = list(given.items())
        else:
            # A counter's name may hold a comma, so only one after a number ends an entry.
            parts = [part.rpartition("=") for part in re.split(r"(?<=\d),", _joined(given))]
            entries = [(counter.strip(), load) for counter, _, load in parts]
        try:
            loads = {counter: float(load) for counter, load in entries}
        except (TypeError, ValueError):
            loads = {}
        if len(loads) != len(entries) or not all(map(math.isfinite, loads.values())):
            raise CelltideError(
                f"`{name}` must be a number, or NAME=NUMBER once for each counter, not {given!r}"
            )
        return loads

    def shortest_sleep(self, period: timedelta) -> int:
        """How many periods a sleep must last."""
        if isinstance(self.min_sleep, timedelta):
            return max(math.ceil(self.min_sleep / period), 1)
        text = str(self.min_sleep).strip()
        if re.fullmatch(r"\d{1,9}", text):
            return max(int(text), 1)
        if re.fullmatch(r"0 ?[a-z]+", text):
            return 1
        return math.ceil(parse_span(text, "`min_sleep`") / period)

    def forbidden_spans(self) -> list[DaySpan]:
        """The parts of the day in `forbidden_hours`."""
        if not self.forbidden_hours:
            return []
        return [_day_span(part) for part in _joined(self.forbidden_hours).split(",")]


def _joined(given: object) -> str:
    """An option that may be repeated, as one text with commas."""
    return ",".join(map(str, given)) if isinstance(given, list | tuple) else str(given)


def _check_share(name: str, given: object, lowest: float, highest: float) -> None:
    if not (isinstance(given, Real) and lowest <= float(given) <= highest):
        raise CelltideError(
            f"`{name}` must be a share from {lowest} to {highest}, such as "
            f"{getattr(Rules, name)}, not {given!r}"
        )


def _day_span(text: str) -> DaySpan:
    times = [_TIME_OF_DAY.fullmatch(part) for part in re.split("[-–]", text)]
    minutes = [60 * int(time[1]) + int(time[2] or 0) for time in times if time]
    if len(times) != 2 or len(set(minutes)) != 2 or max(minutes) > MINUTES_A_DAY:
        raise CelltideError(
            "`forbidden_hours` takes spans of the day such as 6-9 or 22:30-01:00, with "
            f"commas between them, not {text!r}"
        )
    start, end = minutes
    return DaySpan(start, (end - start) % MINUTES_A_DAY or MINUTES_A_DAY)
