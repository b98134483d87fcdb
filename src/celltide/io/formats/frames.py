"""Frames and Parquet in, and frames out: pandas or Polars comes in, the same kind goes back."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from celltide.core.errors import CelltideError
from celltide.io import limits
from celltide.io.parse.table import Chunk, Column, NoRowsError, Table, places

_CHUNK = 1 << 20  # rows, where few columns are read
_SAMPLE_ROWS = 100
# Gives the columns at some indices, from a first row and for a number of rows.
_Slicer = Callable[[list[int], int, int], list[pl.Series]]


def is_pandas(source: Any) -> bool:
    return "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame)


def as_polars(source: Any) -> pl.DataFrame:
    """Any frame, whole. A pandas index that is named or holds times counts as columns."""
    if is_pandas(source):
        columns = _pandas_columns(source)
        return pl.DataFrame({name: _from_pandas(column) for name, column in columns})
    if isinstance(source, pl.LazyFrame | pl.DataFrame):
        return source.lazy().collect()
    import narwhals

    try:
        return narwhals.from_native(source, eager_only=True).to_polars()
    except TypeError:
        kind = type(source).__name__
        raise CelltideError(f"cannot read a {kind}; give paths or a data frame") from None


def frame_table(source: Any, name: str = "the frame") -> Table:
    """Any frame as a table. A pandas index that is named or holds times counts as columns."""
    if is_pandas(source):
        names, columns = zip(*_pandas_columns(source), strict=True) if source.size else ((), ())

        def converted(indices: list[int], first: int, count: int) -> list[pl.Series]:
            return [_from_pandas(columns[index].iloc[first : first + count]) for index in indices]

        return _table(name, list(names), len(source), converted)
    frame = as_polars(source)

    def sliced(indices: list[int], first: int, count: int) -> list[pl.Series]:
        return [frame.to_series(index).slice(first, count) for index in indices]

    return _table(name, frame.columns, len(frame), sliced)


def parquet_table(content: Path | bytes, name: str, label: str) -> Table:
    scan = pl.scan_parquet(content, glob=False, hive_partitioning=False)

    def sliced(indices: list[int], first: int, count: int) -> list[pl.Series]:
        return collected(scan.slice(first, count).select(pl.nth(indices)), name).get_columns()

    rows = collected(scan.select(pl.len().cast(pl.Int64)), name).item()
    return _table(name, scan.collect_schema().names(), rows, sliced, label, first_row=1)


def collected(query: pl.LazyFrame, name: str) -> pl.DataFrame:
    """The result of a query on the Parquet file `name`."""
    try:
        return query.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        reason = str(error).splitlines()[0]
        raise CelltideError(f"{name} is not a whole Parquet file: {reason}") from error


def _table(
    name: str, names: list[str], rows: int, slicer: _Slicer, label: str = "cell", first_row: int = 0
) -> Table:
    if not rows:
        raise NoRowsError(f"{name} has no rows")
    limits.check(rows, limits.ROWS, "rows", name)
    head: list[pl.Series] = []  # loaded only if the columns' names do not tell their roles

    def sample(index: int) -> list[str]:
        if not head:
            head.extend(slicer(list(range(len(names))), 0, _SAMPLE_ROWS))
        column = head[index]
        if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
            return []
        return [str(entry).strip() for entry in column.drop_nulls()]

    def load(first: int, count: int, used: list[Column]) -> pl.DataFrame:
        columns = slicer([column.index for column in used], first, count)
        return pl.DataFrame(dict(zip([column.key for column in used], columns, strict=True)))

    def chunks(used: list[Column]) -> Iterator[Chunk]:
        count = max(_CHUNK * 4 // max(4, len(used)), 1024)
        for first in range(0, rows, count):
            yield Chunk(partial(load, first, count, used), places(name, "row", first_row + first))

    columns = [Column(index, each, partial(sample, index)) for index, each in enumerate(names)]
    return Table(name, label, columns, chunks, partial(load, 0, _CHUNK), typed=True)


def _pandas_columns(frame: Any) -> list[tuple[str, Any]]:
    columns = [(str(name), column) for name, column in frame.items()]
    for level, name in enumerate(frame.index.names):
        entries = frame.index.get_level_values(level)
        timed = entries.dtype.kind == "M" or str(entries.dtype).startswith("period")
        if (name is not None or timed) and name not in frame.columns:
            columns.append(("" if name is None else str(name), entries.to_series()))
    return columns


def _from_pandas(column: Any) -> pl.Series:
    if str(column.dtype).startswith("period"):
        column = column.dt.to_timestamp()
    try:
        return pl.Series(pl.from_pandas(column.rename("")))
    except (TypeError, ValueError, pl.exceptions.PolarsError):  # mixed objects, or a bare offset
        return pl.Series(pl.from_pandas(column.astype("string").rename("")))


def like(result: pl.DataFrame, source: Any) -> Any:
    """`result` as pandas if `source` is, with `unique_id` typed as the column that it came from."""
    if not is_pandas(source):
        return result
    converted = result.to_pandas()
    if "unique_id" not in result.columns or result.is_empty():
        return converted
    ids = result["unique_id"]
    columns = sorted(_pandas_columns(source), key=lambda column: column[0] != "unique_id")
    for _, column in columns:
        same_kind = _from_pandas(column.iloc[:1]).dtype.base_type() == ids.dtype.base_type()
        if same_kind and (column.iloc[0] == ids[0] or column.isin([ids[0]]).any()):
            wanted = column.dtype
            if hasattr(wanted, "categories"):  # astype would keep the order that Polars gave
                converted["unique_id"] = converted["unique_id"].astype(wanted.categories.dtype)
            return converted.astype({"unique_id": wanted})
    return converted
