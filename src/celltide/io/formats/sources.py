"""Paths to streams of bytes: folders are walked and archives unpacked, within the limits."""

import bz2
import gzip
import io
import lzma
import os
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from celltide.core.errors import CelltideError
from celltide.io import limits
from celltide.io.formats.folders import PathLike, files_in, is_arriving, is_clutter

Members = Iterator[tuple[str, Any]]  # the names and streams of the files in an archive

_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_COMPRESSED = re.compile(rb"(?P<gzip>\x1f\x8b)|(?P<bzip2>BZh[1-9]1AY)|(?P<xz>\xfd7zXZ)")
_OPENERS: dict[str, Callable[[Any], Any]] = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
_NOT_UNPACKED = {b"Rar!": "RAR", b"7z\xbc\xaf": "7z", b"\x28\xb5\x2f\xfd": "Zstandard"}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)
_SUFFIXES = re.compile(r"(\.(csv|tsv|txt|dat|xls[xmb]?|ods|xml|parquet|pq|gz|bz2|xz))+$", re.I)
_FIRST_READ = 1 << 16


class _DiskFile:
    """A file on disk, and how much has been unpacked from it at each depth of nesting."""

    def __init__(self, name: str, stream: io.BufferedReader, size: int) -> None:
        self.name = name
        self.stream = stream
        self.size = size
        self.unpacked = [0] * limits.NESTING
        self._reached = 1

    def bytes_read(self) -> int:
        """How far the file has been read. A pipe cannot tell, and counts as long."""
        position = self.stream.tell() if self.stream.seekable() else limits.UNPACKED_BYTES
        self._reached = max(self._reached, position)
        return self._reached

    def check_unpacked(self, size: int) -> None:
        limits.check(size, limits.UNPACKED_BYTES, "unpacked bytes", self.name)
        if size > limits.EXPANSION_FROM:
            most = max(limits.EXPANSION_FROM, limits.EXPANSION * self.bytes_read())
            advice = f"an archive may grow {limits.EXPANSION}-fold, so unpack it yourself"
            limits.check(size, most, "unpacked bytes", self.name, advice)


class Source:
    """One file's bytes, of which `head` has the first. `on_disk` is False inside an archive."""

    def __init__(
        self, name: str, stream: io.BufferedReader, file: _DiskFile, on_disk: bool = False
    ) -> None:
        self.name = name
        self.stream = stream
        self.file = file
        self.on_disk = on_disk
        self.head = stream.peek(1024)[:1024]

    @property
    def is_workbook(self) -> bool:
        return self.head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))

    @property
    def is_parquet(self) -> bool:
        return self.head.startswith(b"PAR1")

    def projected(self, count: int) -> int:
        """What `count` will come to, if the rest of the file on disk is like what has been read."""
        return count * self.file.size // self.file.bytes_read()

    def pieces(self, size: int) -> Iterator[bytes]:
        """The content, `size` bytes at a time."""
        # Asking a small file for `size` bytes would take longer to find room than to read it.
        asked = min(size, _FIRST_READ)
        piece = self.stream.read(asked)
        if len(piece) == asked:
            piece += self.stream.read(size - asked)
        while piece:
            yield piece
            piece = self.stream.read(size) if len(piece) == size else b""

    def whole(self) -> Path | bytes:
        """For formats that are not read from front to back."""
        if self.on_disk:
            return Path(self.name)
        content = bytearray()
        for piece in self.pieces(1 << 24):
            content += piece
            limits.check(len(content), limits.IN_MEMORY_BYTES, "bytes", self.name, "unpack it")
        return bytes(content)


class _Metered(io.RawIOBase):
    """A stream out of an archive, which counts against the limits."""

    def __init__(self, label: str, inner: Any, file: _DiskFile, depth: int) -> None:
        self.label = label
        self.inner = inner
        self.file = file
        self.depth = depth

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count = int(self.inner.readinto(buffer))
        except _DAMAGE as error:
            raise CelltideError(f"{self.label} is damaged or cut short: {error}") from error
        self.file.unpacked[self.depth] += count
        self.file.check_unpacked(self.file.unpacked[self.depth])
        return count


def stem_of(name: str) -> str:
    """A file's name without its folder and its suffixes, as text that can be written anywhere."""
    raw = name.rpartition("/")[2].encode(errors="surrogateescape")
    return _SUFFIXES.sub("", raw.decode(errors="replace"))


def sources(paths: Iterable[PathLike], passed_over: list[str] | None = None) -> Iterator[Source]:
    """Every file in `paths`, once and in order. Each stream is open until the next is asked for.

    Files that are still arriving are not opened, and `passed_over` gains a reason for each.
    """
    paths = list(paths)
    files = files_in(paths)
    is_named_alone = len(paths) == 1 and not Path(paths[0]).expanduser().is_dir()
    seen = set()
    for name in files:
        if is_arriving(name) and not is_named_alone:
            if passed_over is not None:
                passed_over.append(f"{name} is still arriving")
            continue
        with open(name, "rb", buffering=_FIRST_READ) as stream:  # noqa: PTH123
            status = os.fstat(stream.fileno())
            identity = (status.st_dev, status.st_ino or name)
            if identity in seen:
                continue
            seen.add(identity)
            limits.check(status.st_size, limits.UNPACKED_BYTES, "bytes", name)
            reader: Any = stream
            file = _DiskFile(name, reader, status.st_size)
            yield from _unpacked(Source(name, reader, file, stat.S_ISREG(status.st_mode)), 0)


def _unpacked(source: Source, depth: int) -> Iterator[Source]:
    head = source.head
    if head[:4] in _NOT_UNPACKED:
        raise CelltideError(
            f"{source.name} is a {_NOT_UNPACKED[head[:4]]} archive; unpack it first"
        )
    try:
        if compressed := _COMPRESSED.match(head):
            stream = _OPENERS[str(compressed.lastgroup)](source.stream)
            yield from _members(source, iter([(source.name, stream)]), depth)
        elif head.startswith(_ZIP):
            yield from _unzipped(source, depth)
        elif head[257:262] == b"ustar":
            yield from _members(source, _tar_members(source), depth)
        else:
            yield source
    except (*_DAMAGE, NotImplementedError) as error:
        raise CelltideError(f"{source.name} cannot be unpacked: {error}") from error


def _members(archive: Source, members: Members, depth: int) -> Iterator[Source]:
    limits.check(depth + 1, limits.NESTING, "nested archives", archive.name, "unpack it")
    for name, inner in members:
        metered: Any = _Metered(name, inner, archive.file, depth)
        with io.BufferedReader(metered) as stream:
            yield from _unpacked(Source(name, stream, archive.file), depth + 1)


def _is_export(member: str) -> bool:
    return not is_clutter(member) and not is_arriving(member)


def _unzipped(source: Source, depth: int) -> Iterator[Source]:
    """The members of a zip file. A workbook is a zip file too, and stays whole."""
    whole = source.whole()
    if isinstance(whole, bytes):
        source = Source(source.name, io.BufferedReader(io.BytesIO(whole)), source.file)
    with zipfile.ZipFile(source.stream) as archive:
        size = sum(member.file_size for member in archive.infolist())
        source.file.check_unpacked(size)
        if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
            limits.check(size, limits.IN_MEMORY_BYTES, "unpacked bytes", source.name, "use CSV")
            source.stream.seek(0)
            yield source
        else:
            yield from _members(source, _zip_members(archive, source.name), depth)


def _zip_members(archive: zipfile.ZipFile, name: str) -> Members:
    for member in sorted(archive.infolist(), key=lambda member: member.filename):
        if member.flag_bits & 1:
            raise CelltideError(f"{name} has a password; unpack it first")
        if not member.is_dir() and _is_export(member.filename):
            with archive.open(member) as inner:
                yield f"{name}/{member.filename}", inner


def _tar_members(source: Source) -> Members:
    with tarfile.open(fileobj=source.stream, mode="r|") as archive:
        for member in archive:
            if member.isfile() and _is_export(member.name):
                yield f"{source.name}/{member.name}", archive.extractfile(member)
        # tarfile stops without a word where the bytes end. A whole archive has empty blocks there.
        if archive.fileobj.tell() < archive.offset + tarfile.BLOCKSIZE:
            raise CelltideError(f"{source.name} is damaged or cut short: it has no end marker")
