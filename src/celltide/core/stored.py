"""Stored facts and arrays: JSON and safetensors, under a format number and a checksum."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from celltide.core.errors import CelltideError
from celltide.core.files import replacing

Arrays = dict[str, np.ndarray]


class DamagedFileError(CelltideError):
    """A stored file that is cut short or altered."""


class Stored(NamedTuple):
    format: int
    facts: Any
    arrays: Arrays


def check_format(found: Any, path: Path, newest: int) -> None:
    """Refuse a file unless its format is from 1 to `newest`."""
    if isinstance(found, int) and 1 <= found <= newest:
        return
    advice = "; upgrade celltide" if isinstance(found, int) and found > newest else ""
    raise CelltideError(
        f"{path} has format {found!r} and this celltide reads up to format {newest}{advice}"
    )


def digest(facts: Any, arrays: Mapping[str, np.ndarray]) -> str:
    """The SHA-256 of `facts` as JSON and of `arrays`. Stored files depend on how it is made."""
    total = hashlib.sha256(json.dumps(facts, sort_keys=True).encode())
    for name in sorted(arrays):
        array = arrays[name]
        total.update(f"{name}{array.dtype}{array.shape}".encode())
        total.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return total.hexdigest()


def to_bytes(arrays: Mapping[str, np.ndarray]) -> bytes:
    """The content of a safetensors file."""
    return save({name: np.require(array, requirements="C") for name, array in arrays.items()})


def prefixed(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def grouped(arrays: Mapping[str, np.ndarray]) -> dict[str, Arrays]:
    """The inverse of `prefixed`, for all prefixes at once."""
    groups: dict[str, Arrays] = {}
    for path, array in arrays.items():
        prefix, _, name = path.partition("/")
        groups.setdefault(prefix, {})[name] = array
    return groups


def write_stored(
    path: Path, format: int, facts: Any, arrays: Arrays, private: bool = False
) -> None:
    """Write one file, or leave the old one. Only its owner can read a `private` one."""
    text = json.dumps({"format": format, "sha256": digest(facts, arrays), "body": facts})
    content = to_bytes(arrays | {"json": np.frombuffer(text.encode(), np.uint8)})
    with replacing(path) as scratch:
        if private:
            scratch.touch(0o600)
            scratch.chmod(0o600)
        scratch.write_bytes(content)


def read_stored(path: Path, newest: int) -> Stored:
    """What `write_stored` wrote, in a format up to `newest`, or `DamagedFileError`."""
    try:
        arrays = load(path.read_bytes())
        head = json.loads(arrays.pop("json").tobytes())
        found, facts, checksum = head["format"], head.get("body"), head.get("sha256")
    except (SafetensorError, KeyError, TypeError, ValueError):
        raise DamagedFileError(f"{path} is damaged") from None
    check_format(found, path, newest)
    if digest(facts, arrays) != checksum:
        raise DamagedFileError(f"{path} is damaged")
    return Stored(found, facts, arrays)
