"""Paths to streams of bytes: folders are walked and archives unpacked, within the limits."""

import bz2
import gzip
import io
import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from celltide.core.errors import CelltideError
from celltide.io import limits

_PACKERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)
# What lies beside exports in a folder or an archive and is never one itself.
_CLUTTER = re.compile(
    r"(^|/)(\.[^./]|~\$|__MACOSX/|_SUCCESS$|(readme|licen[cs]e)(\.\w+)?$|thumbs\.db$)"
    r"|\.(md|pdf|docx?|pptx?|html?|png|jpe?g|svg|(geo)?json|log|ini|md5|sha\d*|crc|xs[ld]|py)$",
    re.IGNORECASE,
)
_SUFFIXES = r"(\.(csv|tsv|txt|dat|xls[xmb]?|ods|xml|parquet|pq|gz|bz2|xz))+$"


@dataclass
class _Allowance:
    """How much has come out of one file on disk, at each depth of nesting."""

    name: str
    stream: io.BufferedReader
    size: int
    unpacked: list[int]
    reached: int = 1

    def packed(self) -> int:
        """How far the file has been read. A pipe cannot tell, and counts as long."""
        position = self.stream.tell() if self.stream.seekable() else limits.UNPACKED_BYTES
        self.reached = max(self.reached, position)
        return self.reached

    def check(self, size: int) -> None:
        limits.check(size, limits.UNPACKED_BYTES, "unpacked bytes", self.name)
        most = max(limits.EXPANSION_FROM, limits.EXPANSION * self.packed())
        advice = f"an archive may grow {limits.EXPANSION}-fold, so unpack it yourself"
        limits.check(size, most, "unpacked bytes", self.name, advice)


@dataclass(frozen=True)
class Source:
    """One file's bytes. `path` is set for a plain file on disk."""

    name: str
    stream: io.BufferedReader
    allowance: _Allowance
    path: Path | None = None

    def projected(self, count: int) -> int:
        """What `count` will come to, if the rest of the file on disk is like what has been read."""
        return count * self.allowance.size // self.allowance.packed()

    @property
    def head(self) -> bytes:
        return self.stream.peek(1024)[:1024]

    @property
    def stem(self) -> str:
        name = PurePosixPath(self.name).name.encode(errors="surrogateescape")
        return re.sub(_SUFFIXES, "", name.decode(errors="replace"), flags=re.IGNORECASE)

    def whole(self) -> Path | bytes:
        """For formats that are not read from front to back."""
        if self.path:
            return self.path
        content = bytearray()
        while block := self.stream.read(1 << 24):
            content += block
            limits.check(len(content), limits.IN_MEMORY_BYTES, "bytes", self.name, "unpack it")
        return bytes(content)


class _Metered(io.RawIOBase):
    def __init__(self, name: str, inner: Any, allowance: _Allowance, depth: int) -> None:
        self.label, self.inner, self.allowance, self.depth = name, inner, allowance, depth

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count = int(self.inner.readinto(buffer))
        except _DAMAGE as error:
            raise CelltideError(f"{self.label} is damaged or cut short: {error}") from error
        self.allowance.unpacked[self.depth] += count
        self.allowance.check(self.allowance.unpacked[self.depth])
        return count


def sources(paths: Iterable[str | os.PathLike[str]]) -> Iterator[Source]:
    """Every file in `paths`, in order. Each stream is open until the next is asked for."""
    for path in _files(paths):
        size = path.stat().st_size
        limits.check(size, limits.UNPACKED_BYTES, "bytes", str(path))
        with path.open("rb") as stream:
            allowance = _Allowance(str(path), stream, size, [0] * limits.NESTING)
            plain = path if path.is_file() else None
            yield from _unpacked(Source(path.as_posix(), stream, allowance, plain), 0)


def _files(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    files = []
    for path in (Path(p).expanduser() for p in paths):
        if not path.exists():
            raise CelltideError(f"{path}: no such file or folder")
        if not path.is_dir():
            files.append(path)
            continue
        inside = [p for p in sorted(path.rglob("*")) if p.is_file()]
        inside = [p for p in inside if not _CLUTTER.search(p.relative_to(path).as_posix())]
        if not inside:
            raise CelltideError(f"{path}: the folder holds no exports")
        files += inside
    return list({file.resolve(): file for file in files}.values())


def is_workbook(source: Source) -> bool:
    return source.head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))


def is_xml(source: Source) -> bool:
    start = source.head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    return bool(re.match(rb"(?i)<(\?xml|!--|!doctype|html|([\w.-]+:)?meas)", start))


def _unpacked(source: Source, depth: int) -> Iterator[Source]:
    head, allowance = source.head, source.allowance
    unpack = next((u for magic, u in _PACKERS.items() if head.startswith(magic)), None)
    if unpack:
        members: Iterable[tuple[str, Any]] = [(source.name, unpack(source.stream))]
    elif head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        members = _zipped(source)
    elif head[257:262] == b"ustar":
        members = _tarred(source)
    else:
        yield source
        return
    limits.check(depth + 1, limits.NESTING, "nested archives", source.name, "unpack it")
    try:
        for name, inner in members:
            if isinstance(inner, Source):
                yield inner
                continue
            metered: Any = _Metered(name, inner, allowance, depth)
            with io.BufferedReader(metered) as stream:
                yield from _unpacked(Source(name, stream, allowance), depth + 1)
    except (*_DAMAGE, NotImplementedError) as error:
        raise CelltideError(f"{source.name} cannot be unpacked: {error}") from error


def _zipped(source: Source) -> Iterator[tuple[str, Any]]:
    """The members of a zip file; a workbook is a zip file too, and stays whole."""
    whole = source.whole()
    with zipfile.ZipFile(
        source.stream if isinstance(whole, Path) else io.BytesIO(whole)
    ) as archive:
        size = sum(member.file_size for member in archive.infolist())
        source.allowance.check(size)
        if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
            limits.check(size, limits.IN_MEMORY_BYTES, "unpacked bytes", source.name, "use CSV")
            if isinstance(whole, bytes):
                source = replace(source, stream=io.BufferedReader(io.BytesIO(whole)))
            source.stream.seek(0)
            yield source.name, source
            return
        for member in sorted(archive.infolist(), key=lambda m: m.filename):
            if member.flag_bits & 1:
                raise CelltideError(f"{source.name} has a password; unpack it first")
            if not member.is_dir() and not _CLUTTER.search(member.filename):
                with archive.open(member) as inner:
                    yield f"{source.name}/{member.filename}", inner


def _tarred(source: Source) -> Iterator[tuple[str, Any]]:
    with tarfile.open(fileobj=source.stream, mode="r|") as archive:
        for member in archive:
            if member.isfile() and not _CLUTTER.search(member.name):
                yield f"{source.name}/{member.name}", archive.extractfile(member)
