"""Whatever a cell's history looks like, its forecast is finite, ordered and in its own units."""

from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from celltide import CelltideError, Forecaster, read
from celltide.data.generator import generate

BANDS = ["celltide-lo-95", "celltide-lo-80", "celltide", "celltide-hi-80", "celltide-hi-95"]
NAMES = ["constant", "early", "gappy", "lonely", "negative", "stale", "tidy", "young", "zero"]


@pytest.fixture(scope="module")
def untidy():
    panel = generate(len(NAMES), 21)
    cell = dict(zip(NAMES, panel.values, strict=True))
    cell["constant"][:] = 7.5
    cell["zero"][:] = 0
    cell["gappy"][np.random.default_rng(0).random(panel.periods) < 0.6] = np.nan
    cell["lonely"][:-5] = cell["lonely"][-4:] = np.nan
    cell["negative"][:] = (cell["negative"] - cell["negative"].mean()) / cell["negative"].std()
    cell["stale"][-100:] = cell["early"][30:] = cell["young"][:-30] = np.nan
    names = pl.Series("unique_id", NAMES)
    return replace(panel, ids=names, sites=names)


@pytest.fixture(scope="module")
def trained(untidy):
    return Forecaster(rounds=3).fit(untidy)


def bands(forecaster, data, **options):
    table = forecaster.predict(data, level=[80, 95], **options)
    return {name: part.select(BANDS).to_numpy() for (name,), part in table.group_by("unique_id")}


def test_every_cell_gets_finite_ordered_bands(trained, untidy):
    found = bands(trained, untidy, horizon="7d")
    assert sorted(found) == NAMES
    for name, values in found.items():
        assert values.shape == (168, 5)
        assert np.isfinite(values).all() and (np.diff(values, axis=1) >= 0).all()
        assert (values.min() < 0) == (name == "negative")


def test_constant_cells_forecast_their_constant_and_spoil_no_round(trained, untidy):
    found = bands(trained, untidy)
    assert (found["constant"] == 7.5).all() and (found["zero"] == 0).all()
    assert trained.summary["rejected_uploads"] == 0
    assert np.isfinite(trained.state.changes).all() and trained.state.changes.any()


def test_one_observation_gives_wide_bands(trained, untidy):
    value = np.nanmax(untidy.values[NAMES.index("lonely")])
    found = bands(trained, untidy)["lonely"]
    assert (found[:, 4] - found[:, 0] > 0.5 * value).all()


def test_a_gap_is_not_a_zero(trained):
    whole = generate(6, 28, seed=3)
    gappy = whole.with_values(whole.values.copy())
    gappy.values[:, -60:-6] = np.nan
    expected, found = (trained.predict(p)["celltide"].to_numpy() for p in (whole, gappy))
    assert found.mean() == pytest.approx(expected.mean(), rel=0.05)


def test_a_stale_cell_is_forecast_for_the_right_hours(trained):
    day = 10 + 9 * np.sin(np.arange(24) * np.pi / 12)
    panel = generate(2, 21)
    panel.values[:] = np.tile(day, 21) * np.random.default_rng(0).normal(1, 0.01, panel.periods)
    panel.values[1, -61:] = np.nan
    found = trained.predict(panel)["celltide"].to_numpy().reshape(2, 24)
    np.testing.assert_allclose(found, [day, day], atol=0.6)


@pytest.mark.parametrize("factor", [1e9, 1e-9])
def test_scaling_the_input_scales_the_forecast(untidy, trained, factor):
    scaled = untidy.with_values(untidy.values.astype(np.float64) * factor)
    expected = bands(trained, untidy)
    for forecaster, share in ((trained, 1e-3), (Forecaster(rounds=3).fit(scaled), 1e-2)):
        for name, values in bands(forecaster, scaled).items():
            tolerance = share * np.abs(expected[name]).max()
            np.testing.assert_allclose(values / factor, expected[name], atol=tolerance)


@pytest.mark.parametrize("minutes", [1, 7, 15, 45, 120, 300, 1440])
def test_any_period_beats_the_overall_mean(minutes):
    period = timedelta(minutes=minutes)
    time = np.arange(35 * 1440 // minutes) * minutes / 1440
    load = (2 + np.sin(2 * np.pi * time)) * np.where(time % 7 >= 5, 0.5, 1)
    noise = np.random.default_rng(0).normal(1, 0.02, len(time))
    panel = generate(1, 2).with_values(load[None] * noise)
    panel = replace(panel, grid=replace(panel.grid, period=period))
    table = Forecaster(rounds=0).cross_validation(panel, horizon=7 * 1440 // minutes)
    error = (table["y"] - table["celltide"]).abs().mean()
    assert error < 0.4 * np.abs(load - load.mean()).mean()


@given(
    st.lists(
        st.none() | st.floats(-1e12, 1e12) | st.sampled_from([0.0, 1.0]), min_size=1, max_size=80
    ),
    st.sampled_from([10, 60, 1440]),
    st.floats(1, 100 - 1e-9),
)
def test_any_series_and_level_give_finite_ordered_bands(trained, values, minutes, level):
    panel = generate(1, 2, timedelta(minutes=minutes))
    panel = panel.with_values(np.array([[3.0, *values]], float))
    found = Forecaster(rounds=0).fit(panel).predict(horizon=30, level=level).drop("unique_id", "ds")
    median, low, high = found.to_numpy().T
    assert np.isfinite(found.to_numpy()).all() and (low <= median).all() and (median <= high).all()


@pytest.mark.parametrize("ids", [["007", "010"], [7, 10]])
def test_frames_come_back_as_they_went_in(trained, ids):
    frame = generate(2, 5).to_frame().with_columns(unique_id=pl.Series(np.repeat(ids, 120)))
    polars, pandas = trained.predict(frame), trained.predict(frame.to_pandas())
    assert isinstance(polars, pl.DataFrame) and isinstance(pandas, pd.DataFrame)
    assert (
        polars["unique_id"].unique().sort().to_list() == ids == list(pandas["unique_id"].unique())
    )
    assert polars["ds"][0] == datetime(2026, 1, 10)
    np.testing.assert_array_equal(polars["celltide"], pandas["celltide"])


@pytest.mark.parametrize("last", [datetime(2026, 3, 28, 23), datetime(2026, 10, 24, 23)])
def test_daily_patterns_follow_the_local_clock(trained, last):
    times = pl.datetime_range(
        last - timedelta(days=20), last, "1h", time_zone="Europe/Rome", eager=True
    )
    frame = pl.DataFrame(
        {"unique_id": "a", "ds": times, "y": 1.0 + 9.0 * (times.dt.hour() == 12).cast(int)}
    )
    table = trained.predict(frame, horizon=48)
    assert table["ds"].diff().drop_nulls().unique().to_list() == [timedelta(hours=1)]
    assert table.filter(pl.col("celltide") > 5)["ds"].dt.hour().to_list() == [12, 12]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"level": 100}, "`level`"),
        ({"level": "80,x"}, "`level`"),
        ({"level": float("nan")}, "`level`"),
        ({"horizon": 0}, "`horizon`"),
        ({"horizon": "90min"}, "`horizon`"),
        ({"horizon": "400d"}, "limit"),
    ],
)
def test_bad_requests_name_the_option(trained, options, words):
    with pytest.raises(CelltideError, match=words):
        trained.predict(**options)


def test_another_period_is_refused(trained):
    with pytest.raises(CelltideError, match=r"1h.*15min"):
        trained.predict(generate(1, 3, timedelta(minutes=15)))


def test_every_real_set_is_forecast(real_data, trained):
    for path in sorted(real_data.glob("*.parquet")):
        panel = read(path)
        table = Forecaster(rounds=1).fit(panel).predict(level=80)
        assert table["unique_id"].n_unique() == len(panel.ids)
        assert np.isfinite(table.drop("unique_id", "ds").to_numpy()).all()


@pytest.mark.parametrize("glitch", [1e5, 2**32 - 1, -(2**31)])
@pytest.mark.parametrize("hours_ago", [1, 2, 30, 240])
def test_one_glitch_does_not_spoil_the_forecast(trained, glitch, hours_ago):
    clean = generate(6, 28, seed=2)
    spoilt = clean.with_values(clean.values.copy())
    spoilt.values[:, -hours_ago] = glitch
    expected, found = (
        np.stack(list(dict(sorted(bands(trained, p).items())).values()))[:, 6:]
        for p in (clean, spoilt)
    )
    level = clean.values.mean(axis=1)
    assert (np.abs(found - expected)[..., 2].mean(axis=1) < 0.3 * level).all()
    assert (found[..., 3] > 0.6 * expected[..., 2]).all()  # or a busy cell might be put to sleep


@pytest.mark.parametrize("days", [3, 28])
def test_a_nightly_backup_is_no_glitch(trained, days):
    panel = generate(1, days)
    panel.values[:] = np.random.default_rng(0).normal(1, 0.05, panel.periods)
    panel.values[:, 2::24] = 15
    assert trained.predict(panel)["celltide"][2] == pytest.approx(15, rel=0.15)


def test_many_overflows_do_not_spoil_the_forecast(trained):
    clean = generate(3, 28, seed=2)
    spoilt = clean.with_values(clean.values.copy())
    spoilt.values[:, 5::70] = 2**32 - 1
    expected, found = (trained.predict(p)["celltide"] for p in (clean, spoilt))
    assert (found - expected).abs().mean() < 0.05 * expected.mean()


@pytest.mark.parametrize("minutes", [15, 60, 720, 1440])
@pytest.mark.parametrize("horizon", [1, 9])
def test_a_forecast_does_not_depend_on_the_other_cells_asked_for(minutes, horizon):
    panel = generate(3, 35, timedelta(minutes=minutes))
    forecaster = Forecaster(rounds=0).fit(panel)
    together, alone = (
        forecaster.predict(p, horizon=horizon, level=80) for p in (panel, panel.take(np.arange(1)))
    )
    assert_frame_equal(together.head(horizon), alone, rel_tol=1e-4)
