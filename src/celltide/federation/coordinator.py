"""The coordinator's step: (its state, the uploads) -> its next state. It never sees traffic."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.core.errors import DamagedMessageError
from celltide.federation.aggregation import Updates, bound
from celltide.federation.clustering import nearest
from celltide.federation.messages import (
    Request,
    Stage,
    broadcast_codec,
    pack_request,
    unpack_upload,
)
from celltide.federation.methods import Method
from celltide.federation.state import Record, State
from celltide.models.architecture import Vector

MEASURING_SITES = 6  # of a round's participants, those that also score the model for the ledger
MEASURED_ROUNDS = 20  # at most, evenly spread
VALIDATING_SITES = 256
DRIFT_SITES, DRIFT_SHARE = 48, 0.2  # redraw when over this share of this many would now move
LARGEST_SCORE = 0.25  # no report counts for more, unless most are larger
BENEFIT_OF_DOUBT = 0.004  # about the noise of a validation; it goes to the trained weights
LONGEST_PILOT = 1 << 16


def _sample(method: Method, state: State, among: Ints, count: int) -> Ints:
    rng = np.random.default_rng([method.settings.seed, state.run, state.round])
    return among[rng.choice(len(among), min(count, len(among)), replace=False)]


def _chosen(method: Method, state: State, absent: Collection[str]) -> Ints:
    present = np.flatnonzero([site not in absent for site in state.sites])
    if state.stage is Stage.PILOT and not state.redraw:
        new = state.clusters[present] < 0
        return np.concatenate([present[new], _sample(method, state, present[~new], DRIFT_SITES)])
    if state.stage is Stage.TRAIN and method.aggregator:
        return _sample(method, state, present, method.settings.participants)
    if state.stage is Stage.VALIDATE:
        return _sample(method, state, present, VALIDATING_SITES)
    return present


def broadcast(method: Method, change: Vector) -> bytes:
    """The payload for one model. It stands alone, so a site need not have seen earlier rounds."""
    if not change.any():
        return b""
    return broadcast_codec(method.settings).encode(change, np.random.default_rng(0))


def model_rows(state: State) -> Ints:
    """The row of `state.changes` that each site uses."""
    return np.where(state.clusters + 1 < len(state.changes), state.clusters + 1, 0)


def requests(method: Method, state: State, absent: Collection[str] = ()) -> dict[str, bytes]:
    """What to send to whom in this round. Sites known to be `absent` are not asked."""

    @cache
    def request(row: int, measure: bool) -> Request:
        models = [] if state.stage is Stage.PILOT else [state.changes[row]]
        if state.stage is Stage.VALIDATE and state.previous is not None:
            models.append(state.previous[row if row < len(state.previous) else 0])
        weights = tuple(broadcast(method, change) for change in models)
        return Request(
            state.stage,
            state.run,
            state.round,
            method.settings,
            state.period,
            weights,
            measure,
            state.trust,
        )

    training, rows = state.stage is Stage.TRAIN, model_rows(state).tolist()
    measured = training and not state.trained % -(-state.rounds // MEASURED_ROUNDS)
    asked = {
        site: pack_request(
            request(rows[site], measured and turn < MEASURING_SITES),
            int(state.accepted[site]) if training else -1,
        )
        for turn, site in enumerate(_chosen(method, state, absent).tolist())
    }
    return {state.sites[site]: asked[site] for site in sorted(asked)}


def _vector(method: Method, state: State, payload: bytes) -> Vector:
    if state.stage is not Stage.PILOT:
        return method.codec.decode(payload, method.layout.size)
    if not method.pilot:
        return method.start + method.codec.decode(payload, method.layout.size)
    kind = np.dtype("<f4" if method.shares_data else "<f2")
    if (
        len(payload) % kind.itemsize
        or not np.isfinite(vector := np.frombuffer(payload, kind)).all()
    ):
        raise DamagedMessageError("the pilot is not a vector of finite numbers")
    return vector.astype(np.float32)


def _after_pilot(method: Method, state: State, vectors: dict[int, Vector]) -> State:
    trained = replace(state, stage=Stage.TRAIN)
    lengths = Counter(map(len, vectors.values()))
    length = lengths.most_common(1)[0][0] if lengths else 0
    sites = np.array([site for site, vector in vectors.items() if len(vector) == length], int)
    if not len(sites) or not method.clusterer:
        return trained
    matrix, clusters = np.stack([vectors[site] for site in sites]), state.clusters.copy()
    if not state.redraw and state.centres is not None:
        if state.centres.shape[1] != length:
            return replace(state, redraw=True)
        now, known = nearest(matrix, state.centres), clusters[sites] >= 0
        if (now != clusters[sites])[known].sum() > DRIFT_SHARE * known.sum():
            return replace(state, redraw=True)
        clusters[sites[~known]] = now[~known]
        return replace(trained, clusters=clusters)
    labels = np.unique(method.clusterer(matrix, method.settings), return_inverse=True)[1]
    clusters[:], clusters[sites] = -1, labels
    centres = np.stack([matrix[labels == c].mean(axis=0) for c in range(labels.max() + 1)])
    changes, anchor = state.changes[:1], state.anchor
    if method.warm_up and anchor is None:
        anchor = method.layout.flatten(method.warm_up(method, matrix)) - method.start
        changes = anchor[None]
    if method.by_cluster:
        changes = np.repeat(changes, len(centres) + 1, axis=0)
    previous = None if state.previous is None else state.previous[:1]
    return replace(
        trained,
        clusters=clusters,
        centres=centres,
        changes=changes,
        anchor=anchor,
        previous=previous,
    )


def _after_training(
    method: Method, state: State, vectors: dict[int, Vector], record: Record
) -> State:
    if state.trained + 1 >= state.rounds:
        state = replace(state, stage=Stage.VALIDATE if method.aggregator else Stage.DONE)
    state = replace(state, trained=state.trained + 1)
    if not vectors or not method.aggregator:
        return state
    settings, sites, changes = method.settings, list(vectors), np.stack(list(vectors.values()))
    updates = Updates(
        bound(changes, settings.longest_update) if settings.bounded else changes,
        state.clusters[sites],
        method.layout.tensors,
        settings.bounded,
        None if state.anchor is None else state.anchor - state.changes[0],
    )
    change, shares = method.aggregator(updates)
    moves = np.repeat(np.asarray(change, np.float32)[None], len(state.changes), axis=0)
    for cluster in range(len(moves) - 1):  # a cluster's model goes half its own way
        if (inside := updates.clusters == cluster).any():
            own = replace(
                updates, changes=updates.changes[inside], clusters=updates.clusters[inside]
            )
            moves[cluster + 1] = (change + method.aggregator(own).change) / 2
    if state.velocity is not None:
        moves += np.float32(settings.momentum) * state.velocity
    moved = state.changes + np.float32(settings.beta) * moves
    if not np.isfinite(moved).all():
        return state
    accepted = state.accepted.copy()
    accepted[sites] = state.round
    if shares is not None:
        record["attention"] = {
            state.sites[s]: round(float(a), 6) for s, a in zip(sites, shares, strict=True)
        }
    return replace(
        state, changes=moved, velocity=moves if settings.momentum else None, accepted=accepted
    )


def _after_validation(state: State, scores: Floats) -> State:
    """Trust is the best blend of the initial and new weights, by a parabola through the scores."""
    state = replace(state, stage=Stage.DONE)
    if state.previous is not None and not (len(scores) == 3 and scores[1] <= scores[2]):
        return replace(state, changes=state.previous, adopted=False)
    if len(scores) < 2:
        return replace(state, trust=0.0)
    bend = max(2 * (scores[1] - 2 * scores[0]), 0)
    best = (bend - scores[1] + 2 * BENEFIT_OF_DOUBT) / (2 * (bend + BENEFIT_OF_DOUBT))
    return replace(state, trust=float(np.clip(best, 0, 1)))


def _mean_scores(reports: list[Floats], count: int) -> Floats:
    """The mean of sound reports, each shrunk so that its largest entry is within the limit."""
    sound = [r for r in reports if len(r) == count and np.isfinite(r).all()]
    if not sound:
        return np.zeros(0)
    typical = float(np.median(np.abs(sound).max(axis=1)))
    limit = max(min(LARGEST_SCORE, 8 * typical), typical, 1e-9)
    return np.mean([r / max(np.abs(r).max() / limit, 1) for r in sound], axis=0)


def coordinator_step(
    method: Method, state: State, asked: Mapping[str, bytes], uploads: Mapping[str, bytes]
) -> State:
    """Close the round in which `asked` went out and `uploads` came back in time.

    Damaged uploads are left out. Without a quorum the model stays as it is, and the stage repeats.
    """
    vectors, reports, rejected = {}, [], {}
    longest = 4 * method.layout.size + LONGEST_PILOT
    arrived = {s: name for s, name in enumerate(state.sites) if name in asked and name in uploads}
    for site, name in arrived.items():
        try:
            payload, scores = unpack_upload(uploads[name], state.round, longest)
            if payload:
                vectors[site] = _vector(method, state, payload)
            reports.append(scores)
        except DamagedMessageError as error:
            rejected[name] = str(error)
    sizes = {name: len(uploads[name]) for name in arrived.values()}
    record: dict[str, Any] = {
        "round": state.round,
        "stage": state.stage.value,
        "uploads": sizes,
        "missing": [name for name in asked if name not in uploads],
        "rejected": rejected,
        "uplink_bytes": sum(sizes.values()),
        "downlink_bytes": sum(map(len, asked.values())),
        "quorum": state.stage is Stage.DONE
        or len(reports) >= max(method.settings.quorum * len(asked), 1),
    }
    if not record["quorum"]:
        pass
    elif state.stage is Stage.PILOT:
        state = _after_pilot(method, state, vectors)
    elif state.stage is Stage.TRAIN:
        record["loss"] = next(iter(1 + _mean_scores(reports, 1)), None)
        state = _after_training(method, state, vectors, record)
    elif state.stage is Stage.VALIDATE:
        scores = _mean_scores(reports, 2 if state.previous is None else 3)
        record |= dict(zip(("halfway_loss", "loss", "previous_loss"), 1 + scores, strict=False))
        state = _after_validation(state, scores)
    return replace(state, round=state.round + 1, ledger=(*state.ledger, record))
