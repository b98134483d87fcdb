"""The channel, scenarios, waves and a round's time, against worked arithmetic."""

import dataclasses
import json

import numpy as np
import pytest

from celltide.core.errors import CelltideError
from celltide.radio import Problem, RoundTime, Scenario, allocate_waves, load_scenario, round_time
from celltide.radio.channel import draw_rates, mean_snr, round_rates


def test_table_one_at_the_cell_edge():
    # 23 dBm, less 128.1 + 37.6 log10(0.2) = 101.82 dB, over noise of -174 + 52.55 dBm.
    assert 10 * np.log10(mean_snr(Scenario(), 200.0)) == pytest.approx(42.63, abs=0.01)


def test_devices_fill_the_disc_and_fading_keeps_the_mean_gain():
    scenario = Scenario(subchannels=500)
    snr = 2 ** (draw_rates(scenario, (4000,), np.random.default_rng(0)) / 180e3) - 1
    means = snr.mean(axis=1)
    assert np.mean(means > mean_snr(scenario, 100.0)) == pytest.approx(0.25, abs=0.02)
    assert np.median(snr / means[:, None]) == pytest.approx(np.log(2), abs=0.01)


def test_a_device_keeps_its_place_and_fades_anew():
    faded, flat = Scenario(shadowing_db=8), Scenario(shadowing_db=8, fading=False)
    assert np.array_equal(round_rates(faded, [3, 7], 0, 1)[1], round_rates(faded, [7], 0, 1)[0])
    assert not np.array_equal(round_rates(faded, [7], 0, 1), round_rates(faded, [7], 0, 2))
    assert np.array_equal(round_rates(flat, [7], 0, 1), round_rates(flat, [7], 0, 2))
    assert not np.array_equal(round_rates(flat, [7], 0, 1), round_rates(flat, [7], 1, 1))


def test_a_round_on_measured_rates():
    scenario = Scenario(rates_bps=[[100, 1], [5, 5], [1, 50]])
    assert round_time(scenario, [0, 2], [200, 200], 0, 0) == RoundTime(6, 4, 1)
    # The slow device goes first and alone, on both sub-channels.
    assert round_time(scenario, [0, 1, 2], 200, 0, 0) == RoundTime(26, 24, 2)
    assert round_time(scenario, [0, 1], [0, 200], 0, 0) == RoundTime(20, 20, 1)
    assert round_time(scenario, [], [], 0, 0) == RoundTime(0, 0, 0)
    with pytest.raises(CelltideError, match="none for device 3"):
        round_time(scenario, [3], 200, 0, 0)


def test_split_power_by_hand():
    # A signal-to-noise ratio of 6 on each of two sub-channels becomes 3: 2 bits for each hertz.
    scenario = Scenario(bandwidth_hz=10, split_power=True, rates_bps=[[10 * np.log2(7)] * 2])
    assert round_time(scenario, [0], 80, 0, 0).latency_s == pytest.approx(2)


@pytest.mark.parametrize("devices", [1, 7, 8, 20, 21])
def test_waves_serve_every_device_once(devices):
    rates = draw_rates(Scenario(subchannels=7), (devices,), np.random.default_rng(0))
    turns = allocate_waves(Problem(rates, 1e6), "makespan")
    assert len(turns) == -(-devices // 7)
    assert sorted(d for group, _ in turns for d in group) == list(range(devices))
    assert all(set(found.assignment) == set(range(len(group))) for group, found in turns)


def test_rivals_for_one_sub_channel_take_turns():
    assert round_time(Scenario(rates_bps=[[2, 0], [4, 0]]), [0, 1], 8, 0, 0) == RoundTime(6, 6, 2)


def test_a_scenario_survives_json(tmp_path):
    scenario, path = Scenario(extra_loss_db=40, rates_bps=[[1, 2, 3]]), tmp_path / "radio.json"
    path.write_text(json.dumps(dataclasses.asdict(scenario)))
    assert load_scenario(path) == scenario
    path.write_text('{"version": 1, "radius_m": 500}')
    assert load_scenario(path, Scenario(fading=False)) == Scenario(radius_m=500, fading=False)


@pytest.mark.parametrize(
    "given",
    [
        {"radius": 1},
        {"radius_m": "far"},
        {"radius_m": float("nan")},
        {"subchannels": 2.5},
        {"subchannels": True},
        {"fading": "no"},
        {"objective": ["sum"]},
        {"rates_bps": [[1], [1, 2]]},
        {"version": 2},
    ],
)
def test_a_wrong_scenario_names_its_fault(tmp_path, given):
    (tmp_path / "radio.json").write_text(json.dumps(given))
    with pytest.raises(CelltideError, match=next(iter(given))):
        load_scenario(tmp_path / "radio.json")
