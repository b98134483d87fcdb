"""Backtests see nothing past their cutoffs, follow Nixtla's conventions and beat the baselines."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from utilsforecast.losses import mae

from celltide import CelltideError, Forecaster, read
from celltide.core.calendar import Calendar
from celltide.data.generator import generate
from celltide.io.holidays import read_holidays


@pytest.mark.parametrize("minutes", [15, 60])
@pytest.mark.parametrize("window", [0, 1])
def test_nothing_after_a_cutoff_changes_its_forecast(minutes, window):
    panel = generate(6, 14, timedelta(minutes=minutes))
    options = {"windows": 3, "step": 7, "horizon": 24, "level": 80}
    end = panel.periods - 24 - 7 * (2 - window)
    panel.values[0, : end + 3] = np.nan  # a cell that starts after the cutoff
    changed = panel.values.copy()
    changed[:, end:] = np.random.default_rng(0).normal(0, 1e6, changed[:, end:].shape)
    changed[1, end:] = np.nan
    before, after = (
        Forecaster(rounds=2).cross_validation(p, **options).drop("y")
        for p in (panel, panel.with_values(changed))
    )
    cutoff = panel.grid.times([end - 1])[0]
    assert before.filter(cutoff=cutoff).height == 5 * 24
    assert_frame_equal(before.filter(cutoff=cutoff), after.filter(cutoff=cutoff), check_exact=True)
    later = pl.col("cutoff") > cutoff
    assert not before.filter(later).equals(after.filter(later))


def test_a_window_is_the_forecast_from_its_cutoff():
    panel = generate(4, 14)
    forecaster = Forecaster(rounds=2)
    table = forecaster.cross_validation(panel, windows=2, step="2d", horizon="36h")
    last = table.filter(pl.col("cutoff") == pl.col("cutoff").max())
    assert table.columns == ["unique_id", "ds", "cutoff", "y", "celltide"]
    assert last["ds"].max() == panel.to_frame()["ds"].max()
    np.testing.assert_array_equal(last["y"], panel.values[:, -36:].ravel())
    alone = forecaster.predict(panel.until(panel.periods - 36), horizon=36)
    assert_frame_equal(last.select(alone.columns), alone, rel_tol=1e-4)
    scored = mae(table.drop("cutoff"), ["celltide"])["celltide"].mean()
    assert scored == pytest.approx((table["y"] - table["celltide"]).abs().mean(), rel=1e-4)


def test_too_many_windows_are_refused():
    with pytest.raises(CelltideError, match=r"`windows=9`.*has 72"):
        Forecaster().cross_validation(generate(2, 3), windows=9)


def test_real_forecasts_beat_yesterday_and_are_calibrated(real_data):
    panel = read(real_data / "jinan.parquet")
    table = Forecaster(rounds=4).cross_validation(panel, windows=6, level=80)
    yesterday = np.abs(panel.values[:, -144:] - panel.values[:, -168:-24]).mean()
    assert (table["y"] - table["celltide"]).abs().mean() < 0.85 * yesterday
    assert (
        0.75 < table["y"].is_between(table["celltide-lo-80"], table["celltide-hi-80"]).mean() < 0.85
    )


def test_a_known_holiday_is_forecast_as_a_day_of_rest():
    holiday = date(2026, 2, 4)  # a Wednesday, and the last day of the data
    offices = generate(30, 31).take(np.arange(1, 30, 3))
    offices.values[:, -24:] = offices.values[:, -96:-72]  # as last Sunday
    errors = [
        (table["y"] - table["celltide"]).abs().mean()
        for days in ([holiday], [])
        for table in [Forecaster(rounds=0, holidays=days).cross_validation(offices)]
    ]
    assert errors[0] < 0.5 * errors[1]


def test_a_past_holiday_is_not_taken_for_a_working_day():
    holiday = date(2026, 1, 13)  # the day before the forecast
    offices = generate(30, 10, holidays=(holiday,)).take(np.arange(1, 30, 3))
    known, unknown = (
        Forecaster(rounds=0, holidays=d).cross_validation(offices) for d in ([holiday], [])
    )
    assert (known["y"] - known["celltide"]).abs().mean() < (
        known["y"] - unknown["celltide"]
    ).abs().mean()


def test_countries_and_regions_have_their_holidays():
    epiphany = np.datetime64("2026-01-06").astype(int)
    assert epiphany in Calendar.of(range(2026, 2027), "de-by").holidays
    assert epiphany not in Calendar.of(range(2026, 2027), "DE").holidays
    with pytest.raises(CelltideError, match="`country`"):
        Forecaster(country="Atlantis").fit(generate(1, 3))


@pytest.mark.parametrize(
    "text",
    [
        "2026-12-25\n2026-01-06\n",
        "2026-12-25\n2026-01-06,Epiphany\n2026-01-06,Befana\n",
        "\ufeffName;Date\r\nChristmas;25/12/2026\r\n\r\nEpiphany;06/01/2026\r\n",
        "holiday,when\nChristmas,12/25/2026\nEpiphany,1/6/2026\n",
    ],
)
def test_holiday_files_are_read_as_saved(tmp_path, text):
    (tmp_path / "days.csv").write_text(text)
    assert set(read_holidays(tmp_path / "days.csv")) == {"2026-12-25", "2026-01-06"}
