"""How to train. Imports nothing heavy, since `--help` loads it."""

from dataclasses import asdict, dataclass, fields
from datetime import date
from typing import Any

from celltide.core.errors import CelltideError
from celltide.core.options import flag, option

CHOICES: dict[str, tuple[Any, ...]] = {
    "method": (
        *("fedmic", "fedmic-clusters", "fedavg", "fedatt", "fedprox", "fedda"),
        *("local", "svr", "pooled", "last-value", "seasonal-naive"),
    ),
    "architecture": ("tide", "dual-lstm"),
    "clustering": ("mi", "spectral", "kmeans", "gmm"),
    "laplacian": ("normalised", "plain"),
    "pilot": ("probe", "model"),
    "preset": (None, "paper"),
}
RANGES = {
    "rounds": (0, 10_000),
    "participants": (1, 10_000),
    "seed": (0, 2**32 - 1),
    "rate": (0.001, 16),
    "broadcast_rate": (0.001, 16),
    "longest_update": (1, 100),
    "beta": (1e-6, 100),
    "momentum": (0, 0.99),
    "proximal": (0, 10),
    "passes": (1, 100),
    "adjacent": (1, 1000),
    "periodic": (1, 100),
    "cycle": (0, 100_000),
    "dropout": (0, 0.9),
    "quorum": (0, 1),
}
MAX_CLUSTERS = 64

# Later layers win: the fields' defaults, then these, then what the user gave.
_LSTM: dict[str, Any] = {
    "rounds": 100,
    "participants": 10,
    "passes": 2,
    "codec": "lowrank",
    "rate": 0.14,
    "longest_update": 2.0,  # at 1 it learns too little from the few sites that saw a surge
    "beta": 1.0,
    "momentum": 0.0,
    "feedback": True,
    "broadcast_rate": 3.5,
}
_PAPER: dict[str, Any] = {
    "architecture": "dual-lstm",
    **_LSTM,
    "clusters": 4,
    "laplacian": "plain",
    "pilot": "model",
    "bounded": False,
    "hold_out": False,
    "codec": "none",
}


@dataclass(frozen=True)
class Settings:
    """Each field is a keyword of `celltide.Forecaster` and an option of every command that trains.

    Build it with `Settings.of`, which applies the preset and the architecture's own defaults.
    """

    method: str = option("fedmic", f"One of {', '.join(CHOICES['method'])}.")
    architecture: str = option("tide", "The model: tide, or the paper's dual-lstm.")
    preset: str | None = option(None, "'paper' is FedMIC as printed. Other options override it.")
    rounds: int = option(20, "Federated rounds. 0 forecasts from the shipped prior alone.")
    participants: int = option(32, "Sites that train in each round.")
    seed: int = option(0, "Seed of all randomness.")
    codec: str = option("deadzone", "deadzone, rounding, qsgd, topk, autoencoder or none.")
    rate: float = option(0.25, "An upload's budget, in bits for each parameter.")
    broadcast_rate: float = option(3.0, "The broadcast's budget, in bits for each parameter.")
    feedback: bool = option(True, "Add what the codec left out to a site's next upload.")
    clusters: str | int = option("auto", "How many clusters of sites, or auto.")
    clustering: str = option("mi", "mi (spectral, on mutual information), spectral, kmeans or gmm.")
    laplacian: str = option("normalised", "normalised, or the paper's plain D - W.")
    pilot: str = option("probe", "What is clustered: a small probe model, or the whole model.")
    bounded: bool = option(True, "Bound each site's influence on a round.")
    longest_update: float = option(1.0, "The bound on an update, in medians of its round.")
    beta: float = option(1.0, "The coordinator's step size.")
    momentum: float = option(0.7, "The coordinator's momentum.")
    proximal: float = option(0.01, "fedprox: the pull towards the global model, mu.")
    passes: int = option(1, "Local passes in each round.")
    prior: bool = option(True, "tide: start from the shipped prior, and lean back on it.")
    adjacent: int = option(3, "dual-lstm: adjacent lags, m.")
    periodic: int = option(3, "dual-lstm: periodic lags, p.")
    cycle: int = option(0, "dual-lstm: periods between periodic lags, q. 0 is one day.")
    dropout: float = option(0.2, "dual-lstm: dropout between layers.")
    hold_out: bool = option(True, "dual-lstm: do not train on the values that validate.")
    quorum: float = option(0.3, "The share of asked sites that must answer for a round to count.")
    country: str | None = option(None, "Public holidays of a country or region: IT, DE-BY.")
    holidays: tuple[str, ...] = ()  # further holidays, as ISO dates

    @classmethod
    def of(cls, **given: Any) -> "Settings":
        if unknown := given.keys() - {f.name for f in fields(cls)}:
            raise CelltideError(f"there is no setting {min(unknown)!r}")
        layers = (_PAPER if given.get("preset") == "paper" else {}) | given
        return cls(**(_LSTM if layers.get("architecture") == "dual-lstm" else {}) | layers)

    def __post_init__(self) -> None:
        for name, allowed in CHOICES.items():
            if (given := getattr(self, name)) not in allowed:
                choices = ", ".join(filter(None, allowed))
                raise CelltideError(f"{flag(name)} must be one of {choices}, not {given!r}")
        for name, (low, high) in RANGES.items():
            given, whole = getattr(self, name), self.__annotations__[name] is int
            if not isinstance(given, int if whole else int | float) or not low <= given <= high:
                kind = "a whole number" if whole else "a number"
                raise CelltideError(
                    f"{flag(name)} must be {kind} from {low} to {high}, not {given!r}"
                )
        if self.clusters != "auto":
            if not str(self.clusters).isdecimal() or not 1 <= int(self.clusters) <= MAX_CLUSTERS:
                raise CelltideError(
                    f"--clusters must be auto or from 1 to {MAX_CLUSTERS}, not {self.clusters!r}"
                )
            object.__setattr__(self, "clusters", int(self.clusters))
        try:
            given = [self.holidays] if isinstance(self.holidays, str | date) else self.holidays
            days = {date.fromisoformat(str(day)[:10]).isoformat() for day in given}
        except ValueError as error:
            raise CelltideError(f"holidays must be dates such as 2026-12-25: {error}") from None
        object.__setattr__(self, "holidays", tuple(sorted(days)))

    def as_dict(self) -> dict[str, Any]:
        return asdict(self) | {"holidays": list(self.holidays)}


@dataclass(frozen=True)
class Faults:
    """What the local runner does to uploads, to show how a federation copes."""

    drop: float = option(0.0, "Simulate: the share of uploads that are lost.")
    delay: float = option(0.0, "Simulate: the mean of each upload's random delay, in seconds.")
    deadline: float = option(60.0, "Seconds after which a round goes on without an upload.")

    def __post_init__(self) -> None:
        if not (0 <= self.drop <= 1 and self.delay >= 0 and self.deadline > 0):
            raise CelltideError("--drop must be from 0 to 1, --delay 0 or more, --deadline above 0")
