"""Models and checkpoints: nothing is lost, and a resumed run equals an unbroken one."""

import json
import os
import resource
import signal

import numpy as np
import pytest
from polars.testing import assert_frame_equal

from celltide import CelltideError, Forecaster
from celltide.data.generator import generate
from celltide.forecasting import training
from celltide.models import catalog
from celltide.settings import Faults

PANEL = generate(6, 14)


@pytest.fixture(scope="module")
def trained():
    return Forecaster(rounds=2).fit(PANEL)


@pytest.fixture
def saved(trained, tmp_path):
    trained.save(tmp_path / "model")
    return tmp_path / "model"


def test_a_saved_model_forecasts_alike_and_serves_new_cells(trained, saved):
    loaded, more = Forecaster.load(saved), generate(9, 14)
    assert {path.suffix for path in saved.iterdir()} == {".json", ".safetensors"}
    assert_frame_equal(
        loaded.predict(more, level=80), trained.predict(more, level=80), check_exact=True
    )
    assert loaded.predict(more)["unique_id"].n_unique() == 9
    assert loaded.ledger == trained.ledger and loaded.summary == trained.summary


def test_a_model_is_not_overwritten_unasked_and_can_be_restored(trained, saved):
    other = Forecaster(rounds=0).fit(PANEL)
    with pytest.raises(CelltideError, match="`overwrite=True`"):
        other.save(saved)
    other.save(saved, overwrite=True)
    for rounds in (2, 0):
        Forecaster.restore(saved)
        assert Forecaster.load(saved).summary["rounds"] == rounds


def test_a_failed_write_leaves_the_earlier_model_whole(saved):
    other, before = Forecaster(rounds=0).fit(PANEL), {p: p.read_bytes() for p in saved.iterdir()}
    limits, handler = (
        resource.getrlimit(resource.RLIMIT_FSIZE),
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            other.save(saved, overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert {p: p.read_bytes() for p in saved.iterdir()} == before


@pytest.mark.parametrize("pattern", ["*.json", "*.safetensors"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b[: len(b) // 2],
        lambda b: b"",
        lambda b: b"[]",
        lambda b: b.replace(b"1", b"3")[:-2000] + b[-2000:],
    ],
)
def test_a_damaged_model_gets_a_clear_message(saved, pattern, damage):
    (path,) = saved.glob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(CelltideError, match=r"damaged|format"):
        Forecaster.load(saved)


def test_a_newer_format_asks_for_an_upgrade(saved):
    facts = json.loads((saved / "model.json").read_text())
    (saved / "model.json").write_text(json.dumps(facts | {"format": 99}))
    with pytest.raises(CelltideError, match=r"format 99.*upgrade"):
        Forecaster.load(saved)


def interrupted(path, after, **options):
    def progress(label, done, total):
        if done == after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Forecaster(progress=progress, **options).fit(PANEL, checkpoint=path)


@pytest.mark.parametrize("after", [1, 3, 4])
@pytest.mark.parametrize(
    "options",
    [
        {"participants": 4, "faults": Faults(drop=0.2), "momentum": 0.5, "codec": "deadzone"},
        {"participants": 5, "faults": Faults(drop=0.2)},
        {"method": "local"},
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, monkeypatch, after, options):
    monkeypatch.setattr(training, "CHECKPOINT_SHARE", np.inf)
    interrupted(tmp_path / "c", after, rounds=4, **options)
    resumed = Forecaster(rounds=4, **options).fit(PANEL, checkpoint=tmp_path / "c", resume=True)
    whole = Forecaster(rounds=4, **options).fit(PANEL)
    np.testing.assert_equal(resumed.model.members, whole.model.members)
    assert resumed.ledger == whole.ledger


def test_a_run_with_masks_resumes_under_new_keys(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SHARE", np.inf)
    interrupted(tmp_path / "c", 2, rounds=2, secure=True)
    resumed = Forecaster(rounds=2, secure=True).fit(PANEL, checkpoint=tmp_path / "c", resume=True)
    assert resumed.summary["secure"]
    np.testing.assert_equal(resumed.model.members, Forecaster(rounds=2).fit(PANEL).model.members)


def test_a_model_and_a_run_keep_their_prior_when_another_ships(tmp_path, monkeypatch):
    whole = Forecaster(rounds=3).fit(PANEL)
    whole.save(tmp_path / "model")
    interrupted(tmp_path / "c", 2, rounds=3)
    newer = catalog.prior() | {"mix": catalog.prior()["mix"] * 0.9}
    monkeypatch.setattr(catalog, "prior", lambda: newer)
    Forecaster(rounds=3).fit(PANEL, checkpoint=tmp_path / "c", resume=True).save(tmp_path / "rest")
    for folder in ("model", "rest"):
        assert Forecaster.load(tmp_path / folder).predict(PANEL).equals(whole.predict())
    assert not Forecaster(rounds=3).fit(PANEL).predict().equals(whole.predict())


def test_resuming_with_other_data_or_settings_is_refused(tmp_path):
    path = tmp_path / "c"
    interrupted(path, 2, rounds=3)
    with pytest.raises(CelltideError, match="`seed`"):
        Forecaster(rounds=3, seed=1).fit(PANEL, checkpoint=path, resume=True)
    with pytest.raises(CelltideError, match="other data"):
        Forecaster(rounds=3).fit(PANEL.with_values(PANEL.values + 1), checkpoint=path, resume=True)
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    with pytest.raises(CelltideError, match="damaged"):
        Forecaster(rounds=3).fit(PANEL, checkpoint=path, resume=True)


def test_saving_clears_leftovers_but_not_a_running_training_s_scratch_file(trained, saved):
    unnamed = saved / f"weights-{'0' * 16}.safetensors"
    old, recent = (saved / f".{digit * 8}.partial.safetensors" for digit in "01")
    for path in (unnamed, old, recent):
        path.touch()
    os.utime(old, (0, 0))
    Forecaster(rounds=0).fit(PANEL).save(saved, overwrite=True)
    assert recent.exists() and not old.exists() and not unnamed.exists()
    Forecaster.restore(saved)
    assert Forecaster.load(saved).summary == trained.summary
