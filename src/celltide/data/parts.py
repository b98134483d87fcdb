"""Parquet traffic that is too large for memory, read a part of the cells at a time.

The files may be partitioned in any way. Where each holds its own cells, or is sorted by cell,
Parquet's statistics let a part skip the rest. Otherwise the rows are first dealt into
scratch files.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from celltide.core.errors import CelltideError
from celltide.core.threads import cores, parallel_map
from celltide.io.formats.frames import parquet_table
from celltide.io.formats.sources import sources
from celltide.io.options import ReadOptions
from celltide.io.parse.columns import find_roles
from celltide.io.sql.address import is_database

LARGE_ROWS = 120_000_000  # more than these are read in parts
PART_ROWS = 6_000_000
SAMPLE_RUNS = 16  # a sample is of this many runs of neighbouring cells, which are cheap to read
_KEY, _PART = "celltide_key", "celltide_part"  # columns that help to deal rows out
MOST_PASSES = 4  # over the data. If reading by parts would take more, it is dealt out first


@dataclass(frozen=True, eq=False)
class CellParts:
    """`files` with one schema, of which only `columns` are read.

    `index` has a row for each entry of `id_column`: its `id`, and the `first` and the `last` file
    that it is in. Each part is `size` of those rows. A row group of Parquet, which is read whole,
    holds `cells_in_a_group` on average.
    """

    files: list[Path]
    columns: list[str]
    id_column: str
    time_column: str
    index: pl.DataFrame
    size: int
    cells_in_a_group: float

    @classmethod
    def of(cls, data: Any, options: Mapping[str, Any], whole: int = 0) -> "CellParts | None":
        """None unless `data` names a long table in Parquet files with over `LARGE_ROWS` rows.

        A caller that prefers to read more rows `whole` says how many.
        """
        files = _parquet_files(data)
        rows = _row_count(files)
        if rows <= max(LARGE_ROWS, whole):
            return None
        table = parquet_table(files[0], str(files[0]), files[0].stem)
        roles = find_roles(table, ReadOptions.of(**options))
        if not roles.ids or not roles.time.date:
            return None
        names = _scan(files).collect_schema().names()
        id_column, time_column = names[roles.ids[0].index], names[roles.time.date[0].index]
        index, cells_in_a_group = _index(files, id_column)
        size = max(PART_ROWS * len(index) // rows, 1)
        columns = [names[column.index] for column in roles.used]
        return cls(files, columns, id_column, time_column, index, size, cells_in_a_group)

    def __len__(self) -> int:
        return ceil(len(self.index) / self.size)

    @contextmanager
    def quick_to_read(self) -> Iterator["CellParts"]:
        """These parts or, if each would read most of the data, a copy with a file for each."""
        if self.cells_in_a_group <= MOST_PASSES * self.size:
            yield self
            return
        numbers = pl.int_range(len(self.index), eager=True) // self.size
        homes = self.index.select(pl.col("id").alias(_KEY), numbers.alias(_PART)).lazy()
        key = pl.col(self.id_column).cast(self.index["id"].dtype).alias(_KEY)
        rows = _scan(self.files).select(*self.columns, key)
        rows = rows.join(homes, on=_KEY, maintain_order="left").drop(_KEY)  # for `conflicts`
        with TemporaryDirectory(prefix="celltide-") as scratch:
            place = pl.PartitionBy(
                scratch, key=_PART, include_key=False, approximate_bytes_per_file=None
            )
            try:
                rows.sink_parquet(place, mkdir=True, compression="lz4", row_group_size=1 << 16)
            except (pl.exceptions.PolarsError, OSError) as error:
                raise CelltideError(f"cannot sort the data in {scratch}: {error}") from error
            files = [next(Path(scratch, f"{_PART}={n}").iterdir()) for n in range(len(self))]
            index = self.index.with_columns(first=numbers, last=numbers)
            yield replace(self, files=files, index=index, cells_in_a_group=self.size)

    def part(self, number: int) -> pl.DataFrame:
        """All rows of the cells in one part."""
        return self._rows(self.index.slice(number * self.size, self.size))

    def sample(self) -> pl.DataFrame:
        """All rows of about a part's number of cells, from all over the network."""
        length = ceil(self.size / SAMPLE_RUNS)
        apart = max(len(self.index) // SAMPLE_RUNS, length)
        firsts = range(0, len(self.index), apart)
        return pl.concat([self._rows(self.index.slice(first, length)) for first in firsts])

    def latest_part(self) -> int:
        """The first part whose data reaches the end of all the data."""
        latest = [_latest(file, self.time_column) for file in self.files]
        end = pl.Series(latest).max()
        at_end = _scan([self.files[latest.index(end)]]).filter(pl.col(self.time_column) == end)
        cells = at_end.select(self.id_column).head(self.size).collect().to_series()
        found = self.index["id"].is_in(cells.cast(self.index["id"].dtype).implode())
        return (found.arg_max() or 0) // self.size

    def _rows(self, cells: pl.DataFrame) -> pl.DataFrame:
        first, last = cells.select(pl.min("first"), pl.max("last")).row(0)
        scan = _scan(self.files[first : last + 1]).select(self.columns)
        others = self.index.filter(pl.col("first") <= last, pl.col("last") >= first)
        if len(others) > len(cells):
            scan = scan.filter(self._is_one_of(cells["id"], others["id"]))
        try:
            return scan.collect()
        except pl.exceptions.PolarsError as error:
            raise CelltideError(f"cannot read {self.files[first]} onwards: {error}") from error

    def _is_one_of(self, ids: pl.Series, among: pl.Series) -> pl.Expr:
        column = pl.col(self.id_column)
        if _scan(self.files[:1]).collect_schema()[self.id_column] != ids.dtype:
            column = column.cast(ids.dtype)  # categories, which have an order of their own
        low, high = pl.lit(ids.min(), ids.dtype), pl.lit(ids.max(), ids.dtype)
        in_range = column.is_between(low, high)  # which Parquet's statistics can answer
        if pl.select(pl.lit(among).is_between(low, high).sum()).item() == len(ids):
            return in_range
        return in_range & column.is_in(ids.implode())


def _parquet_files(data: Any) -> list[Path]:
    """The files that `data` names, if all are plain Parquet files."""
    paths = [data] if isinstance(data, str | os.PathLike) else data
    if not isinstance(paths, list | tuple):
        return []
    for path in paths:  # looking into a pipe would use it up
        if not isinstance(path, str | os.PathLike):
            return []
        if is_database(path) or not (Path(path).is_file() or Path(path).is_dir()):
            return []
    files = []
    for source in sources(paths):
        if not source.on_disk or not source.is_parquet:
            return []
        files.append(Path(source.name))
    return files


def _scan(files: list[Path]) -> pl.LazyFrame:
    return pl.scan_parquet(files, glob=False, hive_partitioning=False)


def _row_count(files: list[Path]) -> int:
    """0 for files that are damaged or unlike one another, which plain reading deals with."""
    if not files:
        return 0
    try:
        rows = _scan(files).select(pl.len().cast(pl.Int64)).collect().item()
        if rows <= LARGE_ROWS:
            return int(rows)
        schemas = [_scan([file]).collect_schema() for file in files]
    except (pl.exceptions.PolarsError, OSError, UnicodeError):
        return 0
    return int(rows) if all(schema == schemas[0] for schema in schemas) else 0


def _index(files: list[Path], column: str) -> tuple[pl.DataFrame, float]:
    """`index` and `cells_in_a_group`. Cells that share files are neighbours in the index."""

    def merged(tables: list[pl.DataFrame]) -> pl.DataFrame:
        return pl.concat(tables).group_by("id").agg(pl.min("first"), pl.max("last"))

    tables: list[pl.DataFrame] = []
    group_sizes: list[int] = []
    before = pl.Series()
    for number, (file, groups) in enumerate(_ids_of_files(files, column)):
        if not groups:
            continue
        group_sizes += map(len, groups)
        listed = pl.concat(groups)
        if listed.has_nulls():
            raise CelltideError(f"{file}: some rows have no {column}")
        if listed.equals(before):  # as in most files of one period each
            tables[-1] = tables[-1].with_columns(last=number)
            continue
        before = listed
        if tables and sum(map(len, tables[1:])) > len(tables[0]):  # or repeated ids would pile up
            tables = [merged(tables)]
        tables.append(listed.unique().to_frame("id").with_columns(first=number, last=number))
    return merged(tables).sort("first", "id"), fmean(group_sizes)


def _ids_of_files(files: list[Path], column: str) -> Iterator[tuple[Path, list[pl.Series]]]:
    """Each file with the ids in its row groups. Few are held, since each may have all cells."""
    for first in range(0, len(files), cores()):
        some = files[first : first + cores()]
        ids = parallel_map(lambda file: list(_ids_by_row_group(file, column)), some)
        yield from zip(some, ids, strict=True)


def _ids_by_row_group(file: Path, column: str) -> Iterator[pl.Series]:
    """PyArrow can leave text as Parquet's dictionary, which is many times quicker than Polars."""
    from pyarrow import compute, parquet, types

    with parquet.ParquetFile(file, read_dictionary=[column]) as opened:
        for group in range(opened.num_row_groups):
            ids = compute.unique(opened.read_row_group(group, [column]).column(0))
            yield pl.Series(ids.dictionary_decode() if types.is_dictionary(ids.type) else ids)


def _latest(file: Path, column: str) -> Any:
    return _scan([file]).select(pl.col(column).max()).collect().item()
