"""Settings: their defaults in layers, their checks, and those of older files."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from celltide import CelltideError, Forecaster
from celltide.models.catalog import architecture_of
from celltide.settings import METHODS, Settings

CHOSEN = st.fixed_dictionaries(
    {},
    optional={
        "preset": st.just("paper"),
        "architecture": st.sampled_from(["tide", "dual-lstm"]),
        "method": st.sampled_from(METHODS),
        "codec": st.sampled_from(["sketch", "deadzone", "none"]),
        "rounds": st.sampled_from([12, 20, 100]),
        "rate": st.sampled_from([0.25, 0.5]),
        "participants": st.sampled_from([0.1, 10, 32]),
        "secure": st.booleans(),
        "prior": st.booleans(),
        "curves": st.booleans(),
        "epsilon": st.just(3),
    },
)


@given(CHOSEN)
def test_what_is_given_is_kept_and_survives_the_wire_and_the_disk(chosen):
    try:
        settings = Settings(**chosen)
    except CelltideError:
        return
    assert {name: getattr(settings, name) for name in chosen} == chosen
    assert Settings(**settings.keywords()) == Settings.stored(settings.as_dict()) == settings
    assert pickle.loads(pickle.dumps(settings)) == settings


def test_a_preset_applies_however_settings_are_built():
    paper = Settings(preset="paper")
    assert (paper.architecture, paper.codec, paper.bounded) == ("dual-lstm", "none", False)
    assert Settings.of(preset="paper") == Settings().changed(preset="paper") == paper
    assert [paper.participants_among(sites) for sites in (5, 25, 100, 1000)] == [1, 2, 10, 100]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rounds": 1.5}, "`rounds` must be a whole number from 0"),
        ({"rounds": True}, "`rounds` must be a whole number"),
        ({"rate": float("nan")}, "`rate` must be a number"),
        ({"participants": 2.5}, "`participants` must be a whole number or below 1"),
        ({"prior": "no"}, "`prior` must be True or False"),
        ({"method": "sgd"}, "`method` must be one of fedmic"),
        ({"clusters": 0}, "`clusters` must be auto"),
        ({"holidays": 3}, "`holidays` must be dates"),
        ({"round": 3}, "no setting 'round'"),
        ({"secure": True, "codec": "topk"}, "`secure` needs sums"),
        ({"epsilon": 3, "method": "local"}, "`epsilon` needs sums"),
        ({"secure": True, "method": "fedda"}, "`method=fedda` needs single updates"),
        ({"epsilon": 3, "curves": True}, "sends no `curves`"),
    ],
)
def test_a_bad_setting_is_named(options, message):
    with pytest.raises(CelltideError, match=message):
        Settings(**options)


def test_numpy_numbers_are_numbers():
    assert Settings(rounds=np.int64(3), rate=np.float32(0.5)) == Settings(rounds=3)


def test_what_needs_single_updates_gets_them_unless_they_must_be_hidden():
    assert Settings().summed and Settings(architecture="dual-lstm", secure=True).summed
    assert not any(Settings(**each).summed for each in ({"secure": False}, {"weighted": True}))
    assert not Forecaster(aggregator=print).method.settings.summed
    with pytest.raises(CelltideError, match="single updates"):
        Forecaster(aggregator=print, secure=True).method  # noqa: B018


def test_settings_that_a_file_lacks_get_the_values_of_its_time():
    stored = Settings.stored({"country": "SA", "codec": "deadzone"})
    assert (stored.weekend, stored.curves, stored.epsilon) == ("Sat,Sun", False, None)


def test_only_a_federation_holds_values_out():
    held = [
        architecture_of(Settings(architecture="dual-lstm", method=method)).hold_out
        for method in ("fedavg", "local", "pooled")
    ]
    assert held == [True, False, False]


def test_the_lstm_rounds_by_default_and_its_other_codecs_keep_their_rate():
    lstm = Settings(architecture="dual-lstm")
    assert (lstm.codec, lstm.rate) == ("rounding", 0.05)
    assert lstm.changed(codec="lowrank").rate == 0.14
    assert lstm.in_format_1().as_dict().items() >= {"codec": "lowrank", "rate": 0.14}.items()
