from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from advice.networks import panel_of
from polars.testing import assert_frame_equal
from utilsforecast.losses import coverage, mase, scaled_mqloss

from celltide import Forecaster, evaluate
from celltide.data.generator import generate
from celltide.forecasting import forecasts
from celltide.forecasting.forecasts import DECILES
from celltide.forecasting.naive import naive_forecasts
from celltide.forecasting.scores import accuracy_lines

WINDOWS = {"windows": 3, "step": 7, "horizon": 30}


def test_scores_match_utilsforecast():
    frame = generate(6, 12).to_frame()
    result = evaluate(frame, Forecaster(rounds=0), level=[20, 40, 60, 80], **WINDOWS)
    table, accuracy = result.table, result.accuracy
    train = frame.filter(pl.col("ds") <= table["cutoff"].min())
    back = pl.duration(days=((pl.col("ds") - pl.col("cutoff")).dt.total_hours() + 23) // 24)
    table = (
        table.with_columns(source=pl.col("ds") - back)
        .join(frame.rename({"ds": "source", "y": "seasonal_naive"}), on=["unique_id", "source"])
        .join(frame.rename({"ds": "cutoff", "y": "last_value"}), on=["unique_id", "cutoff"])
    )
    last_lead = table.filter(pl.col("ds") - pl.col("cutoff") == timedelta(hours=30)).drop("cutoff")
    table = table.drop("cutoff")
    for name in ("celltide", "seasonal_naive", "last_value"):
        whole, last = (mase(rows, [name], 24, train)[name].mean() for rows in (table, last_lead))
        assert accuracy["mase"][name] == pytest.approx(whole, rel=1e-5)
        assert accuracy["by_lead"][name][-1] == pytest.approx(last, rel=1e-5)
    loss = scaled_mqloss(table, {"q": list(result.columns)}, DECILES, 24, train)["q"].mean()
    assert accuracy["sql"] == pytest.approx(2 * loss, rel=1e-5)
    held = coverage(table, ["celltide"], 80)["celltide"].mean()
    assert accuracy["coverage"]["80"] == pytest.approx(held)


def test_untidy_cells_give_the_table_of_cross_validation_in_blocks_of_any_size(monkeypatch):
    panel = generate(5, 20)
    panel.values[0, :-200], panel.values[1], panel.values[2, -50::3] = np.nan, 7, np.nan
    asked = {"level": [50, 99.5], "windows": 2, "step": 190}
    whole = evaluate(panel, Forecaster(rounds=0), **asked)
    monkeypatch.setattr(forecasts, "PIECE_CELLS", 1)
    parts = evaluate(panel, Forecaster(rounds=0), **asked)
    for result in (whole, parts):
        assert_frame_equal(result.table, Forecaster(rounds=0).cross_validation(panel, **asked))
        assert result.accuracy["cells"] == 3  # the late and the constant cell have no scale
        assert list(result.accuracy["coverage"]) == ["20", "40", "50", "60", "80", "95", "99.5"]
    assert parts.accuracy["mase"] == pytest.approx(whole.accuracy["mase"], rel=1e-4)


def test_nothing_is_scored_without_a_scale():
    result = evaluate(panel_of({"a": np.arange(40)}), Forecaster(rounds=0))
    assert result.accuracy is None
    assert "not scored" in accuracy_lines(None)[0]


def test_seasonal_naive_bridges_gaps_with_earlier_days_and_then_the_period_before():
    load = np.arange(16.0)
    load[[9, 2, 6, 10]] = np.nan
    naive = naive_forecasts(panel_of({"a": load}, timedelta(hours=6)), np.array([12]), 6)
    assert naive["seasonal_naive"][0, 0].tolist() == [8, 5, 5, 11, 8, 5]
    assert naive["last_value"][0, 0].tolist() == [11] * 6


@pytest.mark.parametrize("period", [timedelta(hours=1), timedelta(days=1)])
def test_the_baseline_is_the_method_of_that_name(period):
    panel = generate(4, 70, period)
    panel.values[0, -40::3] = np.nan
    result = evaluate(panel, Forecaster(method="seasonal-naive"), windows=3, horizon=9)
    mase = result.accuracy["mase"]
    assert mase["seasonal_naive"] == pytest.approx(mase["celltide"], rel=1e-4)
    assert mase["seasonal_naive"] != pytest.approx(mase["last_value"], rel=0.01)


def test_a_fitted_forecaster_is_left_as_it_was():
    panel = generate(3, 10)
    forecaster = Forecaster(rounds=0).fit(panel)
    model, before = forecaster.model, forecaster.predict()
    assert evaluate(panel, forecaster, n_windows=2, h=6, step_size=3).model is not model
    assert forecaster.model is model and forecaster.predict().equals(before)


def test_seasonal_naive_goes_by_the_local_clock():
    start = datetime(2026, 3, 27, tzinfo=ZoneInfo("Europe/Rome"))
    panel = panel_of({"a": np.zeros(96)}, start=start, timezone="Europe/Rome")
    panel.values[0] = panel.grid.times(np.arange(96)).dt.hour()
    naive = naive_forecasts(panel, np.array([48, 60]), 24)["seasonal_naive"]
    assert naive[0].tolist() == [panel.values[0, end : end + 24].tolist() for end in (48, 60)]
