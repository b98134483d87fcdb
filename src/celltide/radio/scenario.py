"""The radio that carries the uploads. Imports nothing heavy, since `--help` loads it."""

import dataclasses
import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from celltide.core.errors import CelltideError
from celltide.core.options import option

OBJECTIVES = ("sum", "makespan")
ALLOCATORS = ("fast", "fair", "coalition", "exhaustive", "exact")
MAX_SUBCHANNELS = 1000
MAX_FILE_BYTES = 64 * 2**20
VERSION = 1

_RANGES = {
    "subchannels": (1, MAX_SUBCHANNELS),
    "bandwidth_hz": (1, 1e10),
    "radius_m": (10, 1e5),
    "power_dbm": (-50, 70),
    "noise_dbm_hz": (-220, -100),
    "extra_loss_db": (-50, 150),
    "shadowing_db": (0, 20),
}


def check_choice(what: str, name: str, names: Collection[str]) -> None:
    if name not in names:
        raise CelltideError(f"There is no {what} {name!r}. Choose from {', '.join(names)}.")


@dataclasses.dataclass(frozen=True)
class Scenario:
    """One cell and its scheduler. The first four defaults are the paper's Table I.

    `rates_bps`, measured at full power with a row for each device and a column for each
    sub-channel, takes the place of the channel model and sets `subchannels`.
    """

    radius_m: float = option(200.0, "Radius of the cell, over which devices lie uniformly.")
    power_dbm: float = option(23.0, "Transmit power of a device.")
    bandwidth_hz: float = option(180e3, "Bandwidth of one sub-channel.")
    noise_dbm_hz: float = option(-174.0, "Power spectral density of the noise.")
    subchannels: int = option(30, "Sub-channels of the uplink.")
    extra_loss_db: float = option(0.0, "Loss on top of path loss: walls, interference, receiver.")
    shadowing_db: float = option(0.0, "Standard deviation of each device's log-normal shadowing.")
    fading: bool = option(True, "Rayleigh fading, fresh for each round and sub-channel.")
    split_power: bool = option(False, "Divide a device's power equally among its sub-channels.")
    objective: str = option("makespan", "Minimise the slowest upload (makespan) or their sum.")
    allocator: str = option("fast", f"Who assigns sub-channels: {', '.join(ALLOCATORS)}.")
    rates_bps: tuple[tuple[float, ...], ...] | None = dataclasses.field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.rates_bps is not None:
            from celltide.radio.problem import checked_rates

            rates = checked_rates(self.rates_bps)
            object.__setattr__(self, "rates_bps", tuple(map(tuple, rates.tolist())))
            object.__setattr__(self, "subchannels", rates.shape[1])
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            whole = name == "subchannels"
            numeric = isinstance(value, int if whole else (int, float))
            if isinstance(value, bool) or not numeric or not low <= value <= high:
                kind = "whole number" if whole else "number"
                raise CelltideError(f"{name} is a {kind} from {low:g} to {high:g}, not {value!r}.")
        for name in ("fading", "split_power"):
            if not isinstance(getattr(self, name), bool):
                raise CelltideError(f"{name} is true or false, not {getattr(self, name)!r}.")
        check_choice("objective", self.objective, OBJECTIVES)
        check_choice("allocator", self.allocator, ALLOCATORS)


def read_object(path: Path) -> dict[str, Any]:
    """The JSON object in the file at `path`."""
    with path.open("rb") as file:
        text = file.read(MAX_FILE_BYTES + 1)
    if len(text) > MAX_FILE_BYTES:
        raise CelltideError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MiB.")
    try:
        found = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise CelltideError(f"{path} is not JSON: {error}") from None
    if not isinstance(found, dict):
        raise CelltideError(f"{path} should hold one JSON object, not a {type(found).__name__}.")
    return found


def load_scenario(path: str | Path, base: Scenario | None = None) -> Scenario:
    """The scenario in a JSON object of `Scenario`'s fields. Missing ones come from `base`."""
    given = read_object(Path(path))
    if given.pop("version", VERSION) != VERSION:
        raise CelltideError(f"{path} is not a scenario of version {VERSION}.")
    for key in given:
        check_choice("scenario setting", key, [f.name for f in dataclasses.fields(Scenario)])
    return dataclasses.replace(base or Scenario(), **given)
