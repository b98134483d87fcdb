"""Lines of CSV and its relatives to fields."""

import csv
import io
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from celltide.core.errors import CelltideError
from celltide.io.parse.header import SAMPLE_ROWS, Rows

_SEPARATORS = "\t;|,"


class Sample(NamedTuple):
    """The first rows of a text, stripped, and the number of lines up to the end of each."""

    separator: str
    rows: Rows
    line_ends: list[int]


def sample_of(block: bytes, count_data: Callable[[Rows], int]) -> Sample:
    """Split by the separator that leaves most rows of data, or else most rows equally wide."""
    top = b"".join(islice(io.BytesIO(block), SAMPLE_ROWS))
    present = [separator for separator in _SEPARATORS if separator.encode() in top]
    samples = [_split(top, separator) for separator in present or [","]]

    def score(sample: Sample) -> tuple[int, int]:
        widths = Counter(len(row) for row in sample.rows if len(row) > 1)
        return count_data(sample.rows), max(widths.values(), default=0)

    return max(samples, key=score) if len(samples) > 1 else samples[0]


def _split(text: bytes, separator: str) -> Sample:
    reader = csv.reader(_lines(text), delimiter=separator, skipinitialspace=True)
    rows, line_ends = [], []
    try:
        for row in reader:
            rows.append([entry.strip() for entry in row])
            line_ends.append(reader.line_num)
    except csv.Error:
        return Sample(separator, [], [])
    return Sample(separator, rows, line_ends)


def _lines(block: bytes) -> Iterator[str]:
    return (line.decode().rstrip("\r\n") + "\n" for line in io.BytesIO(block))


def count_lines(block: bytes) -> int:
    if len(block) < 1 << 12:
        return block.count(b"\n")
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


def count_fields(line: bytes, separator: str) -> int:
    return max(map(len, _split(line, separator).rows), default=0)


def read_fields(
    block: bytes, separator: str, indices: list[int], place: Callable[[int], str]
) -> pl.DataFrame:
    """The fields at `indices` as text columns named by their index, with a row for each line."""
    if b'"' in block and f'{separator} "'.encode() in block:
        return _read_loosely(block, separator, indices, place)
    header = separator.join(map(str, range(max(indices) + 1))).encode() + b"\n"
    try:
        return pl.read_csv(
            header + block,
            separator=separator,
            columns=indices,
            infer_schema=False,
            truncate_ragged_lines=True,
        )
    except pl.exceptions.PolarsError:
        return _read_loosely(block, separator, indices, place)


def _read_loosely(
    block: bytes, separator: str, indices: list[int], place: Callable[[int], str]
) -> pl.DataFrame:
    """For quotes that Polars refuses: after a space, or in the middle of a field."""
    rows: list[list[str | None]] = []
    try:
        for row in csv.reader(_lines(block), delimiter=separator, skipinitialspace=True):
            broken = [entry for entry in row if "\n" in entry]
            if any(entry.count("\n") > 1 or separator in entry for entry in broken):
                raise csv.Error("a quote is never closed")
            entries = dict(enumerate(row))
            rows.append([entries.get(index) or None for index in indices])
    except csv.Error as error:
        raise CelltideError(f"{place(len(rows))}: {error}") from None
    return pl.DataFrame(rows, schema={str(index): pl.String for index in indices}, orient="row")
