"""What every codec promises."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from celltide.codecs import CODECS, make_codec, with_feedback
from celltide.core.errors import CelltideError, DamagedMessageError

SHAPES = [(40, 64), (64,), (64, 64), (64, 3)]
SIZE = 6912
LOSSY = [name for name in CODECS if name != "none"]
rng = np.random.default_rng


def update(seed=0):
    """Heavy tails, with a scale for each tensor, row and column, about a part of rank one."""
    draw, tensors = rng(seed), []
    for shape in SHAPES:
        scale = draw.lognormal(0, 0.7, shape[-1]) * draw.lognormal(0, 0.7, (*shape[:-1], 1))
        signs = draw.choice([-1, 1], shape[-1]) * draw.choice([-1, 1], (*shape[:-1], 1))
        tensors.append((scale * (2 * signs + draw.standard_t(5, shape))).ravel())
    return 1e-3 * np.concatenate(tensors, dtype=np.float32)


def error(name, rate, vector):
    codec = make_codec(name, rate, SHAPES)
    decoded = codec.decode(codec.encode(vector, rng(1)), vector.size)
    return np.square(decoded - vector).sum() / np.square(vector).sum()


@pytest.mark.parametrize("rate", [0.1, 0.5, 1.9, 2, 3.5, 8])
@pytest.mark.parametrize("name", LOSSY)
def test_the_budget_is_met_closely(name, rate):
    codec = make_codec(name, rate, SHAPES)
    for seed in range(3):
        vector = update(seed)
        budget = rate * SIZE / 8
        # At 8 bits a parameter the autoencoder's few latents are as fine as they can be.
        least = 0 if (name, rate) == ("autoencoder", 8) else 0.96 * budget - 6
        assert least <= len(codec.encode(vector, rng(seed))) <= budget


@pytest.mark.parametrize("name", LOSSY)
def test_more_bits_mean_less_error(name):
    errors = [error(name, rate, update()) for rate in (0.06, 0.25, 1)]
    assert errors == sorted(errors, reverse=True)


@pytest.mark.parametrize("name", CODECS)
def test_zeros_come_back_and_the_input_is_untouched(name):
    codec, zeros = make_codec(name, 0.1, SHAPES), np.zeros(SIZE, np.float32)
    zeros.flags.writeable = False
    decoded = codec.decode(codec.encode(zeros, rng(0)), SIZE)
    assert decoded.dtype == np.float32
    assert np.array_equal(decoded, zeros)


@pytest.mark.parametrize("name", CODECS)
def test_threads_sharing_a_codec_write_the_same_bytes(name):
    codec, vector = make_codec(name, 0.3, SHAPES), update()
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: codec.encode(vector, rng(5)), range(12)))) == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", CODECS)
@settings(derandomize=True, max_examples=80, deadline=None)
@given(
    vector=arrays(
        np.float32,
        st.tuples(st.integers(1, 24), st.integers(1, 24)),
        elements=st.floats(width=32, allow_nan=False, allow_infinity=False),
    ),
    rate=st.sampled_from([0.001, 0.1, 1, 3.5, 16]),
)
def test_any_finite_update_can_be_sent(name, vector, rate):
    codec = make_codec(name, rate, [vector.shape])
    payload = codec.encode(vector.ravel(), rng(0))
    decoded = codec.decode(payload, vector.size)
    assert decoded.shape == (vector.size,)
    assert np.isfinite(decoded).all()
    assert name == "none" or len(payload) <= max(rate * vector.size / 8, 33)


@pytest.mark.parametrize("rate", [0.2, 3])
@pytest.mark.parametrize("name", CODECS)
def test_a_cut_or_padded_payload_is_refused(name, rate):
    codec = make_codec(name, rate, SHAPES)
    payload = codec.encode(update(), rng(0))
    cuts = {*range(40), *range(len(payload) - 40, len(payload)), len(payload) // 2}
    padded = [payload + tail for tail in (b"\0", b"\1", bytes(4), payload, b"\7" * 10**6)]
    for damaged in [payload[:cut] for cut in cuts] + padded:
        with pytest.raises(DamagedMessageError):
            codec.decode(damaged, SIZE)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rate", [0.2, 3])
@pytest.mark.parametrize("name", CODECS)
def test_changed_bytes_are_refused_or_decode_to_finite_values(name, rate):
    codec, draw = make_codec(name, rate, SHAPES), rng(0)
    payload = codec.encode(update(), draw)
    for place in [*range(12), *range(-24, 0), *draw.integers(len(payload), size=60)]:
        damaged = bytearray(payload)
        damaged[place] = draw.choice([0x7F, 0xFF, draw.integers(256)])
        try:
            decoded = codec.decode(bytes(damaged), SIZE)
        except DamagedMessageError:
            continue
        assert decoded.shape == (SIZE,)
        assert np.isfinite(decoded).all()


@pytest.mark.parametrize("name", LOSSY)
@settings(derandomize=True, max_examples=60, deadline=None)
@given(payload=st.binary(max_size=200))
def test_noise_is_refused(name, payload):
    with pytest.raises(DamagedMessageError):
        make_codec(name, 0.1, SHAPES).decode(payload, SIZE)


@pytest.mark.parametrize("name", CODECS)
def test_a_payload_for_another_model_is_refused(name):
    payload = make_codec(name, 0.3, SHAPES).encode(update(), rng(0))
    with pytest.raises(DamagedMessageError):
        make_codec(name, 0.3, [*SHAPES, (64,)]).decode(payload, SIZE + 64)


@pytest.mark.parametrize("name", CODECS)
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_diverged_update_is_not_sent(name, bad):
    vector = update()
    vector[7] = bad
    with pytest.raises(CelltideError, match="diverged"):
        make_codec(name, 1, SHAPES).encode(vector, rng(0))


@pytest.mark.parametrize("name", CODECS)
def test_feedback_never_lengthens_what_is_owed(name):
    codec, draw, residual = make_codec(name, 0.1, SHAPES), rng(0), np.zeros(SIZE, np.float32)
    for round in range(40):
        vector = update(round)
        owed = np.linalg.norm(vector + residual)
        _, residual, _ = with_feedback(codec, vector, residual, draw)
        assert np.linalg.norm(residual) <= owed * 1.0001


@pytest.mark.parametrize(
    ("name", "rate"), [("zip", 1), ("topk", 0), ("topk", np.nan), ("qsgd", 33), ("lowrank", 1)]
)
def test_a_wrong_request_is_explained(name, rate):
    with pytest.raises(CelltideError):
        make_codec(name, rate)


def test_codecs_load_neither_jax_nor_scipy():
    code = "import sys, celltide.codecs; assert not {'jax', 'scipy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
