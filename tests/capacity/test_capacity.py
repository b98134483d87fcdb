import json
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.special import ndtr, ndtri
from typer.testing import CliRunner

import celltide
from celltide.capacity.backtest import flat, line
from celltide.capacity.crossings import crossing_chances
from celltide.capacity.loads import busy_hours
from celltide.capacity.outlook import Outlook
from celltide.cli import app
from celltide.core.errors import CelltideError
from celltide.models.tide.network import KNOTS

START = datetime(2025, 1, 6)
DAY = timedelta(days=1)


def frame_of(period=DAY, **counters):
    cells, periods = next(iter(counters.values())).shape
    times = pl.datetime_range(START, START + (periods - 1) * period, period, eager=True)
    columns = {name: values.ravel() for name, values in counters.items()}
    ids = np.repeat([f"c{i}" for i in range(cells)], periods)
    return pl.DataFrame({"unique_id": ids, "ds": pl.concat([times] * cells), **columns})


def growing(yearly, days=364, cells=8, noise=0.05, last=50.0):
    """Loads that grow by `yearly` and end at about `last`."""
    path = last * (1 + yearly) ** ((np.arange(days) - days) / 364)
    return path * np.random.default_rng(0).lognormal(0, noise, (cells, days))


def medians(plan, counter="y"):
    return plan.outlooks[counter].median.mean(axis=0)


def plan_of(values, **options):
    return celltide.capacity(frame_of(y=values), **{"windows": 0} | options)


def test_the_outlook_has_a_row_for_each_cell_and_week_after_the_data():
    outlook = plan_of(growing(0, days=100), months=7).outlook
    assert outlook.columns == ["unique_id", "ds", "celltide", "celltide-lo-80", "celltide-hi-80"]
    assert outlook["ds"].unique().sort().to_list() == [
        START + (100 + 7 * w) * DAY for w in range(31)
    ]
    assert len(outlook) == 8 * 31
    assert (
        outlook["celltide"].is_between(outlook["celltide-lo-80"], outlook["celltide-hi-80"]).all()
    )


def test_steady_growth_is_carried_on_and_a_flat_network_stays_flat():
    assert medians(plan_of(growing(0.6)))[25] == pytest.approx(50 * 1.6**0.5, rel=0.07)
    assert medians(plan_of(growing(0)))[25] == pytest.approx(50, rel=0.04)


def test_a_step_is_taken_for_growth_far_less_than_a_line_takes_it():
    values = growing(0)
    values[:, :200] /= 1.4
    rise = medians(plan_of(values))[25] - 50
    assert -2 < rise < (line(values[:, ::7], 26)[:, 25].mean() - 50) / 2


def test_a_new_cell_grows_with_its_network():
    values = growing(0.8)
    values[0, :-42] = np.nan
    joined, alone = plan_of(values).outlooks["y"].median[0], medians(plan_of(values[:1]))
    assert joined[25] > 1.1 * alone[25]


def test_a_yearly_season_comes_again():
    day = np.arange(3 * 364)
    values = growing(0, days=len(day)) * (1 + 0.5 * (abs(day % 364 - 200) < 40))
    path = medians(plan_of(values))
    assert path[28] > 1.25 * path[10]
    assert path[28] > 1.25 * path[45]


def test_crossings_name_the_month_and_put_the_urgent_first():
    cells = pl.DataFrame({"unique_id": ["c1", "c2", "c3"], "capacity": [1000, 63, 30]})
    rows = plan_of(growing(0.6), cells=cells).crossings.rows(named=True)
    assert [row["unique_id"] for row in rows] == ["c3", "c2", "c1"]
    full, soon, never = rows
    assert (full["month"], full["chance_3m"]) == (date(2026, 1, 1), 1)
    # 50 reaches 63 in half a year.
    assert date(2026, 5, 1) <= soon["month"] <= date(2026, 9, 1)
    assert soon["earliest"] < soon["month"]
    assert soon["chance_3m"] < soon["chance_6m"] < soon["chance_12m"]
    assert (never["month"], never["chance_12m"]) == (None, 0)


def test_a_chance_is_of_the_whole_path():
    knots = np.tile(100 + 10 * ndtri(KNOTS), (1, 53, 1)).astype(np.float32)
    chances = crossing_chances(Outlook(knots, np.zeros(1, bool)), np.array([110.0]))[0]
    in_one_week = 1 - ndtr(1)
    assert chances[0] == pytest.approx(in_one_week, abs=0.03)
    assert (np.diff(chances) >= 0).all()
    assert 2 * in_one_week < chances[12] < 1 - (1 - in_one_week) ** 13


@pytest.mark.parametrize(("growth", "factor"), [("30%", 1.3), (0.3, 1.3), ("-10%", 0.9), (0, 1)])
@pytest.mark.parametrize("days", [140, 500])
def test_a_scenario_sets_the_growth_of_a_year(growth, factor, days):
    path = medians(plan_of(growing(0.6, days, cells=3), growth=growth))
    assert path[52] / path[0] == pytest.approx(factor, rel=1e-3)


def test_a_load_in_percent_follows_the_volume_and_saturates():
    volume = growing(1.0, noise=0.1)
    data = frame_of(volume_gb=volume, prb_percent=100 * (1 - np.exp(-volume / 30)))
    counters = ["volume_gb", "prb_percent"]
    plan = celltide.capacity(data, value_col=counters, capacity=90, growth="100%", windows=0)
    assert plan.outlooks["prb_percent"].through_volume.all()
    expected = 100 * (1 - np.exp(-medians(plan, "volume_gb") / 30))
    np.testing.assert_allclose(medians(plan, "prb_percent"), expected, atol=2)
    assert plan.outlook.filter(counter="prb_percent")["celltide-hi-80"].max() <= 100
    assert plan.crossings["counter"].unique().to_list() == ["prb_percent"]


def test_a_load_given_as_a_fraction_saturates_at_one():
    volume = growing(1.0, noise=0.1)
    data = frame_of(volume_gb=volume, prb_util=1 - np.exp(-volume / 30))
    options = {"value_col": ["volume_gb", "prb_util"], "growth": "100%", "windows": 0}
    plan = celltide.capacity(data, capacity=0.9, **options)
    expected = 1 - np.exp(-medians(plan, "volume_gb") / 30)
    np.testing.assert_allclose(medians(plan, "prb_util"), expected, atol=0.02)
    with pytest.raises(CelltideError, match=r"such as 0\.9"):
        celltide.capacity(data, capacity=90, **options)


def test_a_percentage_that_the_volume_does_not_explain_is_forecast_by_itself():
    data = frame_of(volume_gb=growing(1.0), drop_percent=growing(0, last=2)[::-1])
    plan = celltide.capacity(data, value_col=["volume_gb", "drop_percent"], windows=0)
    assert not plan.outlooks["drop_percent"].through_volume.any()


def test_a_busy_hour_is_a_whole_hour_of_a_day_that_was_mostly_seen():
    quarters = np.ones((1, 96 * 3))
    quarters[0, 80:84] = 2, 3, 3, 2
    quarters[0, 40] = 6  # the highest quarter, in a lesser hour
    quarters[0, 96 + 30 : 192] = np.nan
    data = frame_of(timedelta(minutes=15), y=quarters).drop_nans()
    np.testing.assert_array_equal(busy_hours(celltide.read(data)).values, [[10, np.nan, 4]])
    assert busy_hours(celltide.read(data, kind="level")).values[0, 0] == 2.5


def events_of(kind, *spans):
    times = [(START + first * DAY, START + end * DAY) for first, end in spans]
    table = pl.DataFrame(times, schema=["start", "end"], orient="row")
    return table.with_columns(unique_id=pl.lit("c0"), kind=pl.lit(kind))


@pytest.mark.parametrize("left", [0, 0.3])
def test_off_time_does_not_lower_the_outlook(left):
    values = growing(0, days=140)
    values[0, -21:] *= left
    events = {"events": events_of("off", (119, 140))} if left else {}
    assert plan_of(values, **events).outlooks["y"].median[0, 4] == pytest.approx(50, rel=0.06)


def test_a_declared_change_lasts():
    values = growing(0, days=140)
    values[0, -5:] *= 2
    path = plan_of(values, events=events_of("change", (135, 136))).outlooks["y"].median[0]
    assert path[[0, 12]] == pytest.approx([100, 100], rel=0.08)


def test_a_coming_event_lifts_its_week_as_past_ones_did():
    values = growing(0, days=140)
    values[0, [50, 90, 138]] *= 4.5
    events = events_of("match", *((day, day + 1) for day in (50, 90, 138, 156)))
    path = plan_of(values, events=events).outlooks["y"].median[0]
    assert path[1:4] == pytest.approx([50, 75, 50], rel=0.06)


@pytest.mark.parametrize("every", ["1w", "1mo"])
def test_weekly_and_monthly_reports_give_about_the_same_outlook(every):
    daily = frame_of(y=growing(0.4, days=725))
    reported = daily.group_by("unique_id", pl.col("ds").dt.truncate(every)).agg(pl.col("y").mean())
    path = medians(celltide.capacity(reported, windows=0))
    assert path[25] == pytest.approx(medians(celltide.capacity(daily, windows=0))[25], rel=0.08)


def test_the_backtest_scores_three_methods_and_sees_no_later_data():
    values = growing(0.6, days=7 * 32)
    errors = dict(plan_of(values, windows=1).backtest.select("method", "error").rows())
    weeks = values.reshape(8, 32, 7).mean(axis=2)
    past, truth = weeks[:, :20], weeks[:, 20:]
    size = (truth.mean(axis=1) + past[:, -8:].mean(axis=1)) / 2
    forecasts = {
        "celltide": plan_of(values[:, :140]).outlooks["y"].median[:, :12],
        "flat": flat(past, 12),
        "line": [np.polyval(np.polyfit(range(20), row, 1), range(20, 32)) for row in past],
    }
    for method, forecast in forecasts.items():
        expected = (np.abs(forecast - truth).mean(axis=1) / size).mean()
        assert errors[method] == pytest.approx(expected, rel=1e-3)


def test_a_cell_that_has_long_been_silent_is_named_and_left_out():
    values = growing(0)
    values[2, -100:] = np.nan
    plan = plan_of(values, capacity=60)
    assert "c2" not in {*plan.outlook["unique_id"], *plan.crossings["unique_id"]}
    assert any("left out" in remark and "c2" in remark for remark in plan.remarks)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"growth": 30}, "such as 30%"),
        ({"growth": "fast"}, "such as 30%"),
        ({"months": 0}, "from 1 to 36"),
        ({"capacity": "users=5"}, "names the counter"),
        ({"month": 3}, "did you mean `months`"),
        ({"country": "Atlantis"}, "no holidays"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(CelltideError, match=message):
        plan_of(growing(0, days=20, cells=2), **options)


def test_a_few_days_are_refused():
    with pytest.raises(CelltideError, match="at least 14 days"):
        plan_of(growing(0, days=13))


def test_the_command_writes_the_tables_and_the_report(tmp_path):
    frame_of(y=growing(0.6, days=140)).write_csv(tmp_path / "traffic.csv")
    out = tmp_path / "plan"
    words = ["capacity", tmp_path / "traffic.csv", "--capacity", "40", "--out", out, "--json"]
    done = CliRunner().invoke(app, [str(word) for word in words])
    assert done.exit_code == 0, done.output
    assert json.loads(done.stdout)["likely_within_3m"] == 8
    assert len(pl.read_csv(out / "outlook.csv")) == 8 * 53
    assert pl.read_csv(out / "crossings.csv")["chance_3m"].min() == 1
    assert "c7" in (out / "report.html").read_text()
