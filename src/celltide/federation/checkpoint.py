"""States as facts and arrays, and the checkpoint file that holds them during training."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, get_type_hints

import msgspec
import numpy as np

from celltide.core.errors import CelltideError
from celltide.core.stored import (
    Arrays,
    DamagedFileError,
    grouped,
    prefixed,
    read_stored,
    write_stored,
)
from celltide.federation.site import Coverage, SiteState
from celltide.federation.state import State
from celltide.models.catalog import calendar_of
from celltide.settings import Settings

FORMAT = 2
_FORMAT_1_YEARS = (2000, 2030)  # it kept no calendar, and did not say when its data began

Record = TypeVar("Record", State, SiteState)
_TYPES = {kind: get_type_hints(kind) for kind in (State, SiteState)}


class Checkpoint(NamedTuple):
    """`about` says which run this is, and `base` holds the fixed weights that it adapts.

    A coordinator has no `sites`, a real site no `state`, and the local runner both.
    """

    about: dict[str, Any]
    state: State | None
    sites: dict[str, SiteState]
    base: Arrays
    format: int = FORMAT  # of the file that it was read from


def _split(record: State | SiteState) -> tuple[dict[str, Any], Arrays]:
    """The fields that are not None: arrays apart, and the others ready for JSON."""
    given = {name: value for name, value in vars(record).items() if value is not None}
    arrays = {name: value for name, value in given.items() if isinstance(value, np.ndarray)}
    facts = {name: value for name, value in given.items() if name not in arrays}
    return msgspec.to_builtins(facts), arrays


def _join(kind: type[Record], facts: Mapping[str, Any], arrays: Mapping[str, Any]) -> Record:
    types = _TYPES[kind]
    given = {name: value for name, value in facts.items() if value is not None}
    typed = {name: msgspec.convert(value, types[name]) for name, value in given.items()}
    return kind(**typed, **arrays)


def split_state(state: State) -> tuple[dict[str, Any], Arrays]:
    """Facts that are ready for JSON, with the ledger under `ledger`, and arrays."""
    facts, arrays = _split(replace(state, ledger=(), adverts={}, pending=None))
    return facts | {"ledger": [entry.as_dict() for entry in state.ledger]}, arrays


def join_state(facts: dict[str, Any], arrays: Arrays, settings: Settings, until: str = "") -> State:
    """The inverse of `split_state`, also for format 1.

    That format needs the run's `settings` and, of a model, the time of its last period `until`.
    """
    if "calendar" in facts:
        return _join(State, facts, arrays)
    period = timedelta(seconds=facts["period"])
    state = _join(State, facts | {"period": period}, arrays)
    state = replace(state, calendar=calendar_of(settings, *_FORMAT_1_YEARS))
    if until:
        last = datetime.fromisoformat(until).replace(tzinfo=None)
        state = replace(state, coverage=Coverage(period, last, last + period))
    return state


def save_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    """Write one file, or leave the old one."""
    state_facts, state_arrays = split_state(checkpoint.state) if checkpoint.state else (None, {})
    arrays = prefixed("state", state_arrays) | prefixed("base", checkpoint.base)
    sites = []
    for i, (name, site) in enumerate(checkpoint.sites.items()):
        facts, vectors = _split(replace(site, own=None))
        sites.append([name, facts])
        arrays |= prefixed(f"site{i}", vectors) | prefixed(f"own{i}", site.own or {})
    body = {"about": checkpoint.about, "state": state_facts, "sites": sites}
    write_stored(path, FORMAT, body, arrays, private=True)


def load_checkpoint(path: Path) -> Checkpoint:
    """The checkpoint in `path`, of any format so far."""
    try:
        format, body, arrays = read_stored(path, FORMAT)
    except DamagedFileError:
        raise CelltideError(
            f"the checkpoint {path} is damaged; delete it and train again"
        ) from None
    if format == 1:
        body = _from_format_1(body)
    about, groups = body["about"], grouped(arrays)
    sites = {}
    for i, (name, facts) in enumerate(body["sites"]):
        site = _join(SiteState, facts, groups.get(f"site{i}", {}))
        sites[name] = replace(site, own=groups.get(f"own{i}"))
    state = None
    if body["state"]:
        settings = Settings.stored(about.get("settings", {}))
        state = join_state(body["state"], groups["state"], settings)
    return Checkpoint(about, state, sites, groups.get("base", {}), format)


def _from_format_1(body: dict[str, Any]) -> dict[str, Any]:
    """A site was only its round, and the local runner kept its settings flat beside `data`."""
    about = dict(body["about"])
    if "method" in about:
        about = {"data": about.pop("data"), "settings": about}
    if "settings" in about:
        about["settings"] = Settings.stored(about["settings"]).as_dict()
    sites = [[name, {"round": round}] for name, round in body["sites"]]
    return {"about": about, "state": body["state"], "sites": sites}


def settings_that_differ(checkpoint: Checkpoint, wanted: Settings) -> list[str]:
    """What keeps a run with the `wanted` settings from resuming from `checkpoint`.

    The command that began a run resumes it, although defaults may have changed since format 1,
    and settings may have been added.
    """
    recorded = checkpoint.about["settings"]
    stored = Settings.stored(recorded).as_dict()
    meanings = [wanted, wanted.in_format_1()] if checkpoint.format == 1 else [wanted]
    return [
        name
        for name, value in stored.items()
        if name in recorded and all(each.as_dict()[name] != value for each in meanings)
    ]
