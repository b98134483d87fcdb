"""Which group each cell belongs to: its site, its region, or the whole network."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from celltide.core.arrays import Ints
from celltide.core.errors import CelltideError
from celltide.core.panel import Panel
from celltide.core.wording import quoted
from celltide.io.cell_table import read_cell_table
from celltide.io.parse.names import plain

NETWORK = "all"


@dataclass(frozen=True, eq=False)
class Groups:
    """The groups' sorted `names`, and for each cell of a panel its place among them."""

    names: pl.Series
    of_cell: Ints

    @classmethod
    def named(cls, name_of_cell: pl.Series) -> "Groups":
        names = name_of_cell.unique().sort().alias("unique_id")
        return cls(names, names.search_sorted(name_of_cell).to_numpy().astype(np.int64))


def groups_for(panel: Panel, group_by: str | None, cells: Any) -> Groups | None:
    """The groups in the column `group_by` of the table `cells`, or None without `group_by`.

    The whole network needs no table, and nor do the sites that the data itself names.
    """
    if group_by is None:
        if cells is not None:
            raise CelltideError("`cells` serves only to group cells here; name a `group_by` column")
        return None
    if not isinstance(group_by, str):
        raise CelltideError(f"`group_by` takes the name of one column, not {group_by!r}")
    if group_by == NETWORK:
        return Groups.named(pl.repeat(NETWORK, len(panel.ids), dtype=pl.String, eager=True))
    if cells is not None:
        return Groups.named(_column_of(cells, group_by, panel))
    site_columns = panel.notes.columns.get("site", [])
    if site_columns and plain(group_by) in map(plain, ["site", *site_columns]):
        return Groups.named(panel.sites)
    raise CelltideError(
        f"`group_by={group_by}` needs `cells`, a table of unique_id and that column. If the data "
        f"has the column, give `site_col={group_by}`. For the whole network, give `group_by=all`"
    )


def _column_of(cells: Any, wanted: str, panel: Panel) -> pl.Series:
    """Each cell's entry. Cells without one form a group too, so that no traffic goes missing."""
    table, rows = read_cell_table(cells, panel, [wanted])
    column = table.find(wanted)
    if column is None:
        columns = quoted(table.text.columns)
        raise CelltideError(f"{table.name} has no column {wanted!r}; its columns are {columns}")
    entries = pl.DataFrame({"row": rows, "group": table.ids(column)})
    entries = entries.filter(pl.col("row") >= 0).drop_nulls().unique(maintain_order=True)
    repeated = entries.filter(pl.col("row").is_duplicated())
    if len(repeated):
        row = repeated["row"][0]
        groups = quoted(repeated.filter(row=row)["group"].to_list())
        raise CelltideError(f"{table.name} puts cell {panel.ids[row]!r} in {groups}; keep one")
    names = pl.repeat(f"(no {column})", len(panel.ids), dtype=pl.String, eager=True)
    return names.scatter(entries["row"], entries["group"]) if len(entries) else names


def sums_by_group(values: np.ndarray, groups: Ints, count: int) -> np.ndarray:
    """For each of `count` groups, the sum of the rows of `values` that belong to it."""
    sums = np.zeros((count, *values.shape[1:]))
    order = np.argsort(groups, kind="stable")
    present, firsts = np.unique(groups[order], return_index=True)
    if len(present):
        sums[present] = np.add.reduceat(values[order], firsts, dtype=np.float64)
    return sums
