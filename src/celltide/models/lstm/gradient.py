"""The dual LSTM's gradient, written out: it takes half the time of automatic differentiation.

Nothing is multiplied by the zero initial state, all four gates share one tanh, and each weight's
gradient is one product over all time steps. Importing this loads JAX.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from celltide.models.lstm.network import CHANNELS, HIDDEN, activate

UNROLLED = 4  # longer windows stay loops, or compiling them would take minutes


class Trace(NamedTuple):
    """What a layer computed, at one time step or stacked over several."""

    gates: Array
    before: Array  # the cell state that the step began with
    squashed: Array
    hidden: Array


def _scan(step: Any, carry: Any, steps: Any, reverse: bool = False) -> Any:
    length = len(jax.tree.leaves(steps)[0])
    return jax.lax.scan(step, carry, steps, reverse=reverse, unroll=length <= UNROLLED)


def _forward(driven: Array, recurrent: Array) -> tuple[Trace, Trace]:
    """The first step and the later ones, of a layer whose inputs give the gates `driven`."""

    def step(state: tuple[Any, Any], gates: Array) -> tuple[tuple[Array, Array], Trace]:
        hidden, before = state
        gates = activate(jnp, gates if hidden is None else gates + hidden @ recurrent)
        i, f, g, o = jnp.split(gates, 4, axis=1)
        cell = i * g + f * before
        squashed = jnp.tanh(cell)
        return (o * squashed, cell), Trace(gates, before, squashed, o * squashed)

    state, first = step((None, jnp.zeros((driven.shape[1], HIDDEN))), driven[0])
    return first, _scan(step, state, driven[1:])[1]


def _outputs(trace: tuple[Trace, Trace]) -> Array:
    return jnp.concatenate([trace[0].hidden[None], trace[1].hidden])


def _over_time(inputs: Array, errors: Array) -> Array:
    inputs, errors = (a.reshape(-1, a.shape[-1]) for a in (inputs, errors))
    return inputs.T @ errors


def _backward(trace: tuple[Trace, Trace], recurrent: Array, errors: Array) -> tuple[Array, Array]:
    """From the loss's slope in each output, its slope in `driven` and in `recurrent`."""

    def step(later: tuple[Array, Array], now: tuple[Trace, Array]) -> Any:
        (gates, before, squashed, _), error = now
        i, f, g, o = jnp.split(gates, 4, axis=1)
        hidden = later[0] + error
        cell = later[1] + hidden * o * (1 - squashed**2)
        slopes = [
            cell * g * i * (1 - i),
            cell * before * f * (1 - f),
            cell * i * (1 - g**2),
            hidden * squashed * o * (1 - o),
        ]
        driven = jnp.concatenate(slopes, axis=1)
        return (driven @ recurrent.T, cell * f), driven

    zero = jnp.zeros_like(errors[0])
    state, rest = _scan(step, (zero, zero), (trace[1], errors[1:]), reverse=True)
    first = step(state, (trace[0], errors[0]))[1]
    return jnp.concatenate([first[None], rest]), _over_time(_outputs(trace)[:-1], rest)


def gradient(
    weights: dict[str, Array], x: Array, y: Array, share: Array, keep: Array, adjacent: int
) -> dict[str, Array]:
    """The gradient of the sum of `share` times each squared error.

    `weights` are the transposes of PyTorch's, `x` is (lags, batch), and `keep` holds dropout's
    factors for (lags, batch, hidden).
    """
    lags = dict(zip(CHANNELS, (slice(adjacent), slice(adjacent, None)), strict=True))

    def layer(channel: str, number: int) -> list[Array]:
        kinds = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        return [weights[f"{channel}.{kind}_l{number}"] for kind in kinds]

    passed, fused = {}, jnp.zeros((len(y), HIDDEN))
    for channel, part in lags.items():
        driving, recurrent, *biases = layer(channel, 0)
        lower = _forward(x[part, :, None] * driving[0] + sum(biases), recurrent)
        between = _outputs(lower) * keep[part]
        driving, recurrent, *biases = layer(channel, 1)
        upper = _forward(between @ driving + sum(biases), recurrent)
        passed[channel], fused = (lower, between, upper), fused + _outputs(upper)[-1]

    head = weights["head.weight"][:, 0]
    error = 2 * share * (fused @ head + weights["head.bias"] - y)
    found = {"head.weight": (error @ fused)[:, None], "head.bias": error.sum(keepdims=True)}
    for channel, (lower, between, upper) in passed.items():
        part = lags[channel]
        errors = jnp.pad((error[:, None] * head)[None], ((len(between) - 1, 0), (0, 0), (0, 0)))
        for number, inputs, trace in ((1, between, upper), (0, x[part, :, None], lower)):
            driving, recurrent, *_ = layer(channel, number)
            driven, found[f"{channel}.weight_hh_l{number}"] = _backward(trace, recurrent, errors)
            found[f"{channel}.weight_ih_l{number}"] = _over_time(inputs, driven)
            bias = _over_time(jnp.ones((*driven.shape[:2], 1)), driven)[0]
            found |= {f"{channel}.bias_{to}_l{number}": bias for to in ("ih", "hh")}
            errors = driven @ driving.T * keep[part]
    return found
