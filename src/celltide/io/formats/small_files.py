"""Many small text files with one header, read as one table.

A management system writes a file for each node and quarter of an hour. Finding the header and
starting Polars for each would take a hundred times longer than reading their rows.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import polars as pl

from celltide.core.errors import CelltideError
from celltide.io.formats.delimited import Heading, delimited_table
from celltide.io.formats.fields import count_lines
from celltide.io.formats.sources import stem_of
from celltide.io.options import ReadOptions
from celltide.io.parse.table import Chunk, Column, NoRowsError, Table

SMALL = 1 << 20  # bytes
_JOINED = 1 << 23
_HEADINGS = 8  # those remembered, for folders in which several kinds of file take turns


class _File(NamedTuple):
    name: str
    text: bytes
    body: bytes


class SmallFiles:
    """Holds files back until there are enough to make a table."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._waiting: dict[Heading, list[_File]] = {}
        self._size = 0

    def add(self, name: str, text: bytes) -> list[Table]:
        """Take a file's whole text, and give the tables that are now due."""
        heading, body = self._heading_of(name, text)
        if not body.strip():
            raise NoRowsError(f"{name} has no rows with a time and a value")
        is_new = not self._waiting.get(heading)
        order_matters = self._options.conflicts in ("first", "last")
        due = self.tables() if self._size > _JOINED or (is_new and order_matters) else []
        if heading not in self._waiting and len(self._waiting) == _HEADINGS:
            due += self.tables()
            del self._waiting[next(iter(self._waiting))]
        self._waiting.setdefault(heading, []).append(_File(name, text, body))
        self._size += len(text)
        return due

    def tables(self) -> list[Table]:
        """The tables of all files that are waiting."""
        if not self._size:
            return []
        waiting = self._waiting.items()
        tables = [_joined(heading, files, self._options) for heading, files in waiting if files]
        self._waiting = {heading: [] for heading in self._waiting}
        self._size = 0
        return tables

    def _heading_of(self, name: str, text: bytes) -> tuple[Heading, bytes]:
        for heading in self._waiting:
            body = heading.body_of(text)
            if body is not None:
                return heading, body
        heading = Heading.of(text, name, self._options)
        return heading, heading.body_of(text) or b""


def _joined(heading: Heading, files: list[_File], options: ReadOptions) -> Table:
    names = [file.name for file in files]
    bodies = [file.body for file in files]
    unbroken = [number for number, body in enumerate(bodies) if not body.endswith(b"\n")]
    is_habit = len(unbroken) > max(2, len(files) / 2)  # the writer ends no file with a line break
    last_fields = {}
    for number in unbroken:
        if is_habit:
            bodies[number] += b"\n"
        else:
            bodies[number], last_fields[number] = heading.finished(bodies[number])
    counts = [count_lines(body) for body in bodies]
    starts = [0, *accumulate(counts)]
    unfinished = {starts[n + 1] - 1: last for n, last in last_fields.items() if last is not None}
    text = b"".join(bodies)
    place = _places(names, starts, heading.lines + 1)

    def load(used: list[Column]) -> pl.DataFrame:
        frame = heading.read(text, place, used)
        if len(frame) != starts[-1]:
            raise CelltideError("a field holds a line break, so the files must be read apart")
        return frame

    def labels() -> pl.Series:
        stems = pl.Series([stem_of(name) for name in names])
        return stems.gather(np.repeat(np.arange(len(names)), counts))

    def chunks(used: list[Column]) -> Iterator[Chunk]:
        yield Chunk(partial(load, used), place, labels, unfinished)

    def parts() -> Iterator[Table]:
        return (delimited_table(file.name, file.text, options) for file in files)

    return Table(
        names[0],
        stem_of(names[0]),
        heading.columns,
        chunks,
        partial(heading.read, text, place),
        separator=heading.separator,
        decimal=heading.decimal,
        files=len(files),
        parts=parts,
    )


def _places(names: list[str], starts: list[int], first_line: int) -> Callable[[int], str]:
    def place(row: int) -> str:
        number = min(bisect_right(starts, row), len(names)) - 1
        return f"{names[number]}, line {first_line + row - starts[number]}"

    return place
