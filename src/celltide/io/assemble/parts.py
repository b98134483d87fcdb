"""Batches whose cells and times are numbered alike, and what is noticed on the way to a Panel."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from celltide.core.arrays import Ints
from celltide.io.assemble.cadence import Stamps
from celltide.io.parse.batches import Batch


@dataclass(frozen=True)
class Part:
    """A batch, with the number of each of its distinct cells and times. Cell -1 is left out."""

    batch: Batch
    cells: Ints
    times: Ints

    def cell_of_rows(self) -> Ints:
        return self.cells[self.batch.cell.codes]

    def time_of_rows(self) -> Ints:
        return self.times[self.batch.time.codes]


@dataclass(frozen=True)
class Export:
    """`parts` number their cells by `ids`, and their times by `times`. `name` is for messages."""

    name: str
    parts: list[Part]
    ids: pl.Series
    times: pl.Series

    def rows_per_time(self) -> Stamps:
        batches = [part.batch for part in self.parts]
        return rows_per_time(batches, [part.times for part in self.parts], len(self.times))


@dataclass
class Findings:
    """Grows as an export is assembled, and ends in the Panel's notes."""

    remarks: list[str] = field(default_factory=list)
    duplicates: int = 0
    conflicts: int = 0
    stray_rows: int = 0
    reported_by: str | None = None


def rows_per_time(batches: Sequence[Batch], numbers: Sequence[Ints], times: int) -> Stamps:
    """How many rows with a value each time has, where `numbers` number each batch's times."""
    counts = np.zeros(times, np.int64)
    for batch, own in zip(batches, numbers, strict=True):
        has_value = batch.has_value()
        codes = batch.time.codes if has_value.all() else batch.time.codes[has_value]
        np.add.at(counts, own, np.bincount(codes, minlength=len(own)))
    return counts


def place_of_time(
    batches: Sequence[Batch], numbers: Sequence[Ints], times: Ints
) -> tuple[str, int]:
    """Where the first row is that has a value and one of `times`, and which of them it has."""
    for batch, own in zip(batches, numbers, strict=True):
        rows = np.flatnonzero(np.isin(own, times)[batch.time.codes] & batch.has_value())
        if len(rows):
            return batch.place(rows[0]), int(own[batch.time.codes[rows[0]]])
    return batches[0].origin.name, int(times[0])
