"""The dual LSTM's gradient, by backpropagation through time. Importing this loads JAX.

It is written out because that is quicker than `jax.grad` (`benchmarks/lstm_gradient.py`): nothing
is multiplied by the zero initial state, and each weight's gradient is one product over all time
steps. Weights are the transposes of PyTorch's, and sequences are (time, batch, features). A name
that begins with `d_` is the derivative of the loss by what follows.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from celltide.models.lstm.network import HIDDEN, Layer, activate, channel_lags

_LONGEST_UNROLLED = 4  # longer windows stay loops, or compiling them would take minutes


class _Step(NamedTuple):
    """What a layer computed at one time step, or stacked over several."""

    gates: Array
    previous_cell: Array
    tanh_cell: Array
    output: Array


class _Pass(NamedTuple):
    """A layer's forward pass. The first step stands apart, since it has no state to read."""

    inputs: Array
    first: _Step
    later: _Step

    @property
    def outputs(self) -> Array:
        return jnp.concatenate([self.first.output[None], self.later.output])


def gradient(
    weights: dict[str, Array], x: Array, y: Array, share: Array, keep: Array, adjacent: int
) -> dict[str, Array]:
    """The gradient of the sum of `share` times each squared error (Eq. 3).

    `x` is (lags, batch), and `keep` holds dropout's factors for (lags, batch, hidden).
    """
    passes = {}
    fused = jnp.zeros((len(y), HIDDEN))
    for channel, lags in channel_lags(adjacent).items():
        lower = _forward(Layer.of(weights, channel, 0), x[lags, :, None])
        upper = _forward(Layer.of(weights, channel, 1), lower.outputs * keep[lags])
        passes[channel] = (lower, upper)
        fused += upper.outputs[-1]

    head = weights["head.weight"][:, 0]
    d_forecast = 2 * share * (fused @ head + weights["head.bias"] - y)
    d_fused = d_forecast[:, None] * head
    d_weights = {
        "head.weight": (d_forecast @ fused)[:, None],
        "head.bias": d_forecast.sum(keepdims=True),
    }
    for channel, lags in channel_lags(adjacent).items():
        lower, upper = passes[channel]
        earlier_steps = len(upper.inputs) - 1  # whose outputs the head does not read
        d_outputs = jnp.pad(d_fused[None], ((earlier_steps, 0), (0, 0), (0, 0)))
        d_upper, d_inputs = _backward(Layer.of(weights, channel, 1), upper, d_outputs)
        d_lower, _ = _backward(Layer.of(weights, channel, 0), lower, d_inputs * keep[lags])
        d_weights |= d_upper.named(channel, 1) | d_lower.named(channel, 0)
    return d_weights


def _forward(layer: Layer, inputs: Array) -> _Pass:
    # With one input, broadcasting is quicker than a matrix product.
    weighted = inputs * layer.weight_ih[0] if inputs.shape[2] == 1 else inputs @ layer.weight_ih
    from_inputs = weighted + (layer.bias_ih + layer.bias_hh)

    def step(state: tuple[Array | None, Array], gates: Array) -> tuple[tuple[Array, Array], _Step]:
        previous_output, previous_cell = state
        if previous_output is not None:
            gates += previous_output @ layer.weight_hh
        gates = activate(jnp, gates)
        i, f, g, o = jnp.split(gates, 4, axis=1)
        cell = i * g + f * previous_cell
        tanh_cell = jnp.tanh(cell)
        output = o * tanh_cell
        return (output, cell), _Step(gates, previous_cell, tanh_cell, output)

    state, first = step((None, jnp.zeros((inputs.shape[1], HIDDEN))), from_inputs[0])
    _, later = _scan(step, state, from_inputs[1:])
    return _Pass(inputs, first, later)


def _backward(layer: Layer, forward: _Pass, d_outputs: Array) -> tuple[Layer, Array]:
    """The derivatives by the layer's tensors, and by its inputs."""

    def step(from_later: tuple[Array, Array], now: tuple[_Step, Array]) -> Any:
        later_d_output, later_d_cell = from_later
        (gates, previous_cell, tanh_cell, _), own_d_output = now
        i, f, g, o = jnp.split(gates, 4, axis=1)
        d_output = later_d_output + own_d_output
        d_cell = later_d_cell + d_output * o * (1 - tanh_cell**2)
        d_each_gate = [  # before its activation
            d_cell * g * i * (1 - i),
            d_cell * previous_cell * f * (1 - f),
            d_cell * i * (1 - g**2),
            d_output * tanh_cell * o * (1 - o),
        ]
        d_gates = jnp.concatenate(d_each_gate, axis=1)
        return (d_gates @ layer.weight_hh.T, d_cell * f), d_gates

    zero = jnp.zeros_like(d_outputs[0])
    state, d_later_gates = _scan(step, (zero, zero), (forward.later, d_outputs[1:]), reverse=True)
    _, d_first_gates = step(state, (forward.first, d_outputs[0]))
    d_gates = jnp.concatenate([d_first_gates[None], d_later_gates])

    ones = jnp.ones((*d_gates.shape[:2], 1))
    d_bias = _weight_gradient(ones, d_gates)[0]  # as a product, which is quicker than a sum
    d_layer = Layer(
        weight_ih=_weight_gradient(forward.inputs, d_gates),
        weight_hh=_weight_gradient(forward.outputs[:-1], d_later_gates),
        bias_ih=d_bias,
        bias_hh=d_bias,
    )
    return d_layer, d_gates @ layer.weight_ih.T


def _weight_gradient(inputs: Array, d_gates: Array) -> Array:
    """Summed over time and the batch."""
    return inputs.reshape(-1, inputs.shape[-1]).T @ d_gates.reshape(-1, d_gates.shape[-1])


def _scan(step: Callable[[Any, Any], Any], state: Any, sequence: Any, reverse: bool = False) -> Any:
    length = len(jax.tree.leaves(sequence)[0])
    return jax.lax.scan(step, state, sequence, reverse=reverse, unroll=length <= _LONGEST_UNROLLED)
