"""Numbers that are only ever read as sums: their form on the wire, and the groups that add them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import ceil, sqrt

import numpy as np
from numpy.typing import ArrayLike, NDArray

from celltide.core.arrays import Flags, Floats, Ints
from celltide.core.errors import DamagedMessageError

Residues = NDArray[np.uint64]  # whole numbers that wrap around; only their low bits are sent

CHECK_BITS = 16  # of a number to which each site adds 1, which shows whether the masks cancelled
NOISE_DEVIATIONS = 8  # for which a sum has room on either side
CLUSTER_MAJORITY = 0.75  # of a group's members, for it to stand for their cluster


@dataclass(frozen=True)
class Field:
    """`length` numbers from `low` to `high`, each sent as a whole number from 0 to `levels`.

    Under differential privacy each site adds noise of the deviation `noise`, in levels.
    """

    length: int
    low: float
    high: float
    levels: int
    noise: float = 0.0

    @property
    def step(self) -> float:
        return (self.high - self.low) / self.levels

    def rounded(self, values: ArrayLike, rng: np.random.Generator) -> Ints:
        """Round up or down at random, so that the mean is right."""
        exact = (np.asarray(values, np.float64) - self.low) / self.step
        return np.clip(np.floor(exact + rng.random(self.length)), 0, self.levels).astype(np.int64)

    def margin(self, sites: int) -> int:
        """How far noise may take a sum over `sites` out of its range."""
        return ceil(NOISE_DEVIATIONS * self.noise * sqrt(sites))


def levels_within(bits: int, sites: int) -> int:
    """The most levels at which a sum over `sites` fits in `bits`."""
    return max((2**bits - 1) // sites, 1)


@dataclass(frozen=True)
class Form:
    """The `fields` that each of at most `sites` fills in. Each number is as wide as its sum."""

    fields: Mapping[str, Field]
    sites: int

    @cached_property
    def _widths(self) -> Ints:
        fields = self.fields.values()
        bits = [(self.sites * f.levels + 2 * f.margin(self.sites)).bit_length() for f in fields]
        return np.repeat([*bits, CHECK_BITS], [*(field.length for field in fields), 1])

    @cached_property
    def _used_bits(self) -> Flags:
        """For each number, which bits of its lowest bytes are sent."""
        return np.arange(8 * ceil(self._widths.max() / 8)) < self._widths[:, None]

    def join(self, filled: Mapping[str, Ints]) -> Residues:
        """One site's numbers, from its whole numbers for each field."""
        return np.concatenate([*(filled[name] for name in self.fields), [1]]).astype(np.uint64)

    def pack(self, numbers: Residues) -> bytes:
        all_bytes = numbers.astype("<u8").view(np.uint8).reshape(-1, 8)
        low_bytes = all_bytes[:, : len(self._used_bits[0]) // 8]
        bits = np.unpackbits(low_bytes, axis=1, bitorder="little")
        return np.packbits(bits[self._used_bits]).tobytes()

    def unpack(self, payload: bytes) -> Residues:
        count = int(self._widths.sum())
        if len(payload) != ceil(count / 8):
            raise DamagedMessageError(f"the payload has {len(payload)} bytes, not {count / 8:.0f}")
        bits = np.zeros_like(self._used_bits, np.uint8)
        bits[self._used_bits] = np.unpackbits(np.frombuffer(payload, np.uint8), count=count)
        numbers = np.zeros((len(bits), 8), np.uint8)
        numbers[:, : bits.shape[1] // 8] = np.packbits(bits, axis=1, bitorder="little")
        return numbers.view("<u8")[:, 0]

    def means(self, total: Residues, sites: int) -> dict[str, Floats] | None:
        """Each field's mean over the `sites` in `total`, or None if they cannot have made it."""
        if int(total[-1]) % 2**CHECK_BITS != sites:
            return None
        means, first = {}, 0
        for name, field in self.fields.items():
            margin = field.margin(self.sites)
            wrapped = total[first : first + field.length].astype(np.int64)
            sums = (wrapped + margin) % 2 ** int(self._widths[first]) - margin
            if sums.max() > sites * field.levels + margin:
                return None
            means[name] = field.low + field.step * sums / sites
            first += field.length
        return means


@dataclass(frozen=True)
class Sum:
    """What the coordinator learns of one group: the `means` of each field over `sites`."""

    sites: list[int]
    cluster: int
    form: Form
    means: dict[str, Floats]


def mean_over(sums: list[Sum], name: str) -> Floats:
    """The mean of one field over the sites of several groups."""
    sizes = [len(each.sites) for each in sums]
    return np.average([each.means[name] for each in sums], axis=0, weights=sizes)


def groups_by_cluster(sites: Ints, clusters: Ints, fewest: int, most: int) -> list[Ints]:
    """Part `sites`, whose `clusters` are given, into groups of `fewest` to `most` where possible.

    A cluster has groups of its own if it could lose half of its sites. The others merge.
    """
    labels, sizes = np.unique(clusters, return_counts=True)
    large = labels[sizes >= 2 * fewest]
    groups = sorted((sites[clusters == label] for label in large), key=len)
    rest = sites[~np.isin(clusters, large)]
    if len(rest) >= fewest or not groups:
        groups.append(rest)
    else:
        groups[0] = np.concatenate([groups[0], rest])
    parts = []
    for group in groups:
        count = max(min(ceil(len(group) / most), len(group) // fewest), 1)
        parts += [np.sort(part) for part in np.array_split(group, count) if len(part)]
    return parts


def cluster_of(clusters: Ints) -> int:
    """The cluster that a group with members of these `clusters` stands for, or -1."""
    labels, sizes = np.unique(clusters, return_counts=True)
    return int(labels[sizes.argmax()]) if sizes.max() >= CLUSTER_MAJORITY * len(clusters) else -1
