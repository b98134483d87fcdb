"""Cells that are off, and tables of events, as the commands show and protect them."""

import json
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from advice.networks import at, days, panel_of
from typer.testing import CliRunner

from celltide import CelltideError, Forecaster, alerts, capacity, evaluate, read
from celltide.cli import app
from celltide.io.summary import summarise
from celltide.planning.simulation import HeldOut


def run(*words):
    return CliRunner().invoke(app, [*map(str, words)])


def down_for(hours, seed=0):
    load = days(14, seed=seed)
    load[-hours:] = 0
    return load


def events_of(*rows):
    return pl.DataFrame(rows, schema=["unique_id", "start", "end", "kind"], orient="row")


@pytest.fixture
def export(tmp_path):
    panel_of({"007": down_for(30), "Well": days(14, seed=1)}).to_frame().write_csv(
        tmp_path / "t.csv"
    )
    return tmp_path / "t.csv"


def test_down_cells_are_those_that_are_off_other_than_in_their_daily_sleep():
    asleep, late = days(14, seed=1), days(14, seed=2)
    asleep.reshape(14, 24)[7:, -2:] = 0
    late[-1] = np.nan
    loads = {"asleep": asleep, "dead": 0 * days(14), "late": late, "locked": days(14, seed=3)}
    panel = panel_of(loads | {"days": down_for(60), "hour": down_for(1), "well": days(14)})
    panel = read(panel, events=events_of(("locked", at(13, 20), at(15, 0), "off")))
    assert sorted(summarise(panel).down_cells) == ["days", "hour", "locked"]


def test_forecast_names_a_cell_that_is_down(export, tmp_path):
    done = run("forecast", export, "--rounds", 0, "--out", tmp_path / "f.csv")
    assert "Down (off when the data end): 007\n" in done.output


def test_a_backtest_counts_the_zeros_that_nothing_explains(export, tmp_path):
    events_of(("007", at(13, 20), at(14, 0), "off")).write_csv(tmp_path / "e.csv")
    options = ["--events", tmp_path / "e.csv", "--rounds", 0, "--out", tmp_path / "b.csv"]
    assert json.loads(run("backtest", export, *options, "--json").stdout)["zeros_of_outages"] == 20


def test_a_group_with_a_cell_down_is_forecast_at_its_demand():
    panel = panel_of({"a": down_for(72), "b": days(14, seed=1), "c": days(14, seed=2)})
    total = Forecaster(rounds=0).fit(panel).predict(group_by="all")["celltide"]
    assert total.sum() == pytest.approx(3 * days(1).sum(), rel=0.05)


def test_an_uplink_plan_does_not_score_known_off_time():
    panel = panel_of({"a": days(14), "b": days(14, seed=1)})
    off = np.zeros(panel.values.shape, bool)
    off[0, -100:] = True
    assert HeldOut.of(replace(panel, unavailable=off), 24).panel.ids.to_list() == ["b"]


def test_events_find_loosely_spelled_cells_and_the_rest_are_named(export):
    names = ["7", "WELL", None, "gone"]
    panel = read(export, events=events_of(*[(name, at(3, 0), at(4, 0), "off") for name in names]))
    assert panel.events.table["unique_id"].to_list() == ["007", "Well", None, "gone"]
    assert summarise(panel).unknown_event_cells == ["gone"]


@pytest.mark.parametrize("command", ["inspect", "forecast", "backtest", "alerts"])
def test_no_command_writes_over_its_events(command, export, tmp_path):
    log = tmp_path / "sleep.csv"
    events_of(("007", at(3, 0), at(4, 0), "off")).write_csv(log)
    done = run(command, export, "--events", log, "--out", log)
    assert done.exit_code == 2
    assert "is an input" in done.output


def test_a_log_of_nightly_sleep_leaves_daily_data_as_it_is():
    growing = days(40) * np.linspace(1, 2, 40 * 24)
    log = events_of(*[("a", at(day, 1), at(day, 6), "off") for day in range(5, 40)])
    daily = read(panel_of({"a": growing}), freq="1d")
    plain, logged = (Forecaster(rounds=0).fit(daily, events=e).predict() for e in (None, log))
    assert logged.equals(plain)


@pytest.mark.parametrize("seed", range(5))
def test_a_day_is_off_if_over_half_of_its_hours_are(seed):
    rng = np.random.default_rng(seed)
    starts, lengths = rng.integers(-24, 14 * 24, 40).tolist(), rng.integers(1, 30, 40).tolist()
    rows = [
        ("ab"[number % 2], at(0, start), at(0, start + length), "off")
        for number, (start, length) in enumerate(zip(starts, lengths, strict=True))
    ]
    log = events_of(*rows, ("b", at(12, 3), None, "off"))
    hourly = read(panel_of({"a": days(14), "b": days(14), "c": days(14)}), events=log)
    hours_off = hourly.known_off().reshape(3, 14, 24).sum(axis=2)
    np.testing.assert_array_equal(read(hourly, freq="1d").known_off(), hours_off > 12)


def test_alerts_on_daily_data_judge_a_cell_that_sleeps_and_excuse_planned_work():
    loads = {name: days(40, seed=seed) for seed, name in enumerate(["sleeps", "works", "well"])}
    loads["sleeps"][-24:] = 0
    loads["works"][-14:-3] = 0
    nights = [("sleeps", at(day, 1), at(day, 6), "off") for day in range(5, 40)]
    log = events_of(*nights, ("works", at(39, 10), at(39, 21), "off"))
    found = alerts(panel_of(loads), freq="1d", events=log).table
    assert found.select("unique_id", "kind").rows() == [("sleeps", "outage")]


def test_totals_and_outlooks_go_by_a_cell_s_live_days():
    new = days(28)
    new[: 24 * 25] /= 100
    panel = panel_of({"new": new, "old": days(28, seed=1)})
    total = Forecaster(rounds=0).fit(panel).predict(group_by="all", horizon="7d")["celltide"]
    assert total.sum() == pytest.approx(2 * days(7).sum(), rel=0.03)
    first_weeks = capacity(panel, windows=0).outlook.unique("unique_id", keep="first")
    np.testing.assert_allclose(first_weeks["celltide"], days(1).max(), rtol=0.1)


@pytest.mark.parametrize("blank", [None, "", "NIL"])
def test_availability_may_be_blank_but_not_in_unknown_words(blank):
    traffic = panel_of({"a": days(2)}).to_frame()
    assert not read(
        traffic.with_columns(s=pl.lit(blank, pl.String)), available_col="s"
    ).unavailable.any()
    with pytest.raises(CelltideError, match="not 'gesperrt'"):
        read(traffic.with_columns(s=pl.lit("gesperrt")), available_col="s")


def test_the_country_s_clock_change_reaches_events_and_outlooks():
    traffic = panel_of({"a": days(21)}, start=datetime(2026, 3, 8)).to_frame()
    traffic = traffic.with_columns(pl.col("ds").dt.strftime("%Y-%m-%dT%H:%M+01:00"))
    kickoff = datetime(2026, 3, 29, 15)
    match = events_of(("a", kickoff, kickoff + timedelta(hours=2), "match"))
    panel = Forecaster(country="IT").read(traffic, events=match)
    first = panel.events.spans(panel.ids, panel.grid).first
    assert panel.grid.times(first)[0].isoformat() == "2026-03-29T15:00:00+02:00"
    weeks = capacity(traffic, country="IT", windows=0).outlook["ds"]
    assert weeks[1].isoformat() == "2026-04-05T00:00:00+02:00"


def test_a_backtest_takes_the_country_s_zone_as_cross_validation_does():
    traffic = panel_of({"a": days(23)}, start=datetime(2026, 3, 8)).to_frame()
    traffic = traffic.with_columns(pl.col("ds").dt.strftime("%Y-%m-%dT%H:%M+01:00"))
    forecaster = Forecaster(rounds=0, country="IT")
    for known in (traffic.head(24 * 21), traffic):  # before the clocks change, and across it
        assert evaluate(known, forecaster).table.equals(forecaster.cross_validation(known))


def test_an_event_that_is_under_way_goes_on_as_it_began():
    load = days(28)
    load[24 * 24 :] *= 2
    load[24 * 27 :] *= 5  # which no earlier cutoff may know
    fair = events_of(("a", at(24, 0), at(29, 0), "fair"))
    table = Forecaster(rounds=0).cross_validation(panel_of({"a": load}), windows=4, events=fair)
    by_day = table["celltide"].to_numpy().reshape(4, 24).sum(axis=1)
    np.testing.assert_allclose(by_day / days(1).sum(), [1, 2, 2, 2], rtol=0.05)
