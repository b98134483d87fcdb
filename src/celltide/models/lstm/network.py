"""The dual LSTM of Fig. 2, with PyTorch's names, shapes and initialisation.

Each channel is an LSTM of two layers. The channels' last outputs are summed, and a linear head
turns that sum into the forecast.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from celltide.core.arrays import Floats
from celltide.models.architecture import Params

HIDDEN = 64
BATCH = 20
CHANNELS = ("adjacent", "periodic")
_CACHED_ROWS = 192  # predicted at once, so that the gates stay in the cache
# 1/2 for the input, forget and output gates, which are sigmoids, and 1 for the cell's tanh.
_GATE_SCALE = np.repeat(np.array([0.5, 0.5, 1, 0.5], np.float32), HIDDEN)


class Layer(NamedTuple):
    """One LSTM layer's tensors, or their gradients. `ih` is from the input, `hh` is recurrent."""

    weight_ih: Any
    weight_hh: Any
    bias_ih: Any
    bias_hh: Any

    @classmethod
    def of(cls, params: Mapping[str, Any], channel: str, number: int) -> "Layer":
        return cls(*(params[f"{channel}.{name}_l{number}"] for name in cls._fields))

    def named(self, channel: str, number: int) -> dict[str, Any]:
        return {f"{channel}.{name}_l{number}": each for name, each in self._asdict().items()}


def channel_lags(adjacent: int) -> dict[str, slice]:
    """Which of the lags each channel reads."""
    return {"adjacent": slice(adjacent), "periodic": slice(adjacent, None)}


def activate(xp: ModuleType, gates: Any) -> Any:
    """The input, forget, cell and output gates, where `xp` is `numpy` or `jax.numpy`.

    One tanh serves all four, since sigmoid(x) = tanh(x/2)/2 + 1/2.
    """
    active = xp.tanh(_GATE_SCALE * gates)
    active *= _GATE_SCALE
    active += 1 - _GATE_SCALE
    return active


def _run_layer(layer: Layer, inputs: list[Floats]) -> list[Floats]:
    """The output at each time step."""
    bias = layer.bias_ih + layer.bias_hh
    cell = np.float32(0)
    outputs: list[Floats] = []
    for given in inputs:
        # With one input, broadcasting is quicker than a matrix product.
        gates = given * layer.weight_ih.T if given.shape[1] == 1 else given @ layer.weight_ih.T
        gates += bias
        if outputs:
            gates += outputs[-1] @ layer.weight_hh.T
        i, f, g, o = activate(np, gates).reshape(-1, 4, HIDDEN).swapaxes(0, 1)
        cell = f * cell + i * g
        outputs.append(o * np.tanh(cell))
    return outputs


def forward(params: Params, x: Floats, adjacent: int) -> Floats:
    """The forecast for each row of lags. In NumPy, so that it neither loads JAX nor compiles."""
    time_steps = list(x.astype(np.float32).T[..., None])
    last_outputs = []
    for channel, lags in channel_lags(adjacent).items():
        lower = _run_layer(Layer.of(params, channel, 0), time_steps[lags])
        upper = _run_layer(Layer.of(params, channel, 1), lower)
        last_outputs.append(upper[-1])
    return np.add(*last_outputs) @ params["head.weight"][0] + params["head.bias"]


@dataclass(frozen=True)
class DualLSTM:
    """A `Regressor` whose first `adjacent` inputs go to one LSTM and the rest to the other.

    A round makes `passes` over the examples. `dropout` acts between the layers, and `proximal` is
    FedProx's μ.
    """

    adjacent: int = 3
    passes: int = 2
    dropout: float = 0.2
    proximal: float = 0.0

    def initial(self, seed: int) -> Params:
        gates = 4 * HIDDEN
        shapes: dict[str, tuple[int, ...]] = {"head.weight": (1, HIDDEN), "head.bias": (1,)}
        for channel in CHANNELS:
            for number, inputs in enumerate((1, HIDDEN)):
                layer = Layer((gates, inputs), (gates, HIDDEN), (gates,), (gates,))
                shapes |= layer.named(channel, number)
        rng = np.random.default_rng(seed)
        limit = HIDDEN**-0.5
        return {
            name: rng.uniform(-limit, limit, shape).astype(np.float32)
            for name, shape in shapes.items()
        }

    def fit(self, params: Params, x: Floats, y: Floats, rng: np.random.Generator) -> Params:
        from celltide.models.lstm.training import train

        return train(self, params, x, y, rng)

    def predict(self, params: Params, x: Floats) -> Floats:
        pieces = np.split(x, range(_CACHED_ROWS, len(x), _CACHED_ROWS))
        return np.concatenate([forward(params, piece, self.adjacent) for piece in pieces])
