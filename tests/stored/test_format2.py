"""Models and checkpoints of format 2 open in every later release.

`format2.tar.xz` holds generated traffic with two counters, and for each period a default model and
its forecast. The hourly one has the checkpoint of its run, from halfway. Never write it again.
It is an archive because each of the three holds the same prior.
"""

import tarfile
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from celltide import Forecaster

READING = {
    "value_col": ["volume", "prb"],
    "kind": {"prb": "percent"},
    "site_col": "site",
    "timezone": "Europe/Rome",
}


@pytest.fixture
def stored(tmp_path):
    """Gives a copy of a model's folder, its traffic, and the forecast that it made when saved."""
    with tarfile.open(Path(__file__).with_name("format2.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")

    def files_of(name):
        traffic = pl.read_parquet(tmp_path / f"{name}.parquet")
        return tmp_path / name, traffic, pl.read_parquet(tmp_path / name / "forecast.parquet")

    return files_of


@pytest.mark.parametrize("name", ["hourly", "daily"])
def test_a_model_forecasts_as_it_did_also_once_saved_again(name, stored, tmp_path):
    folder, traffic, expected = stored(name)
    Forecaster.load(folder).save(tmp_path / "again")
    for place in (folder, tmp_path / "again"):
        model = Forecaster.load(place)
        forecast = model.predict(traffic, horizon=expected["ds"].n_unique(), level=80)
        assert_frame_equal(forecast, expected, rel_tol=1e-3, abs_tol=1e-2)


def test_a_checkpoint_resumes_to_the_model_that_the_run_would_have_given(stored):
    folder, traffic, expected = stored("hourly")
    steps = []
    forecaster = Forecaster(
        Forecaster.load(folder).settings,
        progress=lambda label, done, _: steps.append((label, done)),
    )
    forecaster.fit(traffic, checkpoint=folder / "checkpoint.safetensors", resume=True, **READING)
    assert ("Training", 4) in steps and ("Training", 1) not in steps
    assert_frame_equal(forecaster.predict(level=80), expected, rel_tol=0.05, abs_tol=0.1)


def test_the_command_that_began_a_run_resumes_it_although_settings_were_added(stored):
    folder, traffic, expected = stored("hourly")
    forecaster = Forecaster(rounds=4, country="IT", holidays=["2026-01-27"])
    forecaster.fit(traffic, checkpoint=folder / "checkpoint.safetensors", resume=True, **READING)
    assert forecaster.model.settings.judged_days == 4
    assert_frame_equal(forecaster.predict(level=80), expected, rel_tol=0.05, abs_tol=0.1)


@pytest.mark.parametrize("name", ["hourly", "daily"])
def test_a_model_can_be_updated(name, stored):
    folder, traffic, _ = stored(name)
    forecaster = Forecaster.load(folder)
    assert forecaster.update(traffic)["outcome"] == "unchanged"
    later = traffic.with_columns(pl.col("ds").dt.offset_by("7d"))
    assert forecaster.update(later, rounds=1)["outcome"] in ("adopted", "rejected")
