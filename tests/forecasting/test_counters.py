"""Several counters in one run, and a model that knows what it measures."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from celltide import CelltideError, Forecaster, evaluate
from celltide.cli import app
from celltide.data.generator import generate

TRAFFIC = generate(4, 16).to_frame()
LAST_CELL = TRAFFIC["unique_id"][-1]
KPIS = TRAFFIC.with_columns(
    uplink=generate(4, 16, seed=1).to_frame()["y"] * 1000,
    users=pl.when(pl.col("unique_id") != LAST_CELL).then(pl.col("y").sqrt()),
)
EARLY = KPIS.filter(pl.col("ds") < pl.col("ds").max().dt.offset_by("-1d"))
NAMES = ["y", "uplink", "users"]


@pytest.fixture(scope="module")
def three():
    return Forecaster(rounds=1).fit(EARLY, value_col=NAMES)


def test_what_a_cell_keeps_is_kept_for_each_counter(tmp_path):
    """The seasonal naive method has no weights, so all that it knows is each series' errors."""
    Forecaster(method="seasonal-naive").fit(KPIS, value_col=NAMES).save(tmp_path)
    together = Forecaster.load(tmp_path).predict(KPIS, level=80)
    assert together.columns[:3] == ["unique_id", "counter", "ds"] and together.height == 11 * 24
    for name in NAMES:
        alone = Forecaster(method="seasonal-naive").fit(KPIS, value_col=name).predict(level=80)
        assert_frame_equal(together.filter(counter=name).drop("counter"), alone)
        assert_frame_equal(Forecaster.load(tmp_path).predict(KPIS, level=80, value_col=name), alone)


def test_a_backtest_scores_each_counter():
    naive = Forecaster(method="last-value")
    result = evaluate(KPIS, naive, windows=2, value_col=NAMES)
    assert result.accuracy["cells"] == 11
    for name in NAMES:
        alone = evaluate(KPIS, naive, windows=2, value_col=name)
        assert result.accuracy["counters"][name]["sql"] == pytest.approx(alone.accuracy["sql"])
        assert_frame_equal(result.only(name).table, alone.table)
        assert_frame_equal(result.table.filter(counter=name).drop("counter"), alone.table)


def test_the_commands_remember_the_counters(three, tmp_path):
    three.save(model := tmp_path / "model")
    KPIS.write_parquet(export := tmp_path / "kpi.parquet")
    out = tmp_path / "forecast.parquet"
    CliRunner().invoke(app, ["forecast", str(export), "--model", str(model), "--out", str(out)])
    assert pl.read_parquet(out).equals(three.predict(KPIS))
    done = CliRunner().invoke(app, ["update", str(export), "--model", str(model), "--json"])
    assert json.loads(done.stdout)["outcome"] in ("adopted", "rejected")
    with pytest.raises(CelltideError, match="needs all of the model's counters"):
        three.update(KPIS, value_col="users")


@pytest.mark.parametrize(
    ("trained_on", "given", "message"),
    [
        ({}, {"value_col": "users"}, "trained on 'y'"),
        ({}, {"value_col": "uplink"}, "trained on 'y'"),
        ({"value_col": "users"}, {"value_col": "y"}, "trained on 'users'"),
        ({"value_col": "users"}, {"value_col": ["users", "uplink"]}, "has 'uplink'"),
        ({"kind": "level"}, {"kind": "volume"}, "kind=level"),
    ],
)
def test_another_counter_is_refused(trained_on, given, message):
    forecaster = Forecaster(rounds=0).fit(EARLY, **trained_on)
    for call in (forecaster.predict, forecaster.update):
        with pytest.raises(CelltideError, match=message):
            call(KPIS, **given)


def test_a_cleaned_table_serves_a_model_of_one_counter():
    forecaster = Forecaster(rounds=0).fit(KPIS, value_col="users")
    cleaned = KPIS.select("unique_id", "ds", y="users")
    assert forecaster.predict(cleaned).equals(forecaster.predict())


def test_a_model_of_format_1_accepts_any_one_counter(tmp_path):
    stored = Path(__file__).parents[1] / "stored/format1/default"
    old = Forecaster.load(shutil.copytree(stored, tmp_path / "old"))
    assert old.predict(KPIS, value_col="users").height == 3 * 24
    with pytest.raises(CelltideError, match="trained on one counter"):
        old.predict(KPIS, value_col=NAMES)
