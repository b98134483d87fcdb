"""Writes that either finish or leave what was there: one file, or several files of a folder."""

import ctypes
import os
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from celltide.core.errors import CelltideError

LOCK = ".celltide.lock"
SCRATCH_FILES = ".????????.partial*"  # the pattern of what a killed `replacing` leaves
_STAGED = ".celltide.staged"


class WriteError(CelltideError, OSError):
    """A write failed, for instance on a full disk. The message names the path."""


@contextmanager
def naming_failures(path: Path | str) -> Iterator[None]:
    """Turn an error of the operating system into one that says what could not be written."""
    try:
        yield
    except WriteError:
        raise
    except OSError as error:
        raise WriteError(f"cannot write {path}: {error.strerror or error}") from error


def check_writable(path: Path) -> None:
    """Refuse a file that `replacing` could not write. Nothing is left behind."""
    with naming_failures(path):
        target = _followed(path)
        if target.is_dir():
            raise CelltideError(f"cannot write {path}: it is a folder")
        if target.exists() and not os.access(target, os.W_OK):
            raise CelltideError(f"cannot write {path}: it is read-only")
        if _is_device(path):
            return
        nearest = next(parent for parent in target.parents if parent.exists())
        if not nearest.is_dir():
            raise CelltideError(f"cannot write {path}: {nearest} is a file, not a folder")
        tempfile.TemporaryFile(dir=nearest).close()


@contextmanager
def replacing(path: Path, like: Path | None = None) -> Iterator[Path]:
    """Yield a scratch file, which takes the place of `path` once the block has succeeded.

    A symbolic link is followed, and the file keeps its permissions, or gets those of the file
    `like`. A device or a pipe cannot be replaced, so it is yielded itself.
    """
    with naming_failures(path):
        if _is_device(path):
            yield path
            return
        target = _followed(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch = target.with_name(f".{secrets.token_hex(4)}.partial{path.suffix}")
        old = like or target
        try:
            if old.exists():
                scratch.touch(0o600)  # private until it has the permissions of the old file
            yield scratch
            _finish(scratch, old)
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes, like: Path | None = None) -> None:
    """Write all of `content`, or nothing."""
    with replacing(path, like) as scratch:
        scratch.write_bytes(content)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait until no other process changes `folder`, which is made if need be.

    The operating system frees the lock of a process that is killed.
    """
    from filelock import FileLock

    lock = FileLock(folder.absolute() / LOCK)
    with naming_failures(folder):
        _followed(folder).mkdir(parents=True, exist_ok=True)
        lock.acquire()
    try:
        yield
    finally:
        with suppress(OSError):  # whoever waits on the removed file notices, and makes a new one
            Path(lock.lock_file).unlink()
        lock.release()


@contextmanager
def replacing_files(folder: Path) -> Iterator[Path]:
    """Yield an empty scratch folder, whose files replace their namesakes in `folder` together.

    Other files in `folder` stay. If the block fails, nothing changes. On Linux the change is one
    step, even for a process that is killed. Where a folder cannot be swapped (a mount point, or
    one that holds other folders), the finished files are renamed one after another.
    """
    real = _followed(folder)
    staged = real / _STAGED
    with locked(real), naming_failures(folder):
        shutil.rmtree(staged, ignore_errors=True)
        staged.mkdir()
        try:
            yield staged
            names = sorted(file.name for file in staged.iterdir())
            for name in names:
                check_writable(folder / name)
                _finish(staged / name, real / name)
            with _behind_a_stand_in(real, names) as hidden:
                for name in names:
                    _move(hidden / _STAGED / name, hidden / name)
        except WriteError as error:  # name the file that was meant, and not its scratch copy
            raise WriteError(str(error).replace(str(staged), str(folder))) from error
        finally:
            shutil.rmtree(staged, ignore_errors=True)


@contextmanager
def _behind_a_stand_in(folder: Path, staged_names: list[str]) -> Iterator[Path]:
    """Show a finished copy at the folder's path while the folder itself is changed, elsewhere.

    The folder comes back afterwards, since a shell or a container may have it open.
    """
    aside = folder.parent / f".{folder.name}{_STAGED}"
    shutil.rmtree(aside, ignore_errors=True)
    swapped = _link_finished_copy(folder, staged_names, aside) and _swap(folder, aside)
    try:
        yield aside if swapped else folder
    finally:
        if swapped:
            _swap(folder, aside)
        shutil.rmtree(aside, ignore_errors=True)


def _link_finished_copy(folder: Path, staged_names: list[str], copy: Path) -> bool:
    """Make `copy` look as `folder` is going to. False if hard links cannot do that."""
    sources = {entry.name: entry for entry in folder.iterdir() if entry.name != _STAGED}
    for name in staged_names:
        if not (folder / name).is_symlink():
            sources[name] = folder / _STAGED / name
    try:
        copy.mkdir()
        shutil.copystat(folder, copy)
        for name, source in sources.items():
            os.link(source, copy / name, follow_symlinks=False)
    except OSError:
        return False
    return True


def _swap(one: Path, other: Path) -> bool:
    """Exchange two paths in one step. False where the system cannot."""
    here, exchange = -100, 2  # Linux's AT_FDCWD and RENAME_EXCHANGE
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if os.name == "posix" else None
    if rename is None:
        return False
    return bool(rename(here, bytes(one), here, bytes(other), exchange) == 0)


def _move(finished: Path, path: Path) -> None:
    if path.is_symlink():  # what it points to may be on another disk
        with replacing(path) as scratch:
            shutil.copyfile(finished, scratch)
    else:
        finished.replace(path)


def _finish(scratch: Path, old: Path) -> None:
    """Put `scratch` on the disk, with the owner and permissions of the file that it replaces."""
    with scratch.open("rb+") as written:
        os.fsync(written.fileno())
    if old.is_file():
        before = old.stat()
        with suppress(OSError, AttributeError):  # not everyone may give a file away
            os.chown(scratch, -1, before.st_gid)
            os.chown(scratch, before.st_uid, -1)
        scratch.chmod(stat.S_IMODE(before.st_mode))


def _followed(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _is_device(path: Path) -> bool:
    return path.is_char_device() or path.is_fifo()
