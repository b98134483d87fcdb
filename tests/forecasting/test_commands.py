"""The commands as whole processes."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from celltide import Forecaster, read
from celltide.cli import app
from celltide.data.generator import generate

CELLTIDE = Path(sys.executable).with_name("celltide")


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "traffic.csv"
    generate(8, 14).to_frame().with_columns(pl.col("unique_id").str.head(6)).write_csv(path)
    return path


def run(*words):
    return CliRunner().invoke(app, [*map(str, words)])


def train(export, out, prefix=()):
    command = [*prefix, CELLTIDE, "train", export, "--out", out, "--rounds", "12"]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


@pytest.fixture(scope="module")
def unbroken(export, tmp_path_factory):
    out = tmp_path_factory.mktemp("model")
    assert train(export, out).wait() == 0
    return out


def same(one, other):
    return (one / "model.json").read_bytes() == (other / "model.json").read_bytes()


@pytest.mark.skipif(not shutil.which("taskset"), reason="cannot choose cores here")
def test_one_core_and_all_cores_give_the_same_model(export, unbroken, tmp_path):
    assert train(export, tmp_path, ["taskset", "-c", str(min(os.sched_getaffinity(0)))]).wait() == 0
    assert same(tmp_path, unbroken)  # the file holds a checksum of all weights


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_resumes_to_the_same_model(export, unbroken, tmp_path, stop):
    process, checkpoint = train(export, tmp_path), tmp_path / "checkpoint.safetensors"
    while process.poll() is None and not checkpoint.exists():
        time.sleep(0.005)
    process.send_signal(stop)
    assert process.wait() != 0 and not (tmp_path / "model.json").exists()
    assert "--resume" in run("train", export, "--out", tmp_path).stderr
    for _ in range(2):
        assert run("train", export, "--out", tmp_path, "--rounds", 12, "--resume").exit_code == 0
        assert same(tmp_path, unbroken) and not checkpoint.exists()


def test_a_saved_model_gives_the_forecast_of_training_first(export, unbroken, tmp_path):
    options = ["--horizon", "36h", "--level", "80,99.5", "--json", "--out"]
    facts = json.loads(run("forecast", export, "--rounds", 12, *options, tmp_path / "a.csv").stdout)
    assert (
        run("forecast", export, "--model", unbroken, *options, tmp_path / "b.parquet").exit_code
        == 0
    )
    assert min(facts[key] for key in ("uplink_bytes", "downlink_bytes", "parameters")) > 0
    saved = pl.read_parquet(tmp_path / "b.parquet")
    first = pl.read_csv(tmp_path / "a.csv", schema=saved.schema)
    assert first["unique_id"][0] == "000000" and first.height == 8 * 36
    assert "celltide-hi-99.5" in first.columns
    np.testing.assert_allclose(first["celltide"], saved["celltide"])


def test_update_and_restore(export, tmp_path):
    Forecaster(rounds=1, prior=False).fit(
        pl.read_csv(export, infer_schema=False).filter(pl.col("ds") < "2026-01-15")
    ).save(tmp_path)
    first = (tmp_path / "model.json").read_bytes()
    for outcome in ("adopted", "unchanged"):
        assert (
            json.loads(run("update", export, "--model", tmp_path, "--json").stdout)["outcome"]
            == outcome
        )
    assert run("restore", "--model", tmp_path).exit_code == 0
    assert (tmp_path / "model.json").read_bytes() == first


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["--value-col", "load"], "load"),
        (["--level", "0"], "--level"),
        (["--method", "magic"], "--method"),
        (["--codec", "magic"], "magic"),
        (["--rounds", "-1"], "--rounds"),
        (["--clusters", "many"], "--clusters"),
        (["--model", "nowhere"], "nowhere"),
        (["--model", "nowhere", "--rounds", "3"], "--model"),
        (["--holidays", "nowhere.csv"], "nowhere.csv"),
    ],
)
def test_a_mistake_exits_with_2_and_writes_nothing(export, tmp_path, words, named):
    done = run("forecast", export, "--out", tmp_path / "f.csv", *words)
    assert (done.exit_code, done.stdout) == (2, "") and named in done.stderr
    assert not list(tmp_path.iterdir())


def test_nothing_is_overwritten_unasked(export, unbroken):
    assert "--overwrite" in run("train", export, "--out", unbroken).stderr
    resumed = run("train", export, "--out", unbroken, "--resume", "--seed", "1")
    assert "other data or settings" in resumed.stderr
    assert "is an input" in run("forecast", export, "--out", export).stderr


def test_help_loads_no_numerical_library():
    code = "import sys, celltide.cli; sys.exit(bool({'numpy', 'polars', 'jax'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_saved_model_reads_data_as_its_own_was_read(tmp_path):
    frame = (
        generate(6, 10)
        .to_frame()
        .with_columns(
            pl.col("ds").dt.replace_time_zone("UTC"), region=pl.col("unique_id").str.slice(7)
        )
    )
    frame.write_parquet(export := tmp_path / "all.parquet")
    reading = {"freq": "2h", "aggregate": "mean", "timezone": "Asia/Dubai", "site_col": "region"}
    trained = Forecaster(rounds=1).fit(frame.filter(pl.col("ds").dt.day() < 13), **reading)
    trained.save(model := tmp_path / "model")
    run("forecast", export, "--model", model, "--out", tmp_path / "f.parquet")
    assert pl.read_parquet(tmp_path / "f.parquet").equals(trained.predict(read(frame, **reading)))
    facts = json.loads(run("update", export, "--model", model, "--json").stdout)
    assert (facts["sites"], facts["joined"], facts["left"]) == (3, [], [])
    assert (
        "none of the model's sites"
        in run("update", export, "--model", model, "--site-col", "unique_id").stderr
    )


def test_repeated_options_add_up(export, tmp_path):
    run(
        "forecast",
        export,
        "--rounds",
        0,
        "--level",
        80,
        "--level",
        "90,95",
        "--out",
        tmp_path / "f.csv",
    )
    assert len(pl.read_csv(tmp_path / "f.csv").columns) == 2 + 7
    hours = ["--forbidden-hours", "0-3", "--forbidden-hours", "6-24"]
    run(
        "advise",
        export,
        "--rounds",
        0,
        "--sleep-below",
        1e9,
        *hours,
        "--windows",
        0,
        "--out",
        tmp_path,
    )
    sleep = pl.read_csv(tmp_path / "sleep.csv", try_parse_dates=True)
    assert (set(sleep["start"].dt.hour()), set(sleep["end"].dt.hour())) == ({3}, {6})


def test_a_list_of_holidays_is_an_input_too(export, tmp_path):
    (days := tmp_path / "days.csv").write_text("2026-01-06\n")
    assert "is an input" in run("forecast", export, "--holidays", days, "--out", days).stderr
