"""The radio that carries the uploads. Imports nothing heavy, since `--help` loads it."""

import dataclasses
import json
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from celltide.core.errors import CelltideError

OBJECTIVES = ("sum", "makespan")
ALLOCATORS = ("fast", "fair", "coalition", "exhaustive", "exact")
MAX_SUBCHANNELS = 1000
MAX_FILE_BYTES = 64 * 2**20
VERSION = 1


def check_choice(what: str, name: str, names: Collection[str]) -> None:
    if name not in names:
        raise CelltideError(f"There is no {what} {name!r}. Choose from {', '.join(names)}.")


@dataclasses.dataclass(frozen=True)
class Scenario:
    """One cell and its scheduler. The first four defaults are the paper's Table I.

    Args:
        radius_m: Radius of the cell, over which devices lie uniformly.
        power_dbm: Transmit power of a device.
        bandwidth_hz: Bandwidth of one sub-channel.
        noise_dbm_hz: Power spectral density of the noise.
        subchannels: Sub-channels of the uplink.
        extra_loss_db: Loss on top of path loss: walls, interference, the receiver.
        shadowing_db: Standard deviation of each device's log-normal shadowing.
        fading: Rayleigh fading, fresh for each round and sub-channel.
        split_power: Divide a device's power equally among its sub-channels.
        objective: Minimise the slowest upload ("makespan") or the "sum" of all.
        allocator: Who assigns the sub-channels: one of `ALLOCATORS`.
        rates_bps: Rates measured at full power, with a row for each device and a column for each
            sub-channel. They take the place of the channel model, and set `subchannels`.

    Example:
        >>> indoors = Scenario(subchannels=12, extra_loss_db=20)
    """

    radius_m: Annotated[float, Meta(ge=10, le=1e5)] = 200.0
    power_dbm: Annotated[float, Meta(ge=-50, le=70)] = 23.0
    bandwidth_hz: Annotated[float, Meta(ge=1, le=1e10)] = 180e3
    noise_dbm_hz: Annotated[float, Meta(ge=-220, le=-100)] = -174.0
    subchannels: Annotated[int, Meta(ge=1, le=MAX_SUBCHANNELS)] = 30
    extra_loss_db: Annotated[float, Meta(ge=-50, le=150)] = 0.0
    shadowing_db: Annotated[float, Meta(ge=0, le=20)] = 0.0
    fading: bool = True
    split_power: bool = False
    objective: str = "makespan"
    allocator: str = "fast"
    rates_bps: tuple[tuple[float, ...], ...] | None = dataclasses.field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.rates_bps is not None:
            from celltide.radio.problem import checked_rates

            rates = checked_rates(self.rates_bps)
            object.__setattr__(self, "rates_bps", tuple(map(tuple, rates.tolist())))
            object.__setattr__(self, "subchannels", rates.shape[1])
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            try:
                # NumPy's float64 is a float, but not one that msgspec takes.
                msgspec.convert(float(value) if isinstance(value, float) else value, field.type)
            except msgspec.ValidationError as error:
                raise CelltideError(f"{field.name} cannot be {value!r}. {error}.") from None
        check_choice("objective", self.objective, OBJECTIVES)
        check_choice("allocator", self.allocator, ALLOCATORS)


def read_json_object(path: Path) -> dict[str, Any]:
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
    """Read a scenario from a file.

    Args:
        path: A JSON object with any of `Scenario`'s fields, and optionally `"version": 1`.
        base: Gives the fields that the file lacks. By default the paper's Table I.

    Example:
        With `{"subchannels": 4}` in narrow.json, `load_scenario("narrow.json")` is
        `Scenario(subchannels=4)`.
    """
    given = read_json_object(Path(path))
    if given.pop("version", VERSION) != VERSION:
        raise CelltideError(f"{path} is not a scenario of version {VERSION}.")
    known = [field.name for field in dataclasses.fields(Scenario)]
    for key in given:
        check_choice("scenario setting", key, known)
    return dataclasses.replace(base or Scenario(), **given)
