"""The dual LSTM of Fig. 2, with PyTorch's names, shapes and initialisation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from celltide.core.arrays import Floats
from celltide.models.architecture import Params

HIDDEN, BATCH = 64, 20
CACHED_ROWS = 192  # predicted at once, so that the gates stay in the cache
CHANNELS = ("adjacent", "periodic")


_HALVED = np.repeat(np.array([0.5, 0.5, 1, 0.5], np.float32), HIDDEN)


def activate(xp: Any, gates: Any) -> Any:
    """The input, forget, cell and output gates. A sigmoid is a halved and shifted tanh."""
    return _HALVED * xp.tanh(_HALVED * gates) + (1 - _HALVED)


def _layer(params: Params, channel: str, number: int, inputs: list[Floats]) -> list[Floats]:
    kinds = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    driving, recurrent, *biases = (params[f"{channel}.{kind}_l{number}"].T for kind in kinds)
    outputs, cell, bias = list[Floats](), np.float32(0), sum(biases)
    for given in inputs:
        gates = given @ driving if number else given * driving
        gates += bias
        if outputs:
            gates += outputs[-1] @ recurrent
        i, f, g, o = activate(np, gates).reshape(-1, 4, HIDDEN).swapaxes(0, 1)
        cell = f * cell + i * g
        outputs.append(o * np.tanh(cell))
    return outputs


def forward(params: Params, x: Floats, adjacent: int) -> Floats:
    """In NumPy, so that a forecast neither loads JAX nor compiles."""
    lags = list(x.astype(np.float32).T[..., None])
    first, second = (
        _layer(params, channel, 1, _layer(params, channel, 0, inputs))[-1]
        for channel, inputs in zip(CHANNELS, (lags[:adjacent], lags[adjacent:]), strict=True)
    )
    return (first + second) @ params["head.weight"][0] + params["head.bias"]


@dataclass(frozen=True)
class DualLSTM:
    """A `Regressor` whose first `adjacent` inputs go to one LSTM and the rest to the other."""

    adjacent: int = 3
    passes: int = 2
    dropout: float = 0.2
    proximal: float = 0.0

    def initial(self, seed: int) -> Params:
        shapes: dict[str, tuple[int, ...]] = {"head.weight": (1, HIDDEN), "head.bias": (1,)}
        for channel in CHANNELS:
            for layer, inputs in enumerate((1, HIDDEN)):
                shapes[f"{channel}.weight_ih_l{layer}"] = (4 * HIDDEN, inputs)
                shapes[f"{channel}.weight_hh_l{layer}"] = (4 * HIDDEN, HIDDEN)
                shapes |= {f"{channel}.bias_{to}_l{layer}": (4 * HIDDEN,) for to in ("ih", "hh")}
        rng, edge = np.random.default_rng(seed), HIDDEN**-0.5
        return {
            n: rng.uniform(-edge, edge, shape).astype(np.float32) for n, shape in shapes.items()
        }

    def fit(self, params: Params, x: Floats, y: Floats, rng: np.random.Generator) -> Params:
        from celltide.models.lstm.training import descend

        return descend(self, params, x, y, rng)

    def predict(self, params: Params, x: Floats) -> Floats:
        pieces = np.split(x, range(CACHED_ROWS, len(x), CACHED_ROWS))
        return np.concatenate([forward(params, piece, self.adjacent) for piece in pieces])
