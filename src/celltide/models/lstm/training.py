"""A site's local training of the dual LSTM as one compiled loop. Importing this loads JAX."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from celltide.core.arrays import Floats
from celltide.models.architecture import Params
from celltide.models.lstm.gradient import gradient
from celltide.models.lstm.network import BATCH, HIDDEN, DualLSTM

LEARNING_RATE, MOMENTUM = 0.01, 0.9
STEPS = 128  # of one call, at most, so that sites of every size share one compiled loop
# All are measured. Sites already fill the cores, so spreading one operation over them costs 6%.
# The default level, 3, makes a step a fifth slower, and the last two options save 3%.
COMPILER = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_prefer_vector_width": 512,
    "xla_backend_optimization_level": 2,
    "xla_cpu_copy_insertion_use_region_analysis": True,
    "xla_cpu_enable_concurrency_optimized_scheduler": False,
}


def keep_factors(seed: Any, lags: int, dropout: float) -> Any:
    """Dropout's factors, from MurmurHash3's finaliser on a counter."""
    bits = jnp.arange(lags * BATCH * HIDDEN, dtype=jnp.uint32).reshape(lags, BATCH, HIDDEN) + seed
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        bits = (bits ^ bits >> shift) * np.uint32(factor)
    return jnp.where(bits >= np.uint32(dropout * 2**32), np.float32(1 / (1 - dropout)), 0)


@partial(jax.jit, static_argnums=0, compiler_options=COMPILER)
def _steps(model: DualLSTM, start: Any, state: Any, batches: Any, seeds: Any, count: Any) -> Any:
    def step(index: Any, state: Any) -> Any:
        params, velocity = state
        x, (y, share) = batches[index, :-2], batches[index, -2:]
        keep = keep_factors(seeds[index], len(x), model.dropout)
        slope = gradient(params, x, y, share, keep, model.adjacent)
        if model.proximal:
            slope = {n: g + model.proximal * (params[n] - start[n]) for n, g in slope.items()}
        velocity = {n: MOMENTUM * v + slope[n] for n, v in velocity.items()}
        return {n: p - LEARNING_RATE * velocity[n] for n, p in params.items()}, velocity

    return jax.lax.fori_loop(0, count, step, state)


@jax.jit
def _begun(params: Any) -> Any:
    """Transposed weights, which multiply faster, and no velocity."""
    turned = {name: array.T for name, array in params.items()}
    return turned, jax.tree.map(jnp.zeros_like, turned)


def descend(
    model: DualLSTM, params: Params, x: Floats, y: Floats, rng: np.random.Generator
) -> Params:
    """SGD with fresh momentum, over batches in the order given. The last may be short."""
    batch = np.arange(len(y)) // BATCH
    rows = np.c_[x, y, 1 / np.bincount(batch)[batch]].astype(np.float32)
    batches = np.pad(rows, ((0, -len(y) % BATCH), (0, 0))).reshape(-1, BATCH, rows.shape[1])
    total = model.passes * len(batches)
    state = _begun(params)
    params = state[0]
    for first in range(0, total, STEPS):
        chosen = batches[np.arange(first, first + STEPS) % len(batches)]
        seeds = rng.integers(2**32, size=STEPS, dtype=np.uint32)
        state = _steps(
            model, params, state, chosen.swapaxes(1, 2), seeds, min(total - first, STEPS)
        )
    return {name: np.ascontiguousarray(np.asarray(array).T) for name, array in state[0].items()}
