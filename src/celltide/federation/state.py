"""What the coordinator knows between rounds."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.federation.messages import Stage
from celltide.federation.methods import Method
from celltide.models.architecture import Vector

Record = dict[str, Any]


@dataclass(frozen=True)
class State:
    """Sites are known by their place in `sites`, which is sorted. A cluster of -1 is none yet.

    `changes` are the weights less the initial ones: the global model in row 0 and, if clusters
    have models of their own, that of cluster c in row c + 1.
    """

    sites: tuple[str, ...]
    period: timedelta
    stage: Stage
    rounds: int  # training rounds to do in this run
    changes: Vector
    clusters: Ints
    accepted: Ints  # the last round from which each site's update was used
    run: int = 0
    round: int = 0  # counts every exchange, also one that missed its quorum
    trained: int = 0
    trust: float = 1.0
    adopted: bool = True
    redraw: bool = True  # the pilot asks every site, and draws the clusters afresh
    velocity: Vector | None = None
    centres: Floats | None = None
    anchor: Vector | None = None
    previous: Vector | None = None  # the `changes` that an update must beat
    ledger: tuple[Record, ...] = field(default=(), repr=False)


def begin(method: Method, sites: tuple[str, ...], period: timedelta) -> State:
    """The state before a first training."""
    settings = method.settings
    rounds = settings.rounds
    if not method.aggregator and not method.pooled:
        # Alone, every site trains as often as it would be drawn on average.
        rounds = -(-rounds * min(settings.participants, len(sites)) // len(sites))
    if method.most_rounds is not None:
        rounds = min(rounds, method.most_rounds)
    stage = Stage.DONE if not rounds else Stage.PILOT if method.clusterer else Stage.TRAIN
    changes = np.zeros((1, method.layout.size), np.float32)
    nothing = np.full(len(sites), -1)
    return State(tuple(sorted(sites)), period, stage, rounds, changes, nothing, nothing)


def go_on(method: Method, ended: State, sites: tuple[str, ...], rounds: int) -> State:
    """The state before an update. Sites that have gone leave, and new ones have no cluster yet."""
    known = dict(zip(ended.sites, ended.clusters.tolist(), strict=True))
    sites = tuple(sorted(sites))
    return State(
        sites,
        ended.period,
        Stage.PILOT if method.clusterer else Stage.TRAIN,
        rounds,
        ended.changes,
        np.array([known.get(site, -1) for site in sites]),
        np.full(len(sites), -1),
        run=ended.run + 1,
        trust=ended.trust,
        redraw=ended.centres is None,
        centres=ended.centres,
        anchor=ended.anchor,
        previous=ended.changes,
    )
