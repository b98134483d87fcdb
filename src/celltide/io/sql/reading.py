"""The rows of a query."""

import os
from typing import Any

import polars as pl

from celltide.core.errors import CelltideError
from celltide.io import limits
from celltide.io.formats.frames import frame_table
from celltide.io.parse.table import NoRowsError, Table
from celltide.io.sql.address import Address
from celltide.io.sql.connection import transaction

# SQLite types each value and not each column. Its driver settles a column's type by the first
# batch of rows, so whole numbers there would refuse a fraction in the next.
SQLITE_BATCH_ROWS = 1 << 24


def query_table(database: str | os.PathLike[str], query: str | None) -> Table:
    """The rows of `query`, as a table that messages call by the database's name."""
    address = Address.of(database)
    return rows_as_table(fetch(address, query), address)


def rows_as_table(rows: pl.DataFrame, address: Address) -> Table:
    if rows.is_empty():
        raise NoRowsError(f"the query found no rows in {address.name}")
    return frame_table(rows, f"the query on {address.name}")


def fetch(address: Address, query: str | None) -> pl.DataFrame:
    """Run `query` in a transaction that cannot write."""
    if not query:
        raise CelltideError(f"{address.name} needs a `query`, such as 'SELECT * FROM kpi'")
    with transaction(address, writing=False) as cursor:
        if address.dialect == "sqlite":
            batch_rows = {"adbc.sqlite.query.batch_rows": str(SQLITE_BATCH_ROWS)}
            cursor.adbc_statement.set_options(**batch_rows)
        cursor.execute(embeddable(query))
        pieces, count = [], 0
        for batch in cursor.fetch_record_batch():
            pieces.append(_as_frame(batch))
            count += len(batch)
            limits.check(count, limits.ROWS, "rows", address.name)
    return pl.concat(pieces, how="vertical_relaxed") if pieces else pl.DataFrame()


def embeddable(query: str) -> str:
    """`query` fit to stand in brackets, where PostgreSQL's driver puts it, even after a comment."""
    return query.rstrip("; \t\r\n") + "\n"


def _as_frame(batch: Any) -> pl.DataFrame:
    names = batch.schema.names
    repeated = [name for name in names if names.count(name) > 1]
    if repeated:
        raise CelltideError(f"the query gives two columns {repeated[0]!r}; rename one with AS")
    return pl.DataFrame({name: _as_series(batch[name]) for name in names})


def _as_series(column: Any) -> pl.Series:
    """PostgreSQL's NUMERIC arrives as marked text. Whole ones stay whole, as they may be names."""
    series = pl.Series(getattr(column, "storage", column))
    if getattr(column.type, "type_name", None) != "numeric":
        return series
    whole = series.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == series.null_count() else series.cast(pl.Float64)
