"""What the coordinator knows between rounds, and how a run begins."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from math import ceil
from typing import Literal

import msgspec
import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.core.calendar import Calendar
from celltide.core.errors import CelltideError
from celltide.federation.ledger import Entry
from celltide.federation.messages import Stage
from celltide.federation.methods import Method, Topology
from celltide.federation.site import Coverage
from celltide.models.architecture import Vector
from celltide.models.catalog import calendar_of

NO_CLUSTER = -1
UPDATE_SHARE = 6  # an update has a sixth of the first training's rounds
_MOST_ROUNDS = {"svr": 1, "last-value": 0, "seasonal-naive": 0}


@dataclass(frozen=True)
class State:
    """Sites are known by their place in `sites`, which is sorted.

    `changes` are the weights less the initial ones: the shared model in row 0 and, if clusters
    have models of their own, that of cluster c in row c + 1.
    """

    sites: tuple[str, ...]
    period: timedelta
    stage: Stage
    rounds: int  # training rounds to do in this run
    changes: Vector
    clusters: Ints  # each site's, or `NO_CLUSTER`
    accepted: Ints  # the last round from which each site's update was used
    calendar: Calendar = field(default_factory=Calendar)
    coverage: Coverage | None = None  # of all sites' data. Format 1 did not record it
    seen_until: datetime | None = None  # in an update: where the earlier training's data ended
    run: int = 0  # counts updates since the first training
    round: int = 0  # counts every round, also one that missed its quorum
    trained: int = 0  # training rounds that are done
    trust: float = 1.0  # how far validation favours the trained weights over the initial ones
    adopted: bool = True  # false once an update has validated worse than `previous`
    redraw: bool = True  # the pilot asks every site, and draws the clusters afresh
    velocity: Vector | None = None  # the last move of `changes`, for momentum
    centres: Floats | None = None  # each cluster's mean pilot vector
    anchor: Vector | None = None  # FedDA's warm-up model, as a change
    previous: Vector | None = None  # the `changes` that an update must beat
    ledger: tuple[Entry, ...] = field(default=(), repr=False)

    @property
    def finished(self) -> bool:
        """Whether the final model has gone out."""
        return bool(self.ledger) and self.ledger[-1].stage is Stage.DONE

    @property
    def model_rows(self) -> Ints:
        """The row of `changes` that each site uses."""
        return np.where(self.clusters + 1 < len(self.changes), self.clusters + 1, 0)


class UpdateOutcome(msgspec.Struct, frozen=True):
    outcome: Literal["adopted", "rejected"]
    joined: list[str]
    left: list[str]
    clusters_redrawn: bool


def _first_stage(method: Method) -> Stage:
    return Stage.PILOT if method.aggregation.clusterer else Stage.TRAIN


def _rounds(method: Method, sites: int) -> int:
    settings = method.settings
    rounds = settings.rounds
    if method.topology is Topology.ALONE:
        # Every site trains as often as a federation would draw it on average.
        rounds = ceil(rounds * min(settings.participants, sites) / sites)
    return min(rounds, _MOST_ROUNDS.get(settings.method, rounds))


def begin(method: Method, sites: Iterable[str], coverage: Coverage) -> State:
    """The state before a first training of `sites`, whose data together has this `coverage`."""
    names = tuple(sorted(sites))
    rounds = _rounds(method, len(names))
    return State(
        sites=names,
        period=coverage.period,
        stage=_first_stage(method) if rounds else Stage.DONE,
        rounds=rounds,
        changes=np.zeros((1, method.layout.size), np.float32),
        clusters=np.full(len(names), NO_CLUSTER),
        accepted=np.full(len(names), -1),
        calendar=calendar_of(method.settings, coverage.start.year, coverage.end.year),
        coverage=coverage,
    )


def go_on(
    method: Method,
    ended: State,
    sites: Iterable[str],
    coverage: Coverage,
    rounds: int | None = None,
) -> State:
    """The state before an update of the run that `ended`.

    Sites that have gone leave, and new ones have no cluster yet. `rounds` are by default a sixth
    of the first training's, and at least two.
    """
    settings = method.settings
    if not method.topology.federated:
        raise CelltideError(f"`method={settings.method}` is not federated; train it again")
    if rounds is None:
        rounds = max(settings.rounds // UPDATE_SHARE, 2)
    else:
        rounds = max(settings.changed(rounds=rounds).rounds, 1)
    names = tuple(sorted(sites))
    known = dict(zip(ended.sites, ended.clusters.tolist(), strict=True))
    return State(
        sites=names,
        period=ended.period,
        stage=_first_stage(method),
        rounds=rounds,
        changes=ended.changes,
        clusters=np.array([known.get(name, NO_CLUSTER) for name in names]),
        accepted=np.full(len(names), -1),
        calendar=calendar_of(settings, coverage.start.year, coverage.end.year),
        coverage=coverage,
        seen_until=ended.coverage.end if ended.coverage else None,
        run=ended.run + 1,
        trust=ended.trust,
        redraw=ended.centres is None,
        centres=ended.centres,
        anchor=ended.anchor,
        previous=ended.changes,
    )


def update_outcome(before: State, after: State) -> UpdateOutcome:
    """What an update changed, from the states in which the two runs ended."""
    return UpdateOutcome(
        outcome="adopted" if after.adopted else "rejected",
        joined=sorted(set(after.sites) - set(before.sites)),
        left=sorted(set(before.sites) - set(after.sites)),
        clusters_redrawn=after.redraw and after.centres is not None,
    )
