import numpy as np
import pytest

from celltide.core.calendar import Calendar
from celltide.models.daily.dates import Dates
from celltide.models.daily.series import LogScale, at, averages, fading, median, trend


@pytest.fixture
def gappy():
    rng = np.random.default_rng(0)
    values = rng.normal(5, 1, (6, 42)).astype(np.float32)
    values[rng.random(values.shape) < 0.2] = np.nan
    return values


def test_statistics_with_gaps_match_numpy(gappy):
    weeks = gappy.reshape(6, 6, 7)
    np.testing.assert_allclose(median(weeks), np.nanmedian(weeks, axis=2), rtol=1e-6)
    weights = 0.5 ** (np.arange(41, -1, -1) / 10)
    expected = np.ma.average(np.ma.masked_invalid(gappy), axis=1, weights=weights)
    np.testing.assert_allclose(averages(gappy, fading(42, 10))[:, 0], expected, rtol=1e-5)
    for row, found in zip(gappy, trend(gappy), strict=True):
        seen = np.flatnonzero(~np.isnan(row))
        assert found == pytest.approx(np.polyfit(seen, row[seen], 1)[0], rel=0.01)


def test_a_position_outside_the_row_is_a_gap():
    found = at(np.array([[1.0, 2.0]]), np.array([[-1, 0, 1, 2]]))
    np.testing.assert_array_equal(found, [[np.nan, 1, 2, np.nan]])


@pytest.mark.parametrize("shift", [0, -5, -100])
def test_logarithms_give_the_values_back(gappy, shift):
    values = gappy + shift
    scale = LogScale.of(values)
    back = scale.values(scale.logs(values)[..., None])[..., 0]
    np.testing.assert_allclose(back, values, atol=1e-3)


def test_only_a_run_of_holidays_is_a_feast():
    dates = Dates.of(Calendar(holidays=(100, 200, 201)), np.array([[100, 197, 200, 207, 300]]))
    np.testing.assert_array_equal(dates.holiday[0], [1, 0, 1, 0, 0])
    np.testing.assert_allclose(dates.feast[0], [0, 1 / np.e, 1, 1 / np.e, 0], rtol=1e-6)
