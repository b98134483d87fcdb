"""A site's local training of the dual LSTM (Algorithm 1, line 10). Importing this loads JAX."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from celltide.core.arrays import Floats
from celltide.models.architecture import Params
from celltide.models.lstm.gradient import gradient
from celltide.models.lstm.network import BATCH, HIDDEN, DualLSTM

LEARNING_RATE = 0.01
MOMENTUM = 0.9
STEPS_PER_CALL = 128  # at most, so that sites of every size share one compiled loop
_COMPILER_OPTIONS = {
    # Sites already fill the cores, so spreading one operation over them costs 6%.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_prefer_vector_width": 512,
    # The default level, 3, makes a step a fifth slower.
    "xla_backend_optimization_level": 2,
    # These two save 3%.
    "xla_cpu_copy_insertion_use_region_analysis": True,
    "xla_cpu_enable_concurrency_optimized_scheduler": False,
}

Weights = dict[str, Array]  # the transposes of PyTorch's, which multiply faster


class _State(NamedTuple):
    weights: Weights
    velocity: Weights


def train(
    model: DualLSTM, params: Params, x: Floats, y: Floats, rng: np.random.Generator
) -> Params:
    """SGD with fresh momentum, over batches in the order given. The last may be short."""
    batches = _batches(x, y)
    steps = model.passes * len(batches)
    with jax.enable_x64(False):  # whatever JAX_ENABLE_X64 says, so that every site agrees
        state = _first_state(params)
        received = state.weights
        for first in range(0, steps, STEPS_PER_CALL):
            in_turn = batches[np.arange(first, first + STEPS_PER_CALL) % len(batches)]
            seeds = rng.integers(2**32, size=STEPS_PER_CALL, dtype=np.uint32)
            count = min(steps - first, STEPS_PER_CALL)
            state = _take_steps(model, received, state, in_turn, seeds, count)
    return {name: np.ascontiguousarray(np.asarray(each).T) for name, each in state.weights.items()}


def _batches(x: Floats, y: Floats) -> Floats:
    """Of shape (batches, lags + 2, BATCH): an example's lags, its target and its share of the loss.

    The last batch is padded with examples whose share is zero.
    """
    batch_of = np.arange(len(y)) // BATCH
    share = 1 / np.bincount(batch_of)[batch_of]
    examples = np.column_stack([x, y, share]).astype(np.float32)
    padded = np.pad(examples, ((0, -len(y) % BATCH), (0, 0)))
    return padded.reshape(-1, BATCH, examples.shape[1]).swapaxes(1, 2)


def keep_factors(seed: ArrayLike, lags: int, dropout: float) -> Array:
    """Dropout's factors, from MurmurHash3's finaliser on a counter: cheaper than `jax.random`."""
    bits = jnp.arange(lags * BATCH * HIDDEN, dtype=jnp.uint32).reshape(lags, BATCH, HIDDEN) + seed
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        bits = (bits ^ (bits >> shift)) * np.uint32(factor)
    return jnp.where(bits >= np.uint32(dropout * 2**32), np.float32(1 / (1 - dropout)), 0)


@jax.jit
def _first_state(params: Params) -> _State:
    weights = {name: jnp.transpose(each) for name, each in params.items()}
    return _State(weights, jax.tree.map(jnp.zeros_like, weights))


@partial(jax.jit, static_argnums=0, compiler_options=_COMPILER_OPTIONS)
def _take_steps(
    model: DualLSTM, received: Weights, state: _State, batches: Array, seeds: Array, count: int
) -> _State:
    """One step on each of the first `count` batches."""

    def step(index: Array, state: _State) -> _State:
        x, y, share = batches[index, :-2], batches[index, -2], batches[index, -1]
        keep = keep_factors(seeds[index], len(x), model.dropout)
        slopes = gradient(state.weights, x, y, share, keep, model.adjacent)
        weights, velocity = {}, {}
        for name, weight in state.weights.items():
            slope = slopes[name]
            if model.proximal:
                slope += model.proximal * (weight - received[name])
            velocity[name] = MOMENTUM * state.velocity[name] + slope
            weights[name] = weight - LEARNING_RATE * velocity[name]
        return _State(weights, velocity)

    return jax.lax.fori_loop(0, count, step, state)
