import json
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from advice.networks import NIGHT, at, days, panel_of, prior
from typer.testing import CliRunner

from celltide import CelltideError, Forecaster, advise
from celltide.advice.backtest import track_record
from celltide.advice.cells import Cells
from celltide.advice.demand import Network
from celltide.advice.result import FILES, TABLES
from celltide.advice.rules import Rules
from celltide.cli import app
from celltide.data.generator import generate
from celltide.forecasting.forecasts import Forecasts


def run(*words):
    return CliRunner().invoke(app, [str(word) for word in words])


def test_a_plain_network_gets_the_plain_answer():
    loads = {name: days(seed=seed) for seed, name in enumerate(["a", "b", "c", "macro", "stale"])}
    loads["stale"][-30:] = np.nan
    cells = pl.DataFrame(
        {
            "unique_id": list(loads),
            "capacity": [130, 500, 500, 500, 500],
            "sleep_below": [30, 30, None, 30, 30],
            "covered_by": ["macro", "stale", None, None, None],
        }
    )
    advice = advise(panel_of(loads), prior(), cells=cells)
    assert advice.sleep.rows() == [("a", *NIGHT)]
    assert advice.congestion.select("unique_id", "start").rows() == [("a", at(21, 20))]
    assert advice.congestion["probability"][0] > 0.9
    assert advice.busy_hour["start"].to_list() == [at(21, 20)] * 5
    assert advice.summary["assumed"] == []


@pytest.mark.parametrize(
    ("rules", "windows"),
    [
        ({"min_sleep": "5h"}, [(1, 6)]),
        ({"min_sleep": "6h"}, []),
        ({"forbidden_hours": "2-3"}, [(3, 6)]),
        ({"forbidden_hours": "2-3", "min_sleep": 0}, [(1, 2), (3, 6)]),
        ({"horizon": "2d"}, [(1, 6), (25, 30)]),
        ({"sleep_below": 1}, []),
    ],
)
def test_rules_shape_the_windows(rules, windows):
    advice = advise(panel_of({"a": days()}), prior(), windows=0, **{"sleep_below": 30} | rules)
    assert advice.sleep.rows() == [("a", at(21, start), at(21, end)) for start, end in windows]


@pytest.mark.parametrize(("risk", "column"), [(0.1, "hi-80"), (0.02, "hi-96"), (0.7, "lo-40")])
def test_sleep_and_congestion_are_the_published_band_against_the_thresholds(risk, column):
    panel = generate(9, 14)
    forecaster = prior().fit(panel)
    advice = advise(panel, forecaster, sleep_below=60, capacity=250, min_sleep=0, risk=risk)
    band = forecaster.predict(level=column[3:]).rename({f"celltide-{column}": "bound"})
    hourly = pl.datetime_ranges("start", "end", "1h", closed="left")
    asleep = advice.sleep.select("unique_id", ds=hourly).explode("ds")
    assert asleep.rows() == band.filter(pl.col("bound") < 60).select("unique_id", "ds").rows() != []
    first = band.filter(pl.col("bound") > 250).group_by("unique_id").agg(pl.col("ds").min())
    assert set(advice.congestion.select("unique_id", "start").rows()) == set(first.rows()) != set()
    assert advice.congestion["probability"].min() >= risk


def test_without_thresholds_each_cell_is_judged_against_itself_and_that_is_said():
    new = np.full(21 * 24, np.nan)
    new[-3:] = 100, 1, 1
    loads = {"a": days(), "flat": days() * 0 + 0.1, "new": new, "off": days() * 0, "z": days() - 50}
    advice = advise(panel_of(loads), prior())
    assert advice.sleep.rows() == [("a", *NIGHT)]
    expected = ("a", loads["a"].max(), pytest.approx(np.percentile(loads["a"], 95) / 4))
    assert advice.thresholds.row(0) == expected
    assert not {"flat", "new", "off"} & set(advice.congestion["unique_id"])
    assert sum("was given" in line for line in advice.lines()) == 2


@pytest.mark.parametrize("glitch", [[1e5], [2**32 - 1] * 2, [-(2**31)]])
def test_a_glitch_is_neither_a_capacity_nor_room_for_a_neighbour(glitch):
    """At night the cover has room for 10 more, and the guest brings 20."""
    cover, guest = days(night=150), days(night=20)
    peak = cover.max()
    cover[106 : 106 + len(glitch)] = guest[106 : 106 + len(glitch)] = glitch
    cells = pl.DataFrame({"unique_id": ["guest"], "covered_by": ["cover"]})
    advice = advise(panel_of({"cover": cover, "guest": guest}), prior(), cells=cells, windows=0)
    assert advice.thresholds["capacity"][0] == peak
    assert advice.thresholds["sleep_below"][1] == pytest.approx(25, rel=0.03)
    assert advice.sleep.is_empty()


def test_with_covers_but_no_thresholds_only_covered_cells_sleep():
    cells = pl.DataFrame({"unique_id": ["a"], "covered_by": ["b"]})
    advice = advise(panel_of(dict.fromkeys("abc", days())), prior(), cells=cells, windows=0)
    assert advice.sleep.rows() == [("a", *NIGHT)]


def test_the_track_record_by_hand():
    yesterday, truth, upper = (
        [1, 1, 1, 9, 5, 9],
        [1, 4, np.nan, 9, 9, 1],
        [1, 1, 1, 9, 9, 2.5],
    )
    panel = panel_of({"a": yesterday + truth}, timedelta(hours=4))
    values = np.repeat(upper, 2).reshape(1, 1, 6, 2)
    past = Forecasts(np.array([6]), np.array([0.5, 0.9]), values)
    network = Network.of(panel, Cells.blank(panel), 6)
    table = track_record(network, past, 0, Rules(3, 8, min_sleep=0)).table
    names = ["slept", "wrong", "unchecked", "quiet", "found", "congested", "missed", "false_alarm"]
    assert table.select(f"{name}_hours" for name in names).rows() == [
        (16, 4, 4, 8, 8, 8, 0, 0),
        (12, 4, 4, 8, 4, 8, 4, 4),
    ]
    shares = table.select("wrong_share", "found_share", "missed_share").rows()
    assert shares == [(None, 1, 0), (None, 0.5, 0.5)]  # a quarter of the sleep is unchecked


@pytest.mark.parametrize("trained", [False, True])
def test_the_backtest_sees_nothing_after_a_cutoff(trained):
    """Also when it is handed a model that has, and with thresholds taken from the data."""
    panel = generate(6, 14)
    changed = panel.with_values(panel.values.copy())
    changed.values[:, -48:] *= 9
    changed.values[0, -48:] = np.nan

    def advised(data):
        forecaster = Forecaster(rounds=1, method="fedavg")
        return advise(data, forecaster.fit(data) if trained else forecaster, windows=2)

    one, other = advised(panel), advised(changed)
    forecasts = [advice.evaluation.forecasts.values for advice in (one, other)]
    np.testing.assert_array_equal(forecasts[0][:, 0], forecasts[1][:, 0])
    np.testing.assert_array_equal(one.record.asleep[:, 0], other.record.asleep[:, 0])
    assert one.record.asleep[0, 0].any() and not other.record.asleep[0, 1].any()
    assert (one.evaluation.model.until, one.model.until) == (str(at(12, -1)), str(at(14, -1)))


def test_a_model_from_before_the_first_cutoff_is_backtested_itself():
    panel = generate(3, 9)
    for end, itself in ((7 * 24, True), (7 * 24 + 1, False)):
        forecaster = prior().fit(panel.until(end))
        advice = advise(panel, forecaster, windows=2, sleep_below=1, capacity=2)
        assert advice.model is forecaster.model
        assert (advice.evaluation.model is advice.model) == itself != bool(advice.remarks)


def test_past_cutoffs_are_at_the_same_time_of_day_and_fit_the_data():
    assert advise(generate(1, 9), prior(), horizon="8h").evaluation.forecasts.ends.tolist() == [
        144,
        168,
        192,
    ]
    short = advise(generate(1, 2), prior())
    assert short.backtest.is_empty() and "not backtested" in short.remarks[0]


def test_the_forecaster_that_is_passed_stays_untrained():
    forecaster = prior()
    advise(generate(1, 9), forecaster)
    with pytest.raises(CelltideError, match="not trained yet"):
        forecaster.predict()


def test_a_misspelt_keyword_is_refused():
    with pytest.raises(CelltideError, match="no option 'sleepbelow'"):
        advise(generate(1, 2), sleepbelow=3)


def test_pandas_comes_back_with_its_ids():
    frame = panel_of({7: days()}).to_frame().to_pandas().astype({"unique_id": "int32"})
    advice = advise(frame, prior(), cells=pd.DataFrame({"unique_id": [7], "sleep_below": [30]}))
    assert all(isinstance(getattr(advice, name), pd.DataFrame) for name in TABLES)
    assert advice.sleep["unique_id"].dtype == "int32"
    assert advice.sleep.to_numpy().tolist() == [[7, *NIGHT]]


@pytest.fixture
def export(tmp_path):
    panel_of({"007": days(), "=1+1": days()}).to_frame().write_csv(path := tmp_path / "traffic.csv")
    return path


def test_the_command_with_a_saved_model(export, tmp_path):
    model, out = tmp_path / "model", tmp_path / "advice"
    assert run("train", export, "--out", model, "--rounds", 0).exit_code == 0
    done = run("advise", export, "--model", model, "--sleep-below", 30, "--out", out, "--json")
    facts = json.loads(done.stdout)
    assert (facts["sleep_hours"], facts["backtest"][0]["slept_hours"]) == (10, 70)
    assert {file.name for file in out.iterdir()} == {"report.html", *FILES}
    assert (out / "sleep.csv").read_text().splitlines() == [
        "unique_id,start,end",
        "007,2026-01-26 01:00:00,2026-01-26 06:00:00",
        "'=1+1,2026-01-26 01:00:00,2026-01-26 06:00:00",
    ]
    again = ["advise", export, "--rounds", 0, "--cells", out / "thresholds.csv", "--out"]
    assert "would be lost" in run(*again, out).stderr
    assert "Sleep: 2 cells, 10 h in 2 windows" in run(*again, tmp_path / "again").stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--risk", "10"], "--risk"),
        (["--cells", "nowhere.csv"], "nowhere.csv"),
        (["--horizon", "15d"], "use celltide capacity"),
        (["--start", "2026-03-01"], "as --start is 34d after it"),
        (["--start", "soon"], "--start must be a time"),
        (["--max-age", "6h"], "--max-age is 6h"),
        (["--sleep-below", "users=3"], "names the counter 'users'"),
        (["--energy-col", "kwh"], "--energy-col 'kwh'"),
        (["--windows", "99"], "--windows 99"),
        (["--model", "nowhere"], "holds no model"),
    ],
)
def test_a_mistake_exits_with_2_and_writes_nothing(export, tmp_path, words, message):
    done = run("advise", export, "--out", tmp_path / "advice", *words)
    assert (done.exit_code, message in done.stderr) == (2, True)
    assert list(tmp_path.iterdir()) == [export]
