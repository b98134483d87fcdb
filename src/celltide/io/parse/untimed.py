"""Rows without a time: blank rows, repeated headers, totals and footers, or else a fault."""

from collections.abc import Callable

import polars as pl

from celltide.core.errors import CelltideError
from celltide.io.parse.numerals import are_numbers
from celltide.io.parse.rows import Rows
from celltide.io.parse.table import Layout, Roles

_SUMMARY = (
    r"(?i)^\W*((grand|sub) ?)?(tot(al[es]?)?|sum(me|mary)?|gesamt|average|avg|mean|m(in|ax)(imum)?"
    r"|count|rows?|records?|number of|end|all|[合总小]计|итого|всего)\b"
)
_UNSPLIT_ROW = r"\d:\d\d.*[,;\t|]"  # a time of day, and then some separator


def notes_among(untimed: Rows, roles: Roles, place: Callable[[int], str]) -> list[int]:
    """The chunk's rows that are totals or notes. A cell's value without a time is an error."""
    key, values = next(iter(untimed.values.items()))
    columns = {"cell": untimed.cell.column(), "time": untimed.time.column(), "value": values}
    rows = pl.DataFrame(columns).cast(pl.String).select(pl.all().str.strip_chars().fill_null(""))
    has_number = [are_numbers(column.cast(pl.String)) for column in untimed.values.values()]
    rows = rows.with_columns(row=untimed.in_chunk(), has_number=pl.any_horizontal(has_number))
    rows = rows.sort("row", maintain_order=True)

    time_name = roles.time.columns[0].name
    time, value = pl.col("time"), pl.col("value")
    written_id = pl.col("cell") if roles.ids else pl.lit("")
    is_header = time.str.starts_with(time_name) if time_name else pl.lit(False)
    is_total = written_id.str.contains(rf"{_SUMMARY}\D*$|\btotal$") | time.str.contains(_SUMMARY)
    is_nameless = (pl.col("cell") == "") & (time == "")

    lost = rows.filter(pl.col("has_number") & ~is_total & ~is_header & ~is_nameless)
    if len(lost):
        written = lost["time"][0]
        fault = f"{written[:80]!r} is not a time" if written else "the time is missing"
        raise CelltideError(
            f"{place(lost['row'][0])}: {fault} (in {time_name!r}); see `time_col` and `time_format`"
        )
    value_columns = roles.across or [roles.counters[key]]
    if roles.layout is not Layout.TIMES_ACROSS and not any(c.aliases for c in value_columns):
        expected = pl.col("cell") if roles.across else pl.lit(value_columns[0].name)
        changed = rows.filter(is_header & (value != expected))
        if len(changed):
            raise CelltideError(
                f"{place(changed['row'][0])} starts a table with other columns; "
                "give each table its own file"
            )
    unsplit = rows.filter(~is_header & ~is_total & (written_id + time).str.contains(_UNSPLIT_ROW))
    if unsplit["row"].n_unique() > 2:
        raise CelltideError(f"{place(unsplit['row'][0])} is not split like the header")
    notes = rows.filter(~is_header & (written_id + time + value != ""))
    return notes["row"].unique(maintain_order=True).to_list()
