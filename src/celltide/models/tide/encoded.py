"""Examples as the fixed trunk encodes them.

Building the inputs and running the trunk is most of a site's round, and neither depends on what
is being trained. So a round that meets the same examples again finds them in memory.
"""

from typing import NamedTuple

import numpy as np

from celltide.core.arrays import Floats
from celltide.models.architecture import Params
from celltide.models.history import History
from celltide.models.tide.examples import Examples
from celltide.models.tide.features import InputNames
from celltide.models.tide.memory import remembered
from celltide.models.tide.network import trunk
from celltide.models.tide.split import Draw


class Encoded(NamedTuple):
    """As `Examples`, with the trunk's hidden state in the place of its inputs."""

    hidden: Floats
    offsets: Floats
    truth: Floats
    weight: Floats

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self)

    @classmethod
    def of(cls, weights: Params, given: Examples) -> "Encoded":
        hidden = trunk(np, weights, given.origin, given.target)
        return cls(hidden, given.offsets, given.truth, given.weight)

    def take(self, rows: slice) -> "Encoded":
        return Encoded(*(array[rows] for array in self))


def encode(weights: Params, history: History, draw: Draw) -> Encoded:
    return Encoded.of(weights, draw.examples(history, InputNames.of(weights)))


def encode_once(weights: Params, history: History, draw: Draw) -> Encoded:
    """As `encode`, for `weights` that never change."""
    query = draw.query
    drawn = history.take(np.unique(query.cells))
    arrays = (query.cells, query.ends, query.leads, draw.counts)
    return remembered(lambda: encode(weights, history, draw), weights, drawn, *arrays)
