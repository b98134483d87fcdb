"""Models and checkpoints of format 1 open in every later release.

Release 0.1.0 wrote the files in `format1/`, from generated traffic. Never write them again.
"""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from celltide import CelltideError, Forecaster

STORED = Path(__file__).with_name("format1")
TRAFFIC = {"default": "hourly", "daily": "daily", "lstm": "hourly", "two_cells": "two_cells"}


def stored(name, tmp_path):
    """A copy of the model's folder, its traffic, and the forecast that 0.1.0 made."""
    folder = shutil.copytree(STORED / name, tmp_path / name)
    traffic = pl.read_parquet(STORED / f"{TRAFFIC[name]}.parquet")
    return folder, traffic, pl.read_parquet(folder / "forecast.parquet")


@pytest.mark.parametrize("name", TRAFFIC)
def test_a_model_forecasts_as_it_did_also_once_saved_again(name, tmp_path):
    folder, traffic, expected = stored(name, tmp_path)
    Forecaster.load(folder).save(tmp_path / "again")
    for place in (folder, tmp_path / "again"):
        model = Forecaster.load(place)
        forecast = model.predict(traffic, horizon=expected["ds"].n_unique(), level=80)
        assert_frame_equal(forecast, expected, rel_tol=1e-3)


@pytest.mark.parametrize("name", ["default", "lstm", "two_cells"])
def test_a_checkpoint_resumes_to_the_model_that_the_run_would_have_given(name, tmp_path):
    folder, traffic, expected = stored(name, tmp_path)
    forecaster = Forecaster(Forecaster.load(folder).settings)
    forecaster.fit(traffic, checkpoint=folder / "checkpoint.safetensors", resume=True)
    forecast = forecaster.predict(horizon=expected["ds"].n_unique(), level=80)
    assert_frame_equal(forecast, expected, rel_tol=0.05)


def test_the_command_that_began_a_run_resumes_it_although_defaults_have_changed(tmp_path):
    folder, traffic, expected = stored("default", tmp_path)
    given = {"rounds": 4, "country": "IT", "holidays": ["2026-01-27"]}
    resuming = {"checkpoint": folder / "checkpoint.safetensors", "resume": True}
    with pytest.raises(CelltideError, match="`rate`"):
        Forecaster(**given, rate=1).fit(traffic, **resuming)
    forecaster = Forecaster(**given).fit(traffic, **resuming)
    assert (forecaster.model.settings.codec, forecaster.model.curves) == ("deadzone", {})
    forecast = forecaster.predict(horizon=expected["ds"].n_unique(), level=80)
    assert_frame_equal(forecast, expected, rel_tol=0.05)


@pytest.mark.parametrize("name", ["default", "daily", "lstm"])
def test_a_model_can_be_updated(name, tmp_path):
    folder, traffic, _ = stored(name, tmp_path)
    later = traffic.with_columns(pl.col("ds").dt.offset_by("7d"))
    assert Forecaster.load(folder).update(later, rounds=1)["outcome"] in ("adopted", "rejected")


def test_a_folder_becomes_format_2_and_its_old_version_can_be_restored(tmp_path):
    folder, traffic, _ = stored("two_cells", tmp_path)
    old, before = Forecaster.load(folder), (folder / "model.json").read_bytes()
    old.save(folder, overwrite=True)
    facts = json.loads((folder / "model.json").read_text())
    assert facts["format"] == 2
    assert facts["state"]["ledger"] == json.loads(before)["state"]["ledger"]
    migrated = Forecaster.load(folder)
    assert (migrated.summary, migrated.clusters) == (old.summary, old.clusters)
    assert migrated.update(traffic)["outcome"] == "unchanged"
    assert migrated.state.sites == old.state.sites
    Forecaster.restore(folder)
    assert (folder / "model.json").read_bytes() == before


def test_an_lstm_still_measures_new_cells_with_the_lstm_itself(tmp_path):
    folder, traffic, _ = stored("lstm", tmp_path)
    Forecaster.load(folder).save(tmp_path / "again")
    for place in (folder, tmp_path / "again"):
        assert not Forecaster.load(place).model.architecture.quick_bands

    keywords = Forecaster.load(folder).settings.keywords()
    del keywords["quick_bands"]
    resumed = Forecaster(**keywords)
    resumed.fit(traffic, checkpoint=folder / "checkpoint.safetensors", resume=True)
    assert not resumed.model.architecture.quick_bands
