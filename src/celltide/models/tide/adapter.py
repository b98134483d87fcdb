"""What the federation trains: a change to the cell network's head.

Its gradient is written out in NumPy. It takes a few small products, where loading JAX and
compiling them would be most of the time and half of the memory of a small training.
"""

import numpy as np

from celltide.core.arrays import Floats
from celltide.models.architecture import Params
from celltide.models.tide import network
from celltide.models.tide.encoded import Encoded
from celltide.models.tide.network import KNOTS, LOGISTIC_LADDER

RATES = {"mix": 150.0, "spread": 15.0}


def blank_adapter(base: Params) -> Params:
    """An adapter that changes nothing. Its last row stands for the head's biases."""
    shapes = {name: (len(base[name]) + 1, base[name].shape[1]) for name in RATES}
    return {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}


def adapted(base: Params, adapter: Params) -> Params:
    """The head of `base` plus `adapter`, which is written in the whitening bases of `base`."""
    mix = base["hidden_basis"] @ adapter["mix"] @ base["offset_basis"].T
    spread = base["hidden_basis"] @ adapter["spread"]
    return {
        "mix": base["mix"] + mix[:-1],
        "mix_bias": base["mix_bias"] + mix[-1],
        "spread": base["spread"] + spread[:-1],
        "spread_bias": base["spread_bias"] + spread[-1],
    }


def gradient(base: Params, adapter: Params, batch: Encoded) -> Params:
    """Of the mean quantile loss on `batch`."""
    count = batch.truth.size
    hidden, offsets = batch.hidden.reshape(count, -1), batch.offsets.reshape(count, -1)
    weights, stretch = network.weights_and_stretch(np, adapted(base, adapter), hidden)
    knots = np.einsum("nk,nk->n", weights, offsets)[:, None] + stretch @ LOGISTIC_LADDER

    # Backwards: `by_x` is the derivative of the loss by x.
    too_high = knots > batch.truth.reshape(count, 1)
    by_knots = (too_high - KNOTS) * batch.weight.reshape(count, 1) * (2 / len(KNOTS) / count)
    by_knots = by_knots.astype(np.float32)
    by_weights = by_knots.sum(axis=1, keepdims=True) * offsets
    by_mix = by_weights * network.MIX_SLOPE * (1 - weights**2)
    lowest, highest = np.exp(np.array(network.LOG_STRETCH_LIMITS, np.float32))
    free = (stretch > lowest) & (stretch < highest)
    by_spread = by_knots @ LOGISTIC_LADDER.T * network.STRETCH_SLOPE * stretch * free

    def by_adapter(by_output: Floats) -> Floats:
        by_head = np.vstack([hidden.T @ by_output, by_output.sum(axis=0)])
        return base["hidden_basis"].T @ by_head

    return {"mix": by_adapter(by_mix) @ base["offset_basis"], "spread": by_adapter(by_spread)}


def trained(base: Params, start: Params, batches: list[Encoded], proximal: float) -> Params:
    """One step of plain gradient descent for each batch. `proximal` is FedProx's μ."""
    adapter = start
    for batch in batches:
        slopes = gradient(base, adapter, batch)
        adapter = {
            name: adapter[name] - rate * (slopes[name] + proximal * (adapter[name] - start[name]))
            for name, rate in RATES.items()
        }
    return adapter
