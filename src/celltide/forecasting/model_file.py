"""One version of a saved model: JSON facts, which name a safetensors file of arrays."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import polars as pl
from safetensors import SafetensorError
from safetensors.numpy import load

from celltide.core.calendar import Calendar
from celltide.core.errors import CelltideError
from celltide.core.stored import (
    Arrays,
    DamagedFileError,
    check_format,
    digest,
    grouped,
    prefixed,
    to_bytes,
)
from celltide.forecasting.matching import KnownCounter
from celltide.forecasting.model import Model
from celltide.models.architecture import Architecture
from celltide.models.catalog import architecture_of, base_of, calendar_of, with_base
from celltide.models.curves import Curves
from celltide.settings import Settings

FORMAT = 2
TENSOR_FILES = "weights-????????????????.safetensors"
CALENDAR_YEARS = (2000, 2030)  # for a model that does not say when its data began


@dataclass(frozen=True, eq=False)
class StoredState:
    """The coordinator's state, which lies beside a model. Only an update looks inside."""

    facts: dict[str, Any] = field(default_factory=dict)
    arrays: Arrays = field(default_factory=dict)


class Version(NamedTuple):
    """The content of one version's files, whose `checksum` has been checked."""

    checksum: str
    format: int
    facts: dict[str, Any]
    arrays: Arrays


class _Facts(msgspec.Struct):
    """Format 2. The fields are those of `Model`, but for the ones with a comment."""

    settings: dict[str, Any]
    custom: tuple[str, ...]
    period: timedelta
    calendar: Calendar
    trust: float
    counters: tuple[KnownCounter, ...]
    reading: dict[str, Any]
    until: str
    fingerprint: str
    rounds: int
    members: int  # how many sets of weights
    curves: list[tuple[str, datetime]]  # the counter and the start of each
    cells: list[str]
    clusters: dict[str, int]
    state: dict[str, Any]  # the coordinator's, with the `ledger`
    sites: list[str] = []  # of the cells; format 1 did not keep them
    secure: bool = False
    epsilon: float | None = None


def tensor_file(checksum: str) -> str:
    return f"weights-{checksum[:16]}.safetensors"


def encode(model: Model, state: StoredState) -> tuple[str, bytes, bytes]:
    """The checksum, and the contents of the JSON file and of its `tensor_file`."""
    arrays = {"cells/member": model.member}
    arrays |= prefixed("base", base_of(model.architecture))
    arrays |= prefixed("kept", model.kept)
    arrays |= prefixed("state", state.arrays)
    for number, weights in enumerate(model.members):
        arrays |= prefixed(f"member{number}", weights)
    for number, curves in enumerate(model.curves.values()):
        arrays |= prefixed(f"curves{number}", {"shares": curves.shares, "sites": curves.sites})
    facts = _Facts(
        settings=model.settings.as_dict(),
        custom=model.custom,
        period=model.period,
        calendar=model.calendar,
        trust=float(model.trust),
        counters=model.counters,
        reading=model.reading,
        until=model.until,
        fingerprint=model.fingerprint,
        rounds=model.rounds,
        secure=model.secure,
        epsilon=model.epsilon,
        members=len(model.members),
        curves=[(counter, curves.start) for counter, curves in model.curves.items()],
        cells=model.cells.to_list(),
        sites=model.sites.to_list(),
        clusters=model.clusters,
        state=state.facts | {"ledger": model.ledger},
    )
    body = msgspec.to_builtins(facts)
    checksum = digest(body, arrays)
    head = {"format": FORMAT, "sha256": checksum, "tensors": tensor_file(checksum)}
    return checksum, json.dumps(head | body).encode(), to_bytes(arrays)


def read_version(text: bytes, path: Path) -> Version:
    """The version whose JSON file `path` held `text`, or `DamagedFileError`."""
    try:
        facts = json.loads(text)
        format, checksum = int(facts.pop("format")), facts.pop("sha256", "")
        check_format(format, path, FORMAT)
        del facts["tensors"]
        arrays = load(path.with_name(tensor_file(checksum)).read_bytes())
        if digest(facts, arrays) != checksum:
            raise ValueError("its checksum does not match")
    except CelltideError:
        raise
    except (
        AttributeError,
        FileNotFoundError,
        KeyError,
        SafetensorError,
        TypeError,
        ValueError,
    ) as error:
        raise DamagedFileError(f"the model in {path} is damaged: {error}") from None
    return Version(checksum, format, facts, arrays)


def decode(version: Version, architecture: Architecture | None = None) -> tuple[Model, StoredState]:
    """The model and what lies beside it. `architecture` is the user's own, if it has one."""
    arrays = grouped(version.arrays)
    plain = _from_format_1(version.facts, arrays) if version.format == 1 else version.facts
    facts = msgspec.convert(plain, _Facts)
    settings = Settings.stored(facts.settings)
    if architecture is None and "architecture" in facts.custom:
        raise CelltideError(
            "the model has an architecture of your own; pass it to Forecaster.load as architecture="
        )
    if architecture is None:
        architecture = architecture_of(settings)
    elif "architecture" not in facts.custom:
        raise CelltideError("the model was not trained with an architecture of your own")
    model = Model(
        settings=settings,
        architecture=with_base(architecture, arrays.get("base", {})),
        members=[arrays.get(f"member{number}", {}) for number in range(facts.members)],
        period=facts.period,
        calendar=facts.calendar,
        trust=facts.trust,
        curves={
            counter: Curves(start, facts.period, **arrays[f"curves{number}"])
            for number, (counter, start) in enumerate(facts.curves)
        },
        clusters=facts.clusters,
        counters=facts.counters,
        cells=pl.Series(facts.cells, dtype=pl.String),
        sites=pl.Series(facts.sites, dtype=pl.String),
        member=arrays["cells"]["member"],
        kept=arrays.get("kept", {}),
        reading=facts.reading,
        until=facts.until,
        fingerprint=facts.fingerprint,
        rounds=facts.rounds,
        secure=facts.secure,
        epsilon=facts.epsilon,
        ledger=facts.state["ledger"],
        custom=facts.custom,
    )
    return model, StoredState(facts.state, arrays.get("state", {}))


def _from_format_1(facts: dict[str, Any], arrays: Mapping[str, Arrays]) -> dict[str, Any]:
    """It had one unnamed counter and no curves, and kept some facts only in the state."""
    state = facts["state"]
    return facts | {
        "period": timedelta(seconds=state["period"]),
        "calendar": calendar_of(Settings.stored(facts["settings"]), *CALENDAR_YEARS),
        "trust": state["trust"],
        "counters": [],
        "fingerprint": facts["data"],
        "rounds": state["trained"],
        "curves": [],
        "clusters": dict(zip(state["sites"], arrays["state"]["clusters"].tolist(), strict=True)),
    }
