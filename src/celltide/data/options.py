"""How to read an export. Imports nothing heavy, since `--help` loads it."""

from dataclasses import dataclass

from celltide.options import option


@dataclass(frozen=True)
class ReadOptions:
    """Each field is a keyword of `celltide.read` and an option of every command that reads."""

    id_col: str | None = option(None, "Column that names the cell.")
    time_col: str | None = option(None, "Column with the start of each period.")
    value_col: str | None = option(None, "Column to forecast.")
    site_col: str | None = option(None, "Column that groups cells into sites.")
