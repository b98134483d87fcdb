"""Bytes to blocks of whole lines in UTF-8."""

import codecs
from collections.abc import Iterator

from celltide.core.errors import CelltideError
from celltide.io import limits
from celltide.io.formats.sources import Source

BLOCK = 1 << 24
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def blocks(source: Source, encoding: str | None) -> Iterator[bytes]:
    """The text of `source`. A block ends at the end of a line, and outside quotes if it can."""
    rest, newline = b"", b""
    for piece in _decoded(source, encoding):
        if b"\0" in piece:
            raise CelltideError(
                f"{source.name} is not CSV, Excel, Parquet or XML; if it is text, give --encoding"
            )
        if not newline:
            piece = piece.removeprefix(codecs.BOM_UTF8)
            newline = b"\r" if b"\r" in piece and b"\n" not in piece else b"\n"
        if newline == b"\r":
            piece = piece.replace(b"\r", b"\n")
        if len(piece) < BLOCK // 8:  # the last piece, which takes what follows its last newline
            rest += piece
            continue
        text = rest + piece
        end = _cut(text)
        rest = text[end:]
        limits.check(len(rest), limits.LINE_BYTES, "bytes in a line", source.name, "is it a table?")
        if end:
            yield text[:end]
    if rest:
        yield rest


def _cut(text: bytes) -> int:
    last = end = text.rfind(b"\n") + 1
    odd = b'"' in text and text.count(b'"', 0, end) % 2
    while odd and end and last - end < 1 << 16:
        start = text.rfind(b"\n", 0, end - 1) + 1
        odd, end = not text.count(b'"', start, end) % 2, start
    return last if odd else end


def _decoded(source: Source, encoding: str | None) -> Iterator[bytes]:
    """ASCII passes as it is. The first block that holds anything else settles the encoding."""
    decoder = None
    try:
        while piece := source.stream.read(BLOCK):
            if not decoder and not encoding and piece.isascii():
                yield piece
                continue
            if not decoder and not encoding:
                while piece[-1] > 127 and (more := source.stream.read(2)):  # whole characters
                    piece += more
                encoding = _encoding(piece, source.name)
            decoder = decoder or codecs.getincrementaldecoder(str(encoding))()
            yield decoder.decode(piece).encode()
        if decoder:
            decoder.decode(b"", final=True)
    except (UnicodeError, LookupError) as error:
        raise CelltideError(f"{source.name} is not {encoding} text; check --encoding") from error


def _encoding(piece: bytes, name: str) -> str:
    from charset_normalizer import from_bytes

    found = from_bytes(piece, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False)
    possible = [e for match in found for e in match.could_be_from_charset]
    if not possible:
        raise CelltideError(f"{name} is not UTF-8, UTF-16 or cp1252 text; give --encoding")
    return min(possible, key=_ENCODINGS.index)
