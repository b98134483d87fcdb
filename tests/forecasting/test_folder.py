"""A model's folder loses no version: not to a kill, a slower process or a rejected update."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from killing import killed_at_every_step
from typer.testing import CliRunner

from celltide import CelltideError, Forecaster
from celltide.cli import app
from celltide.data.generator import generate
from celltide.federation.aggregation import Aggregate

PANEL = generate(8, 24)
SMALL = {"participants": 3, "codec": "deadzone"}


def until(day):
    return PANEL.until(24 * day)


@pytest.fixture(scope="module")
def models():
    """Told apart by their seeds."""
    return [Forecaster(method="last-value", seed=seed).fit(until(3)) for seed in range(4)]


@pytest.fixture(scope="module")
def trained():
    return Forecaster(rounds=1, **SMALL).fit(until(21))


def versions(folder):
    """The seeds of the current and the previous version, as a user finds them."""
    current = Forecaster.load(folder).settings.seed
    Forecaster.restore(folder)
    previous = Forecaster.load(folder).settings.seed
    Forecaster.restore(folder)
    assert Forecaster.load(folder).settings.seed == current
    return current, previous


def holding(folder, *models):
    for model in models:
        model.save(folder, overwrite=True)
    return folder


def harmful(updates):
    return Aggregate(np.random.default_rng(0).normal(size=updates.changes.shape[1]))


def test_a_kill_at_any_step_of_saving_loses_nothing(models, tmp_path):
    folder = holding(tmp_path / "model", *models[:2])
    killed = killed_at_every_step(folder, lambda at: models[2].save(at, overwrite=True))
    assert len(killed) > 6 and {versions(copy) for copy in killed} == {(1, 0), (2, 1)}


def test_a_kill_at_any_step_of_restoring_loses_nothing(models, tmp_path):
    killed = killed_at_every_step(holding(tmp_path / "model", *models[:2]), Forecaster.restore)
    assert {versions(copy) for copy in killed} == {(1, 0), (0, 1)}


@pytest.mark.parametrize("damaged", ["model.json", "tensors"])
def test_a_damaged_model_never_displaces_a_good_previous_one(models, tmp_path, damaged):
    holding(tmp_path, *models[:2])
    name = json.loads((tmp_path / "model.json").read_text()).get(damaged, damaged)
    (tmp_path / name).write_text("{")
    assert versions(holding(tmp_path, models[2])) == (2, 0)


def test_new_files_of_a_private_model_are_private(models, tmp_path):
    for path in holding(tmp_path, models[0]).iterdir():
        path.chmod(0o600)
    assert {p.stat().st_mode & 0o777 for p in holding(tmp_path, models[1]).iterdir()} == {0o600}


def test_the_slower_of_two_updates_is_refused(trained, tmp_path):
    trained.save(tmp_path)
    slower, faster = Forecaster.load(tmp_path), Forecaster.load(tmp_path)
    slower.update(until(22), rounds=1)
    faster.update(until(23), rounds=1)
    faster.save(tmp_path, overwrite=True)
    with pytest.raises(CelltideError, match="changed during the update"):
        slower.save(tmp_path, overwrite=True)
    assert Forecaster.load(tmp_path).summary == faster.summary


def test_the_command_starts_again_from_a_version_that_came_meanwhile(
    trained, tmp_path, monkeypatch
):
    trained.save(folder := tmp_path / "model")
    until(23).to_frame().write_parquet(export := tmp_path / "traffic.parquet")
    save = Forecaster.save

    def overtaken(slower, *arguments, **keywords):
        monkeypatch.undo()
        faster = Forecaster.load(folder)
        faster.update(until(22), rounds=1)
        faster.save(folder, overwrite=True)
        save(slower, *arguments, **keywords)

    monkeypatch.setattr(Forecaster, "save", overtaken)
    words = ["update", str(export), "--model", str(folder), "--rounds", "1"]
    assert CliRunner().invoke(app, words).exit_code == 0
    assert Forecaster.load(folder).state.run == 2


def test_a_rejected_update_on_a_few_cells_loses_no_site_and_no_version(trained, models, tmp_path):
    own, other = (
        holding(tmp_path / "own", models[1], trained),
        holding(tmp_path / "other", models[2]),
    )
    forecaster = Forecaster.load(own, aggregator=harmful)
    facts = forecaster.update(PANEL.take(np.arange(3)), rounds=1)
    assert (facts["outcome"], facts["left"]) == ("rejected", [])
    assert forecaster.clusters == trained.clusters
    np.testing.assert_equal(forecaster.model.curves["y"].shares, trained.model.curves["y"].shares)
    assert forecaster.predict(PANEL, level=80).equals(trained.predict(PANEL, level=80))
    assert versions(holding(own, forecaster)) == (0, 1)
    assert versions(holding(other, forecaster)) == (0, 2)


def test_a_part_of_your_own_is_never_replaced_in_silence(tmp_path):
    Forecaster(rounds=1, aggregator=harmful, **SMALL).fit(until(21)).save(tmp_path / "first")
    Forecaster.load(tmp_path / "first").save(tmp_path / "copy")
    without = Forecaster.load(tmp_path / "copy")
    assert without.predict(PANEL).height == 8 * 24
    for call in (without.update, without.fit):
        with pytest.raises(CelltideError, match="your own aggregator"):
            call(PANEL)
    with pytest.raises(CelltideError, match="keeps its `architecture`"):
        Forecaster.load(tmp_path / "copy", architecture="dual-lstm")


def test_a_model_keeps_its_dates_unless_others_are_given(tmp_path, monkeypatch):
    fitted = Forecaster(rounds=0, country="SA").fit(until(9))
    fitted.save(tmp_path)
    assert Forecaster.load(tmp_path, weekend="Sun").model.calendar.weekend == (6,)
    monkeypatch.setattr("celltide.core.calendar._calendar_of", None)
    assert Forecaster.load(tmp_path).model.calendar == fitted.model.calendar
    assert fitted.model.calendar.weekend == (4, 5) and fitted.model.calendar.holidays


def test_a_forecaster_pickles(trained):
    assert not pickle.loads(pickle.dumps(Forecaster(method="fedda"))).fitted
    again = pickle.loads(pickle.dumps(trained))
    assert again.predict(level=80).equals(trained.predict(level=80))
    assert again.update(PANEL, rounds=1)["rounds"] == 1


def test_a_saved_model_forecasts_without_the_federation_or_jax(trained, tmp_path):
    trained.save(tmp_path / "model")
    PANEL.to_frame().write_parquet(tmp_path / "traffic.parquet")
    code = (
        "import sys, celltide; celltide.Forecaster.load('model').predict('traffic.parquet');"
        "sys.exit(str({'celltide.federation', 'jax'} & set(sys.modules) or '') or None)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
