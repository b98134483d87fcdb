"""A method has three parts, each of which can be replaced: a model, a topology, an aggregation."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import timedelta
from enum import Enum, auto
from functools import cached_property

from celltide.codecs import Codec, make_codec
from celltide.core.arrays import Floats
from celltide.core.errors import CelltideError
from celltide.federation import fedda
from celltide.federation.aggregation import Aggregator, fedatt, fedavg, hierarchical
from celltide.federation.clustering import Clusterer, cluster
from celltide.federation.site import Site
from celltide.models.architecture import Architecture, Layout, Params, Vector
from celltide.models.catalog import architecture_of, base_of, draws_of, for_period, with_base
from celltide.models.probe import probe
from celltide.settings import SKETCH, Settings


class Topology(Enum):
    """Who holds weights."""

    SHARED = auto()  # all sites train one model
    BY_CLUSTER = auto()  # beside the shared model, each cluster has one
    ALONE = auto()  # each site trains its own, and uploads nothing
    POOLED = auto()  # all cells form one site, which trains alone

    @property
    def federated(self) -> bool:
        return self in (Topology.SHARED, Topology.BY_CLUSTER)


@dataclass(frozen=True)
class Aggregation:
    """How the updates of a federation combine.

    With a `clusterer`, a pilot round comes first. In it a site uploads `describe(site)` or,
    without that function, its weights after one local training. `warm_up` turns the pilot vectors
    into the weights that training starts from and that the aggregator is anchored to.
    """

    aggregator: Aggregator = fedavg
    clusterer: Clusterer | None = None
    describe: Callable[[Site], Vector] | None = None
    warm_up: Callable[[Architecture, Params, Floats, int], Params] | None = None
    shares_data: bool = False  # the pilot reveals traffic, so a real site must agree to it


@dataclass(frozen=True, eq=False)
class Method:
    """Build it with `method_of`. Only a federated `topology` uses the `aggregation`."""

    settings: Settings
    architecture: Architecture
    topology: Topology
    aggregation: Aggregation
    _by_period: dict[timedelta, "Method"] = field(default_factory=dict, init=False, repr=False)

    @property
    def base(self) -> Params:
        """Weights that the architecture holds fixed, beside those that it trains."""
        return base_of(self.architecture)

    def on(self, base: Params) -> "Method":
        """The method on a saved model's or run's `base`, since the shipped prior may change."""
        return replace(self, architecture=with_base(self.architecture, base))

    def at(self, period: timedelta) -> "Method":
        """The method for data of `period`, since daily data has an architecture of its own."""
        if period not in self._by_period:
            architecture = for_period(self.architecture, self.settings, period)
            if architecture is self.architecture:
                return self
            self._by_period[period] = replace(self, architecture=architecture)
        return self._by_period[period]

    @cached_property
    def initial(self) -> Params:
        """The weights that every party starts from."""
        return self.architecture.initial(self.settings.seed)

    @cached_property
    def draws(self) -> int | None:
        return draws_of(self.architecture)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.initial)

    @cached_property
    def start(self) -> Vector:
        """`initial` as a flat vector."""
        return self.layout.flatten(self.initial)

    @cached_property
    def codec(self) -> Codec:
        """For single uploads. Under sums there are none, and a sketch takes the codec's place."""
        name = "deadzone" if self.settings.codec == SKETCH else self.settings.codec
        return make_codec(name, self.settings.rate, self.layout.shapes.values())


def _probe(site: Site) -> Vector:
    return probe(site.history)


def _profile(site: Site) -> Vector:
    return fedda.shared_profile(site.history, site.location)


def _topology(settings: Settings) -> Topology:
    if settings.method == "fedmic-clusters":
        return Topology.BY_CLUSTER
    if settings.method == "pooled":
        return Topology.POOLED
    return Topology.SHARED if settings.federated else Topology.ALONE


def _aggregation(settings: Settings) -> Aggregation:
    if settings.method in ("fedmic", "fedmic-clusters"):
        return Aggregation(hierarchical, cluster, _probe if settings.pilot == "probe" else None)
    if settings.method == "fedda":
        return Aggregation(
            fedda.dual_attention, fedda.cluster_profiles, _profile, fedda.warm_up, shares_data=True
        )
    return Aggregation(fedatt if settings.method == "fedatt" else fedavg)


def method_of(
    settings: Settings,
    architecture: Architecture | None = None,
    aggregator: Aggregator | None = None,
    clusterer: Clusterer | None = None,
) -> Method:
    """The method that `settings` name, with any part that is given in place of its own.

    An `aggregator` makes a federation of any method.
    """
    if aggregator is not None and settings.summed:
        if settings.secure or settings.epsilon:
            raise CelltideError("an aggregator of your own reads single updates, which sums hide")
        settings = settings.changed(codec="deadzone")
    topology = _topology(settings)
    aggregation = _aggregation(settings)
    if aggregator is not None:
        aggregation = replace(aggregation, aggregator=aggregator)
        topology = topology if topology.federated else Topology.SHARED
    if clusterer is not None:
        aggregation = replace(aggregation, clusterer=clusterer)
    if architecture is None:
        architecture = architecture_of(settings)
    return Method(settings, architecture, topology, aggregation)
