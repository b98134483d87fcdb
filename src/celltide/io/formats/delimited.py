"""CSV and its relatives, read block by block."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice

import numpy as np
import polars as pl

from celltide.core.errors import CelltideError
from celltide.core.wording import quoted
from celltide.io import limits
from celltide.io.formats.sources import Source
from celltide.io.formats.tables import SAMPLE_ROWS, Chunk, Table, dated_rows, find_header
from celltide.io.options import ReadOptions
from celltide.io.parse.columns import Column
from celltide.io.parse.numerals import is_number

SEPARATORS = "\t;|,"


def split(block: bytes, separator: str, most: int | None) -> tuple[list[list[str]], list[int]]:
    """The first `most` rows, stripped, and the number of lines up to the end of each."""
    reader = csv.reader(_lines(block), delimiter=separator, skipinitialspace=True)
    rows, ends = [], []
    try:
        for row in islice(reader, most):
            rows.append([entry.strip() for entry in row])
            ends.append(reader.line_num)
    except csv.Error:
        return [], []
    return rows, ends


def _lines(block: bytes) -> Iterator[str]:
    return (line.decode().rstrip("\r\n") + "\n" for line in io.BytesIO(block))


def find_separator(block: bytes, options: ReadOptions) -> str:
    """The separator that leaves most rows with a whole time, or else most rows equally wide."""
    top = b"".join(islice(io.BytesIO(block), SAMPLE_ROWS))
    present = [s for s in SEPARATORS if s.encode() in top] or [","]

    def score(separator: str) -> tuple[int, int]:
        rows, _ = split(top, separator, SAMPLE_ROWS)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return len(dated_rows(rows, options)), max(widths.values(), default=0)

    return max(present, key=score) if len(present) > 1 else present[0]


def delimited_table(source: Source, first: bytes, rest: Iterator[bytes], o: ReadOptions) -> Table:
    separator = find_separator(first, o)
    rows, ends = split(first, separator, SAMPLE_ROWS)
    columns, start = find_header(rows, o, source.name)
    above = ends[start - 1]
    body = first[sum(map(len, islice(io.BytesIO(first), above))) :]

    def chunks(used: list[Column]) -> Iterator[Chunk]:
        line = above + 1
        for block in chain([body], rest):
            where = (source.name, line)
            yield partial(parse, block, separator, len(columns), used, where), line
            line += count_lines(block)
            if line > 100_000 and (likely := source.projected(line)) > 1.2 * limits.ROWS:
                limits.check(likely, limits.ROWS, "rows (about)", source.name)

    hints = [e for row in rows[start:] for e in row[:40] if "," in e and is_number(e)]
    return Table(source.name, source.stem, columns, chunks, "line", separator, hints=hints)


def count_lines(block: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


def parse(
    block: bytes, separator: str, width: int, used: list[Column], where: tuple[str, int]
) -> pl.DataFrame:
    """The `used` columns as text, a row for each line. Refuses rows wider than the header."""
    wanted = [*(column.index for column in used), width]
    frame = None
    if b'"' not in block or f'{separator} "'.encode() not in block:
        header = separator.join(map(str, range(width + 1))).encode() + b"\n"
        try:
            frame = pl.read_csv(
                header + block,
                separator=separator,
                columns=wanted,
                infer_schema=False,
                truncate_ragged_lines=True,
            )
        except pl.exceptions.PolarsError:
            frame = None
    if frame is None:
        frame = _parse_loosely(block, separator, wanted, where)
    extra = frame[str(width)]
    if extra.null_count() < len(extra):
        # A footer may run on, but in a row of data the values would have moved over.
        numbered = pl.any_horizontal(pl.exclude(extra.name).str.contains(r"^\s*-?[\d.]+\s*$"))
        long = frame.select(numbered & (extra.str.strip_chars() != "")).to_series().arg_true()
        if len(long):
            raise CelltideError(
                f"{where[0]}, line {where[1] + long[0]} has more fields than the header's {width}, "
                f"from {quoted([extra[long[0]]])} on; a {separator!r} inside a field needs quotes"
            )
    return frame.drop(extra.name)


def _parse_loosely(
    block: bytes, separator: str, wanted: list[int], where: tuple[str, int]
) -> pl.DataFrame:
    """For quotes that Polars refuses: after a space, or in the middle of a field."""
    reader = csv.reader(_lines(block), delimiter=separator, skipinitialspace=True)
    rows: list[list[str | None]] = []
    try:
        for row in reader:
            if any(entry.count("\n") > 1 or separator in entry for entry in row if "\n" in entry):
                raise csv.Error("a quote is never closed")
            rows.append([row[at] or None if at < len(row) else None for at in wanted])
    except csv.Error as error:
        raise CelltideError(f"{where[0]}, line {where[1] + len(rows)}: {error}") from None
    return pl.DataFrame(rows, schema={str(at): pl.String for at in wanted}, orient="row")
