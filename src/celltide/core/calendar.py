"""Which days are days of rest: the weekend, public holidays, and weekend days that are worked."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from typing import Any

import numpy as np

from celltide.core.arrays import Flags, Ints
from celltide.core.errors import CelltideError

DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
WEDNESDAY, FRIDAY, SATURDAY, SUNDAY = 2, 4, 5, 6

_EPOCH = date(1970, 1, 1)


@dataclass(frozen=True)
class Calendar:
    """`weekend` holds weekdays, with Monday as 0. All other days are counted from 1970.

    It holds the dates themselves, so that a saved model and every party to a federation keep the
    same ones, whichever version of `holidays` they have.
    """

    weekend: tuple[int, ...] = (SATURDAY, SUNDAY)
    holidays: tuple[int, ...] = ()
    working_days: tuple[int, ...] = ()  # weekend days that are worked, to make up for a holiday

    @classmethod
    def of(
        cls,
        years: range,
        country: str | None = None,
        weekend: str | None = None,
        dates: Iterable[str] = (),
    ) -> "Calendar":
        """The calendar of `country` (IT, or DE-BY for a region) in `years`.

        `weekend`, such as "Fri,Sat", replaces the country's. `dates` are further holidays.
        """
        known = _calendar_of(country, years) if country else cls()
        further = _day_numbers(map(date.fromisoformat, dates))
        return cls(
            known.weekend if weekend is None else parse_weekend(weekend),
            tuple(sorted({*known.holidays, *further})),
            known.working_days,
        )

    def is_holiday(self, days: Ints) -> Flags:
        return np.isin(days, self.holidays) if self.holidays else np.zeros(days.shape, bool)

    def roles(self, days: Ints) -> Ints:
        """The day of a Monday-to-Friday week that each day is like, with Monday as 0.

        Where the weekend is Friday and Saturday, a Sunday is like a Monday. A holiday is like a
        Sunday, and a weekend day that is worked like a Wednesday.
        """
        roles = _weekday_roles(self.weekend)[(days + _EPOCH.weekday()) % 7]
        if self.working_days:
            roles = np.where(np.isin(days, self.working_days), WEDNESDAY, roles)
        return np.where(self.is_holiday(days), SUNDAY, roles)


def parse_weekend(text: str) -> tuple[int, ...]:
    """The weekdays in a text such as "Fri,Sat"."""
    weekdays = set()
    for word in text.lower().replace(",", " ").split():
        found = [day for day, name in enumerate(DAY_NAMES) if name.startswith(word)]
        weekdays.add(found[0] if len(found) == 1 else -1)
    if -1 in weekdays or not 1 <= len(weekdays) <= 3:
        raise CelltideError(f"`weekend` must be one to three days, such as Fri,Sat, not {text!r}")
    return tuple(sorted(weekdays))


def check_country(country: str | None) -> None:
    """Refuse an unknown country before any work. Any year tells."""
    Calendar.of(range(2026, 2027), country)


@lru_cache(maxsize=16)
def _weekday_roles(weekend: tuple[int, ...]) -> Ints:
    last_rest_day = max(day for day in weekend if (day + 1) % 7 not in weekend)
    week = [(last_rest_day + ahead) % 7 for ahead in range(1, 8)]
    working = [day for day in week if day not in weekend]
    roles = np.full(7, SATURDAY)
    roles[last_rest_day] = SUNDAY
    # The first working day is like a Monday and the last like a Friday, however many there are.
    roles[working] = np.linspace(0, FRIDAY, len(working)).round()
    return roles


def _day_numbers(dates: Iterable[date]) -> tuple[int, ...]:
    return tuple(sorted((day - _EPOCH).days for day in dates))


@lru_cache(maxsize=16)
def _calendar_of(country: str, years: range) -> Calendar:
    found = _public_holidays(country, years)
    worked = [day for day in found.weekend_workdays if day.year in years]
    return Calendar(tuple(sorted(found.weekend)), _day_numbers(found), _day_numbers(worked))


def _public_holidays(country: str, years: range) -> Any:
    import holidays

    code, _, region = country.partition("-")
    try:
        national = holidays.country_holidays(code.upper())
        regions = [*national.subdivisions, *national.subdivisions_aliases]
        spelled = next((name for name in regions if name.lower() == region.lower()), region)
        return holidays.country_holidays(code.upper(), spelled or None, years)
    except NotImplementedError:
        raise CelltideError(
            f"no holidays are known for `country` {country!r}; give an ISO 3166 code "
            "such as IT or DE-BY, or your own dates with `holidays`"
        ) from None
