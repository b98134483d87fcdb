"""Which files a list of paths stands for."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from celltide.core.errors import CelltideError
from celltide.io.sql.address import is_url, shown

PathLike = str | os.PathLike[str]

# What lies beside exports in a folder or an archive and is never one itself.
_CLUTTER = re.compile(
    r"(^|/)(\.[^./]|~\$|__MACOSX/|_SUCCESS$|(readme|licen[cs]e)(\.\w+)?$|thumbs\.db$)"
    r"|\.(md|pdf|docx?|pptx?|html?|png|jpe?g|svg|(geo)?json|log|ini|md5|sha\d*|crc|xs[ld]|dtd|py)$",
    re.IGNORECASE,
)
_ARRIVING = (".part", ".partial", ".filepart", ".tmp", ".temp", ".crdownload", "._copying_")


def is_clutter(name: str) -> bool:
    """`name` is a path inside a folder or an archive."""
    return bool(_CLUTTER.search(name))


def is_arriving(name: str) -> bool:
    """Whether the name is one that a file has while it is being copied."""
    return name.lower().endswith(_ARRIVING)


def files_in(paths: Iterable[PathLike]) -> list[str]:
    """The files that `paths` name, and the exports inside the folders that they name, in order."""
    files = []
    for given in paths:
        if is_url(given):
            raise CelltideError(f"{shown(given)}: this must be a file or a folder, not a database")
        path = Path(given).expanduser()
        if not path.exists():
            raise CelltideError(f"{path}: no such file or folder")
        if not path.is_dir():
            files.append(path.as_posix())
            continue
        inside = list(_exports(path.as_posix()))
        if not inside:
            raise CelltideError(f"{path}: the folder holds no exports")
        files += inside
    return files


def _exports(folder: str) -> Iterator[str]:
    # A Path for each of many thousand files would cost as much as reading them.
    with os.scandir(folder) as entries:
        ordered = sorted(entries, key=lambda entry: entry.name)
    for entry in ordered:
        if entry.is_dir(follow_symlinks=False):
            if not is_clutter(f"{entry.name}/"):
                yield from _exports(entry.path)
        elif entry.is_file() and not is_clutter(entry.name):
            yield entry.path
