from datetime import date

import numpy as np
import pytest

from celltide import CelltideError
from celltide.core.calendar import Calendar

YEARS = range(2021, 2022)


def roles(calendar, first, count=7):
    return calendar.roles((first - date(1970, 1, 1)).days + np.arange(count)).tolist()


@pytest.mark.parametrize(
    ("options", "from_monday"),
    [
        ({}, [0, 1, 2, 3, 4, 5, 6]),
        ({"country": "SA"}, [1, 2, 3, 4, 5, 6, 0]),
        ({"country": "SA", "weekend": "Sat, sunday"}, [0, 1, 2, 3, 4, 5, 6]),
        ({"weekend": "Fri"}, [2, 2, 3, 4, 6, 0, 1]),
        ({"dates": ["2021-11-10"]}, [0, 1, 6, 3, 4, 5, 6]),
    ],
)
def test_days_take_the_roles_of_a_week_that_ends_on_sunday(options, from_monday):
    assert roles(Calendar.of(YEARS, **options), date(2021, 11, 8)) == from_monday


def test_china_works_on_the_saturday_before_mid_autumn():
    assert roles(Calendar.of(YEARS, "CN"), date(2021, 9, 18), 5) == [2, 6, 6, 6, 2]


@pytest.mark.parametrize("region", ["DE-Augsburg", "de-augsburg"])
def test_a_region_is_found_in_any_case(region):
    peace_festival = np.array([(date(2021, 8, 8) - date(1970, 1, 1)).days])
    assert Calendar.of(YEARS, region).is_holiday(peace_festival).all()
    assert not Calendar.of(YEARS, "DE-BY").is_holiday(peace_festival).any()


@pytest.mark.parametrize("weekend", ["", "S", "Fri,Samstag", "Mon,Tue,Wed,Thu"])
def test_an_unclear_weekend_is_refused(weekend):
    with pytest.raises(CelltideError, match="weekend"):
        Calendar.of(YEARS, weekend=weekend)
