"""One member of the federation: its data, and what it remembers during a run."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import msgspec
import numpy as np

from celltide.federation.privacy.guard import Guard
from celltide.federation.privacy.memory import RunKeys, Turn
from celltide.models.architecture import Params, Vector
from celltide.models.history import History


class Coverage(msgspec.Struct, frozen=True):
    """What the coordinator is told of the data: its local times, and the names of its counters."""

    period: timedelta
    start: datetime
    end: datetime  # exclusive
    counters: tuple[str, ...] = ()

    @classmethod
    def joined(cls, parts: Sequence["Coverage"]) -> "Coverage":
        """Of several sites together, which all have one period."""
        counters = dict.fromkeys(name for part in parts for name in part.counters)
        start = min(part.start for part in parts)
        end = max(part.end for part in parts)
        return cls(parts[0].period, start, end, tuple(counters))


@dataclass(frozen=True)
class Site:
    """`location` is (longitude, latitude), where known. `counters` name those of `history`.

    A real site has a `guard`, which holds the coordinator to the site's own terms.
    """

    name: str
    history: History
    location: tuple[float, float] | None = None
    counters: tuple[str, ...] = ()
    guard: Guard | None = None

    @classmethod
    def of(
        cls,
        name: str,
        history: History,
        location: tuple[float, float] | None = None,
        counters: tuple[str, ...] = (),
        guard: Guard | None = None,
    ) -> "Site":
        """From the first value of `history` to its last, and without the series that it lacks."""
        if history.counter is not None:
            history = history.take(np.flatnonzero(~np.isnan(history.values).all(axis=1)))
        return cls(name, history.trimmed(), location, counters, guard)

    @property
    def coverage(self) -> Coverage:
        history = self.history
        end = history.start + history.values.shape[1] * history.period
        return Coverage(history.period, history.start, end, self.counters)


@dataclass(frozen=True)
class SiteState:
    """What a site remembers within one run.

    `error` is what the codec left out of the upload for `round`. It is carried forward only once
    a request confirms that the upload was used; if not, the site goes back to `carried`.
    """

    round: int = -1
    error: Vector | None = None
    carried: Vector | None = None
    own: Params | None = None  # the weights of a site that trains alone
    share: float = 0.0  # of the last upload's coding error that `error` holds, for the ledger
    keys: RunKeys | None = None
    turn: Turn | None = None
    opened: tuple[str, ...] = ()  # the subjects of sums that it will not be in again
    spent: float = 0.0  # of the run's privacy budget, in rho


def site_rng(seed: int, run: int, round: int, name: str) -> np.random.Generator:
    """For batches and rounding. The coordinator can work it out, so it must hide nothing."""
    return np.random.default_rng([seed, run, round, zlib.crc32(name.encode())])
