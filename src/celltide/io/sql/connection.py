"""One transaction on a database."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from celltide.core.errors import CelltideError
from celltide.io.sql.address import Address

LOCK_SECONDS = 30  # to wait for another writer


class DatabaseError(CelltideError):
    """The database cannot be reached, or refuses a statement. That may pass."""


def identifier(name: str) -> str:
    """`name` as SQL reads a table's or a column's name, whatever it holds."""
    return '"' + name.replace('"', '""') + '"'


def literal(value: object) -> str:
    """A whole number, or else the value's text, as SQL reads it."""
    return str(value) if isinstance(value, int) else "'" + str(value).replace("'", "''") + "'"


@contextmanager
def transaction(address: Address, *, writing: bool) -> Iterator[Any]:
    """Yield an ADBC cursor. What it wrote is committed if the block succeeds, and else undone.

    Without `writing`, the database itself refuses any change.
    """
    import adbc_driver_manager

    try:
        with _connect(address, writing) as connection, connection.cursor() as cursor:
            for statement in _opening_statements(address, writing):
                cursor.execute(statement)
            yield cursor
            cursor.execute("COMMIT")
    except (adbc_driver_manager.Error, OSError) as error:
        reason = " ".join(address.without_secrets(str(error)).split())
        verb = "write to" if writing else "read"
        raise DatabaseError(f"cannot {verb} {address.name}: {reason}") from None


def _opening_statements(address: Address, writing: bool) -> list[str]:
    if address.dialect == "sqlite":
        waiting = f"PRAGMA busy_timeout = {1000 * LOCK_SECONDS}"
        return [waiting, "BEGIN IMMEDIATE" if writing else "BEGIN"]
    waiting = f"SET lock_timeout = '{LOCK_SECONDS}s'"
    return [waiting, "BEGIN" if writing else "BEGIN READ ONLY"]


def _connect(address: Address, writing: bool) -> Any:
    """In autocommit mode, which leaves it to `transaction` how its transaction begins."""
    if address.dialect == "sqlite":
        from adbc_driver_sqlite import dbapi as sqlite

        path = Path(address.target).absolute()
        if writing:
            path.parent.mkdir(parents=True, exist_ok=True)
        elif not path.is_file():
            raise CelltideError(f"cannot read {address.name}: there is no such file")
        return sqlite.connect(f"{path.as_uri()}?mode={'rwc' if writing else 'ro'}", autocommit=True)
    try:
        from adbc_driver_postgresql import dbapi as postgresql
    except ImportError:
        raise CelltideError("PostgreSQL needs the extra: pip install '.[postgres]'") from None
    return postgresql.connect(address.target, autocommit=True)
