"""Events, off time and hard cells: each is forecast at the load that it was built to have."""

from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from advice.networks import at, days, panel_of

from celltide import Forecaster
from celltide.core.counters import Kind
from celltide.core.events import Events
from celltide.forecasting.breaks import since_going_live
from celltide.models.history import History

USUAL = days(14, seed=99)


def with_events(panel, *rows):
    schema = {"unique_id": pl.String, "start": pl.Datetime, "end": pl.Datetime, "kind": pl.String}
    return replace(panel, events=Events(pl.DataFrame(rows, schema=schema, orient="row")))


def forecast(panel, horizon=24, column="celltide", **settings):
    table = Forecaster(**{"rounds": 0} | settings).fit(panel).predict(horizon=horizon, level=95)
    return table[column].to_numpy().reshape(-1, horizon)


def with_matches(cell, *match_days):
    load = days(28)
    for day in match_days:
        load[24 * day + 15 : 24 * day + 18] *= 6
    return load, [(cell, at(day, 15), at(day, 18), "match") for day in match_days]


@pytest.mark.parametrize("cell", ["stadium", None])
def test_the_next_match_lifts_the_load_as_past_ones_did(cell):
    load, matches = with_matches(cell, 9, 17, 26, 28)
    found = forecast(with_events(panel_of({"stadium": load}), *matches), 48)[0]
    expected = USUAL[:48].copy()
    expected[15:18] *= 6
    np.testing.assert_allclose(found, expected, rtol=0.06, atol=1)


def test_a_cell_s_first_match_goes_by_other_cells_with_wider_bands():
    load, matches = with_matches("a", 9, 17, 26, 28)
    panel = panel_of({"a": load, "b": days(28, seed=1), "c": days(28, seed=2)})
    panel = with_events(panel, *matches, ("b", at(28, 15), at(28, 18), "match"))
    np.testing.assert_allclose(forecast(panel)[:, 16], [600, 600, 100], rtol=0.06)
    high = forecast(panel, column="celltide-hi-95")[:, 16]
    assert high[1] > high[0]


def test_a_match_after_the_cutoff_teaches_nothing():
    load, matches = with_matches("a", 26)
    panel = with_events(panel_of({"a": load}), *matches)
    table = Forecaster(rounds=0).cross_validation(panel, horizon=48)
    assert table["celltide"][16] == pytest.approx(100, rel=0.05)


@pytest.mark.parametrize(("cell", "rounds"), [("a", 0), ("a", 1), (None, 1)])
def test_a_declared_change_lasts(cell, rounds):
    loads = {name: days(28, seed=seed) for seed, name in enumerate("abc")}
    for name in loads if cell is None else [cell]:
        loads[name][24 * 26 :] *= 2
    panel = with_events(panel_of(loads), (cell, at(26, 0), None, "change"))
    by_day = forecast(panel, 24 * 14, rounds=rounds)[0].reshape(14, 24).sum(axis=1)
    np.testing.assert_allclose(by_day, 2 * USUAL[:24].sum(), rtol=0.04)


def test_a_percentage_stays_within_its_bounds():
    load = np.clip(days(night=1, day=90) * np.random.default_rng(0).lognormal(0, 0.5, 504), 0, 100)
    panel = panel_of({"a": load})
    assert forecast(panel, column="celltide-hi-95").max() > 100
    panel = replace(panel, counters=(replace(panel.counters[0], kind=Kind.PERCENT),))
    assert forecast(panel, column="celltide-hi-95").max() == 100


@pytest.mark.parametrize("hours", [3, 48, 200])
def test_a_cell_that_is_down_is_forecast_at_its_demand(hours):
    load = days(28)
    load[-hours:] = 0
    np.testing.assert_allclose(forecast(panel_of({"a": load}))[0], USUAL[:24], rtol=0.06, atol=1)


@pytest.mark.parametrize("trickle", [0, 0.002, 0.01])
@pytest.mark.parametrize("live_hours", [24, 72])
def test_a_cell_is_forecast_from_its_live_hours_and_not_its_test_traffic(trickle, live_hours):
    load = days(21)
    load[:-live_hours] *= trickle * np.random.default_rng(0).exponential(size=504 - live_hours)
    assert forecast(panel_of({"a": load})).sum() == pytest.approx(USUAL[:24].sum(), rel=0.15)


@pytest.mark.parametrize("hours_ago", [0, 5])
def test_a_burst_in_a_quiet_cell_is_not_taken_for_going_live(hours_ago):
    load = days(21)
    load[len(load) - hours_ago - 4 : len(load) - hours_ago] *= 50
    history = History.of(panel_of({"a": load}))
    assert not np.isnan(since_going_live(history, np.array([len(load)])).values).any()


def test_a_saudi_office_keeps_a_holiday_like_its_weekend():
    start = datetime(2026, 8, 26)  # four weeks before the National Day, a Wednesday
    rests = [(start + timedelta(days=day)).weekday() in (4, 5) for day in range(28)]
    load = days(28) * np.where(np.repeat(rests, 24), 0.2, 1)
    office = panel_of({"office": load}, start=start)
    for calendar in ({"country": "SA"}, {"weekend": "Fri,Sat", "holidays": ["2026-09-23"]}):
        holiday, workday = forecast(office, 48, **calendar).reshape(2, 24).sum(axis=1)
        assert holiday / USUAL[:24].sum() == pytest.approx(0.2, abs=0.06)
        assert workday / USUAL[:24].sum() == pytest.approx(1, abs=0.1)
