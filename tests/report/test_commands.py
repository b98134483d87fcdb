import json

import polars as pl
import pytest
from matplotlib.image import imread
from typer.testing import CliRunner

from celltide.cli import app
from celltide.data.generator import generate


def run(*words):
    return CliRunner().invoke(app, [str(word) for word in words])


def test_the_demo_trains_and_beats_the_baselines(demo):
    folder, facts = demo
    assert facts["generated"] and facts["rounds"] > 0 and facts["uplink_bytes"] > 0
    assert facts["accuracy"]["mase"]["celltide"] < facts["accuracy"]["mase"]["seasonal_naive"]
    ours, yesterday = facts["backtest"]
    assert ours["wrong_share"] < yesterday["wrong_share"]
    assert imread(folder / "forecast.png")[..., :3].std() > 0.05


def test_the_demo_finds_its_faults_and_does_every_job(demo):
    folder, facts = demo
    alerts = pl.read_csv(folder / "alerts.csv").select(pl.col("unique_id").str.head(6), "kind")
    assert {("000009", "outage"), ("000021", "drop"), ("000035", "surge")} <= set(alerts.rows())
    assert facts["down_cells"] == ["000009-residential"] and facts["scheduled_kwh"] > 0
    assert facts["plan"]["likely_within_12m"] > facts["plan"]["likely_within_3m"]
    assert facts["totals"]["cells"] == 3


def test_the_demos_export_leads_to_a_report(demo, tmp_path):
    traffic, cells = (demo[0] / f"generated-{name}.csv" for name in ("traffic", "cells"))
    done = run("advise", traffic, "--cells", cells, "--out", tmp_path, "--rounds", 0, "--json")
    facts = json.loads(done.stdout)
    assert [remark for remark in facts["advice_remarks"] if "region" not in remark] == []
    assert not facts["expired"]
    assert facts["backtest"][1] == demo[1]["backtest"][1]  # yesterday's advice needs no model
    page = (tmp_path / "report.html").read_text("utf-8")
    assert traffic.name in page and str(demo[0]) not in page


@pytest.fixture
def backtest(tmp_path):
    (tmp_path / "in").mkdir()
    generate(3, 9).to_frame().write_csv(tmp_path / "in" / "traffic.csv")
    return [
        "backtest",
        tmp_path / "in",
        "--rounds",
        0,
        "--windows",
        2,
        "--out",
        tmp_path / "cv.csv",
    ]


def test_backtest_prints_its_scores_and_reports_them(backtest, tmp_path):
    mase = json.loads(run(*backtest, "--json").stdout)["accuracy"]["mase"]
    printed = run(*backtest, "--report", tmp_path / "r.html").stdout
    assert all(f"{error:.3f}" in printed for error in mase.values())
    gain = 1 - mase["celltide"] / mase["seasonal_naive"]
    assert f"{gain:.0%} smaller" in (tmp_path / "r.html").read_text("utf-8")
    assert pl.read_csv(tmp_path / "cv.csv").columns == [
        "unique_id",
        "ds",
        "cutoff",
        "y",
        "celltide",
    ]


@pytest.mark.parametrize("report", ["in/traffic.csv", "in/r.html", "cv.csv"])
def test_a_report_replaces_no_table_and_joins_no_input(backtest, tmp_path, report):
    assert run(*backtest, "--report", tmp_path / report).exit_code == 2
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["in", "traffic.csv"]
