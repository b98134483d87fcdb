"""A chunk in any layout as rows of one cell and one time each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from celltide.core.arrays import Flags, Ints
from celltide.core.errors import CelltideError
from celltide.io.coding import Coded, encode
from celltide.io.parse.labels import clean_names, filled_down, from_1904, names_from, times_from
from celltide.io.parse.readings import unreliable_rows
from celltide.io.parse.table import ONLY_COUNTER, Chunk, Column, Layout, Roles, Table


@dataclass(frozen=True)
class Rows:
    """`values` has each counter's column as it came: numbers, or text."""

    cell: Coded
    time: Coded
    site: Coded | None
    values: Mapping[str, pl.Series]
    unreliable: Flags | None = None
    chunk_rows: Ints | None = None  # which row of the chunk each is, unless they are the same

    def in_chunk(self) -> Ints:
        """Which row of the chunk each is."""
        if self.chunk_rows is None:
            return np.arange(len(self.time.codes), dtype=np.uint32)
        return self.chunk_rows

    def filter(self, kept: Flags) -> "Rows":
        return Rows(
            self.cell.filter(kept),
            self.time.filter(kept),
            self.site.filter(kept) if self.site else None,
            {key: column.filter(kept) for key, column in self.values.items()},
            None if self.unreliable is None else self.unreliable[kept],
            self.in_chunk()[kept],
        )


def long_rows(frame: pl.DataFrame, chunk: Chunk, table: Table, roles: Roles) -> Rows:
    """The rows of `frame`, which `chunk` loaded. Columns that run across go one under another."""
    columns = _Columns(frame, table)
    site = names_from(columns.labels(roles.sites, pl.String), table.typed) if roles.sites else None
    if roles.layout is Layout.LONG:
        marks = [unreliable_rows(columns.get(column), column.name) for column in roles.quality]
        return Rows(
            _cells(columns, chunk, roles),
            _times(columns, roles),
            site,
            {key: columns.values(column) for key, column in roles.counters.items()},
            np.any(marks, axis=0) if marks else None,
        )
    count = len(roles.across)
    which_column = np.repeat(np.arange(count, dtype=np.uint32), len(frame))
    which_row = np.tile(np.arange(len(frame), dtype=np.uint32), count)
    header = pl.Series([column.name for column in roles.across])

    def stacked(coded: Coded) -> Coded:
        return Coded(coded.distinct, coded.codes[which_row])

    if roles.layout is Layout.CELLS_ACROSS:
        cell = Coded(clean_names(header), which_column)
        time = stacked(_times(columns, roles))
    else:
        cell = stacked(_cells(columns, chunk, roles))
        time = Coded(header, which_column)
        if roles.time.date:  # the header has the times of day
            [dates] = columns.labels(roles.time.date)
            time = times_from([dates.gather(which_row)], time.column())
    values = {ONLY_COUNTER: _in_one_column([columns.values(column) for column in roles.across])}
    return Rows(cell, time, stacked(site) if site else None, values, chunk_rows=which_row)


@dataclass(frozen=True)
class _Columns:
    """A chunk's columns, each checked for a type that can serve its role."""

    frame: pl.DataFrame
    table: Table

    def get(self, column: Column) -> pl.Series:
        series = self.frame[column.key]
        if series.dtype.is_nested() or series.dtype in (pl.Object, pl.Binary):
            raise self._wrong_type(column)
        return series

    def labels(
        self, columns: Sequence[Column], dtype: type[pl.DataType] | None = None
    ) -> list[pl.Series]:
        """Columns that may name something on its first row only."""
        labels = [self.get(column).cast(dtype) if dtype else self.get(column) for column in columns]
        return labels if self.table.typed else [filled_down(series) for series in labels]

    def values(self, column: Column) -> pl.Series:
        series = self.get(column)
        if series.dtype.is_temporal():
            raise self._wrong_type(column)
        return series.cast(pl.String) if series.dtype in (pl.Categorical, pl.Enum) else series

    def _wrong_type(self, column: Column) -> CelltideError:
        dtype = self.frame[column.key].dtype
        return CelltideError(f"{self.table.name}: column {column.name!r} holds {dtype}")


def _cells(columns: _Columns, chunk: Chunk, roles: Roles) -> Coded:
    if roles.ids:
        return names_from(columns.labels(roles.ids), columns.table.typed)
    if chunk.labels:
        labels = encode(chunk.labels())
    else:
        labels = Coded(pl.Series([columns.table.label]), np.zeros(len(columns.frame), np.uint16))
    return Coded(clean_names(labels.distinct), labels.codes)


def _times(columns: _Columns, roles: Roles) -> Coded:
    time = roles.time
    hour = columns.get(time.hour) if time.hour else None
    minute = columns.get(time.minute) if time.minute else None
    date = columns.labels(time.date) if time.hour else [columns.get(part) for part in time.date]
    if columns.table.days_from_1904:
        date = [from_1904(part) for part in date]
    return times_from(date, hour, minute)


def _in_one_column(columns: list[pl.Series]) -> pl.Series:
    dtypes = {column.dtype for column in columns}
    if len(dtypes) > 1:
        common = pl.String if pl.String in dtypes else pl.Float64
        columns = [column.cast(common) for column in columns]
    return pl.concat(columns, rechunk=True)
