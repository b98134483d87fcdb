import json
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from sklearn import metrics
from typer.testing import CliRunner

from celltide.cli import app
from celltide.data.generator import generate
from celltide.papers.fedmic import study
from celltide.papers.fedmic.markdown import verdict
from celltide.papers.fedmic.protocol import experiment, load, tasks
from celltide.settings import Settings

PANEL = generate(3, 9)
SMALL = ["--rounds", "2", "--participants", "2", "--test", "1d", "--counts", "1,4", "--seeds", "2"]


def run(*arguments):
    return CliRunner().invoke(app, ["reproduce", "fedmic", *map(str, arguments)])


@pytest.fixture
def traffic(tmp_path):
    PANEL.to_frame().write_csv(tmp_path / "traffic.csv")
    return tmp_path / "traffic.csv"


def test_everything_is_written_and_a_second_run_goes_on(traffic, tmp_path):
    out = tmp_path / "out"
    first = json.loads(run(traffic, "--out", out, *SMALL, "--json").stdout)
    assert (first["runs"], first["reused_runs"]) == (2 + 2 * (8 + 3 + 1), 0)
    assert all((out / name).stat().st_size > 100 for name in study.FILES)
    for name, key in (("table1", "method"), ("table2", "clustering"), ("figure8", "clusters")):
        assert {"last-value", "seasonal-naive"} < set(pl.read_csv(out / f"{name}.csv")[key])

    table = {row["method"]: row for row in first["table1"]}
    z = (PANEL.values - PANEL.values[:, :-24].mean(1)[:, None]) / PANEL.values[:, :-24].std(1)[
        :, None
    ]
    references = metrics.mean_squared_error, metrics.mean_absolute_error, metrics.r2_score
    for unit, values in (("z", z), ("real", PANEL.values)):
        for score, reference in zip(("mse", "mae", "r2"), references, strict=True):
            expected = reference(values[:, -24:].ravel(), values[:, -25:-1].ravel())
            assert table["last-value"][f"{score}_{unit}"] == pytest.approx(expected, rel=1e-4)
    seeds = pl.read_csv(out / "runs.csv").filter(part="table1", row="fedavg")["mse_z"]
    assert table["fedavg"]["mse_z_sd"] == pytest.approx(abs(seeds[0] - seeds[1]) / 2**0.5)
    curve = pl.read_csv(out / "figure7.csv").filter(method="fedmic")
    assert curve["round"].to_list() == [1, 2]
    assert curve["r2_z"][-1] == pytest.approx(table["fedmic"]["r2_z"])

    lost, damaged = sorted((out / "runs").glob("fedatt-*"))
    lost.unlink()
    damaged.write_bytes(damaged.read_bytes()[:-4] + b"\xff" * 4)
    second = json.loads(run(traffic, "--out", out, *SMALL, "--json").stdout)
    assert second == first | {"reused_runs": first["runs"] - 2}


def test_the_curve_has_every_round_as_a_shorter_training_would_score():
    task = tasks({"a": PANEL}, 100, "56d", "1d")["a"]
    settings = Settings(preset="paper", method="fedavg", participants=1)
    curve = experiment(task, settings.changed(rounds=23), curve=True).curve
    assert curve[:, 0].tolist() == list(range(1, 24))
    after_five = task.scores(experiment(task, settings.changed(rounds=5)).forecast)
    assert curve[4, 1] == pytest.approx(after_five["r2_z"], rel=1e-4)


def test_other_data_or_settings_are_other_runs(tmp_path):
    task, fedda = tasks({"a": PANEL}, 100, "56d", "1d")["a"], Settings(method="fedda")
    variants = [
        (task, fedda, None),
        (task, fedda, dict.fromkeys(PANEL.sites, (9, 45))),
        (task, replace(fedda, beta=0.5), None),
        (replace(task, split=100), fedda, None),
        (replace(task, panel=PANEL.with_values(PANEL.values + 1)), fedda, None),
    ]
    assert len({study._result_path(tmp_path, *variant) for variant in variants}) == len(variants)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--test", "9d"], "nothing to train on"),
        (["--counts", "2,x"], "--counts"),
        (["--seeds", "0"], "--seeds"),
        (["--laplacian", "odd"], "--laplacian"),
    ],
)
def test_mistakes_leave_nothing(traffic, tmp_path, arguments, message):
    result = run(traffic, "--out", tmp_path / "out", *arguments)
    assert (result.exit_code, message in result.stderr) == (2, True)
    assert not (tmp_path / "out").exists()


def test_telecom_italias_files_give_the_papers_weeks(tmp_path):
    start, rows = datetime(2013, 10, 31, 23, tzinfo=UTC).timestamp(), []
    for hour in range(62 * 24):
        for square in (1, 2) if hour % 5 else (1,):
            rows.append(
                f"{square}\t{int(start + 3600 * hour) * 1000}\t39\t1\t{hour}\t2\t{hour}\t{hour}\n"
            )
    (path := tmp_path / "sms-call-internet-tn.txt").write_text("".join(rows))
    found = tasks(load([path]), 100, "56d", "7d")
    assert list(found) == ["internet", "call", "sms"]
    for task, more in zip(found.values(), (0, 2, 1), strict=True):
        assert task.panel.grid.start.replace(tzinfo=None) == datetime(2013, 11, 4)
        assert (task.panel.periods, task.split) == (1344, 1176)
        hours = 72 + np.arange(1344)
        assert task.panel.values[1].tolist() == np.where(hours % 5, hours + more, 0).tolist()


def test_the_verdict_weighs_the_gap_against_the_larger_spread():
    fedavg = {"mse_z": 0.3, "mse_z_sd": 0.02}
    assert "below FedAvg's, which is within" in verdict({"mse_z": 0.29, "mse_z_sd": 0.001}, fedavg)
    assert "above FedAvg's, which is more" in verdict({"mse_z": 0.33, "mse_z_sd": 0.001}, fedavg)


def test_the_federated_lstm_beats_the_last_value_on_jinan(real_data):
    task = tasks(load(real_data / "jinan.parquet"), 100, "56d", "7d")["traffic"]
    lstm, last = (
        task.scores(experiment(task, Settings.of(preset="paper", method=m, rounds=50)).forecast)
        for m in ("fedavg", "last-value")
    )
    assert lstm["mse_z"] < last["mse_z"]
