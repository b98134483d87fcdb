"""Public holidays, as days since 1970."""

from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from celltide.errors import CelltideError


def read_holidays(path: Path) -> tuple[str, ...]:
    """The dates in a table's only column of dates, or in the one called date."""
    from celltide.data.side_tables import read_side_table
    from celltide.data.times import look_like_times

    table = read_side_table(path, ("date", "ds"))
    named = table.find("date", "ds")
    dated = [named] if named else [text.name for text in table.text if look_like_times(text).any()]
    if len(dated) != 1 or table.text.is_empty():
        raise CelltideError(
            f"{path} must list dates, in its only column of dates or in one called date"
        )
    return tuple(table.times(dated[0]).drop_nulls().dt.date().cast(str))


@lru_cache(maxsize=16)
def holiday_days(
    country: str | None, dates: tuple[str, ...], first_year: int, last_year: int
) -> NDArray[np.int64]:
    """`dates`, and the holidays of `country` (such as IT, or DE-BY for a region) in those years."""
    days = list(dates)
    if country:
        import holidays

        code, _, region = country.upper().partition("-")
        try:
            years = range(first_year, last_year + 1)
            days += map(str, holidays.country_holidays(code, region or None, years))
        except NotImplementedError:
            raise CelltideError(
                f"no holidays are known for --country {country!r}; give an ISO 3166 code "
                "such as IT or DE-BY, or your own dates with --holidays"
            ) from None
    return np.unique(np.array(days, "datetime64[D]").astype(np.int64))


def check_country(country: str | None) -> None:
    """Refuse an unknown country before any work. Any year tells."""
    holiday_days(country, (), 2026, 2026)
