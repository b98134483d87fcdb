"""A job's several tables, which go together into a folder or a database."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from pathlib import Path

import polars as pl

from celltide.core.errors import CelltideError
from celltide.core.files import replacing_files, write_bytes
from celltide.core.panel import Panel
from celltide.io.sql.address import is_database
from celltide.io.sql.writing import check_tables, write_tables
from celltide.io.writing import Place, check_folder, write_table

PREFIX = "celltide"


def check_results(
    tables: Iterable[str],
    files: Iterable[str],
    out: Place,
    prefix: str | None,
    inputs: Iterable[Place] = (),
) -> None:
    """Refuse a place in which `write_results` would fail, or would replace one of `inputs`."""
    if is_database(out):
        check_tables(out, [table_name(prefix, name) for name in tables])
    elif prefix is not None:
        raise CelltideError("`table` needs a database as `out`, such as sqlite:///results.db")
    else:
        check_folder(Path(out), [*files, *(f"{name}.csv" for name in tables)], inputs)


def write_results(
    tables: Mapping[str, pl.DataFrame],
    files: Mapping[str, bytes],
    out: Place,
    prefix: str | None,
    panel: Panel,
    keep: timedelta | None = None,
) -> None:
    """Write everything in one step: as NAME.csv beside `files`, or as the tables PREFIX_NAME.

    A database gets no `files`. `panel` and `keep` are as in `write_tables`.
    """
    if is_database(out):
        named = {table_name(prefix, name): table for name, table in tables.items()}
        write_tables(named, out, panel, keep)
        return
    with replacing_files(Path(out)) as scratch:
        for name, table in tables.items():
            write_table(table, scratch / f"{name}.csv")
        for name, content in files.items():
            write_bytes(scratch / name, content)


def table_name(prefix: str | None, name: str) -> str:
    return f"{prefix or PREFIX}_{name}"
