"""The parts that make up each method, any of which a user can replace."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from celltide.codecs import Codec, make_codec
from celltide.core.arrays import Floats
from celltide.federation import fedda
from celltide.federation.aggregation import Aggregator, fedatt, fedavg, hierarchical
from celltide.federation.clustering import Clusterer, cluster
from celltide.models.architecture import Architecture, Layout, Params, Vector
from celltide.models.baselines import SVR, SVR_EXAMPLES, Repeat
from celltide.models.history import History
from celltide.models.lags import Window
from celltide.models.lstm.network import DualLSTM
from celltide.models.probe import probe
from celltide.models.tide.model import Tide, prior
from celltide.models.windowed import Windowed
from celltide.settings import Settings


@dataclass(frozen=True)
class Site:
    """One member of the federation. `location` is (longitude, latitude), where known."""

    name: str
    history: History
    location: tuple[float, float] | None = None


@dataclass(frozen=True, eq=False)
class Method:
    """Without an `aggregator` each site keeps its own weights and uploads none.

    With a `clusterer`, a pilot round comes first. In it a site uploads `pilot(site)`, or, without
    a `pilot`, the weights after one local training. `warm_up` turns the pilot vectors into the
    weights that training starts from and that the aggregator is anchored to.
    """

    settings: Settings
    architecture: Architecture
    aggregator: Aggregator | None = None
    clusterer: Clusterer | None = None
    pilot: Callable[[Site], Vector] | None = None
    warm_up: Callable[["Method", Floats], Params] | None = None
    shares_data: bool = False  # the pilot reveals traffic, so a real site must agree to it
    by_cluster: bool = False  # each cluster keeps weights of its own
    pooled: bool = False  # all cells form one site
    most_rounds: int | None = None

    @property
    def model_name(self) -> str:
        """Some methods bring a model of their own, whatever `--architecture` says."""
        settings = self.settings
        own = settings.method in ("svr", "last-value", "seasonal-naive")
        return settings.method if own else settings.architecture

    @property
    def base(self) -> Params:
        """Weights that the architecture holds fixed, beside those that it trains."""
        return self.architecture.base if isinstance(self.architecture, Tide) else {}

    def on(self, base: Params) -> "Method":
        """The method on a saved model's or run's `base`, since the shipped prior may change."""
        if not (base and isinstance(self.architecture, Tide)):
            return self
        return replace(self, architecture=replace(self.architecture, base=base))

    @cached_property
    def initial(self) -> Params:
        return self.architecture.initial(self.settings.seed)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.initial)

    @cached_property
    def start(self) -> Vector:
        return self.layout.flatten(self.initial)

    @cached_property
    def codec(self) -> Codec:
        return make_codec(self.settings.codec, self.settings.rate, self.layout.shapes.values())


def _architecture(settings: Settings) -> Architecture:
    proximal = settings.proximal if settings.method == "fedprox" else 0.0
    window = Window(settings.adjacent, settings.periodic, settings.cycle)
    if settings.method == "last-value":
        return Windowed(Repeat(), Window(1, 0, settings.cycle))
    if settings.method == "seasonal-naive":
        return Windowed(Repeat(), Window(0, 1, settings.cycle))
    if settings.method == "svr":
        return Windowed(SVR(), window, SVR_EXAMPLES, hold_out=False)
    if settings.architecture == "dual-lstm":
        lstm = DualLSTM(settings.adjacent, settings.passes, settings.dropout, proximal)
        return Windowed(lstm, window, hold_out=settings.hold_out)
    return Tide(prior() if settings.prior else {}, settings.passes, proximal)


def method_of(settings: Settings, **parts: Any) -> Method:
    """The method that `settings` name, with any of its fields replaced by `parts`."""
    fedmic = {
        "aggregator": hierarchical,
        "clusterer": cluster,
        "pilot": (lambda site: probe(site.history)) if settings.pilot == "probe" else None,
    }
    methods: dict[str, dict[str, Any]] = {
        "fedmic": fedmic,
        "fedmic-clusters": fedmic | {"by_cluster": True},
        "fedavg": {"aggregator": fedavg},
        "fedprox": {"aggregator": fedavg},
        "fedatt": {"aggregator": fedatt},
        "fedda": {
            "aggregator": fedda.dual_attention,
            "clusterer": fedda.cluster_profiles,
            "pilot": lambda site: fedda.shared_profile(site.history, site.location),
            "warm_up": lambda method, profiles: fedda.warm_up(
                method.architecture, method.initial, profiles, settings.seed
            ),
            "shares_data": True,
        },
        "local": {},
        "svr": {"most_rounds": 1},
        "pooled": {"pooled": True},
        "last-value": {"most_rounds": 0},
        "seasonal-naive": {"most_rounds": 0},
    }
    return replace(Method(settings, _architecture(settings), **methods[settings.method]), **parts)
