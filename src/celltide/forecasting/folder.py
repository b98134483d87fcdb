"""A model's folder, which holds the current version and the previous one.

Every change is made under a lock, and happens in one step: when `model.json` is replaced. The
version that it displaces is first copied to a file that says "previous, once model.json is
another". Whoever next takes the lock finishes a change that was killed, so no version is lost.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from celltide.core.errors import CelltideError
from celltide.core.files import SCRATCH_FILES, locked, write_bytes
from celltide.core.stored import DamagedFileError
from celltide.forecasting.model import Model
from celltide.forecasting.model_file import (
    TENSOR_FILES,
    StoredState,
    Version,
    decode,
    encode,
    read_version,
    tensor_file,
)
from celltide.io.writing import Place, check_folder
from celltide.models.architecture import Architecture

CURRENT = "model.json"
PREVIOUS = "previous.json"
DISPLACED = ".displaced.json"
CHECKPOINT = "checkpoint.safetensors"
ABANDONED_AFTER_S = 600  # a younger scratch file may be a running training's checkpoint


class ChangedMeanwhileError(CelltideError):
    """An update began from a version that is no longer the folder's current one."""


@dataclass(frozen=True)
class Origin:
    """The saved version that a model comes from, and what has happened to it since."""

    folder: Path  # resolved
    checksum: str
    updated: bool = False
    same_weights: bool = True  # true also after updates that were rejected


def check_free(folder: Path, overwrite: bool, inputs: Iterable[Place] = ()) -> None:
    """Refuse, before any work, a place where saving would fail or replace a model unasked."""
    check_folder(folder, [CURRENT], inputs)
    if (folder / CURRENT).exists() and not overwrite:
        raise CelltideError(f"{folder} already holds a model; use `overwrite=True` to replace it")


def save_model(
    model: Model,
    folder: Path,
    state: StoredState | None = None,
    *,
    overwrite: bool = True,
    origin: Origin | None = None,
) -> Origin:
    """Make `model` the current version. The one that it displaces can be restored.

    Without the coordinator's `state` the model forecasts, but cannot be updated.
    """
    checksum, text, tensors = encode(model, state or StoredState())
    check_free(folder, overwrite)
    with _changing(folder):
        check_free(folder, overwrite)
        current = _sound_checksum(folder / CURRENT)
        keep_current = current is not None
        if origin and origin.updated and origin.folder == folder.resolve():
            if current not in (None, origin.checksum, checksum):
                raise ChangedMeanwhileError(
                    f"the model in {folder} changed during the update; load it and update again"
                )
            # A rejected update is not worth the only place for an earlier version.
            keep_current = keep_current and not origin.same_weights
        write_bytes(folder / tensor_file(checksum), tensors, like=folder / CURRENT)
        _make_current(folder, text, keep_current)
    return Origin(folder.resolve(), checksum)


def load_model(
    folder: Path, architecture: Architecture | None = None
) -> tuple[Model, StoredState, Origin]:
    """The current version. It takes no lock, so the folder may be read-only."""
    path = folder / CURRENT
    if not path.is_file():
        unfinished = (folder / CHECKPOINT).exists()
        hint = "; training there is unfinished: train with `resume=True`" if unfinished else ""
        raise CelltideError(f"{folder} holds no model ({CURRENT} is missing){hint}")
    while True:
        text = path.read_bytes()
        try:
            version = read_version(text, path)
        except DamagedFileError:
            if path.read_bytes() == text:  # or else it was replaced while being read
                raise
        else:
            return *decode(version, architecture), Origin(folder.resolve(), version.checksum)


def restore_previous(folder: Path) -> Version:
    """Swap the current version and the previous one, which is returned."""
    nothing = CelltideError(f"{folder} holds no previous model to restore")
    if not folder.is_dir():
        raise nothing
    with _changing(folder):
        if not (folder / PREVIOUS).is_file():
            raise nothing
        text = (folder / PREVIOUS).read_bytes()
        version = read_version(text, folder / PREVIOUS)
        _make_current(folder, text, keep_current=_sound_checksum(folder / CURRENT) is not None)
    return version


@contextmanager
def _changing(folder: Path) -> Iterator[None]:
    with locked(folder):
        _settle(folder)
        try:
            yield
        finally:
            _settle(folder)
            _delete_leftovers(folder)


def _make_current(folder: Path, text: bytes, keep_current: bool) -> None:
    current = folder / CURRENT
    if keep_current:
        write_bytes(folder / DISPLACED, current.read_bytes(), like=current)
    write_bytes(current, text)


def _settle(folder: Path) -> None:
    """A displaced version becomes the previous one, unless it is still the current one."""
    displaced, current = folder / DISPLACED, folder / CURRENT
    if not displaced.exists():
        return
    if current.exists() and current.read_bytes() == displaced.read_bytes():
        displaced.unlink()
    else:
        displaced.replace(folder / PREVIOUS)


def _sound_checksum(path: Path) -> str | None:
    """None if there is no version worth keeping, and "" for one of a newer celltide."""
    try:
        return read_version(path.read_bytes(), path).checksum
    except (FileNotFoundError, DamagedFileError):
        return None
    except CelltideError:
        return ""


def _delete_leftovers(folder: Path) -> None:
    """Tensor files that neither version names, and what killed writes left."""
    versions = [folder / CURRENT, folder / PREVIOUS]
    named = b"".join(path.read_bytes() for path in versions if path.exists())
    for path in folder.glob(TENSOR_FILES):
        if path.name.encode() not in named:
            path.unlink()
    for path in folder.glob(SCRATCH_FILES):
        with suppress(FileNotFoundError):
            if path.stat().st_mtime < time.time() - ABANDONED_AFTER_S:
                path.unlink()
