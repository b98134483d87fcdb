"""A network's inputs by name.

Weights carry the names of the inputs that they were trained on, so inputs can be added and
reordered without changing what a saved model means. A name keeps its meaning for good: an input
that is computed differently needs a new one.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from celltide.core.arrays import Floats
from celltide.core.errors import CelltideError

Named = dict[str, np.ndarray]


def pack_names(names: Iterable[str]) -> NDArray[np.uint8]:
    """Names as an array, which can be stored among the weights."""
    return np.frombuffer("\n".join(names).encode(), np.uint8)


def unpack_names(packed: np.ndarray) -> list[str]:
    return packed.tobytes().decode().split("\n")


def parameter_count(weights: Mapping[str, np.ndarray]) -> int:
    """How many numbers `weights` hold, without the names of their inputs."""
    return sum(array.size for array in weights.values() if array.dtype != np.uint8)


def stacked(inputs: Named, names: Sequence[str], shape: tuple[int, ...]) -> Floats:
    """The inputs called `names`, each broadcast to `shape`, along a new first axis.

    That is far quicker than writing across the last axis, to which `np.moveaxis` then brings them.
    """
    unknown = [name for name in names if name not in inputs]
    if unknown:
        raise CelltideError(f"the model needs the input {unknown[0]!r}; upgrade celltide")
    stack = np.empty((len(names), *shape), np.float32)
    for layer, name in zip(stack, names, strict=True):
        layer[:] = inputs[name]
    return stack


def by_column(pattern: str, labels: Iterable[object], values: Floats) -> Named:
    """An input for each column of `values`, named by putting its label into `pattern`."""
    columns = values.T[..., None]
    return {pattern.format(label): column for label, column in zip(labels, columns, strict=True)}
