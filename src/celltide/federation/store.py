"""States as JSON and safetensors, and the checkpoint file that holds them during training."""

import hashlib
import json
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from celltide.core.errors import CelltideError
from celltide.core.files import replacing
from celltide.federation.messages import Stage
from celltide.federation.site import SiteState
from celltide.federation.state import State

FORMAT = 1
Arrays = dict[str, np.ndarray]


def check_format(found: Any, path: Path) -> None:
    if found != FORMAT:
        newer = isinstance(found, int) and found > FORMAT
        raise CelltideError(
            f"{path} has format {found!r} and this celltide reads format {FORMAT}"
            + ("; upgrade celltide" if newer else "")
        )


def digest(facts: Any, arrays: Mapping[str, np.ndarray]) -> str:
    total = hashlib.sha256(json.dumps(facts, sort_keys=True).encode())
    for name in sorted(arrays):
        total.update(f"{name}{arrays[name].dtype}{arrays[name].shape}".encode())
        total.update(np.ascontiguousarray(arrays[name]).reshape(-1).view(np.uint8).data)
    return total.hexdigest()


def to_bytes(arrays: Arrays) -> bytes:
    return save({name: np.require(array, requirements="C") for name, array in arrays.items()})


def prefixed(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def grouped(arrays: Arrays) -> dict[str, Arrays]:
    """The inverse of `prefixed`, for all prefixes at once."""
    groups: dict[str, Arrays] = {}
    for path, array in arrays.items():
        prefix, _, name = path.partition("/")
        groups.setdefault(prefix, {})[name] = array
    return groups


def split_state(state: State) -> tuple[dict[str, Any], Arrays]:
    arrays = {name: v for name, v in vars(state).items() if isinstance(v, np.ndarray)}
    facts = {name: v for name, v in vars(state).items() if name not in arrays}
    return facts | {"period": state.period.total_seconds()}, arrays


def join_state(facts: dict[str, Any], arrays: Arrays) -> State:
    typed: dict[str, Any] = {
        "period": timedelta(seconds=facts["period"]),
        "stage": Stage(facts["stage"]),
        "sites": tuple(facts["sites"]),
        "ledger": tuple(facts["ledger"]),
    }
    return State(**{**facts, **typed, **arrays})


class Checkpoint(NamedTuple):
    """`about` says which run this is, and `base` holds the fixed weights that it adapts.

    A coordinator has no `sites`, a real site no `state`, and the local runner both.
    """

    about: dict[str, Any]
    state: State | None
    sites: dict[str, SiteState]
    base: Arrays


def save_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    """Write one file, or leave the old one."""
    about, state, sites, base = checkpoint
    facts, arrays = split_state(state) if state else (None, {})
    arrays = prefixed("state", arrays) | prefixed("base", base)
    for i, site in enumerate(sites.values()):
        vectors = {"error": site.error, "carried": site.carried}
        arrays |= prefixed(f"site{i}", {k: v for k, v in vectors.items() if v is not None})
        arrays |= prefixed(f"own{i}", site.own or {})
    body = {"about": about, "state": facts, "sites": [[n, s.round] for n, s in sites.items()]}
    text = json.dumps({"format": FORMAT, "sha256": digest(body, arrays), "body": body})
    with replacing(path) as scratch:
        scratch.write_bytes(to_bytes(arrays | {"json": np.frombuffer(text.encode(), np.uint8)}))


def load_checkpoint(path: Path) -> Checkpoint:
    damaged = CelltideError(f"the checkpoint {path} is damaged; delete it and train again")
    try:
        arrays = load(path.read_bytes())
        stored = json.loads(arrays.pop("json").tobytes())
        found, body, expected = stored["format"], stored.get("body"), stored.get("sha256")
    except (SafetensorError, KeyError, TypeError, ValueError):
        raise damaged from None
    check_format(found, path)
    if digest(body, arrays) != expected:
        raise damaged
    groups: dict[str, Any] = grouped(arrays)
    sites = {
        name: SiteState(round, **groups.get(f"site{i}", {}), own=groups.get(f"own{i}"))
        for i, (name, round) in enumerate(body["sites"])
    }
    state = join_state(body["state"], groups["state"]) if body["state"] else None
    return Checkpoint(body["about"], state, sites, groups.get("base", {}))
