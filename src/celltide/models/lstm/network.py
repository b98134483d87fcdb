"""The dual LSTM of Fig. 2, with PyTorch's names, shapes and initialisation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from celltide.models.architecture import Params
from celltide.models.history import Floats

HIDDEN, BATCH = 64, 20
CHANNELS = ("adjacent", "periodic")


def _sigmoid(xp: Any, a: Any) -> Any:
    return 0.5 * xp.tanh(0.5 * a) + 0.5


def _layer(xp: Any, params: Any, channel: str, layer: int, inputs: Any) -> Any:
    def tensor(kind: str) -> Any:
        return params[f"{channel}.{kind}_l{layer}"]

    flat = inputs.reshape(-1, inputs.shape[-1])
    driven = flat @ tensor("weight_ih").T if layer else flat * tensor("weight_ih").T
    driven = (driven + (tensor("bias_ih") + tensor("bias_hh"))).reshape(len(inputs), -1, 4 * HIDDEN)
    outputs: list[Any] = []
    cell = 0
    for gates in driven:
        if outputs:
            gates = gates + outputs[-1] @ tensor("weight_hh").T
        i, f, g, o = (gates[:, k * HIDDEN : (k + 1) * HIDDEN] for k in range(4))
        cell = _sigmoid(xp, f) * cell + _sigmoid(xp, i) * xp.tanh(g)
        outputs.append(_sigmoid(xp, o) * xp.tanh(cell))
    return xp.stack(outputs)


def forward(xp: Any, params: Any, x: Any, adjacent: int, keep: Any = None) -> Any:
    total = 0
    for channel, lags in zip(CHANNELS, (slice(adjacent), slice(adjacent, None)), strict=True):
        hidden = _layer(xp, params, channel, 0, x.T[lags, :, None])
        total += _layer(xp, params, channel, 1, hidden if keep is None else hidden * keep[lags])[-1]
    return total @ params["head.weight"][0] + params["head.bias"][0]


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
        return forward(np, params, x.astype(np.float32), self.adjacent)
