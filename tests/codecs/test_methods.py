"""What sets each codec apart, against arithmetic and information theory."""

import hashlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from celltide.codecs import distortion, make_codec, with_feedback
from celltide.codecs.entropy import Reader, Writer, choose_coding
from celltide.codecs.tokens import TABLES
from celltide.core.errors import CelltideError

rng = np.random.default_rng


def through(name, rate, vector, seed=0):
    codec, flat = make_codec(name, rate, [vector.shape]), vector.ravel().astype(np.float32)
    return codec.decode(codec.encode(flat, rng(seed)), flat.size).reshape(vector.shape)


def error(name, rate, vector):
    return np.square(through(name, rate, vector) - vector).sum() / np.square(vector).sum()


def written(values, adaptive=True):
    writer = Writer(values.size)
    writer.integers(choose_coding(values, adaptive))
    return writer.finish()


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 2**24 - 1), st.integers(1, 60)), max_size=8))
def test_integers_survive_at_the_planned_cost(stretches):
    values = np.array([v for top, n in stretches for v in [top, *rng(n).integers(1, top + 1, n)]])
    values = values.astype(np.int64)
    payload = written(values)
    reader = Reader(payload, values.size)
    assert np.array_equal(reader.integers(values.size), values)
    reader.finish()
    assert abs(8 * len(payload) - choose_coding(values).bits) <= 40 + 0.01 * values.size


def test_the_tables_are_part_of_the_format():
    assert hashlib.sha256(TABLES.astype("<f8").tobytes()).hexdigest()[:16] == "10e27a3b895b0f04"


def test_the_code_follows_a_drifting_scale_to_near_its_entropy():
    odds = np.repeat(2.0 ** -rng(0).uniform(0.5, 12, 40), 500)
    values = rng(1).geometric(odds)
    entropy = -(np.log2(odds) + (values - 1) * np.log2(1 - odds)).sum()
    assert 8 * len(written(values)) < 1.025 * entropy


def test_the_fixed_code_has_elias_gamma_lengths():
    values = rng(0).geometric(0.02, 5000)
    lengths = sum(2 * int(value).bit_length() - 1 for value in values)
    assert 8 * len(written(values, adaptive=False)) == pytest.approx(lengths, abs=60)


def test_float32_is_exact():
    vector = rng(0).standard_normal(99, np.float32)
    assert np.array_equal(through("none", 32, vector), vector)


def test_top_k_keeps_the_largest():
    vector = rng(0).standard_t(3, 5000)
    decoded = through("topk", 0.5, vector)
    kept = decoded != 0
    assert np.abs(vector[kept]).min() > 0.98 * np.abs(vector[~kept]).max()
    np.testing.assert_allclose(decoded[kept], vector[kept], rtol=1e-3)


@pytest.mark.parametrize("rate", [0.3, 3])
@pytest.mark.parametrize("name", ["rounding", "qsgd"])
def test_random_rounding_is_unbiased(name, rate):
    vector, draws = rng(0).laplace(size=2000), 300
    copies = np.array([through(name, rate, vector, seed) for seed in range(draws)])
    parts = distortion(np.broadcast_to(vector, copies.shape), copies)
    assert parts.total == pytest.approx(parts.per_device / draws, rel=0.15)


def test_dead_zone_is_near_the_limit_of_scalar_quantisers():
    # Shannon's 2^(-2R) for a Gaussian, and the factor πe/6 that scalar quantisers lose.
    limit = np.pi * np.e / 6 * 2 ** (-2 * 3.5)
    assert limit * 0.97 < error("deadzone", 3.5, rng(0).normal(size=40_000)) < limit * 1.25


@pytest.mark.parametrize("name", ["topk", "deadzone", "lowrank"])
@pytest.mark.parametrize("rate", [0.03, 0.1, 2])
def test_equal_magnitudes_do_not_stall_a_codec(name, rate):
    assert error(name, rate, rng(0).choice([-1.0, 1.0], (100, 200))) < 1 - rate / 40


def test_low_rank_finds_the_factors_and_loses_nothing_without_them():
    matrix = rng(0).normal(size=(256, 2)) @ rng(1).normal(size=(2, 64))
    assert error("lowrank", 0.2, matrix) < 0.01 < 0.5 < error("deadzone", 0.2, matrix)
    spikes = rng(2).standard_t(2, (256, 64))
    assert error("lowrank", 0.2, spikes) < 1.02 * error("deadzone", 0.2, spikes)


def test_the_autoencoder_beats_keeping_a_quarter_of_the_directions():
    vector = rng(0).standard_t(3, 40_000)
    assert error("autoencoder", 2, vector) < 0.75


@pytest.mark.parametrize("name", ["topk", "deadzone", "lowrank"])
def test_feedback_delivers_everything_in_the_end(name):
    codec, vector = make_codec(name, 0.5, [(40, 50)]), rng(0).standard_normal(2000, np.float32)
    residual, received = vector, 0
    for round in range(60):
        payload, residual, _ = with_feedback(codec, 0 * vector, residual, rng(round))
        received += codec.decode(payload, vector.size)
    assert np.linalg.norm(received - vector) < 0.02 * np.linalg.norm(vector)


@pytest.mark.parametrize("rate", [0.03, 0.3, 1, 1.3])
@pytest.mark.parametrize("name", ["rounding", "qsgd"])
def test_feedback_stays_small_under_unbiased_noise(name, rate):
    codec, draw, residual = make_codec(name, rate), rng(0), np.zeros(10_000, np.float32)
    for _ in range(60):
        vector = draw.standard_normal(residual.size, np.float32)
        _, residual, _ = with_feedback(codec, vector, residual, draw)
    assert np.linalg.norm(residual) < np.linalg.norm(vector)


def test_distortion_by_hand():
    parts = distortion(np.zeros((2, 2)), np.array([[1.0, 3.0], [1.0, -1.0]]))
    assert (parts.per_device, parts.total, parts.shared, parts.independent) == (3, 1, -1, 4)
    alone = distortion(np.zeros((1, 2)), np.array([[1.0, 3.0]]))
    assert (alone.total, alone.shared, alone.independent) == (5, 0, 5)
    with pytest.raises(CelltideError):
        distortion(np.zeros((2, 2)), np.zeros((2, 3)))


@pytest.mark.parametrize("devices", [2, 20])
def test_distortion_separates_known_parts(devices):
    sent = rng(0).normal(size=(devices, 50_000))
    errors = rng(1).normal(0, 0.5, sent.shape[1]) + rng(2).normal(0, 1, sent.shape)
    parts = distortion(sent, sent + errors)
    assert (parts.shared, parts.independent) == pytest.approx((0.25, 1), abs=0.02)
    assert parts.total == pytest.approx(0.25 + 1 / devices, abs=0.02)
