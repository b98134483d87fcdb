"""Alerts while they are worked out: a table of `row`, `first`, `end`, `kind` and `severity`.

`row` is a cell's row in the panel, or `NETWORK`. `first` and `end` count the periods of `Days`.
"""

from enum import StrEnum

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

NETWORK = -1


class AlertKind(StrEnum):
    OUTAGE = "outage"  # unavailable or, if the data has no availability, carrying nothing
    SILENT = "silent"  # available, and carrying nothing
    MISSING = "missing"  # reporting nothing
    DROP = "drop"
    SURGE = "surge"
    SHIFT = "shift"  # at a new level for days


DOWN_KINDS = (AlertKind.OUTAGE, AlertKind.SILENT, AlertKind.MISSING)


def findings(
    row: ArrayLike, first: ArrayLike, end: ArrayLike, kind: ArrayLike, severity: ArrayLike
) -> pl.DataFrame:
    """One value stands for the same in every row."""
    rows, firsts, ends, kinds, severities = np.broadcast_arrays(row, first, end, kind, severity)
    columns = {"row": rows, "first": firsts, "end": ends, "kind": kinds, "severity": severities}
    types = [pl.Int64, pl.Int64, pl.Int64, pl.String, pl.Float64]
    return pl.DataFrame(
        {name: each.ravel().tolist() for name, each in columns.items()},
        schema=dict(zip(columns, types, strict=True)),
    )


def joined_when_touching(found: pl.DataFrame) -> pl.DataFrame:
    """One alert for those of a cell and a kind that overlap or follow one another."""
    reached = pl.col("end").cum_max().shift(fill_value=-1).over("row", "kind")
    numbered = found.sort("row", "kind", "first").with_columns(
        alert=(pl.col("first") > reached).cum_sum()
    )
    whole = numbered.group_by("alert", maintain_order=True).agg(
        pl.col("row", "kind").first(), pl.col("first").min(), pl.col("end", "severity").max()
    )
    return whole.select(found.columns)


def without_parts_of_shifts(found: pl.DataFrame) -> pl.DataFrame:
    """A cell whose level has shifted is not listed for that level's drop or surge as well."""
    is_shift = pl.col("kind") == AlertKind.SHIFT
    is_run = pl.col("kind").is_in([AlertKind.DROP, AlertKind.SURGE])

    def of_shifts(column: str) -> pl.Expr:
        return pl.col(column).filter(is_shift)

    touches = (pl.col("end") >= of_shifts("first").min()) & (
        pl.col("first") < of_shifts("end").max()
    )
    # A run that is much the stronger is something new, on top of the shift.
    is_no_stronger = pl.col("severity") < 2 * of_shifts("severity").max()
    is_part = (is_run & touches & is_no_stronger).over("row").fill_null(False)
    return found.filter(~is_part)
