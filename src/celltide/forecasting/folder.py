"""A model's folder. `model.json` names the tensor file, so replacing it switches models at once."""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl
from safetensors import SafetensorError
from safetensors.numpy import load

from celltide.core import stored
from celltide.core.errors import CelltideError
from celltide.core.files import replacing
from celltide.federation.checkpoint import join_state, split_state
from celltide.federation.methods import method_of
from celltide.forecasting.model import Model
from celltide.settings import Settings

CURRENT, PREVIOUS, CHECKPOINT = "model.json", "previous.json", "checkpoint.safetensors"
FORMAT = 2
RECENT_S = 600


def check_free(folder: Path, overwrite: bool) -> None:
    """Refuse, before any work, a place where saving would fail or replace a model unasked."""
    if not (
        nearest := next(p for p in (folder, *folder.absolute().parents) if p.exists())
    ).is_dir():
        raise CelltideError(f"cannot save a model in {folder}: {nearest} is a file, not a folder")
    if (folder / CURRENT).exists() and not overwrite:
        raise CelltideError(f"{folder} already holds a model; use --overwrite to replace it")


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def _tensor_file(checksum: str) -> str:
    return f"weights-{checksum[:16]}.safetensors"


def _tidy(folder: Path) -> None:
    """Delete tensor files that neither version names, and what killed writes left.

    Recent files stay, since another process may be in the middle of saving or loading them.
    """
    named = b"".join(p.read_bytes() for p in (folder / CURRENT, folder / PREVIOUS) if p.exists())
    for path in (*folder.glob(_tensor_file("?" * 16)), *folder.glob(".????????.partial.*")):
        with suppress(FileNotFoundError):
            if path.name.encode() not in named and path.stat().st_mtime < time.time() - RECENT_S:
                path.unlink()


def save_model(model: Model, folder: Path, custom: list[str], keep_previous: bool = True) -> None:
    """Write `model`. With `keep_previous`, the one that it replaces can be restored."""
    facts, arrays = split_state(model.state)
    arrays = stored.prefixed("state", arrays) | stored.prefixed("kept", model.kept)
    arrays |= stored.prefixed("base", model.method.base)
    arrays["cells/member"] = model.member
    for i, params in enumerate(model.members):
        arrays |= stored.prefixed(f"member{i}", params)
    body = {
        "settings": model.method.settings.as_dict(),
        "custom": custom,
        "data": model.data,
        "until": model.until,
        "reading": model.reading,
        "members": len(model.members),
        "cells": model.cells.to_list(),
        "state": facts,
    }
    checksum = stored.digest(body, arrays)
    head = {"format": FORMAT, "sha256": checksum, "tensors": _tensor_file(checksum)}
    text, current = json.dumps(head | body).encode(), folder / CURRENT
    _write(folder / _tensor_file(checksum), stored.to_bytes(arrays))
    with replacing(current) as scratch:
        scratch.write_bytes(text)
        if keep_previous and current.exists() and (old := current.read_bytes()) != text:
            _write(folder / PREVIOUS, old)
    _tidy(folder)


def load_model(folder: Path, parts: dict[str, Any], name: str = CURRENT) -> Model:
    path = folder / name
    if not path.is_file():
        unfinished = "; training there is unfinished: use train --resume"
        raise CelltideError(
            f"{folder} holds no model ({name} is missing)"
            + (unfinished if (folder / CHECKPOINT).exists() else "")
        )
    try:
        body = json.loads(path.read_bytes())
        stored.check_format(body.pop("format"), path, FORMAT)
        checksum, _ = body.pop("sha256"), body.pop("tensors")
        arrays = load((folder / _tensor_file(checksum)).read_bytes())
        if stored.digest(body, arrays) != checksum:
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
        raise CelltideError(f"the model in {folder} is damaged: {error}") from None
    if "architecture" in body["custom"] and "architecture" not in parts:
        raise CelltideError(
            f"the model in {folder} has an architecture of your own; "
            "pass it to Forecaster.load as architecture="
        )
    settings = Settings.stored(body["settings"])
    groups = stored.grouped(arrays)
    return Model(
        method_of(settings, **parts).on(groups.get("base", {})),
        join_state(body["state"], groups["state"], settings, body["until"]),
        [groups.get(f"member{i}", {}) for i in range(body["members"])],
        pl.Series(body["cells"], dtype=pl.String),
        groups["cells"]["member"],
        groups.get("kept", {}),
        body["data"],
        body["until"],
        body["reading"],
    )


def restore_previous(folder: Path) -> Model:
    """Swap the current model and the previous one, which is returned."""
    current, previous = folder / CURRENT, folder / PREVIOUS
    if not previous.is_file():
        raise CelltideError(f"{folder} holds no previous model to restore")
    model = load_model(folder, {"architecture": None}, PREVIOUS)
    replaced = current.read_bytes() if current.exists() else None
    _write(current, previous.read_bytes())
    if replaced:
        _write(previous, replaced)
    return model
