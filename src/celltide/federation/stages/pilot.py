"""The pilot: each site describes itself in one vector, and the coordinator draws clusters."""

from collections import Counter
from dataclasses import replace

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.core.errors import DamagedMessageError
from celltide.federation.kmeans import centres_of, nearest
from celltide.federation.ledger import Entry
from celltide.federation.messages import Request, Upload
from celltide.federation.methods import Topology
from celltide.federation.privacy.guard import Guard
from celltide.federation.site import Site, SiteState
from celltide.federation.stages.base import Direct, Replies
from celltide.federation.state import FEWEST_TO_CLUSTER, NO_CLUSTER, State, next_stage
from celltide.federation.upload import compress, through, train_locally
from celltide.models.architecture import Vector
from celltide.settings import Settings

# An update asks this many known sites again, and redraws if over this share of them would move.
DRIFT_SITES = 48
DRIFT_SHARE = 0.2


class Pilot(Direct):
    @property
    def _number_type(self) -> np.dtype:
        return np.dtype("<f4" if self.method.aggregation.shares_data else "<f2")

    def choose(self, state: State, present: Ints) -> Ints:
        if state.redraw:
            return present
        new = state.clusters[present] == NO_CLUSTER
        return np.concatenate([present[new], self._sample(state, present[~new], DRIFT_SITES)])

    def requests(self, state: State, sites: Ints) -> list[Request]:
        return [self._request(state)] * len(sites)

    def answer(self, site: Site, request: Request, memory: SiteState) -> tuple[Upload, SiteState]:
        method = self.method
        if site.guard and not _may_describe(site.guard, method.settings):
            payload = b""  # it then belongs to no cluster
        elif describe := method.aggregation.describe:
            payload = describe(site).astype(self._number_type).tobytes()
        else:
            draft = self._draft(site, request, method.initial)
            payload = through((train_locally, compress), draft).payload
        return Upload(request.round, payload), memory

    def decode(self, payload: bytes) -> Vector:
        method = self.method
        if not method.aggregation.describe:
            return method.start + method.codec.decode(payload, method.layout.size)
        if len(payload) % self._number_type.itemsize == 0:
            vector = np.frombuffer(payload, self._number_type)
            if np.isfinite(vector).all():
                return vector.astype(np.float32)
        raise DamagedMessageError("the pilot is not a vector of finite numbers")

    def close(self, state: State, replies: Replies, entry: Entry) -> tuple[State, Entry]:
        if not replies.vectors:
            return next_stage(self.method, state), entry
        sites, vectors = _of_usual_length(replies.vectors)
        if state.redraw or state.centres is None:
            return self._draw(state, sites, vectors), entry
        state = _place_newcomers(state, state.centres, sites, vectors)
        return state if state.redraw else next_stage(self.method, state), entry

    def _draw(self, state: State, sites: Ints, vectors: Floats) -> State:
        """Cluster afresh, and start the models that depend on the clusters."""
        method, aggregation = self.method, self.method.aggregation
        assert aggregation.clusterer
        found = aggregation.clusterer(vectors, method.settings)
        labels = np.unique(found, return_inverse=True)[1]
        clusters = np.full_like(state.clusters, NO_CLUSTER)
        clusters[sites] = labels
        centres = centres_of(vectors, labels)

        changes, anchor = state.changes[:1], state.anchor
        if aggregation.warm_up and anchor is None:
            seed = method.settings.seed
            warm = aggregation.warm_up(method.architecture, method.initial, vectors, seed)
            anchor = method.layout.flatten(warm) - method.start
            changes = anchor[None]
        if method.topology is Topology.BY_CLUSTER:
            changes = np.repeat(changes, len(centres) + 1, axis=0)
        return replace(
            next_stage(method, state),
            clusters=clusters,
            centres=centres,
            changes=changes,
            anchor=anchor,
            previous=None if state.previous is None else state.previous[:1],
        )


def _may_describe(guard: Guard, settings: Settings) -> bool:
    too_few = settings.summed and guard.sites is not None and guard.sites < FEWEST_TO_CLUSTER
    return guard.floor.send_probe and not too_few


def _of_usual_length(vectors: dict[int, Vector]) -> tuple[Ints, Floats]:
    """The sites whose vectors have the most common length, and those vectors as rows."""
    [(length, _)] = Counter(map(len, vectors.values())).most_common(1)
    sites = [site for site, vector in vectors.items() if len(vector) == length]
    return np.array(sites), np.stack([vectors[site] for site in sites])


def _place_newcomers(state: State, centres: Floats, sites: Ints, vectors: Floats) -> State:
    """Put new sites in the nearest cluster. If the clusters have drifted, ask everyone again."""
    if centres.shape[1] != vectors.shape[1]:
        return replace(state, redraw=True)
    before = state.clusters[sites]
    now = nearest(vectors, centres)
    known = before != NO_CLUSTER
    if np.count_nonzero(known & (now != before)) > DRIFT_SHARE * known.sum():
        return replace(state, redraw=True)
    clusters = state.clusters.copy()
    clusters[sites[~known]] = now[~known]
    return replace(state, clusters=clusters)
