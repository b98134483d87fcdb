"""`celltide inspect`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from celltide.cli.common import Files, Outcome, TableName, inputs_of, place
from celltide.core.errors import CelltideError
from celltide.core.wording import quoted
from celltide.io.options import ReadOptions
from celltide.io.sql.address import shown

if TYPE_CHECKING:
    import polars as pl

    from celltide.core.panel import Panel


def inspect(
    files: Files,
    reading: ReadOptions,
    out: Annotated[
        Any,
        typer.Option(
            metavar="PATH",
            parser=place,
            help="Write unique_id, ds and y, or each of several counters, to a file or SQL URL.",
        ),
    ] = None,
    table: TableName = None,
) -> Outcome:
    """Show what was read and what is wrong with it."""
    from celltide.data.reading import read
    from celltide.io.summary import describe, summarise
    from celltide.io.writing import check_output, write_table

    if out or table:
        check_output(out or "-", inputs_of(files, reading), table)
    panel = read(files, **reading.given())
    summary = summarise(panel)
    facts, lines = summary.to_dict(), describe(summary)
    if summary.other_counters:
        lines.append(f"Other counters: {quoted(summary.other_counters)}")
    if out:
        write_table(_clean_table(panel), out, table, panel)
        facts["out"] = shown(out)
        lines.append(f"Wrote {shown(out)}")
    return Outcome(facts, lines)


def _clean_table(panel: "Panel") -> "pl.DataFrame":
    """Several counters get a column each, which is how `value_col` finds them again."""
    from celltide.io.sql.writing import STAMPS

    rows = panel.to_frame()
    if len(panel.names) == 1:
        return rows
    taken = [name for name in panel.names if name in ("unique_id", "ds", *STAMPS)]
    if taken:
        raise CelltideError(
            f"the counter {taken[0]!r} has the name of a column that celltide writes; rename it"
        )
    return rows.pivot("counter", index=["unique_id", "ds"], values="y").sort("unique_id", "ds")
