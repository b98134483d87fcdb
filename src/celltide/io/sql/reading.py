"""The rows of a query."""

import os
import re
from datetime import date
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

# A last semicolon, and the comments after it. One with a quote may be the end of a text instead.
_ENDING = re.compile(r"""(;(\s|--[^\n'"]*+|/\*[^*'"]*\*/)*+)+$""")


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
    return _ENDING.sub("", query) + "\n"


def _as_frame(batch: Any) -> pl.DataFrame:
    names = batch.schema.names
    repeated = [name for name in names if names.count(name) > 1]
    if repeated:
        raise CelltideError(f"the query gives two columns {repeated[0]!r}; rename one with AS")
    return pl.DataFrame(
        {field.name: _as_series(batch[field.name], field) for field in batch.schema}
    )


def _as_series(column: Any, field: Any) -> pl.Series:
    """`column` as a table from a file would hold it, also if its type is PostgreSQL's own."""
    declared = (field.metadata or {}).get(b"POSTGRESQL:type")
    if declared == b"interval":  # which Polars cannot take, and no cell, time or counter is
        return pl.Series([None], dtype=pl.String).new_from_index(0, len(column))
    series = pl.Series(getattr(column, "storage", column))
    if declared == b"bpchar":  # CHAR(n) pads its text
        return series.str.strip_chars_end(" ")
    if declared == b"uuid":
        groups = "(.{8})(.{4})(.{4})(.{4})(.{12})"
        return series.bin.encode("hex").str.replace(groups, "$1-$2-$3-$4-$5")
    if getattr(column.type, "type_name", None) == "numeric":
        return _as_numbers(series)
    if series.dtype in (pl.Date, pl.Datetime):  # 'infinity' stands for no time
        is_finite = series.cast(pl.Date).is_between(date.min, date.max)
        return pl.select(pl.when(is_finite).then(series)).to_series()
    return series


def _as_numbers(text: pl.Series) -> pl.Series:
    """NUMERIC arrives as text. Whole numbers keep all their digits, as they may be names."""
    whole = text.cast(pl.Int64, strict=False)
    if whole.null_count() == text.null_count():
        return whole
    return text if text.str.contains(r"^\d+$").all() else text.cast(pl.Float64)
