"""schedule.json, the time that it is for, several counters, and the kWh."""

import json
from dataclasses import replace
from datetime import datetime, timedelta
from importlib.resources import files
from zoneinfo import ZoneInfo

import jsonschema
import msgspec
import numpy as np
import polars as pl
import pytest
from advice.networks import AT_NIGHT, DAY_OF, MONDAY, NIGHT, advice_for, at, days, panel_of, prior
from typer.testing import CliRunner

from celltide import CelltideError, advise
from celltide.advice import timing
from celltide.advice.energy import fit_draw
from celltide.advice.meter import is_energy
from celltide.advice.schedule import Schedule
from celltide.cli import app
from celltide.core.counters import Counter, Kind

ROME = ZoneInfo("Europe/Rome")
SCHEMA = json.loads((files("celltide.advice") / "schedule.schema.json").read_text())
LOADS = {"a": days(), "alone": days(seed=1), "macro": days(night=40, seed=2)}
CELLS = {"unique_id": list(LOADS), "covered_by": ["macro", None, None], "capacity": [200] * 3}


def in_rome(loads=LOADS, start=MONDAY):
    return panel_of(loads, start=start.replace(tzinfo=ROME), timezone="Europe/Rome")


@pytest.fixture
def clock(monkeypatch):
    def set_to(time):
        monkeypatch.setattr(timing, "now", lambda: time.replace(tzinfo=ROME))

    return set_to


def test_the_shipped_schema_is_that_of_the_records():
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    assert {key: SCHEMA[key] for key in ("$ref", "$defs")} == msgspec.json.schema(Schedule)


def test_the_schedule_holds_only_windows_with_a_checked_cover(tmp_path, clock):
    clock(at(21, 0.5))
    advice = advice_for(in_rome(), CELLS, max_age="1h")
    advice.write(tmp_path)
    schedule = json.loads((tmp_path / "schedule.json").read_text())
    jsonschema.validate(schedule, SCHEMA)
    assert schedule == {
        "version": 1,
        "issued_at": "2026-01-26T00:30:00+01:00",
        "data_until": "2026-01-26T00:00:00+01:00",
        "starts_at": "2026-01-26T00:00:00+01:00",
        "expires_at": "2026-01-27T00:00:00+01:00",
        "expired": False,
        "timezone": "Europe/Rome",
        "period_seconds": 3600,
        "risk": 0.1,
        "kwh": None,
        "windows": [
            {
                "cell": "a",
                "cover": "macro",
                "start": "2026-01-26T01:00:00+01:00",
                "end": "2026-01-26T06:00:00+01:00",
                "wake_above": {"y": 160},
                "cover_inferred": False,
                "kwh": None,
            }
        ],
    }
    assert pl.read_csv(tmp_path / "quiet_hours.csv")["unique_id"].to_list() == ["alone"]
    assert not advice.warnings


def test_the_wake_load_lies_between_what_is_planned_and_the_cover_s_room():
    (window,) = advice_for(LOADS, CELLS | {"capacity": [200, 200, 50]}).schedule.windows
    assert 45 < window.wake_above["y"] <= 50


def test_offsets_follow_the_clocks_and_data_without_a_zone_get_one():
    (window,) = advice_for(in_rome(start=datetime(2026, 10, 4)), CELLS).schedule.windows
    assert (f"{window.start:%R%z}", f"{window.end:%R%z}") == ("01:00+0200", "06:00+0100")
    advice = advice_for(LOADS, CELLS)
    assert advice.schedule.windows[0].start == NIGHT[0].astimezone()
    assert any("no time zone" in remark for remark in advice.remarks)


@pytest.mark.parametrize("start", ["2026-01-26 22:00", "22:00", "2026-01-26T20:10Z", at(21, 22)])
def test_start_fixes_when_the_advice_begins(start, clock):
    clock(at(21, 17))
    advice = advice_for(in_rome(), CELLS, start=start, horizon="9h", capacity=130, windows=2)
    span = advice.schedule.starts_at, advice.schedule.expires_at
    assert span == (at(21, 22).replace(tzinfo=ROME), at(22, 7).replace(tzinfo=ROME))
    assert set(advice.sleep["start"]) == {at(22, 1).replace(tzinfo=ROME)}
    assert advice.record.results[0].slept_hours == 2 * 2 * 5
    assert advice.congestion.is_empty() and advice.figures.horizon == 9


def test_a_start_inside_the_data_uses_nothing_after_it():
    changed = {name: np.where(DAY_OF < 14, load, 99) for name, load in LOADS.items()}
    panel = panel_of(changed)
    advice = advise(panel, prior().fit(panel), sleep_below=30, start=at(14, 0), windows=0)
    assert advice.sleep.row(0) == ("a", at(14, 1), at(14, 6))
    assert advice.model.until == str(at(13, 23))


def test_old_advice_says_so_first_and_old_data_can_be_refused(tmp_path, clock):
    clock(at(21, 9))
    assert advice_for(in_rome(), CELLS).lines()[0].startswith("Part of this advice")
    with pytest.raises(CelltideError, match="9 h ago, and `max_age` is 6h"):
        advice_for(in_rome(), max_age=timedelta(hours=6))

    clock(at(25, 0))
    in_rome().to_frame().write_parquet(traffic := tmp_path / "traffic.parquet")
    words = ["advise", str(traffic), "--rounds", "0", "--out", str(tmp_path / "out")]
    printed = CliRunner().invoke(app, words).stdout
    assert printed.startswith("This advice is for a time that has passed: it ended 3 days ago")
    assert "false alarms" in printed
    assert json.loads((tmp_path / "out/schedule.json").read_text())["expired"]


def prb_and_users(users_at_night=2):
    """Cell a uses 20% of its PRBs at night, and its cover 30%."""
    panel = panel_of(
        {"a": days(night=20, day=50, peak=60), "macro": days(night=30, day=50, peak=60)}
    )
    users = np.array([days(night=users_at_night), days(night=20)])
    counters = Counter("prb", panel.values, Kind.PERCENT), Counter("users", users, Kind.LEVEL)
    return replace(panel, counters=counters)


PAIR = {"unique_id": ["a", "macro"], "covered_by": ["macro", None]}


@pytest.mark.parametrize(("users", "windows"), [(2, [("a", *NIGHT)]), (9, [])])
def test_sleep_needs_every_counter_with_a_threshold_to_be_low(users, windows, tmp_path):
    panel = prb_and_users(users)
    columns = PAIR | {"sleep_below": [25, None], "Sleep below: Users": [5, None]}
    by_option = advice_for(panel, PAIR, sleep_below="prb=25,users=5", windows=2)
    by_columns = advice_for(panel, columns, sleep_below=None)
    by_columns.write(tmp_path)
    reused = advise(panel, prior(), cells=tmp_path / "thresholds.csv", windows=0)
    for advice in (by_option, by_columns, reused):
        assert advice.sleep.rows() == windows
        assert [set(window.wake_above) for window in advice.schedule.windows] == [
            {"prb", "users"}
        ] * len(windows)
    assert by_option.busy_hour["counter"].to_list() == ["prb", "prb", "users", "users"]
    assert len(advice_for(panel, PAIR, sleep_below={"prb": 25}).sleep) == 1


@pytest.mark.parametrize(("bandwidth", "sleeps"), [([20, 20], 1), ([20, 5], 0), ([5, 20], 1)])
def test_a_share_of_the_radio_moves_in_proportion_to_bandwidth(bandwidth, sleeps):
    """On 5 MHz the guest's 20% of 20 MHz are 80%."""
    advice = advice_for(prb_and_users(), PAIR | {"bandwidth": bandwidth}, sleep_below=25)
    assert len(advice.sleep) == sleeps


def test_thresholds_csv_keeps_the_covering_rules(tmp_path):
    cells = CELLS | {"covered_by": ["macro", "gone", None], "power_w": [500, None, 900]}
    advice = advice_for(LOADS, cells)
    advice.write(tmp_path)
    again = advise(panel_of(LOADS), prior(), cells=tmp_path / "thresholds.csv", windows=0)
    assert again.windows.rows() == advice.windows.rows()
    assert again.windows.select("unique_id", "covered_by").rows() == [("a", "macro")]


def test_kwh_are_net_of_the_cover_s_extra_draw():
    """A load of 5 in 200 costs a cover of 1,000 W another 1000 * 5 / 200 W."""
    cells = CELLS | {"power_w": [500, 300, 1000], "sleep_w": [100, 100, None]}
    advice = advice_for(LOADS, cells, windows=3)
    net, gross = 5 * (400 - 25) / 1000, 5 * 200 / 1000
    assert advice.sleep["kwh"].to_list() == pytest.approx([net, gross], abs=0.005)
    totals = advice.figures.kwh, advice.schedule.kwh, advice.record.results[0].kwh / 3
    assert totals == pytest.approx((net + gross, net, net + gross), abs=0.005)
    assert "kwh" not in advice_for(LOADS, CELLS).sleep.columns


def test_a_cell_does_not_sleep_if_its_cover_would_draw_more_than_it_saves():
    cells = CELLS | {"power_w": [20, None, 1000], "sleep_w": [10, None, None]}
    assert advice_for(LOADS, cells).sleep.rows() == [("alone", *NIGHT, None)]


@pytest.mark.parametrize(
    ("column", "unit", "options"),
    [
        ("Energy (kWh)", 1e-3, {}),
        ("pmConsumedEnergy", 1, {}),
        ("energy_wh", 1, {"value_col": ["y", "energy_wh"]}),
        ("meter 7 [W]", 1, {"energy_col": "meter 7 [W]"}),
    ],
)
def test_an_energy_counter_replaces_the_table_s_figures(column, unit, options):
    """Cell a draws 300 W, 2 W for each unit of load, and 60 W asleep; its cover 5 W a unit."""
    slept = AT_NIGHT & (DAY_OF >= 19)
    a, macro = np.where(slept, 0, days()), days(night=40) + slept * days()
    watts = np.concatenate([np.where(slept, 60, 300 + 2 * a), 800 + 5 * macro])
    frame = panel_of({"a": a, "macro": macro}).to_frame().with_columns(**{column: watts * unit})
    cells = pl.DataFrame(PAIR | {"power_w": [9000, 9000]})
    rules = {"sleep_below": 30, "windows": 0, "check_every": 0}
    advice = advise(frame, prior(), cells=cells, **rules, **options)
    assert advice.panel.names == ["y"]
    assert advice.sleep["kwh"].to_list() == pytest.approx([5 * (240 - 3 * 5) / 1000], abs=0.005)


def test_one_meter_for_a_site_is_fitted_to_the_load_of_all_its_cells():
    rng = np.random.default_rng(0)
    load, off = rng.random((3, 100)), np.zeros((3, 100), bool)
    off[0, :20] = off[1, 10:20] = True
    site = 900 + 50 * (load * ~off)[:2].sum(axis=0) - 120 * off.sum(axis=0)
    watts = np.array([site, site, 200 + 30 * load[2] + rng.normal(0, 5, 100)])
    fit = fit_draw(watts, load, off, np.array([0, 0, 1]))
    slope, idle = np.polyfit(load[2], watts[2], 1)
    assert [*fit.idle, *fit.slope] == pytest.approx([900, 900, idle, 50, 50, slope])
    assert fit.saved == pytest.approx([120, 120, np.nan], nan_ok=True)
    assert fit.cells.tolist() == [2, 2, 1]


def test_which_names_are_energy():
    energy = ["energy", "pmConsumedEnergy", "PEE.AvgPower", "site_kWh", "Power consumption (W)"]
    other = ["TXpower", "Energy saving time", "y", "PRB use"]
    assert [name for name in energy + other if is_energy(name)] == energy
