"""What every stage has in common, and the stages in which the coordinator reads single uploads."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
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
from celltide.federation.upload import Draft
from celltide.models.architecture import Params, Vector


@dataclass(frozen=True)
class Procedure(ABC):
    """One stage. Only `answer` runs at a site; the coordinator's half never sees traffic."""

    method: Method

    def choose(self, state: State, present: Ints) -> Ints:
        """The sites of this round, of those `present`."""
        return present

    @abstractmethod
    def ask(self, state: State, present: Ints) -> dict[int, Request]:
        """The requests of the next exchange, by site."""

    @abstractmethod
    def answer(self, site: Site, request: Request, memory: SiteState) -> tuple[Upload, SiteState]:
        """The site's upload, and what it remembers afterwards."""

    @abstractmethod
    def receive(
        self, state: State, asked: Mapping[int, bytes], uploads: Mapping[int, Upload], entry: Entry
    ) -> tuple[State, Entry]:
        """The next state, and `entry` with what was found. The round ends unless it is `pending`.

        `uploads` are the intact ones, in site order. `entry` has the round's traffic so far.
        """

    def _needed(self, asked: int) -> float:
        """How many of the sites that were `asked` make a quorum."""
        return max(self.method.settings.quorum * asked, 1)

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

    def _payloads(self, rows: Ints, changes: Vector) -> list[bytes]:
        """The broadcast of each of these `rows` of `changes`. Row 0 stands in for a missing one."""
        wanted = np.where(rows < len(changes), rows, 0).tolist()
        payloads = {row: broadcast(self.method, changes[row]) for row in set(wanted)}
        return [payloads[row] for row in wanted]

    def _models(self, request: Request, most: int = 1) -> list[Params]:
        """The weights in a request, which must bring from one to `most` sets of them."""
        if not 1 <= len(request.weights) <= most:
            raise DamagedMessageError(f"the request has {len(request.weights)} sets of weights")
        return [received(self.method, payload) for payload in request.weights]

    def _rng(self, site: Site, request: Request) -> np.random.Generator:
        return site_rng(request.settings.seed, request.run, request.round, site.name)

    def _draft(self, site: Site, request: Request, params: Params) -> Draft:
        """The start of a site's upload. Its examples repeat if the model wants them to."""
        rng = examples_rng = self._rng(site, request)
        draws = self.method.draws
        if draws and request.round >= draws:
            earlier = request.round % draws
            examples_rng = site_rng(request.settings.seed, request.run, earlier, site.name)
        return Draft(self.method, site.history, params, rng, examples_rng)


@dataclass(frozen=True)
class Replies:
    """A round's sound uploads, in site order: `vectors` by site, and each upload's scores."""

    vectors: dict[int, Vector]
    scores: list[tuple[float, ...]]


class Direct(Procedure):
    """A round of one exchange, in which the coordinator reads each site's upload."""

    @abstractmethod
    def requests(self, state: State, sites: Ints) -> list[Request]:
        """One for each of `sites`."""

    def decode(self, payload: bytes) -> Vector:
        """The vector in an upload's payload, or `DamagedMessageError`."""
        raise DamagedMessageError("this round takes no payload")

    @abstractmethod
    def close(self, state: State, replies: Replies, entry: Entry) -> tuple[State, Entry]:
        """As `receive`, after a round that had a quorum."""

    def ask(self, state: State, present: Ints) -> dict[int, Request]:
        sites = self.choose(state, present)
        return dict(zip(sites.tolist(), self.requests(state, sites), strict=True))

    def receive(
        self, state: State, asked: Mapping[int, bytes], uploads: Mapping[int, Upload], entry: Entry
    ) -> tuple[State, Entry]:
        replies = Replies({}, [])
        rejected = dict(entry.rejected)
        for site, upload in uploads.items():
            try:
                if upload.payload:
                    replies.vectors[site] = self.decode(upload.payload)
                replies.scores.append(upload.scores)
            except DamagedMessageError as error:
                rejected[state.sites[site]] = str(error)
        quorum = len(replies.scores) >= self._needed(len(asked))
        entry = entry.with_(rejected=rejected, quorum=quorum)
        return self.close(state, replies, entry) if quorum else (state, entry)
