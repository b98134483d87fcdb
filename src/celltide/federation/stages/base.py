"""What every stage has in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from celltide.core.arrays import Ints
from celltide.core.errors import DamagedMessageError
from celltide.federation.broadcast import broadcast, received
from celltide.federation.ledger import Entry
from celltide.federation.messages import Request, Upload
from celltide.federation.methods import Method
from celltide.federation.site import Site, SiteState, site_rng
from celltide.federation.state import State
from celltide.models.architecture import Params, Vector


@dataclass(frozen=True)
class Replies:
    """A round's sound uploads, in site order: `vectors` by site, and each upload's scores."""

    vectors: dict[int, Vector]
    scores: list[tuple[float, ...]]


@dataclass(frozen=True)
class Procedure(ABC):
    """One stage. A round calls its methods in the order in which they stand here.

    Only `answer` runs at a site. The others run at the coordinator, and never see traffic.
    """

    method: Method

    def choose(self, state: State, present: Ints) -> Ints:
        """The sites to ask, of those `present`."""
        return present

    @abstractmethod
    def requests(self, state: State, sites: Ints) -> list[Request]:
        """One for each of `sites`."""

    @abstractmethod
    def answer(self, site: Site, request: Request, memory: SiteState) -> tuple[Upload, SiteState]:
        """The site's upload, and what it remembers afterwards."""

    def decode(self, payload: bytes) -> Vector:
        """The vector in an upload's payload, or `DamagedMessageError`."""
        raise DamagedMessageError("this round takes no payload")

    @abstractmethod
    def close(self, state: State, replies: Replies, entry: Entry) -> tuple[State, Entry]:
        """After a round that had a quorum: the next state, and `entry` with what was found."""

    def _sample(self, state: State, among: Ints, count: int) -> Ints:
        rng = np.random.default_rng([self.method.settings.seed, state.run, state.round])
        return among[rng.choice(len(among), min(count, len(among)), replace=False)]

    def _request(self, state: State, **fields: Any) -> Request:
        return Request(
            state.stage,
            state.run,
            state.round,
            self.method.settings,
            state.period,
            calendar=state.calendar,
            trust=state.trust,
            seen_until=state.seen_until,
            **fields,
        )

    def _payloads(self, state: State, sites: Ints, changes: Vector) -> list[bytes]:
        """For each of `sites`, the broadcast of its row of `changes`."""
        rows = state.model_rows[sites]
        rows = np.where(rows < len(changes), rows, 0).tolist()
        payloads = {row: broadcast(self.method, changes[row]) for row in set(rows)}
        return [payloads[row] for row in rows]

    def _models(self, request: Request, most: int = 1) -> list[Params]:
        """The weights in a request, which must bring from one to `most` sets of them."""
        if not 1 <= len(request.weights) <= most:
            raise DamagedMessageError(f"the request has {len(request.weights)} sets of weights")
        return [received(self.method, payload) for payload in request.weights]

    def _rng(self, site: Site, request: Request) -> np.random.Generator:
        return site_rng(request.settings.seed, request.run, request.round, site.name)
