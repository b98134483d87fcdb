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
    clusters: Ints
    tensors: list[slice]
    bounded: bool
    to_anchor: Vector | None = None  # from the global weights to FedDA's warm-up model

    def take(self, rows: Flags) -> "Updates":
        return replace(self, changes=self.changes[rows], clusters=self.clusters[rows])


class Aggregate(NamedTuple):
    """The change to the global weights and, for the ledger, each site's share in it."""

    change: Vector
    shares: Floats | None = None


Aggregator = Callable[[Updates], Aggregate]


def _lower_median(values: Floats) -> Floats:
    return np.sort(values, axis=0)[(len(values) - 1) // 2]


def bound(changes: Vector, longest: float = 1) -> Vector:
    """Shorten changes to `longest` median lengths, which fewer than half the sites cannot raise."""
    lengths = np.sqrt(np.einsum("kn,kn->k", changes, changes, dtype=np.float64))
    factors = np.minimum(longest * _lower_median(lengths) / np.maximum(lengths, 1e-300), 1)
    return changes * factors.astype(np.float32)[:, None]


def attention(updates: Updates, sizes: Floats | None = None) -> Floats:
    """Eq. 5-6: for each tensor, the softmax over sites of their distance from the global model.

    When bounded, no distance counts for more than the median, and `sizes` multiply the weights.
    """
    squares = np.square(updates.changes, dtype=np.float64)
    distances = np.sqrt(np.add.reduceat(squares, [t.start for t in updates.tensors], axis=1))
    if updates.bounded:
        distances = np.minimum(distances, _lower_median(distances))
    weights = np.exp(distances - distances.max(axis=0))
    if updates.bounded and sizes is not None:
        weights *= sizes[:, None]
    return weights / weights.sum(axis=0)


def fedavg(updates: Updates) -> Aggregate:
    count = len(updates.changes)
    return Aggregate(updates.changes.mean(axis=0), np.full(count, 1 / count))


def fedatt(updates: Updates, sizes: Floats | None = None) -> Aggregate:
    """Eq. 7 without its β, which the coordinator applies. Shares are means over tensors."""
    weights = attention(updates, sizes)
    parts = [
        np.einsum("k,kn->n", weights[:, i].astype(np.float32), updates.changes[:, tensor])
        for i, tensor in enumerate(updates.tensors)
    ]
    return Aggregate(np.concatenate(parts), weights.mean(axis=1))


def hierarchical(
    updates: Updates, combine: Callable[[Updates, Floats | None], Aggregate] = fedatt
) -> Aggregate:
    """Algorithm 1, lines 11-13: combine inside each cluster that took part, then across them.

    When bounded, a cluster weighs as much as its sites, so that none gains by standing alone.
    """
    names, members, sizes = np.unique(updates.clusters, return_inverse=True, return_counts=True)
    shares, changes = np.zeros(len(members)), []
    for cluster in range(len(names)):
        inside = members == cluster
        change, shares[inside] = combine(updates.take(inside), None)
        changes.append(change)
    across = combine(replace(updates, changes=np.stack(changes)), sizes.astype(float))
    return Aggregate(across.change, shares * np.asarray(across.shares)[members])
