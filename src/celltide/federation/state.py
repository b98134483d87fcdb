"""What the coordinator knows between rounds, and how a run begins."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from math import ceil
from typing import Literal

import msgspec
import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.core.calendar import Calendar
from celltide.core.errors import CelltideError
from celltide.federation.clustering import SMALLEST_CLUSTER
from celltide.federation.ledger import Entry
from celltide.federation.messages import PackedCurves, Phase, Request, Stage
from celltide.federation.methods import Method, Topology
from celltide.federation.privacy import budget
from celltide.federation.site import Coverage
from celltide.federation.sums import Form, Residues
from celltide.models.architecture import Vector
from celltide.models.catalog import calendar_of
from celltide.models.curves import Curves

NO_CLUSTER = -1
FEWEST_TO_CLUSTER = 2 * SMALLEST_CLUSTER  # sites. Fewer send no probe, if they hide in sums
UPDATE_SHARE = 6  # an update has a sixth of the first training's rounds
_MOST_ROUNDS = {"svr": 1, "last-value": 0, "seasonal-naive": 0}


@dataclass(frozen=True, eq=False)
class OpenSum:
    """The `total` of the `members` of a group at these `places`, whose numbers arrived."""

    request: Request
    form: Form
    members: list[int]
    places: tuple[int, ...]
    total: Residues
    signatures: tuple[bytes, ...] = ()

    @property
    def sites(self) -> list[int]:
        return [self.members[place] for place in self.places]


@dataclass(frozen=True)
class Pending:
    """A round between two of its exchanges. It is never stored: a restart repeats the round."""

    phase: Phase  # of the next exchange
    entry: Entry
    sums: tuple[OpenSum, ...] = ()
    idle: int = 0  # sites that had nothing to add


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
    typical: tuple[float, ...] = ()  # by tensor, the usual distance of a site's trained weights
    packed_curves: tuple[PackedCurves, ...] = ()
    counters_done: int = 0  # by the stage `CURVES`
    masked: bool = False  # whether sites hide their parts of a sum
    secure: bool = False  # whether they did in every run so far
    rho: float | None = None  # the privacy budget of all runs so far, if each of them had one
    adverts: dict[int, bytes] = field(default_factory=dict, repr=False)  # sites' public keys
    pending: Pending | None = None
    ledger: tuple[Entry, ...] = field(default=(), repr=False)

    @property
    def curves(self) -> dict[str, Curves]:
        """The network's curves, by counter."""
        return {each.counter: each.unpacked(self.period) for each in self.packed_curves}

    @property
    def epsilon(self) -> float | None:
        """Of the first training and its updates together. None without differential privacy."""
        return None if self.rho is None else round(budget.epsilon_of(self.rho), 3)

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


def stages_of(method: Method) -> list[Stage]:
    """The stages that a run of `method` can have, in their order."""
    settings = method.settings
    if not method.topology.federated:
        return [Stage.TRAIN, Stage.DONE]
    has = {
        Stage.PILOT: method.aggregation.clusterer and method.layout.size and not settings.epsilon,
        Stage.TRAIN: method.layout.size,
        Stage.VALIDATE: method.layout.size,
        Stage.CURVES: settings.curves,
        Stage.DONE: True,
    }
    return [stage for stage in Stage if has[stage]]


def _stages(method: Method, state: State) -> list[Stage]:
    """Without those for which this federation is too small."""
    skipped = set()
    if method.settings.summed and len(state.sites) < FEWEST_TO_CLUSTER:
        skipped.add(Stage.PILOT)
    if len(state.sites) < 2 or not (state.coverage and state.coverage.counters):
        skipped.add(Stage.CURVES)
    return [stage for stage in stages_of(method) if stage not in skipped]


def next_stage(method: Method, state: State) -> State:
    order = list(Stage)
    later = (s for s in _stages(method, state) if order.index(s) > order.index(state.stage))
    return replace(state, stage=next(later))


def one_round_on(method: Method, state: State) -> State:
    """Count one more training round, and after the last go to the next stage."""
    state = replace(state, trained=state.trained + 1)
    return next_stage(method, state) if state.trained >= state.rounds else state


def _started(method: Method, state: State, masked: bool) -> State:
    """`state` at the first stage of its run."""
    settings, stages = method.settings, _stages(method, state)
    masked = masked and settings.summed
    if masked and settings.participants_among(len(state.sites)) < 2:
        raise CelltideError("a sum hides nothing unless it is over several sites")
    if masked and settings.participants_among(len(state.sites)) < min(
        settings.smallest_group, len(state.sites)
    ):
        raise CelltideError(
            f"`participants` must be at least {settings.smallest_group} for sums to hide them"
        )
    if method.aggregation.clusterer and Stage.PILOT not in stages:  # all sites form one cluster
        previous = None if state.previous is None else state.previous[:1]
        state = replace(state, changes=state.changes[:1], previous=previous, centres=None)
        state = replace(state, clusters=np.zeros_like(state.clusters))
    private = settings.epsilon and state.rho is not None
    return replace(
        state,
        stage=stages[0],
        rounds=state.rounds if Stage.TRAIN in stages else 0,
        masked=masked,
        secure=masked and state.secure,
        rho=(state.rho or 0) + budget.rho_of(settings.epsilon) if private else None,
    )


def _rounds(method: Method, sites: int) -> int:
    settings = method.settings
    rounds = settings.rounds
    if method.topology is Topology.ALONE:
        # Every site trains as often as a federation would draw it on average.
        rounds = ceil(rounds * settings.participants_among(sites) / sites)
    return min(rounds, _MOST_ROUNDS.get(settings.method, rounds))


def begin(method: Method, sites: Iterable[str], coverage: Coverage, masked: bool = True) -> State:
    """The state before a first training of `sites`, whose data together has this `coverage`.

    Sums are the same whether they are `masked` or not, so one process may do without.
    """
    method = method.at(coverage.period)
    names = tuple(sorted(sites))
    rounds = _rounds(method, len(names))
    state = State(
        sites=names,
        period=coverage.period,
        stage=Stage.DONE,
        rounds=rounds,
        changes=np.zeros((1, method.layout.size), np.float32),
        clusters=np.full(len(names), NO_CLUSTER),
        accepted=np.full(len(names), -1),
        calendar=calendar_of(method.settings, coverage.start.year, coverage.end.year),
        coverage=coverage,
    )
    return _started(method, replace(state, secure=True, rho=0.0), masked) if rounds else state


def go_on(
    method: Method,
    ended: State,
    sites: Iterable[str],
    coverage: Coverage,
    rounds: int | None = None,
    masked: bool = True,
) -> State:
    """The state before an update of the run that `ended`.

    Sites that have gone leave, and new ones have no cluster yet. `rounds` are by default a sixth
    of the first training's, and at least two.
    """
    method = method.at(ended.period)
    settings = method.settings
    if not method.topology.federated:
        raise CelltideError(f"`method={settings.method}` is not federated; train it again")
    if rounds is None:
        rounds = max(settings.rounds // UPDATE_SHARE, 2)
    else:
        rounds = max(settings.changed(rounds=rounds).rounds, 1)
    names = tuple(sorted(sites))
    known = dict(zip(ended.sites, ended.clusters.tolist(), strict=True))
    untrained = ended.run == 0 and settings.rounds == 0
    state = State(
        sites=names,
        period=ended.period,
        stage=Stage.DONE,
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
        typical=ended.typical,
        packed_curves=ended.packed_curves if settings.curves else (),
        secure=ended.secure or untrained,
        rho=0.0 if untrained else ended.rho,
    )
    return _started(method, state, masked)


def update_outcome(before: State, after: State) -> UpdateOutcome:
    """What an update changed, from the states in which the two runs ended."""
    return UpdateOutcome(
        outcome="adopted" if after.adopted else "rejected",
        joined=sorted(set(after.sites) - set(before.sites)),
        left=sorted(set(before.sites) - set(after.sites)),
        clusters_redrawn=after.redraw and after.centres is not None,
    )
