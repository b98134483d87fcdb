from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import celltide
from celltide.core.calendar import Calendar
from celltide.core.errors import CelltideError
from celltide.core.grid import DAY
from celltide.data.daily_networks import country, demand, recorded
from celltide.models.architecture import Query
from celltide.models.curves import Peers
from celltide.models.daily.model import Daily, daily_prior
from celltide.models.history import History
from celltide.models.named import pack_names, parameter_count, unpack_names

MONDAY = datetime(2026, 1, 5)
FIRST_DAY = (MONDAY - datetime(1970, 1, 1)).days
DECILES = np.arange(1, 10) / 10
MEMBER_TRAITS = tuple(f"member{number}/traits" for number in range(3))
OFFICE = np.array([1, 1, 1, 1, 1, 0.5, 0.4])


def forecast(values, end=None, horizon=14, curve=None, calendar=None, model=None, start=MONDAY):
    """Deciles of shape (cells, leads, 9). `curve` is the network's load up to `end`."""
    cells, end = len(values), end or values.shape[1]
    peers = None
    if curve is not None:
        none = np.full(cells, -1)
        curves = History(curve[None, :end], start, DAY)
        peers = Peers(curves, np.array([50]), none + 1, none, none[:, None])
    leads = np.tile(np.arange(horizon), (cells, 1))
    query = Query(np.arange(cells), np.full(cells, end), leads, peers)
    history = History(values, start, DAY, calendar or Calendar())
    return (model or Daily()).forecast({}, history, {}, 1.0, query, DECILES)


def offices(cells, days, noise=0.03):
    pattern = 100 * np.resize(OFFICE, days)
    return pattern * np.random.default_rng(0).lognormal(0, noise, (cells, days))


def frame_of(values):
    cells, days = values.shape
    return pl.DataFrame(
        {
            "unique_id": np.repeat([f"cell {i}" for i in range(cells)], days),
            "ds": [MONDAY + timedelta(days=day) for day in range(days)] * cells,
            "y": values.ravel(),
        }
    ).drop_nans()


def test_the_network_is_small():
    assert parameter_count(daily_prior()) <= 150_000


def test_on_generated_networks_it_beats_last_weeks_and_its_band_holds():
    ratios, held = [], []
    for seed in range(10_000, 10_030):
        rng = np.random.default_rng(seed)
        land = country(rng, 214)
        values = demand(rng, land, 8)
        start = datetime(1970, 1, 1) + int(land.days[0]) * DAY
        deciles = forecast(values, 200, calendar=land.calendar, start=start)
        truth, naive = values[:, 200:], np.tile(values[:, 193:200], 2)
        ratios.append(np.abs(deciles[..., 4] - truth).mean() / np.abs(naive - truth).mean())
        held.append(((deciles[..., 0] <= truth) & (truth <= deciles[..., 8])).mean())
    assert np.mean(ratios) < 0.9
    assert 0.72 < np.mean(held) < 0.88


@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_the_unit_does_not_matter(unit):
    values = offices(3, 100)
    np.testing.assert_allclose(forecast(values * unit) / unit, forecast(values), rtol=1e-3)


def test_nothing_after_the_origin_is_seen():
    values = offices(3, 100)
    spoilt = values.copy()
    spoilt[:, 80:] = 1e6
    np.testing.assert_array_equal(forecast(spoilt, 80), forecast(values, 80))


def test_hard_series_get_finite_ordered_forecasts_for_over_a_year():
    rng = np.random.default_rng(1)
    values = recorded(rng, demand(rng, country(rng, 450), 9)).astype(float)
    values[0], values[1], values[2] = 0, 7, -7
    values[3, :-1], values[3, -1] = np.nan, 5  # one day old
    values[4, 20:], values[4, 0] = np.nan, 1  # silent for more than a year
    values[5] = offices(1, 450) - 200
    values[6] = offices(1, 450)
    values[6, -3] = 2.0**64
    deciles = forecast(values, horizon=400)
    assert np.isfinite(deciles).all()
    assert (np.diff(deciles) >= 0).all()
    np.testing.assert_allclose(deciles[:3, :14, 4], np.tile([[0], [7], [-7]], 14), rtol=0.03)
    assert deciles[3, 0, 4] == pytest.approx(5, rel=0.3)
    np.testing.assert_allclose(deciles[5, :7, 4], values[5, -7:], rtol=0.1)
    assert 30 < deciles[6, :14, 4].min() < deciles[6, :14, 4].max() < 140


def test_the_weekly_pattern_lasts_and_bands_widen():
    deciles = forecast(offices(4, 140), horizon=366).mean(axis=0)
    np.testing.assert_allclose(deciles[:14, 4], 100 * np.tile(OFFICE, 2), rtol=0.05)
    np.testing.assert_allclose(deciles[357:364, 4], 100 * OFFICE, rtol=0.25)
    widths = (deciles[:, 8] - deciles[:, 0])[[0, 91, 364]]
    assert widths[0] < widths[1] < widths[2]


def test_an_office_is_quiet_on_a_holiday():
    past = (9, 38, 65, 92, 122)
    values = offices(4, 140)
    values[:, past] *= 0.4
    calendar = Calendar(holidays=tuple(FIRST_DAY + day for day in (*past, 142)))
    tuesday, holiday = forecast(values, calendar=calendar)[:, 1:3, 4].mean(axis=0)
    assert holiday < 0.6 * tuesday


def test_a_new_cell_takes_the_weekly_shape_of_its_network():
    values = offices(4, 143)
    values[:, :140] = np.nan  # on air from Monday to Wednesday
    curve = offices(1, 143, noise=0.01)[0] / 85
    alone, joined = (forecast(values, curve=each)[:, 3, 4].mean() for each in (None, curve))
    assert joined < 0.75 * alone  # on Sunday


def test_a_stale_curve_is_not_read():
    values, curve = offices(3, 100), np.linspace(0.5, 1.5, 100)
    assert not np.allclose(forecast(values, curve=curve), forecast(values))
    curve[-3:] = np.nan
    np.testing.assert_array_equal(forecast(values, curve=curve), forecast(values))


def test_weights_find_their_inputs_by_name():
    values, base = offices(2, 60), dict(daily_prior())
    names = unpack_names(base["daily/names/traits"])
    base["daily/names/traits"] = pack_names(names[::-1])
    base |= {name: rows[::-1] for name, rows in base.items() if name.endswith(MEMBER_TRAITS)}
    np.testing.assert_allclose(forecast(values, model=Daily(base)), forecast(values), rtol=1e-4)
    base["daily/names/traits"] = pack_names(["of_a_later_release", *names[1:]])
    with pytest.raises(CelltideError, match="upgrade"):
        forecast(values, model=Daily(base))


def test_it_is_the_default_for_daily_data_and_is_saved_with_the_model(tmp_path):
    values = offices(8, 70)
    data = frame_of(values)
    alone = celltide.Forecaster(rounds=0).fit(data).predict(horizon=14)["celltide"]
    np.testing.assert_allclose(alone, forecast(values)[..., 4].ravel(), rtol=1e-4)

    fitted = celltide.Forecaster().fit(data)
    assert fitted.model.summary()["trained_parameters"] == 0
    joined = fitted.predict(horizon=14)
    assert not np.allclose(joined["celltide"], alone, rtol=1e-4)
    fitted.save(tmp_path / "model")
    loaded = celltide.Forecaster.load(tmp_path / "model")
    assert loaded.model.architecture.base.keys() >= daily_prior().keys()
    assert loaded.predict(data, horizon=14).equals(joined)
    later = frame_of(offices(8, 77))
    assert loaded.update(later) is not None
    assert loaded.predict(later)["ds"].min() == MONDAY + 77 * DAY


@pytest.mark.parametrize("method", ["fedavg", "fedda", "fedmic-clusters", "local", "pooled"])
def test_every_method_runs_on_daily_data(method):
    forecaster = celltide.Forecaster(method=method).fit(frame_of(offices(8, 42)))
    medians = forecaster.predict(horizon=7)["celltide"]
    np.testing.assert_allclose(medians, 100 * np.tile(OFFICE, 8), rtol=0.12)


def test_a_forecast_does_not_depend_on_the_other_rows():
    values, curve = offices(3, 100), offices(1, 100)[0] / 85
    values[2, -9:] = np.nan  # so that the rows have different origins
    together = forecast(values, curve=curve)
    for rows in ([0, 1], [2]):
        np.testing.assert_allclose(forecast(values[rows], curve=curve), together[rows], rtol=1e-4)
