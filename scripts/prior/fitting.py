"""The training loop that the shipped networks share."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
import optax

from celltide.models.architecture import Params

BATCH, RATE = 128, 3e-3

Table = TypeVar("Table", bound=NamedTuple)  # of arrays with a row for each forecast


def collected(parts: Iterable[Table]) -> Table:
    """All `parts` as one, held as float16 to halve the memory."""
    columns: list[list[np.ndarray]] = []
    for part in parts:
        columns = columns or [[] for _ in part]
        for column, array in zip(columns, part, strict=True):
            column.append(np.ascontiguousarray(array, np.float16))
    return type(part)(*(np.concatenate(columns.pop(0)) for _ in part))


def fitted(
    loss: Callable[[Any, Any], Any],
    params: Params,
    data: Any,
    steps: int,
    seed: int,
    weight_decay: float,
    noise: float,
) -> Params:
    """Decay, and `noise` on the origin's inputs, help on real traffic though not on generated."""
    rising = optax.warmup_constant_schedule(0, RATE, 200)
    falling = optax.linear_schedule(RATE, 0, steps - steps // 5)
    rate = optax.join_schedules([rising, falling], [steps // 5])
    optimiser = optax.contrib.muon(rate, weight_decay=weight_decay)

    @jax.jit
    def step(params: Params, state: optax.OptState, batch: Any, shocks: Any) -> tuple:
        batch = jax.tree.map(lambda array: array.astype(np.float32), batch)
        # An input of exactly 0 stands for something absent, and stays so.
        batch = batch._replace(origin=batch.origin + noise * shocks * (batch.origin != 0))
        value, gradient = jax.value_and_grad(loss)(params, batch)
        change, state = optimiser.update(gradient, state, params)
        return optax.apply_updates(params, change), state, value

    rng, state, recent = np.random.default_rng(seed), optimiser.init(params), []
    for done in range(1, steps + 1):
        rows = rng.integers(len(data.origin), size=BATCH)
        batch = type(data)(*(array[rows] for array in data))
        shocks = rng.standard_normal(batch.origin.shape, np.float32)
        params, state, value = step(params, state, batch, shocks)
        recent.append(value)
        if done % (steps // 10) == 0:
            print(f"step {done}: loss {np.mean(recent):.4f}", flush=True)
            recent = []
    return jax.device_get(params)
