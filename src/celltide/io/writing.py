"""Result tables to CSV, Parquet, JSON Lines or a database, whole or piece by piece."""

import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import polars as pl

from celltide.core.errors import CelltideError
from celltide.core.files import check_writable, naming_failures, replacing
from celltide.core.panel import Panel
from celltide.io.coding import encode, times_as_text
from celltide.io.guarding import guarded
from celltide.io.sql.address import is_database
from celltide.io.sql.writing import check_tables, write_tables

Place = str | Path
ROWS_AT_ONCE = 1 << 19  # past its first piece. A longer Parquet file is written piece by piece
STDOUT = "-"


def check_output(out: Place, inputs: Iterable[Place] = (), name: str | None = None) -> None:
    """Refuse a place that `write_table` cannot write, or whose writing would lose an input."""
    if is_database(out):
        check_tables(out, [name])
        return
    if name is not None:
        raise CelltideError("`table` needs a database as `out`, such as sqlite:///forecasts.db")
    if str(out) == STDOUT:
        return
    path = Path(out)
    if path.suffix.lower() not in _WRITERS:
        raise CelltideError(f"cannot write {path}: name a file that ends in {', '.join(_WRITERS)}")
    check_place(path, inputs)


def check_place(path: Path, inputs: Iterable[Place] = ()) -> None:
    """Refuse a file, of any kind, that cannot be written or that lies among the `inputs`."""
    check_writable(path)
    # Both count: where a link to the file lies, and where the file does.
    places = (path.parent.resolve(), path.resolve())
    for given in map(Path, inputs):
        if given.is_dir() and any(place.is_relative_to(given.resolve()) for place in places):
            raise CelltideError(
                f"{path} is inside the input folder {given}, all of which is read as traffic; "
                "write somewhere else"
            )
        if path.exists() and given.exists() and path.samefile(given):
            raise CelltideError(f"{path} is an input and would be lost; write somewhere else")


def check_folder(folder: Path, names: Iterable[str], inputs: Iterable[Place] = ()) -> None:
    """`check_place` for each of the files `names` in `folder`."""
    if str(folder) == STDOUT:
        raise CelltideError("this writes a folder, which cannot go to standard output")
    inputs = list(inputs)
    for name in names:
        check_place(folder / name, inputs)


def write_table(
    table: pl.DataFrame | Iterable[pl.DataFrame],
    out: Place,
    name: str | None = None,
    panel: Panel | None = None,
) -> None:
    """Write all of `table` or nothing, in the format that the suffix names. "-" is CSV on stdout.

    `table` may come as one or more pieces with the same columns. Few are held at a time.
    A database needs the table's `name`, and the `panel` that the rows follow from.
    """
    check_output(out, name=name)
    if name is not None:
        assert panel is not None
        write_tables({name: table}, out, panel)
        return
    pieces = iter([table] if isinstance(table, pl.DataFrame) else table)
    if str(out) == STDOUT:
        with naming_failures("to standard output"):
            _write_csv(pieces, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        return
    path = Path(out)
    # Polars gets an open file, since it cannot open one whose name is not UTF-8.
    with replacing(path) as scratch, scratch.open("wb") as stream:
        _WRITERS[path.suffix.lower()](pieces, stream)


def _write_csv(pieces: Iterator[pl.DataFrame], stream: BinaryIO) -> None:
    for number, piece in enumerate(pieces):
        spelled = pl.DataFrame([_for_spreadsheet(column) for column in piece])
        spelled.columns = guarded(pl.Series(piece.columns, dtype=pl.String)).to_list()
        spelled.write_csv(stream, include_header=number == 0)


def _write_json_lines(pieces: Iterator[pl.DataFrame], stream: BinaryIO) -> None:
    for piece in pieces:
        for_json(piece).write_ndjson(stream)


def for_json(table: pl.DataFrame) -> pl.DataFrame:
    """`table` with its times as ISO 8601 text."""
    times = table.select(pl.col(pl.Datetime, pl.Datetime(time_zone="*")))
    return table.with_columns(times_as_text(column, "T") for column in times)


def _write_parquet(pieces: Iterator[pl.DataFrame], stream: BinaryIO) -> None:
    first = [next(pieces)]
    further_rows = 0
    while further_rows <= ROWS_AT_ONCE and (piece := next(pieces, None)) is not None:
        first.append(piece)
        further_rows += len(piece)
    if further_rows <= ROWS_AT_ONCE:  # which spares most runs the import of PyArrow
        try:
            return pl.concat(first).write_parquet(stream)
        except pl.exceptions.ComputeError as error:  # as which Polars reports a full disk
            raise OSError(str(error)) from error

    from pyarrow.parquet import ParquetWriter

    schema = first[0].clear().to_arrow().schema
    repeating = [name for name, kind in first[0].schema.items() if not kind.is_float()]
    with ParquetWriter(stream, schema, compression="zstd", use_dictionary=repeating) as writer:
        while first:  # popped, or they would stay in memory to the end
            writer.write_table(first.pop(0).to_arrow())
        for piece in pieces:
            writer.write_table(piece.to_arrow())


def _for_spreadsheet(column: pl.Series) -> pl.Series:
    """Names and times repeat down a table, so each distinct one is spelled once."""
    if isinstance(column.dtype, pl.Datetime):
        return times_as_text(column, " ")
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        names = encode(column)
        return guarded(names.distinct.cast(pl.String)).gather(names.codes).alias(column.name)
    return column


_WRITERS: dict[str, Callable[[Iterator[pl.DataFrame], BinaryIO], None]] = {
    ".csv": _write_csv,
    ".parquet": _write_parquet,
    ".jsonl": _write_json_lines,
}
