"""A site's whole local training as one compiled loop. Importing this loads JAX."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
import optax

from celltide.models.architecture import Params

Loss = Callable[..., jax.Array]


@partial(jax.jit, static_argnums=(0, 1))
def _descend(
    loss: Loss,
    optimiser: optax.GradientTransformation,
    start: Any,
    batches: Any,
    proximal: float,
) -> Any:
    def with_pull_to_start(slope: jax.Array, weight: jax.Array, first: jax.Array) -> jax.Array:
        return slope + proximal * (weight - first)

    def step(carry: tuple[Any, Any], batch: Any) -> tuple[tuple[Any, Any], None]:
        params, state = carry
        gradient = jax.grad(loss)(params, batch)
        gradient = jax.tree.map(with_pull_to_start, gradient, params, start)
        change, state = optimiser.update(gradient, state, params)
        return (optax.apply_updates(params, change), state), None

    (trained, _), _ = jax.lax.scan(step, (start, optimiser.init(start)), batches)
    return trained


def descend(
    loss: Loss,
    optimiser: optax.GradientTransformation,
    params: Params,
    batches: Any,
    proximal: float = 0.0,
) -> Params:
    """Take one step for each entry along the first axis of `batches`, from a fresh optimiser.

    `proximal` is FedProx's μ. The loop compiles once for each loss, optimiser and batch shape.
    """
    with jax.enable_x64(False):  # whatever JAX_ENABLE_X64 says, so that every site agrees
        trained = _descend(loss, optimiser, params, batches, np.float32(proximal))
    return jax.device_get(trained)
