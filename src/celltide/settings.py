"""How to train. Imports nothing heavy, since `--help` loads it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from datetime import date
from typing import Any

from celltide.core.errors import CelltideError
from celltide.core.options import checked, option

FEDERATED_METHODS = ("fedmic", "fedmic-clusters", "fedavg", "fedatt", "fedprox", "fedda")
METHODS = (*FEDERATED_METHODS, "local", "svr", "pooled", "last-value", "seasonal-naive")
MAX_CLUSTERS = 64
SKETCH = "sketch"  # the one codec whose uploads can be added up without being read
SMALLEST_GROUP, LARGEST_GROUP = 3, 1024
LARGEST_EPSILON = 1000


@dataclass(frozen=True)
class RunSettings:
    """Who trains, and for how long."""

    method: str = option("fedmic", f"One of {', '.join(METHODS)}.", choices=METHODS)
    preset: str | None = option(
        None, "'paper' is FedMIC as printed. Other options override it.", choices=(None, "paper")
    )
    rounds: int = option(
        12, "Federated rounds. 0 forecasts from the shipped prior alone.", within=(0, 10_000)
    )
    participants: float = option(
        32, "Sites that train in each round. Below 1, their share of all.", within=(1e-4, 10_000)
    )
    quorum: float = option(
        0.3, "The share of asked sites that must answer for a round to count.", within=(0, 1)
    )
    seed: int = option(0, "Seed of all randomness.", within=(0, 2**32 - 1))
    curves: bool = option(True, "tide: sum the network's curves, which every cell then reads.")

    def participants_among(self, sites: int) -> int:
        """How many of so many `sites` train in a round (FedMIC's Algorithm 1, line 6)."""
        if self.participants < 1:
            return max(int(self.participants * sites + 1e-9), 1)
        return min(int(self.participants), sites)


@dataclass(frozen=True)
class ModelSettings:
    """What is trained, and what a site does with it in one round."""

    architecture: str = option(
        "tide", "The model: tide, or the paper's dual-lstm.", choices=("tide", "dual-lstm")
    )
    passes: int = option(1, "Local passes in each round.", within=(1, 100))
    proximal: float = option(
        0.01, "fedprox: the pull towards the global model, mu.", within=(0, 10)
    )
    prior: bool = option(True, "tide: start from the shipped prior, and lean back on it.")
    judged_days: int = option(
        2, "tide: the held-out days on which a cell judges how far to lean back.", within=(1, 4)
    )
    adjacent: int = option(3, "dual-lstm: adjacent lags, m.", within=(1, 1000))
    periodic: int = option(3, "dual-lstm: periodic lags, p.", within=(1, 100))
    cycle: int = option(
        0, "dual-lstm: periods between periodic lags, q. 0 is one day.", within=(0, 100_000)
    )
    dropout: float = option(0.2, "dual-lstm: dropout between layers.", within=(0, 0.9))
    hold_out: bool = option(True, "dual-lstm: do not train on the values that validate.")
    quick_bands: bool = option(
        False, "dual-lstm: size a new cell's bands with a straight line in the model's place."
    )


@dataclass(frozen=True)
class CompressionSettings:
    """How weights become bytes."""

    codec: str = option(
        SKETCH,
        "sketch, which can be hidden in sums; or deadzone, lowrank, rounding, qsgd, topk, "
        "autoencoder or none.",
    )
    rate: float = option(0.5, "An upload's budget, in bits for each parameter.", within=(0.001, 16))
    broadcast_rate: float = option(
        3.0, "The broadcast's budget, in bits for each parameter.", within=(0.001, 16)
    )
    feedback: bool = option(True, "Add what a codec but sketch left out to a site's next upload.")


@dataclass(frozen=True)
class ClusterSettings:
    """How sites are grouped before training."""

    clusters: str | int = option("auto", "How many clusters of sites, or auto.")
    clustering: str = option(
        "mi",
        "mi (spectral, on mutual information), spectral, kmeans or gmm.",
        choices=("mi", "spectral", "kmeans", "gmm"),
    )
    laplacian: str = option(
        "normalised", "normalised, or the paper's plain D - W.", choices=("normalised", "plain")
    )
    pilot: str = option(
        "probe",
        "What is clustered: a small probe model, or the whole model.",
        choices=("probe", "model"),
    )


@dataclass(frozen=True)
class AggregationSettings:
    """How a round's updates move the model."""

    bounded: bool = option(True, "Bound each site's influence on a round.")
    longest_update: float = option(
        1.0, "The bound on an update, in medians of its round.", within=(1, 100)
    )
    weighted: bool = option(False, "Weight each update by the size of its site's data.")
    beta: float = option(1.0, "The coordinator's step size.", within=(1e-6, 100))
    momentum: float = option(0.7, "The coordinator's momentum.", within=(0, 0.99))


@dataclass(frozen=True)
class PrivacySettings:
    """What the coordinator may learn."""

    secure: bool | None = option(
        None,
        "Hide single uploads under masks. A real federation does by default. One process gets the "
        "same sums without masks, and uses them only if asked.",
    )
    smallest_group: int = option(
        SMALLEST_GROUP, "The fewest sites in a sum.", within=(2, LARGEST_GROUP)
    )
    epsilon: float | None = option(
        None, "Differential privacy: this run's budget.", within=(0.01, LARGEST_EPSILON)
    )
    clip: float = option(1.0, "With epsilon: the longest update.", within=(1e-6, 1000))


@dataclass(frozen=True)
class CalendarSettings:
    """Which days are days of rest. `holidays` are further ones, as ISO dates."""

    country: str | None = option(None, "Public holidays of a country or region: IT, DE-BY.")
    weekend: str | None = option(None, "The weekend's days: Fri,Sat. By default the country's.")
    holidays: tuple[str, ...] = ()


# What an architecture or a preset changes in the defaults above.
_LSTM: dict[str, Any] = {
    "rounds": 100,
    "participants": 10,
    "passes": 2,
    "codec": "rounding",
    "rate": 0.14,
    "longest_update": 2.0,  # at 1 it learns too little from the few sites that saw a surge
    "beta": 1.0,
    "momentum": 0.0,
    "feedback": True,
    "broadcast_rate": 3.5,
    "curves": False,
    "quick_bands": True,
}
_PAPER: dict[str, Any] = {
    "architecture": "dual-lstm",
    **_LSTM,
    "participants": 0.1,
    "clusters": 4,
    "laplacian": "plain",
    "pilot": "model",
    "bounded": False,
    "hold_out": False,
    "codec": "none",
}
_SINGLE_UPLOADS: dict[str, Any] = {"rounds": 20, "rate": 0.25}  # of tide, with any other codec
_LSTM_BY_CODEC: dict[str, Any] = {SKETCH: {"rate": 1.0}, "rounding": {"rate": 0.05}}

# The settings that need the coordinator to read each site's upload.
_NEED_SINGLE_UPLOADS = {
    "secure": False,
    "method": "fedda",
    "pilot": "model",
    "bounded": False,
    "weighted": True,
}
# Those on which the defaults of others depend, each before those that it decides.
_DECISIVE = ("preset", "architecture", "prior", "epsilon", *_NEED_SINGLE_UPLOADS, "codec")


@dataclass(frozen=True, init=False)
class Settings(
    CalendarSettings,
    PrivacySettings,
    AggregationSettings,
    ClusterSettings,
    CompressionSettings,
    ModelSettings,
    RunSettings,
):
    """Each field is a keyword of `celltide.Forecaster` and an option of every command that trains.

    What is not given comes from the preset, else from the architecture, else from the field.

    >>> Settings(preset="paper", rounds=5).architecture
    'dual-lstm'
    """

    def __init__(self, **given: Any) -> None:
        if unknown := given.keys() - _FIELDS.keys():
            raise CelltideError(f"there is no setting {min(unknown)!r}")
        for name, value in (_defaults_for(given) | given).items():
            object.__setattr__(self, name, _checked(name, value))
        self._check_privacy()

    def _check_privacy(self) -> None:
        """Refuse settings that contradict each other, so that none is ignored."""
        if (self.secure or self.epsilon) and not self.summed:
            asked = "`epsilon`" if self.epsilon else "`secure`"
            obstacle = f"codec={self.codec}" if self.federated else f"method={self.method}"
            raise CelltideError(f"{asked} needs sums of updates, which `{obstacle}` does not make")
        for name, value in _NEED_SINGLE_UPLOADS.items():
            if self.summed and getattr(self, name) == value:
                setting = f"no_{name}" if value is False else f"{name}={value}"
                raise CelltideError(f"`{setting}` needs single updates, which sums hide")
        if self.epsilon and self.curves:
            raise CelltideError("`epsilon` sends no `curves`, since its noise would drown them")

    @classmethod
    def of(cls, **given: Any) -> "Settings":
        """The same as `Settings(**given)`."""
        return cls(**given)

    @classmethod
    def stored(cls, values: Mapping[str, Any]) -> "Settings":
        """From a file. A setting that is newer than the file gets the value that it had then."""
        return cls(**_as_in_format_1(values) | dict(values))

    @property
    def federated(self) -> bool:
        """Whether sites train one model together."""
        return self.method in FEDERATED_METHODS

    @property
    def summed(self) -> bool:
        """Whether the coordinator uses only sums of updates and of scores."""
        return self.federated and self.codec == SKETCH

    def as_dict(self) -> dict[str, Any]:
        """Every setting, ready for JSON."""
        return {name: getattr(self, name) for name in _FIELDS} | {"holidays": list(self.holidays)}

    def keywords(self) -> dict[str, Any]:
        """The few keywords that give these settings: those that differ from their defaults."""
        values = self.as_dict() | {"holidays": self.holidays}
        chosen: dict[str, Any] = {}
        for name in (*_DECISIVE, *values):
            if values[name] != _defaults_for(chosen)[name]:
                chosen[name] = values[name]
        return chosen

    def changed(self, **given: Any) -> "Settings":
        """With other values. A new preset or architecture brings its defaults along."""
        return Settings(**self.keywords() | given) if given else self

    def in_format_1(self) -> "Settings":
        """What the same keywords meant when format 1 was written."""
        keywords = self.keywords()
        if self.secure or self.epsilon:  # it had neither
            return self
        return Settings(**_as_in_format_1(keywords) | keywords)


_FIELDS = {field.name: field for field in fields(Settings)}
_DEFAULTS = {name: field.default for name, field in _FIELDS.items()}
CHOICES = {n: f.metadata["choices"] for n, f in _FIELDS.items() if f.metadata.get("choices")}
RANGES = {n: f.metadata["within"] for n, f in _FIELDS.items() if f.metadata.get("within")}


def _defaults_for(given: Mapping[str, Any]) -> dict[str, Any]:
    preset = _PAPER if given.get("preset") == "paper" else {}
    architecture = given.get("architecture", preset.get("architecture"))
    lstm = architecture == "dual-lstm"
    defaults = _DEFAULTS | (_LSTM if lstm else {}) | preset
    values = defaults | dict(given)

    single = any(values[name] == value for name, value in _NEED_SINGLE_UPLOADS.items())
    if values["secure"] or values["epsilon"]:
        defaults["codec"] = SKETCH
    elif not lstm and not preset and (single or values["method"] not in FEDERATED_METHODS):
        defaults["codec"] = "deadzone"
    codec = str(given.get("codec", defaults["codec"]))
    if lstm:
        defaults |= _LSTM_BY_CODEC.get(codec, {})
    elif codec != SKETCH and not preset:
        defaults |= _SINGLE_UPLOADS
    if values["epsilon"] or not values["prior"]:
        defaults["curves"] = False
    return defaults


def _as_in_format_1(values: Mapping[str, Any]) -> dict[str, Any]:
    """What the settings that format 1 lacks amounted to."""
    weekend = "Sat,Sun" if values.get("country") else None
    then = {"weekend": weekend, "curves": False, "quick_bands": False, "judged_days": 4}
    if values.get("preset") == "paper":
        return then | {"participants": 10}
    if values.get("architecture") == "dual-lstm":
        return then | {"codec": "lowrank", "rate": 0.14}
    return then | {"codec": "deadzone"}


def _checked(name: str, value: Any) -> Any:
    if name == "clusters":
        return _cluster_count(value)
    if name == "holidays":
        return _iso_dates(value)
    if value is _DEFAULTS[name]:
        return value
    value = checked(_FIELDS[name], value)
    if name == "participants" and value >= 1:
        if value % 1:
            raise CelltideError(f"`participants` must be a whole number or below 1, not {value!r}")
        return int(value)
    return value


def _cluster_count(value: Any) -> str | int:
    if value == "auto":
        return "auto"
    text = str(value)
    if not (text.isdecimal() and len(text) < 9 and 1 <= int(text) <= MAX_CLUSTERS):
        raise CelltideError(f"`clusters` must be auto or from 1 to {MAX_CLUSTERS}, not {value!r}")
    return int(text)


def _iso_dates(value: Any) -> tuple[str, ...]:
    days = [value] if isinstance(value, str | date) else value
    try:
        return tuple(sorted({date.fromisoformat(str(day)[:10]).isoformat() for day in days}))
    except (TypeError, ValueError) as error:
        raise CelltideError(f"`holidays` must be dates such as 2026-12-25: {error}") from None


@dataclass(frozen=True)
class Faults:
    """What the local runner does to uploads, to show how a federation copes."""

    drop: float = option(0.0, "Simulate: the share of uploads that are lost.", within=(0, 1))
    delay: float = option(
        0.0, "Simulate: the mean of each upload's random delay, in seconds.", within=(0, 10**9)
    )
    deadline: float = option(
        60.0, "Seconds after which a round goes on without an upload.", within=(1e-9, 10**9)
    )

    def __post_init__(self) -> None:
        for field in fields(self):
            checked(field, getattr(self, field.name))
