"""A training round: sites improve the model on their own data, and the coordinator combines."""

from dataclasses import replace
from math import ceil

import numpy as np

from celltide.core.arrays import Ints
from celltide.core.errors import DamagedMessageError
from celltide.federation.aggregation import Updates, bound
from celltide.federation.ledger import Entry
from celltide.federation.messages import Request, Upload
from celltide.federation.scores import mean_scores, relative_losses
from celltide.federation.site import Site, SiteState
from celltide.federation.stages.base import Direct, Replies
from celltide.federation.state import State, one_round_on
from celltide.federation.upload import Draft, compress_with_feedback, through, train_locally
from celltide.models.architecture import Vector
from celltide.settings import AggregationSettings

MEASURING_SITES = 6  # of a round's participants, those that also score the model for the ledger
MEASURED_ROUNDS = 20  # at most, evenly spread
# The noise of these codecs makes every update look long, which would loosen the bound. So their
# updates are bounded by the length that they had before rounding.
NOISY_CODECS = ("rounding", "qsgd")
_FACT = np.dtype("<f4")


class Train(Direct):
    """Each site uploads its own compressed update."""

    def choose(self, state: State, present: Ints) -> Ints:
        return self._sample(
            state, present, self.method.settings.participants_among(len(state.sites))
        )

    def requests(self, state: State, sites: Ints) -> list[Request]:
        measuring = MEASURING_SITES if is_measured(state, MEASURED_ROUNDS) else 0
        payloads = self._payloads(state.model_rows[sites], state.changes)
        accepted = state.accepted[sites].tolist()
        return [
            self._request(
                state, weights=(payloads[i],), measure=i < measuring, accepted=accepted[i]
            )
            for i in range(len(sites))
        ]

    def answer(self, site: Site, request: Request, memory: SiteState) -> tuple[Upload, SiteState]:
        method = self.method
        [params] = self._models(request)
        scores = relative_losses(method, site.history, [params]) if request.measure else ()
        carried = memory.error if request.accepted == memory.round else memory.carried
        if not method.settings.feedback:
            carried = None
        draft = replace(self._draft(site, request, params), error=carried)
        draft = through((train_locally, compress_with_feedback, self._state_facts), draft)
        memory = replace(
            memory, round=request.round, error=draft.error, carried=carried, share=draft.error_share
        )
        return Upload(request.round, draft.payload, scores), memory

    @property
    def _facts(self) -> list[str]:
        """What a site states before its payload, each as a float32."""
        settings = self.method.settings
        stated = {
            "length": settings.bounded and settings.codec in NOISY_CODECS,
            "size": settings.weighted,
        }
        return [name for name in stated if stated[name]]

    def _state_facts(self, draft: Draft) -> Draft:
        known = {
            "length": lambda: draft.length,
            "size": lambda: np.count_nonzero(~np.isnan(draft.history.values)),
        }
        facts = np.array([known[name]() for name in self._facts], _FACT)
        return replace(draft, payload=facts.tobytes() + draft.payload)

    def decode(self, payload: bytes) -> Vector:
        """The site's `_facts`, then its update."""
        count = len(self._facts)
        change = self.method.codec.decode(
            payload[count * _FACT.itemsize :], self.method.layout.size
        )
        facts = np.frombuffer(payload, _FACT, count)
        if not ((facts > 0) & (facts < np.inf)).all():
            raise DamagedMessageError("a length or size in the upload is not a positive number")
        return np.concatenate([facts, change]) if count else change

    def close(self, state: State, replies: Replies, entry: Entry) -> tuple[State, Entry]:
        scores = mean_scores(replies.scores, 1)
        entry = entry.with_(loss=1 + float(scores[0]) if len(scores) else None)
        state = one_round_on(self.method, state)
        if not replies.vectors:
            return state, entry
        sites = list(replies.vectors)
        updates = self._updates(state, sites, np.stack(list(replies.vectors.values())))
        change, shares = self.method.aggregation.aggregator(updates)
        moves = self._moves(len(state.changes), np.asarray(change, np.float32), updates)
        after = moved(state, moves, sites, self.method.settings)
        if after is not state and shares is not None:
            pairs = zip(sites, shares, strict=True)
            attention = {state.sites[site]: round(float(share), 6) for site, share in pairs}
            entry = entry.with_(attention=attention)
        return after, entry

    def _updates(self, state: State, sites: list[int], rows: Vector) -> Updates:
        settings, count = self.method.settings, len(self._facts)
        facts = dict(zip(self._facts, rows[:, :count].T.astype(np.float64), strict=True))
        changes = rows[:, count:]
        if "length" in facts:
            # The second bound is for a site that lies about its length.
            changes = bound(changes, settings.longest_update, facts["length"])
            changes = bound(changes, 2 * settings.longest_update)
        elif settings.bounded:
            changes = bound(changes, settings.longest_update)
        to_anchor = None if state.anchor is None else state.anchor - state.changes[0]
        tensors = self.method.layout.tensors
        clusters = state.clusters[sites]
        return Updates(changes, clusters, tensors, settings.bounded, to_anchor, facts.get("size"))

    def _moves(self, models: int, shared: Vector, updates: Updates) -> Vector:
        """A row for each model. That of a cluster goes half the shared way and half its own."""
        moves = np.repeat(shared[None], models, axis=0)
        for cluster in range(models - 1):
            inside = updates.clusters == cluster
            if inside.any():
                own = self.method.aggregation.aggregator(updates.take(inside)).change
                moves[cluster + 1] = (shared + own) / 2
        return moves


class TrainAlone(Direct):
    """Without a federation every site trains weights of its own, and uploads nothing."""

    def requests(self, state: State, sites: Ints) -> list[Request]:
        return [self._request(state)] * len(sites)

    def answer(self, site: Site, request: Request, memory: SiteState) -> tuple[Upload, SiteState]:
        params = memory.own or self.method.initial
        rng = self._draft(site, request, params).examples_rng
        own = self.method.architecture.train(params, site.history, rng)
        return Upload(request.round), SiteState(own=own)

    def close(self, state: State, replies: Replies, entry: Entry) -> tuple[State, Entry]:
        return one_round_on(self.method, state), entry


def is_measured(state: State, most: int) -> bool:
    """Whether this training round is one of at `most` so many that are spread over the run."""
    return state.trained % ceil(state.rounds / most) == 0


def moved(state: State, moves: Vector, sites: list[int], settings: AggregationSettings) -> State:
    """Step by the `moves` that `sites` made, with momentum, unless that would overflow."""
    if state.velocity is not None:
        moves = moves + np.float32(settings.momentum) * state.velocity
    changes = state.changes + np.float32(settings.beta) * moves
    if not np.isfinite(changes).all():
        return state
    accepted = state.accepted.copy()
    accepted[sites] = state.round
    velocity = moves if settings.momentum else None
    return replace(state, changes=changes, velocity=velocity, accepted=accepted)
