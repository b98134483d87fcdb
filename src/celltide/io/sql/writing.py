"""Result tables into a database.

Each row gains `counter`, `data_end` (where the data ended that it follows from) and `issued`.
A run replaces the rows that have its cells, its counters and its `data_end`, and keeps all others.
"""

import os
import secrets
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import polars as pl

from celltide.core.errors import CelltideError
from celltide.core.files import check_writable
from celltide.core.panel import Panel
from celltide.core.wording import quoted
from celltide.io.coding import times_as_text
from celltide.io.sql.address import Address
from celltide.io.sql.connection import identifier, literal, transaction

STAMPS = ("counter", "data_end", "issued")
LONGEST_NAME = 63  # bytes. PostgreSQL cuts a longer one short in silence
ROWS_AT_ONCE = 1 << 17  # as text, and with their stamps, rows take ten times the memory
OPTIONAL = ("celltide-", "kwh")  # how the columns begin that a result has only with some options

# PostgreSQL takes rows as bytes, and reads them as its column's type whichever they were sent as.
_POSTGRESQL_TYPES: list[tuple[Any, str]] = [
    (pl.Float64, "double precision"),
    (pl.Int64, "bigint"),
    (pl.Date, "date"),
    (pl.Datetime("us"), "timestamp without time zone"),
    (pl.Datetime, "timestamp with time zone"),
]

Pieces = pl.DataFrame | Iterable[pl.DataFrame]


@dataclass(frozen=True)
class TableName:
    """In PostgreSQL, a dot sets a schema's name before the table's."""

    name: str
    schema: str | None = None

    @classmethod
    def of(cls, text: str | None, address: Address) -> "TableName":
        if not text:
            raise CelltideError(f"writing to {address.name} needs a `table`")
        if "\0" in text or len(text.encode(errors="replace")) > LONGEST_NAME:
            raise CelltideError(f"`table` must be a name of at most {LONGEST_NAME} bytes")
        schema, _, name = text.rpartition(".")
        return cls(name, schema) if schema and address.dialect == "postgresql" else cls(text)

    @property
    def sql(self) -> str:
        return ".".join(identifier(part) for part in (self.schema, self.name) if part)


def check_tables(database: str | os.PathLike[str], names: Iterable[str | None]) -> None:
    """Refuse a database that cannot be reached, or a table in it that holds other data."""
    address = Address.of(database)
    tables = [TableName.of(name, address) for name in names]
    if address.dialect == "sqlite":
        check_writable(Path(address.target))
        if not Path(address.target).exists():
            return
    with transaction(address, writing=False) as cursor:
        for table in tables:
            _columns_of(table, cursor, address)


def write_tables(
    tables: Mapping[str, Pieces],
    database: str | os.PathLike[str],
    panel: Panel,
    keep: timedelta | None = None,
) -> None:
    """Write results in one transaction: all of them, or nothing.

    Args:
        tables: Each table's name, and its rows as a Polars frame or in pieces.
        database: A URL, such as sqlite:///out.db or postgresql://user@host/name.
        panel: The data that the results follow from, which says whose rows they replace.
        keep: Also delete such rows whose `data_end` is more than this before the panel's.

    Example:
        panel = celltide.read("sqlite:///kpi.db", query="SELECT * FROM kpi")
        forecast = celltide.Forecaster().fit(panel).predict()
        write_tables({"forecast": forecast}, "sqlite:///kpi.db", panel)
    """
    address = Address.of(database)
    with transaction(address, writing=True) as cursor:
        if address.dialect == "postgresql":  # two overlapping reruns would not see each other
            cursor.execute("SELECT 1 FROM pg_advisory_xact_lock(hashtext('celltide'))")
        data_end = pl.DataFrame({"data_end": panel.grid.times([panel.periods])})
        stamps = _storable(data_end.with_columns(issued=datetime.now(UTC)), address)
        oldest = None
        if keep is not None:
            oldest = _storable(data_end.select(pl.all() - keep), address).item()
        for name, pieces in tables.items():
            writer = _Writer(cursor, address, TableName.of(name, address), panel, stamps, oldest)
            writer.replace_rows([pieces] if isinstance(pieces, pl.DataFrame) else pieces)


@dataclass(frozen=True, eq=False)
class _Writer:
    """`stamps` is one row of `data_end` and `issued`. Own rows before `oldest` are deleted."""

    cursor: Any
    address: Address
    table: TableName
    panel: Panel
    stamps: pl.DataFrame
    oldest: datetime | str | None

    def replace_rows(self, pieces: Iterable[pl.DataFrame]) -> None:
        # A cell that now has no rows, such as one that may no longer sleep, loses its old ones.
        cells = [self.panel.ids.cast(pl.String).alias("unique_id")]
        counters = set(self.panel.names)
        for number, piece in enumerate(_short(pieces)):
            if "counter" not in piece.columns:
                piece = piece.with_columns(counter=pl.lit(",".join(self.panel.names)))
            rows = _storable(piece, self.address).join(self.stamps, how="cross")
            if number == 0:
                self._prepare(rows)
            self._ingest(self.table.name, rows, "append", db_schema_name=self.table.schema)
            counters |= set(rows["counter"].drop_nulls().unique())
            if "unique_id" in rows.columns:
                cells.append(rows["unique_id"].unique())
        counters.add(",".join(self.panel.names))
        self._delete_earlier(pl.concat(cells).unique(), sorted(counters))

    def _ingest(self, name: str, rows: pl.DataFrame, mode: str, **where: Any) -> None:
        self.cursor.adbc_ingest(name, rows.to_arrow(), mode=mode, **where)

    def _prepare(self, rows: pl.DataFrame) -> None:
        """Make the table, or add the optional columns that it lacks."""
        table = self.table
        existing = _columns_of(table, self.cursor, self.address)
        if self.address.dialect == "postgresql":
            _check_unchanged(rows, table, existing or {})
        if existing is None:
            self._ingest(table.name, rows.clear(), "create", db_schema_name=table.schema)
            index = f"celltide_{secrets.token_hex(6)}"  # a table that was renamed keeps its own
            self.cursor.execute(f"CREATE INDEX {index} ON {table.sql} (data_end)")
            return
        differing = set(existing) ^ set(rows.columns)
        others = sorted(name for name in differing if not name.startswith(OPTIONAL))
        if others:
            raise CelltideError(
                f"the table {table.name!r} holds another kind of result, which differs in the "
                f"columns {quoted(others)}; name another `table`"
            )
        for name in rows.columns:
            if name not in existing:
                column = f"{identifier(name)} DOUBLE PRECISION"
                self.cursor.execute(f"ALTER TABLE {table.sql} ADD COLUMN {column}")

    def _delete_earlier(self, cells: pl.Series, counters: list[str]) -> None:
        data_end, issued = self.stamps.row(0)
        too_old = "FALSE" if self.oldest is None else f"data_end < {literal(self.oldest)}"
        conditions = [
            f"(data_end = {literal(data_end)} OR {too_old})",
            f"issued <> {literal(issued)}",
            f"(counter IS NULL OR counter IN ({', '.join(map(literal, counters))}))",
        ]
        if "unique_id" in (_columns_of(self.table, self.cursor, self.address) or ()):
            self._ingest("celltide_cells", cells.to_frame(), "replace", temporary=True)
            own = "unique_id IN (SELECT unique_id FROM celltide_cells)"
            conditions.append(f"(unique_id IS NULL OR {own})")
        self.cursor.execute(f"DELETE FROM {self.table.sql} WHERE {' AND '.join(conditions)}")


def _short(pieces: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """An empty piece stays, since it still makes the table."""
    for piece in pieces:
        yield from piece.iter_slices(ROWS_AT_ONCE) if len(piece) else [piece]


def _check_unchanged(rows: pl.DataFrame, table: TableName, types: Mapping[str, str]) -> None:
    """Refuse `rows` if PostgreSQL would cut a column's name, or misread it as one of `types`."""
    for name, kind in rows.schema.items():
        if len(name.encode()) > LONGEST_NAME:
            raise CelltideError(f"the column {name!r} needs a name of at most {LONGEST_NAME} bytes")
        sent = next((text for each, text in _POSTGRESQL_TYPES if kind == each), None)
        if sent and types.get(name, sent) != sent:
            raise CelltideError(
                f"the table {table.name!r} holds {name!r} as {types[name]}, and these results have "
                f"it as {sent}; change the column's type, or name another `table`"
            )


def _columns_of(table: TableName, cursor: Any, address: Address) -> dict[str, str] | None:
    """Each column's type, or None without such a table. One of other data is refused."""
    if address.dialect == "sqlite":
        cursor.execute(f"SELECT name, type FROM pragma_table_info({literal(table.name)})")
    else:
        cursor.execute(
            "SELECT attname::text, atttypid::regtype::text FROM pg_attribute WHERE attnum > 0 "
            f"AND NOT attisdropped AND attrelid = to_regclass({literal(table.sql)})"
        )
    columns = dict(cursor.fetchall())
    if columns and not set(STAMPS) <= set(columns):
        raise CelltideError(
            f"the table {table.name!r} in {address.name} was not written by celltide, and is left "
            "as it is; name another `table`"
        )
    return columns or None


def _storable(rows: pl.DataFrame, address: Address) -> pl.DataFrame:
    """In the same few types on every run. Names are text, and in SQLite so are times."""
    columns = []
    for column in rows:
        kind = column.dtype
        if column.name == "unique_id" or kind in (pl.Categorical, pl.Enum, pl.Null):
            column = column.cast(pl.String)
        elif kind.is_numeric():
            column = column.cast(pl.Float64 if kind.is_float() else pl.Int64)
        elif isinstance(kind, pl.Datetime) and address.dialect == "sqlite":
            column = times_as_text(column, " ")
        elif isinstance(kind, pl.Datetime):
            column = column.dt.cast_time_unit("us")
        elif kind == pl.Date and address.dialect == "sqlite":
            column = column.cast(pl.String)
        columns.append(column)
    return pl.DataFrame(columns)
