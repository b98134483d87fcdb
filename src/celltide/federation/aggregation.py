"""From one round's updates to the coordinator's step. Equations are FedMIC's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from celltide.core.arrays import Flags, Floats, Ints
from celltide.models.architecture import Vector


@dataclass(frozen=True)
class Updates:
    """Each site's change to the weights, one row for each site, in site order."""

    changes: Vector
    clusters: Ints  # each row's, or -1
    tensors: list[slice]  # the part of a row that each tensor takes
    bounded: bool
    to_anchor: Vector | None = None  # from the shared weights to FedDA's warm-up model
    sizes: Floats | None = None  # how much each row weighs, if not all the same

    def take(self, rows: Flags) -> "Updates":
        sizes = None if self.sizes is None else self.sizes[rows]
        return replace(self, changes=self.changes[rows], clusters=self.clusters[rows], sizes=sizes)


class Aggregate(NamedTuple):
    """The change to the shared weights and, for the ledger, each site's share in it."""

    change: Vector
    shares: Floats | None = None


Aggregator = Callable[[Updates], Aggregate]


def _lower_median(values: Floats) -> Floats:
    return np.sort(values, axis=0)[(len(values) - 1) // 2]


def bound(changes: Vector, longest: float = 1, lengths: Floats | None = None) -> Vector:
    """Shorten changes to `longest` median lengths, which fewer than half the sites cannot raise.

    `lengths` are by default those of the changes themselves.
    """
    if lengths is None:
        lengths = np.sqrt(np.einsum("kn,kn->k", changes, changes, dtype=np.float64))
    factors = np.minimum(longest * _lower_median(lengths) / np.maximum(lengths, 1e-300), 1)
    return changes * factors.astype(np.float32)[:, None]


def distances(changes: Vector, tensors: list[slice]) -> Floats:
    """Eq. 5: for each row and tensor, how far the site's weights are from the shared ones."""
    squares = np.square(changes, dtype=np.float64)
    return np.sqrt(np.add.reduceat(squares, [tensor.start for tensor in tensors], axis=1))


def attention(updates: Updates) -> Floats:
    """Eq. 6: for each tensor, the softmax of the distances over the sites, times their sizes.

    When bounded, no distance counts for more than the median.
    """
    found = distances(updates.changes, updates.tensors)
    if updates.bounded:
        found = np.minimum(found, _lower_median(found))
    weights = np.exp(found - found.max(axis=0))
    if updates.sizes is not None:
        weights *= updates.sizes[:, None]
    return weights / weights.sum(axis=0)


def fedavg(updates: Updates) -> Aggregate:
    """The mean. With sizes it is Eq. 2 of the paper on compression-aided federated learning."""
    if updates.sizes is None:
        count = len(updates.changes)
        return Aggregate(updates.changes.mean(axis=0), np.full(count, 1 / count))
    shares = updates.sizes / updates.sizes.sum()
    return Aggregate(shares.astype(np.float32) @ updates.changes, shares)


def fedatt(updates: Updates) -> Aggregate:
    """Eq. 7 without its β, which the coordinator applies. Shares are means over tensors."""
    weights = attention(updates)
    parts = [
        np.einsum("k,kn->n", weights[:, i].astype(np.float32), updates.changes[:, tensor])
        for i, tensor in enumerate(updates.tensors)
    ]
    return Aggregate(np.concatenate(parts), weights.mean(axis=1))


def hierarchical(updates: Updates, combine: Aggregator = fedatt) -> Aggregate:
    """Algorithm 1, lines 11-13: combine inside each cluster that took part, then across them.

    When bounded, a cluster weighs as much as its sites, so that none gains by standing alone.
    """
    labels, cluster_of_row = np.unique(updates.clusters, return_inverse=True)
    shares = np.zeros(len(cluster_of_row))
    changes = []
    for cluster in range(len(labels)):
        inside = cluster_of_row == cluster
        change, shares[inside] = combine(updates.take(inside))
        changes.append(change)
    sizes = None
    if updates.bounded or updates.sizes is not None:
        sizes = np.bincount(cluster_of_row, updates.sizes).astype(float)
    across = combine(replace(updates, changes=np.stack(changes), clusters=labels, sizes=sizes))
    return Aggregate(across.change, shares * np.asarray(across.shares)[cluster_of_row])
