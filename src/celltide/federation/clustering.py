"""Grouping sites by their pilot vectors."""

from collections.abc import Callable

import numpy as np

from celltide.models.history import Floats, Ints
from celltide.settings import Settings

Clusterer = Callable[[Floats, Settings], Ints]


def mutual_information(a: Floats, b: Floats) -> Floats:
    """Eq. 2 between each row of `a` and each row of `b`, with ρ as their correlation."""
    a, b = (v - v.mean(axis=1, keepdims=True, dtype=np.float64) for v in (a, b))
    a, b = (v / (np.linalg.norm(v, axis=1, keepdims=True) + 1e-300) for v in (a, b))
    return -0.5 * np.log1p(-np.minimum((a @ b.T) ** 2, 1 - 1e-9))


def nearest(vectors: Floats, centres: Floats) -> Ints:
    """The cluster that each vector would join, given the mean vector of each cluster."""
    return mutual_information(vectors, centres).argmax(axis=1)


def cluster(vectors: Floats, settings: Settings) -> Ints:
    """Algorithm 2: a label for each row."""
    from scipy.cluster.vq import kmeans2

    affinity = mutual_information(vectors, vectors)
    np.fill_diagonal(affinity, 0)
    root = np.sqrt(affinity.sum(axis=1) + 1e-12)
    values, basis = np.linalg.eigh(np.eye(len(vectors)) - affinity / root / root[:, None])
    count = settings.clusters
    if isinstance(count, str):
        count = int(np.diff(values[:9], append=values[:9][-1]).argmax()) + 1
    count = min(count, len(vectors))
    return kmeans2(basis[:, :count] / root[:, None], count, minit="++", rng=settings.seed)[1]
