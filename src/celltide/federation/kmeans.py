"""K-means in NumPy.

Every training clusters once, and importing scikit-learn for that would take many times as long as
all of this. `benchmarks/clustering.py` measures both.
"""

import numpy as np

from celltide.core.arrays import Floats, Ints

RESTARTS = 8
MOST_STEPS = 300
BLOCK = 1 << 20  # values handled at once


def nearest(vectors: Floats, centres: Floats) -> Ints:
    """The cluster that each vector would join, given the mean vector of each cluster."""
    # Whole models differ little beside their length, which would drown the differences.
    origin = centres.mean(axis=0, dtype=np.float64)
    centres = centres - origin
    rows = max(BLOCK // len(origin), 1)
    # The nearest centre c to x is that with the largest x·c - c·c / 2.
    halves = np.einsum("cn,cn->c", centres, centres) / 2
    blocks = (vectors[i : i + rows] - origin for i in range(0, len(vectors), rows))
    return np.concatenate([(block @ centres.T - halves).argmax(axis=1) for block in blocks])


def centres_of(vectors: Floats, labels: Ints) -> Floats:
    """The mean of each cluster that has a member."""
    return np.stack([vectors[labels == label].mean(axis=0) for label in np.unique(labels)])


def settle(vectors: Floats, labels: Ints) -> Ints:
    """Lloyd's steps from `labels`, until each vector is in the cluster with the nearest mean."""
    for _ in range(MOST_STEPS):
        before = labels
        labels = nearest(vectors, centres_of(vectors, labels))
        if np.array_equal(before, labels):
            break
    return labels


def _seeds(points: Floats, count: int, rng: np.random.Generator) -> Floats:
    """K-means++. There are fewer than `count` when the distinct points run out."""
    seeds = [points[rng.integers(len(points))]]
    squares = np.full(len(points), np.inf)  # of each point's distance to the nearest seed
    while len(seeds) < count:
        squares = np.minimum(squares, np.square(points - seeds[-1]).sum(axis=1))
        if not squares.any():
            break
        seeds.append(points[rng.choice(len(points), p=squares / squares.sum())])
    return np.stack(seeds)


def kmeans(points: Floats, count: int, rng: np.random.Generator) -> Ints:
    """The tightest of several starts."""

    def scatter(labels: Ints) -> float:
        places = np.unique(labels, return_inverse=True)[1]
        return float(np.square(points - centres_of(points, labels)[places]).sum())

    starts = (nearest(points, _seeds(points, count, rng)) for _ in range(RESTARTS))
    return min((settle(points, start) for start in starts), key=scatter)
