"""What the federation and the forecaster ask of a model."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import prod
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from celltide.core.arrays import Floats, Ints
from celltide.models.curves import Peers
from celltide.models.history import History

Params = dict[str, NDArray[np.float32]]
Vector = NDArray[np.float32]


@dataclass(frozen=True)
class Query:
    """One row for each forecast: `cells[i]` seen up to position `ends[i]`, which is excluded.

    `leads[i]` count periods from there, so lead 0 is position `ends[i]`. Every row's cell has an
    observation before its end. With `peers`, all rows have the same end and the same leads.
    """

    cells: Ints
    ends: Ints
    leads: Ints
    peers: Peers | None = None


class Architecture(Protocol):
    """A model: pure functions of parameters and history, safe to call from several threads."""

    def initial(self, seed: int) -> Params:
        """The weights that every party starts from."""

    def train(self, params: Params, history: History, rng: np.random.Generator) -> Params:
        """One site's local training for one round. With nothing to learn from, return `params`."""

    def validate(self, candidates: list[Params], history: History) -> Floats:
        """Each candidate's mean loss on the site's most recent data, free of the data's unit.

        NaN if the history is too short to tell.
        """

    def calibrate(self, params: Params, history: History, trust: float) -> dict[str, Floats]:
        """What each cell keeps from training, such as a scaler: arrays with one row for each cell.

        `trust`, from 0 to 1, is how far the network's validation favours `params` over the start.
        """

    def forecast(
        self,
        params: Params,
        history: History,
        kept: dict[str, Floats],
        trust: float,
        query: Query,
        quantiles: Floats,
    ) -> Floats:
        """Finite, ordered forecasts of shape (rows, leads, quantiles), from before `ends` only.

        `kept` is what `calibrate` gave, in the order of `history`, with NaN for a new cell.
        """


class Layout:
    """Where each tensor lies in the flat vector that codecs and aggregators work on."""

    def __init__(self, params: Params) -> None:
        self.shapes = {name: params[name].shape for name in sorted(params)}
        edges = [0, *accumulate(prod(shape) for shape in self.shapes.values())]
        self.tensors = [slice(a, b) for a, b in pairwise(edges)]
        self.size = edges[-1]

    def flatten(self, params: Params) -> Vector:
        parts = [np.ravel(params[name]) for name in self.shapes]
        return np.concatenate(parts, dtype=np.float32) if parts else np.zeros(0, np.float32)

    def unflatten(self, vector: Vector) -> Params:
        pairs = zip(self.shapes.items(), self.tensors, strict=True)
        return {name: vector[part].reshape(shape) for (name, shape), part in pairs}
