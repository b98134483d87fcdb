"""The training loop that the shipped networks share."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
import optax

from celltide.models.architecture import Params

RATE, WEIGHT_DECAY, ORIGIN_NOISE = 3e-3, 0.1, 0.12

Table = TypeVar("Table", bound=NamedTuple)  # of arrays with a row for each forecast


def collected(parts: Iterable[Table]) -> Table:
    """All `parts` as one, held as float16 to halve the memory."""
    columns: list[list[np.ndarray]] = []
    for part in parts:
        columns = columns or [[] for _ in part]
        for column, array in zip(columns, part, strict=True):
            column.append(np.ascontiguousarray(array, np.float16))
    return type(part)(*(np.concatenate(columns.pop(0)) for _ in part))


def with_noisy_origin(batch: Any, key: jax.Array) -> Any:
    """An input of exactly 0 stands for something absent, and stays so."""
    shocks = jax.random.normal(key, batch.origin.shape) * (batch.origin != 0)
    return batch._replace(origin=batch.origin + ORIGIN_NOISE * shocks)


def fitted(
    loss: Callable[[Any, Any], Any],
    params: Params,
    data: Any,
    steps: int,
    seed: int,
    blurred: Callable[[Any, jax.Array], Any] = with_noisy_origin,
    batch_size: int = 128,
) -> Params:
    """Weight decay and `blurred` inputs help on real traffic though not on generated."""
    rising = optax.warmup_constant_schedule(0, RATE, 200)
    falling = optax.linear_schedule(RATE, 0, steps - steps // 5)
    rate = optax.join_schedules([rising, falling], [steps // 5])
    optimiser = optax.contrib.muon(rate, weight_decay=WEIGHT_DECAY)

    @jax.jit
    def step(params: Params, state: optax.OptState, batch: Any, turn: int) -> tuple:
        batch = jax.tree.map(lambda array: array.astype(np.float32), batch)
        batch = blurred(batch, jax.random.fold_in(jax.random.key(seed), turn))
        value, gradient = jax.value_and_grad(loss)(params, batch)
        change, state = optimiser.update(gradient, state, params)
        return optax.apply_updates(params, change), state, value

    rng, state, recent = np.random.default_rng(seed), optimiser.init(params), []
    for done in range(1, steps + 1):
        rows = rng.integers(len(data[0]), size=batch_size)
        batch = type(data)(*(array[rows] for array in data))
        params, state, value = step(params, state, batch, done)
        recent.append(value)
        if done % (steps // 10) == 0:
            print(f"step {done}: loss {np.mean(recent):.4f}", flush=True)
            recent = []
    return jax.device_get(params)
