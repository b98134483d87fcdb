"""`celltide.alerts` on a small generated network with faults whose place is known."""

import json
from dataclasses import replace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import celltide
from celltide.cli import app
from celltide.core.counters import Counter, Kind
from celltide.core.errors import CelltideError
from celltide.core.grid import DAY, HOUR, Grid
from celltide.core.panel import Panel

START = datetime(2026, 1, 5)  # a Monday
DAYS = 17  # so the last day is a Wednesday
LAST_DAY = START + (DAYS - 1) * DAY
RARE = 0.001  # of false alarms, so that only what a test puts in is listed


def traffic(cells=12, days=DAYS, per_day=24, seed=0):
    """Loads of about 100 by day and 40 by night, with 8% of noise."""
    hours = np.arange(days * per_day) * 24 / per_day
    usual = 70 - 30 * np.cos(2 * np.pi * (hours - 3) / 24)
    return usual * np.random.default_rng(seed).lognormal(0, 0.08, (cells, days * per_day))


def panel_of(values, grid=None, **more):
    ids = pl.Series("unique_id", [f"c{row:03}" for row in range(len(values))])
    return Panel(ids, ids, grid or Grid(START, HOUR), (Counter("y", values),), **more)


def listed(values, grid=None, unavailable=None, **options):
    """Each alert as (cell, kind, start, end), with times in hours from the last day's start."""
    panel = panel_of(values, grid, unavailable=unavailable)
    table = celltide.alerts(panel, **{"false_alarms": RARE} | options).table
    last_day = panel.grid.times([panel.periods])[0] - DAY
    return {
        (cell, kind, (start - last_day) / HOUR, (end - last_day) / HOUR)
        for cell, kind, start, end in table.select("unique_id", "kind", "start", "end").rows()
    }


def events(*rows):
    timed = [(cell, LAST_DAY + a * HOUR, LAST_DAY + b * HOUR, kind) for cell, a, b, kind in rows]
    return pl.DataFrame(timed, ["unique_id", "start", "end", "kind"], orient="row")


def test_a_healthy_network_has_an_empty_table_with_the_usual_columns():
    found = celltide.alerts(panel_of(traffic()))
    assert found.table.is_empty()
    assert found.table.columns == [
        *("unique_id", "start", "end", "kind", "severity", "expected", "observed")
    ]
    assert found.lines() == ["No alerts from 2026-01-21 00:00 to 2026-01-22 00:00"]


def test_each_kind_is_named_and_timed():
    values = traffic(cells=30)
    today = values[:, -24:]
    today[0, 1:5] = 0  # a night's outage, which a band's lower edge of zero would miss
    today[1, 9:19] *= 0.3
    today[2, 18:22] *= 4
    today[3, 14:] = np.nan
    values[4, -4 * 24 :] *= 0.6
    values[5, -50:] = 0
    today[6, 12] = 0
    assert listed(values) == {
        ("c000", "outage", 1, 5),
        ("c001", "drop", 9, 19),
        ("c002", "surge", 18, 22),
        ("c003", "missing", 14, 24),
        ("c004", "shift", -72, 24),
        ("c005", "outage", -26, 24),
        ("c006", "outage", 12, 13),
    }


@pytest.mark.parametrize("kind", [Kind.VOLUME, Kind.LEVEL])
def test_amounts_combine_by_the_kind_of_counter_and_the_worst_comes_first(kind):
    healthy = traffic()
    values = healthy.copy()
    values[1, -15:-5] *= 0.3
    values[2, -15:-5] *= 0.1
    panel = replace(panel_of(values), counters=(Counter("y", values, kind),))
    worst, other = celltide.alerts(panel, false_alarms=RARE).table.rows(named=True)
    combine = np.sum if kind is Kind.VOLUME else np.mean
    assert (worst["unique_id"], other["unique_id"]) == ("c002", "c001")
    assert worst["severity"] > other["severity"] > 1
    assert worst["observed"] == pytest.approx(combine(values[2, -15:-5]))
    assert worst["expected"] == pytest.approx(combine(healthy[2, -15:-5]), rel=0.08)


def test_availability_tells_an_outage_from_a_silent_cell_and_from_nightly_sleep():
    values = traffic()
    unavailable = np.zeros(values.shape, bool)
    values[:2, -12:-8] = 0
    unavailable[0, -12:-8] = True
    asleep = np.arange(values.shape[1]) % 24 < 5
    values[2, asleep] = 0
    unavailable[2, asleep] = True
    assert listed(values, unavailable=unavailable) == {
        ("c000", "outage", 12, 16),
        ("c001", "silent", 12, 16),
    }


def test_habits_raise_nothing_and_do_not_hide_an_outage():
    values = traffic(days=20)  # the last day is a Saturday
    hour, weekday = np.arange(values.shape[1]) % 24, np.arange(values.shape[1]) // 24 % 7
    values[:2, hour < 6] = 0
    values[1, -10:-7] = 0
    values[2, weekday >= 5] = 0
    values[3, weekday >= 5] *= 0.3
    values[4, :-8] = np.nan  # it has just gone on air
    values[5, 7 * 24 : 12 * 24] = 0  # an earlier outage is no habit
    values[5, -3:] = 0
    assert listed(values) == {("c001", "outage", 14, 17), ("c005", "outage", 21, 24)}


def test_planned_sleep_and_known_events_raise_nothing():
    values = traffic(cells=30)
    values[:2, -23:-18] = 0
    values[2:4, -6:-2] *= 5
    values[4:6, -4 * 24 :] *= 2
    values[6, -6:-2] = 0
    known = events(
        ("c000", 1, 6, "off"),
        ("c002", 18, 22, "match"),
        ("c004", -72, -71, "change"),
        ("c006", 18, 22, "match"),
    )
    assert {alert[:2] for alert in listed(values, events=known)} == {
        ("c001", "outage"),
        ("c003", "surge"),
        ("c005", "shift"),
        ("c006", "outage"),  # a match is no reason to be down
    }


@pytest.mark.parametrize(("factor", "kind"), [(0.5, "drop"), (0, "outage"), (np.nan, "missing")])
def test_what_the_network_shares_is_one_alert(factor, kind):
    healthy = traffic(cells=30)
    values = healthy.copy()
    values[:, -16:-6] *= factor
    values[0, -4:] *= 5
    (network, cell) = celltide.alerts(panel_of(values), false_alarms=RARE).table.rows(named=True)
    assert (network["unique_id"], network["kind"]) == (None, kind)
    assert (network["start"], network["end"]) == (LAST_DAY + 8 * HOUR, LAST_DAY + 18 * HOUR)
    assert network["expected"] == pytest.approx(healthy[:, -16:-6].sum(), rel=0.03)
    assert (cell["unique_id"], cell["kind"]) == ("c000", "surge")


def test_a_holiday_that_empties_only_the_offices_is_not_an_alert_for_each():
    values = traffic(cells=60)
    day = np.arange(values.shape[1]) // 24
    values[:9, (day % 7 >= 5) | (day == DAYS - 1)] *= 0.25
    assert {alert[0] for alert in listed(values)} <= {None}


def test_a_site_of_one_cell_knows_the_networks_change_from_the_federations_sums():
    values = traffic()
    values[:, -16:-6] *= 0.3
    federated = celltide.Forecaster(rounds=1).fit(panel_of(values))
    assert listed(values[:1], false_alarms=0.01) == {("c000", "drop", 8, 18)}
    assert listed(values[:1], model=federated, false_alarms=0.01) == {(None, "drop", 8, 18)}


@pytest.mark.parametrize("hours", [26, 33, 40, 60])
def test_a_drop_that_goes_on_stays_listed(hours):
    values = traffic()
    values[0, -hours:] *= 0.4
    ((cell, kind, _, end),) = listed(values, false_alarms=0.01)
    assert (cell, kind in ("drop", "shift"), end) == ("c000", True, 24)


def test_a_region_that_falls_together_is_one_alert():
    values = traffic(cells=30)
    values[:10, -16:-6] *= 0.2
    assert listed(values) == {(None, "drop", 8, 18)}


def test_the_chosen_share_of_healthy_cells_is_listed():
    values = traffic(cells=700) * np.random.default_rng(1).lognormal(0, 0.15, (700, 1))
    values *= np.exp(0.4 * np.random.default_rng(2).standard_t(4, values.shape))
    summary = celltide.alerts(panel_of(values), false_alarms="5%").summary
    assert 0.025 < summary.listed_cells / 700 < 0.07


def test_last_sets_the_span_and_a_run_over_midnight_is_one_alert():
    values = traffic()
    values[0, -30:-18] *= 0.2
    values[1, -4:] *= 5
    surge = ("c001", "surge", 20, 24)
    assert listed(values, last="6h") == {surge}
    assert listed(values, last="2d") == {("c000", "drop", -6, 6), surge}


@pytest.mark.parametrize("per_day", [1, 96])
def test_other_periods(per_day):
    values = traffic(days=40 if per_day == 1 else 9, per_day=per_day)
    values[0, -per_day:] = 0
    values[1, -max(per_day // 4, 1) :] *= 0.2
    drop_start = 0 if per_day == 1 else 18
    assert listed(values, Grid(START, DAY / per_day), false_alarms=0.03) == {
        ("c000", "outage", 0, 24),
        ("c001", "drop", drop_start, 24),
    }


def test_z_scores_are_judged_by_differences():
    values = (traffic() - 70) / 20
    values[0, -12:-4] -= 4
    values[1, -3:] = 0  # only a value
    assert {alert[:2] for alert in listed(values)} == {("c000", "drop")}


@pytest.mark.parametrize("change", [datetime(2026, 3, 29), datetime(2026, 10, 25)])
def test_the_day_on_which_the_clocks_change(change):
    zone = ZoneInfo("Europe/Rome")
    grid = Grid((change - 12 * DAY).replace(tzinfo=zone), HOUR, zone.key)
    clock = grid.clock_positions(np.arange(14 * 24))
    values = traffic(days=15)[:, clock[clock < 13 * 24]]
    values[0, -6:-2] = 0
    table = celltide.alerts(panel_of(values, grid), false_alarms=RARE).table
    hours = [(change + hour * HOUR).replace(tzinfo=zone) for hour in (18, 22)]
    assert table.select("unique_id", "start", "end").rows() == [("c000", *hours)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("per_day", [1, 24])
def test_odd_series_give_a_sound_table(per_day):
    values = traffic(cells=9, days=12, per_day=per_day)
    values[0] = 0
    values[1] = 7
    values[2, :-1] = np.nan
    values[3, 1:] = np.nan
    values[4, ::2] = np.nan
    values[5, -1] = 1e30
    values[6, :-per_day] = 0
    values[7] *= 1e-20
    grid = Grid(START, DAY / per_day)
    for rows in (np.arange(9), np.array([0]), np.array([1, 2])):
        table = celltide.alerts(panel_of(values[rows], grid), last="2d").table
        assert (table["severity"].is_between(1, 1e9) & (table["start"] < table["end"])).all()
        assert not {"c000", "c001", "c007"} & set(table["unique_id"])


def test_one_cell_alone():
    values = traffic(cells=1, days=6)
    values[0, -12:-4] *= 0.2
    assert listed(values, false_alarms=0.01) == {("c000", "drop", 12, 20)}


def test_several_counters():
    volume, users = traffic(), traffic(seed=1)
    users[3, -8:-3] *= 5
    users[7] = np.nan
    counters = (Counter("volume", volume), Counter("users", users, Kind.LEVEL))
    table = celltide.alerts(replace(panel_of(volume), counters=counters), false_alarms=RARE).table
    assert table.select("unique_id", "counter", "kind").rows() == [("c003", "users", "surge")]


def test_pandas_comes_back_and_keeps_whole_ids_beside_the_networks_blank():
    values = traffic()
    values[:, -16:-6] *= 0.4
    values[2, -4:] = 0
    frame = panel_of(values).to_frame().with_columns(pl.col("unique_id").str.slice(1).cast(int))
    ids = celltide.alerts(frame.to_pandas(), false_alarms=RARE).table["unique_id"]
    assert (ids.isna().tolist(), str(ids[1])) == ([True, False], "2")


def test_what_the_model_expects_is_not_listed():
    values = traffic(cells=3, days=24)
    day = np.arange(values.shape[1]) // 24
    values[:, (day % 7 >= 5) | (day == 23)] *= 0.2
    assert len(listed(values, false_alarms=0.01)) == 3
    knows_the_holiday = celltide.Forecaster(rounds=0, holidays=["2026-01-28"])
    assert not listed(values, model=knows_the_holiday, false_alarms=0.01)


def test_the_backtest_finds_plain_faults_and_leaves_the_data_alone():
    values = traffic(cells=24)
    before = values.copy()
    backtest = celltide.alerts(panel_of(values), windows=2).summary.backtest
    assert np.array_equal(values, before)
    assert backtest.faults == 12
    for method in (backtest.celltide, backtest.z_score):
        assert (method.outage, method.drop, method.surge) == (1, 1, 1)
    assert backtest.celltide.false_alarms == 0


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"last": "14d"}, "need 5 before the 14"),
        ({"last": "200d"}, "up to 92 days"),
        ({"last": "90min"}, "`last`"),
        ({"false_alarms": 3}, "such as 0.01 or 1%"),
        ({"false_alarms": "few"}, "`false_alarms`"),
        ({"windows": -1}, "`windows`"),
        ({"false_alarm": 0.01}, "did you mean `false_alarms`"),
    ],
)
def test_a_wrong_option_is_named(options, said):
    with pytest.raises(CelltideError, match=said):
        celltide.alerts(panel_of(traffic(cells=2)), **options)


def test_the_command_with_a_saved_model(tmp_path):
    values = traffic()
    values[5, -22:-17] = 0
    panel = panel_of(values)
    panel.to_frame().write_csv(tmp_path / "traffic.csv")
    celltide.Forecaster(rounds=0).fit(panel.until(panel.periods - 24)).save(tmp_path / "model")
    out = tmp_path / "alerts.csv"
    line = ["alerts", tmp_path / "traffic.csv", "--model", tmp_path / "model", "--last", "24h"]
    result = CliRunner().invoke(app, [*map(str, line), "--out", str(out), "--json"])
    assert json.loads(result.stdout)["alerts_by_kind"] == {"outage": 1}
    (alert,) = pl.read_csv(out, try_parse_dates=True).rows(named=True)
    assert (alert["unique_id"], alert["end"] - alert["start"]) == ("c005", timedelta(hours=5))
