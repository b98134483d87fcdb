"""`celltide inspect`."""

from typing import Annotated, Any

import typer

from celltide.cli.common import Files, Outcome, TableName, inputs_of, place
from celltide.core.wording import quoted
from celltide.io.options import ReadOptions
from celltide.io.sql.address import shown


def inspect(
    files: Files,
    reading: ReadOptions,
    out: Annotated[
        Any,
        typer.Option(
            metavar="PATH", parser=place, help="Write unique_id, ds, y to this file or SQL URL."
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
        write_table(panel.to_frame(), out, table, panel)
        facts["out"] = shown(out)
        lines.append(f"Wrote {shown(out)}")
    return Outcome(facts, lines)
