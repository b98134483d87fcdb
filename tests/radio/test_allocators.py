"""Every allocator and bound against brute force written from the equations."""

import itertools
import json
import math
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from celltide.core.errors import CelltideError
from celltide.radio import Problem, Scenario, allocate
from celltide.radio.channel import draw_rates
from celltide.radio.game import fair_split, play
from celltide.radio.scenario import ALLOCATORS, OBJECTIVES

BANDWIDTH = 180e3


def drawn(devices, subchannels, loss_db, seed):
    scenario = Scenario(subchannels=subchannels, extra_loss_db=loss_db)
    return draw_rates(scenario, (devices,), np.random.default_rng(seed))


def value(rates, payloads, owners, objective, split=False):
    times = []
    for device, row in enumerate(rates):
        held = [rate for rate, owner in zip(row, owners, strict=True) if owner == device]
        if split:
            snrs = [2 ** (rate / BANDWIDTH) - 1 for rate in held]
            held = [BANDWIDTH * math.log2(1 + snr / len(snrs)) for snr in snrs]
        times.append(payloads[device] / sum(held) if sum(held) else math.inf)
    return sum(times) if objective == "sum" else max(times)


def check_against_brute_force(rates, payloads, objective, split):
    everything = itertools.product(range(len(rates)), repeat=rates.shape[1])
    optimum = min(value(rates.tolist(), payloads, o, objective, split) for o in everything)
    problem = Problem(rates, payloads, BANDWIDTH if split else None)
    fair = value(rates, payloads, fair_split(*rates.shape), objective)
    for allocator in ALLOCATORS:
        if math.isinf(fair if allocator == "fair" else optimum):
            with pytest.raises(CelltideError):
                allocate(problem, objective, allocator)
            continue
        found = allocate(problem, objective, allocator)
        true = value(rates, payloads, found.assignment, objective, split)
        assert found.seconds == pytest.approx(true, rel=1e-9)
        assert 0 < found.lower_bound_seconds <= optimum * (1 + 1e-7)
        if allocator in ("exact", "exhaustive"):
            assert found.seconds == pytest.approx(optimum, rel=1e-7)
            assert found.optimal


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("loss_db", [0, 40, 60])
def test_drawn_channels_against_brute_force(loss_db, objective, split):
    for seed, size in enumerate([(1, 3), (2, 9), (3, 7), (4, 4), (4, 6)]):
        payloads = np.random.default_rng(seed).uniform(1e5, 1e6, size[0])
        check_against_brute_force(drawn(*size, loss_db, seed), payloads, objective, split)


@pytest.mark.filterwarnings("error")
@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    rates=arrays(
        float,
        st.tuples(st.integers(1, 4), st.integers(1, 5)),
        elements=st.sampled_from([0, 0, 20, 1e3, 1e5, 2e5, 3e5, 4e6]),
        fill=st.nothing(),
    ),
    objective=st.sampled_from(OBJECTIVES),
    split=st.booleans(),
)
def test_zeros_and_ties_against_brute_force(rates, objective, split):
    check_against_brute_force(rates, [1e6] * len(rates), objective, split)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_exact_matches_proven_optima(objective):
    path = Path(os.environ.get("CELLTIDE_DATA", "absent/data")).parent / "allocation_cases.json"
    if not path.exists():
        pytest.skip("needs allocation_cases.json beside the folder in CELLTIDE_DATA")
    cases = json.loads(path.read_text())
    assert cases
    for case in cases:
        found = allocate(Problem(case["rates_bps"], case["payload_bits"]), objective, "exact")
        assert found.seconds == pytest.approx(case[f"optimal_{objective}_s"], rel=1e-9)
        assert found.optimal


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("loss_db", [0, 40])
def test_fast_is_near_the_optimum_at_the_papers_sizes(loss_db, objective):
    gaps = []
    for seed, size in enumerate([(3, 15), (10, 10), (10, 20), (10, 30), (15, 30)] * 3):
        problem = Problem(drawn(*size, loss_db, seed), 1e6)
        optimum = allocate(problem, objective, "exact").lower_bound_seconds
        gaps.append(allocate(problem, objective).seconds / optimum - 1)
    assert np.mean(gaps) < 0.002


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("loss_db", [0, 40])
def test_fast_is_near_its_bound_on_a_whole_carrier(loss_db, objective):
    for seed in range(3):
        found = allocate(Problem(drawn(100, 273, loss_db, seed), 1e6), objective)
        assert found.seconds < 1.015 * found.lower_bound_seconds


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_exact_out_of_time_keeps_an_answer_and_claims_no_proof(objective):
    problem = Problem(drawn(12, 30, 60, 0), 1e6)
    found = allocate(problem, objective, "exact", time_limit_s=1e-9)
    assert found.lower_bound_seconds < found.seconds <= allocate(problem, objective).seconds
    assert not found.optimal


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_the_game_ends_where_no_move_gains(objective, split):
    rates, payloads = np.array([drawn(4, 9, 40, seed) for seed in range(20)]), np.full(4, 1e6)
    start, rng = fair_split(4, 9), np.random.default_rng(0)
    ends = play(rates, payloads, start, objective, rng, BANDWIDTH if split else None)
    for draw, owners in zip(rates, ends, strict=True):
        now = value(draw, payloads, owners, objective, split)
        assert now <= value(draw, payloads, start, objective, split)
        for channel, taker in itertools.product(range(9), range(4)):
            moved = np.where(np.arange(9) == channel, taker, owners)
            assert value(draw, payloads, moved, objective, split) >= now * (1 - 1e-9)


def test_the_game_swaps_a_devices_last_sub_channel():
    assert allocate(Problem([[1, 9], [9, 1]], 9), "sum", "coalition").assignment.tolist() == [1, 0]


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_fast_is_near_its_bound_when_few_devices_share_many_sub_channels(objective):
    found = allocate(Problem(drawn(3, 273, 40, 0), 1e6), objective)
    assert found.seconds < 1.01 * found.lower_bound_seconds
