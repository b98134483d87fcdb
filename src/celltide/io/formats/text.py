"""Bytes to blocks of whole lines in UTF-8."""

import codecs
import re
from collections.abc import Iterator

from celltide.core.errors import CelltideError
from celltide.io import limits
from celltide.io.formats.sources import Source

BLOCK = 1 << 24
_OTHER_ENCODINGS = ["utf_16", "cp1252"]
_FIELD = re.compile(rb'[^,;\t|"\r\n]{3,}')
_SAMPLE = 1 << 18


def blocks(source: Source, encoding: str | None) -> Iterator[bytes]:
    """The text of `source`. A block ends at the end of a line, and outside quotes if it can."""
    text = b""
    ends_lines_with_return = None
    for piece in _in_utf8(source, encoding):
        if b"\0" in piece:
            raise CelltideError(
                f"{source.name} is not CSV, Excel, Parquet or XML; if it is text, give `encoding`"
            )
        if ends_lines_with_return is None:
            piece = piece.removeprefix(codecs.BOM_UTF8)
            ends_lines_with_return = b"\n" not in piece and b"\r" in piece
        if ends_lines_with_return:
            piece = piece.replace(b"\r", b"\n")
        if len(piece) < BLOCK // 8:  # the last piece, which keeps what follows its last newline
            text += piece
            continue
        end = _last_row_end(piece, starts_in_quotes=text.count(b'"') % 2 == 1)
        if end:
            yield text + memoryview(piece)[:end]  # in one copy, of which a large file makes many
            text = b""
        text += piece[end:]
        limits.check(len(text), limits.LINE_BYTES, "bytes in a line", source.name, "is it a table?")
    if text:
        yield text


def _last_row_end(text: bytes, starts_in_quotes: bool) -> int:
    """After the last newline that no quotes enclose, or simply the last if none is near."""
    last = end = text.rfind(b"\n") + 1
    quotes = text.count(b'"', 0, end) if b'"' in text else 0
    in_quotes = (quotes + starts_in_quotes) % 2 == 1
    while in_quotes and end and last - end < 1 << 16:
        line_start = text.rfind(b"\n", 0, end - 1) + 1
        in_quotes = text.count(b'"', line_start, end) % 2 == 0
        end = line_start
    return last if in_quotes or not end else end


def _in_utf8(source: Source, encoding: str | None) -> Iterator[bytes]:
    """ASCII passes as it is. The first piece that holds anything else settles the encoding."""
    decoder = None
    try:
        for piece in source.pieces(BLOCK):
            if not encoding and piece.isascii():
                yield piece
                continue
            encoding = encoding or _encoding_of(piece, source.name)
            decoder = decoder or codecs.getincrementaldecoder(encoding)()
            yield decoder.decode(piece).encode()
        if decoder:
            decoder.decode(b"", final=True)
    except (UnicodeError, LookupError) as error:
        raise CelltideError(f"{source.name} is not {encoding} text; check `encoding`") from error


def _encoding_of(piece: bytes, name: str) -> str:
    try:
        codecs.getincrementaldecoder("utf_8")().decode(piece)
        return "utf_8"
    except UnicodeDecodeError as error:
        start = max(error.start - 64, 0)
    from charset_normalizer import from_bytes

    sample = piece[start : start + _SAMPLE]
    if b"\0" not in sample:
        # Among thousands of digits a few garbled names would pass, so only the names are judged.
        names = [field for field in dict.fromkeys(_FIELD.findall(sample)) if not field.isascii()]
        sample = b" ".join(names) or sample
    match = from_bytes(sample, cp_isolation=_OTHER_ENCODINGS).best()
    if match is None:
        raise CelltideError(
            f"{name} is not UTF-8, UTF-16 or Western European text; give `encoding`, such as "
            "cp1251 for Cyrillic or gb18030 for Chinese"
        )
    return match.encoding
