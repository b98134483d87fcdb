"""The default model's parts against plain references."""

from dataclasses import replace
from datetime import timedelta

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import logistic

from celltide import CelltideError
from celltide.core.calendar import Calendar
from celltide.data.generator import generate
from celltide.models.architecture import Query
from celltide.models.history import History
from celltide.models.named import parameter_count
from celltide.models.tide import adapter, split
from celltide.models.tide.encoded import encode, encode_once
from celltide.models.tide.examples import losses
from celltide.models.tide.features import InputNames, outlook
from celltide.models.tide.model import Tide, prior
from celltide.models.tide.network import KNOTS, head, interpolation, pinball, trunk
from celltide.models.tide.past import look_back

NAMES = InputNames.of(prior())


def test_weights_find_their_inputs_by_name_and_refuse_unknown_ones():
    query = Query(np.arange(2), np.array([100, 200]), np.tile(np.arange(5), (2, 1)))
    features = outlook(History.of(generate(2, 10)), query).features
    reordered = InputNames.of(NAMES._replace(origin=NAMES.origin[::-1]).as_weights())
    assert (features.inputs(reordered).origin[:, ::-1] == features.inputs(NAMES).origin).all()
    with pytest.raises(CelltideError, match="'rainfall'; upgrade"):
        features.inputs(NAMES._replace(context=["rainfall"]))


def test_the_prior_keeps_within_its_size():
    assert parameter_count(prior()) <= 500_000
    assert sum(array.nbytes for array in prior().values()) <= 2_000_000


def test_numpy_and_jax_agree():
    history = History.of(generate(3, 20))
    query = Query(np.arange(3), np.array([1, 100, 480]), np.tile(np.arange(30), (3, 1)))
    given = outlook(history, query).features.inputs(NAMES)
    plain, compiled = (
        head(xp, prior(), trunk(xp, prior(), given.origin, given.target), given.offsets)
        for xp in (np, jnp)
    )
    np.testing.assert_allclose(plain, compiled, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("size", [0, 3, 300])
def test_the_adapter_s_gradient_is_that_of_jax(size):
    """The largest adapter reaches the limits of the gaps."""
    rng, base = np.random.default_rng(0), prior()
    history = History.of(generate(3, 20))
    batch = encode(base, history, split.for_training(history, rng, 10, 24))
    blank = adapter.blank_adapter(base)
    point = {name: rng.normal(0, size, zeros.shape).astype("f4") for name, zeros in blank.items()}

    def loss(point):
        knots = head(jnp, adapter.adapted(base, point), batch.hidden, batch.offsets)
        return losses(jnp, knots, batch).mean()

    found = adapter.gradient(base, point, batch)
    for name, expected in jax.grad(loss)(point).items():
        np.testing.assert_allclose(found[name], expected, atol=1e-3 * np.abs(expected).max())


def test_interpolation_is_exact_for_a_logistic_distribution():
    wanted = np.array([1e-6, 0.01, 0.25, 0.5, 0.83, 0.9999])
    np.testing.assert_allclose(
        logistic.ppf(KNOTS) @ interpolation(wanted), logistic.ppf(wanted), atol=1e-3
    )


def test_pinball_loss_of_a_point_forecast_is_its_absolute_error():
    assert pinball(np, np.full((2, len(KNOTS)), 1.0), np.array([4.0, -1.0])) == pytest.approx(
        [3, 2]
    )


@given(st.integers(30, 24 * 40), st.floats(0, 0.5))
def test_profiles_and_ranks_match_a_loop_over_timestamps(end, missing):
    panel = generate(1, 40)
    values = panel.values[0]
    values[: end - 1][np.random.default_rng(end).random(end - 1) < missing] = np.nan
    past = look_back(History.of(panel), np.array([0]), np.array([end]))
    today = (end - 1) // 24
    for hour in range(24):
        ages = np.array([today - t // 24 for t in range(hour, end, 24) if not np.isnan(values[t])])
        if len(ages):
            seen, weights = values[(today - ages) * 24 + hour], 0.5 ** (ages / 10)
            plain, median = (
                past.days.low + past.days.span * profile
                for profile in (past.usual_with_bursts, past.percentiles[50])
            )
            assert plain[0, hour] == pytest.approx(np.average(seen, weights=weights), rel=0.02)
            if ages.min() <= 28:
                assert median[0, hour] == pytest.approx(np.median(seen[ages <= 28]), rel=1e-4)


def test_training_never_reads_the_held_out_end():
    panel = generate(2, 20)
    first = Tide().train(Tide().initial(0), History.of(panel), np.random.default_rng(0))
    panel.values[:, -24:] *= 50
    second = Tide().train(Tide().initial(0), History.of(panel), np.random.default_rng(0))
    assert all(array.any() for array in first.values())
    assert all((first[name] == second[name]).all() for name in first)


@pytest.mark.parametrize("days", [2, 9, 40])
def test_training_and_validation_share_no_target(days):
    history = History.of(generate(1, days))

    def targets(draw):
        positions = draw.query.ends[:, None] + draw.query.leads
        return set(positions[draw.examples(history, NAMES).weight > 0])

    trained_on = targets(split.for_training(history, np.random.default_rng(0), 300, 24))
    held_back = targets(split.held_out(history, np.array([0]), 16))
    assert 24 * days - 1 in held_back and len(trained_on) > len(held_back)
    assert not trained_on & held_back


def test_examples_come_from_memory_only_if_nothing_that_they_depend_on_has_changed():
    history = History.of(generate(2, 20))
    weights = prior()
    draw = split.for_training(history, np.random.default_rng(0), 10, 24)
    first = encode_once(weights, history, draw)
    assert encode_once(weights, replace(history, values=history.values.copy()), draw) is first

    corrected = history.values.copy()
    corrected[:, 5] *= 2
    query = draw.query
    for other_weights, other_history, other_draw in [
        (weights | {"bias": weights["bias"] + 1}, history, draw),
        (weights, replace(history, values=corrected), draw),
        (weights, replace(history, start=history.start + timedelta(hours=5)), draw),
        (weights, replace(history, period=timedelta(hours=2)), draw),
        (weights, replace(history, calendar=Calendar(weekend=(4, 5))), draw),
        (weights, history, draw._replace(counts=~draw.counts)),
        (weights, history, draw._replace(query=replace(query, cells=1 - query.cells))),
        (weights, history, draw._replace(query=replace(query, ends=query.ends - 1))),
        (weights, history, draw._replace(query=replace(query, leads=query.leads + 1))),
    ]:
        encode_once(weights, history, draw)
        fresh = encode(other_weights, other_history, other_draw)
        assert not all(map(np.array_equal, fresh, first))
        np.testing.assert_equal(encode_once(other_weights, other_history, other_draw), fresh)


def test_a_cell_leans_back_on_the_prior_when_training_harms_it():
    harmed = {name: array + 20 for name, array in Tide().initial(0).items()}
    assert Tide().calibrate(harmed, History.of(generate(6, 28)), 1.0)["lean"].max() < 0.2
