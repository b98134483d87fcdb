"""What the calendar says of each day: holidays, feasts, and the turn of the month and year."""

from dataclasses import dataclass, fields

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.core.calendar import Calendar

REACH = 40  # days, beyond which a holiday has no bearing
FAST_DAYS = 30  # a month of fasting or of shopping may come before a feast


@dataclass(frozen=True)
class Dates:
    """Arrays with one value for each day. A feast is a run of holidays, such as Eid or Christmas.

    All but the roles lie between -1 and 1.
    """

    role: Ints  # see `Calendar.roles`
    usual_role: Ints  # were there no holidays
    holiday: Floats
    before_holiday: Floats
    after_holiday: Floats
    before_feast: Floats
    after_feast: Floats
    month_before_feast: Floats
    feast: Floats  # how deep the day lies in the season of a feast, which ebbs slowly
    year_end: Floats
    month_cos: Floats
    month_sin: Floats

    @classmethod
    def of(cls, calendar: Calendar, days: Ints) -> "Dates":
        """For `days` since 1970, in an array of any shape."""
        span = np.arange(days.min() - REACH, days.max() + REACH + 1)
        holiday = calendar.is_holiday(span)
        feast = holiday & (np.convolve(holiday, [1, 1, 0, 1, 1], "same") > 0)
        until_holiday, since_holiday = _distances(holiday)
        until_feast, since_feast = _distances(feast)
        dates = span.astype("datetime64[D]")
        day_of_month = (dates - dates.astype("datetime64[M]")).astype(int)
        day_of_year = (dates - dates.astype("datetime64[Y]")).astype(int)
        from_year_end = (day_of_year + 3 + 182) % 365 - 182  # 0 on 29 December
        marks = {
            "holiday": holiday,
            "before_holiday": np.exp(-until_holiday / 2),
            "after_holiday": np.exp(-since_holiday / 2),
            "before_feast": np.exp(-until_feast / 5),
            "after_feast": np.exp(-since_feast / 12),
            "month_before_feast": (until_feast > 0) & (until_feast <= FAST_DAYS),
            "feast": np.exp(-np.minimum(until_feast / 3, since_feast / 6)),
            "year_end": np.exp(-((from_year_end / 8) ** 2)),
            "month_cos": np.cos(2 * np.pi * day_of_month / 30.5),
            "month_sin": np.sin(2 * np.pi * day_of_month / 30.5),
        }
        places = days - span[0]
        return cls(
            calendar.roles(span)[places],
            Calendar(calendar.weekend).roles(span)[places],
            **{name: mark.astype(np.float32)[places] for name, mark in marks.items()},
        )

    def marks(self) -> dict[str, Floats]:
        """All but the roles, by name."""
        names = [field.name for field in fields(self) if not field.name.endswith("role")]
        return {name: getattr(self, name) for name in names}


def _distances(flags: np.ndarray) -> tuple[Floats, Floats]:
    """The days until the next flagged day and since the last: infinite beyond `REACH`."""
    day = np.arange(len(flags))
    until = np.minimum.accumulate(np.where(flags, day, np.inf)[::-1])[::-1] - day
    since = day - np.maximum.accumulate(np.where(flags, day, -np.inf))
    return np.where(until > REACH, np.inf, until), np.where(since > REACH, np.inf, since)
