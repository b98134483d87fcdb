"""`celltide inspect`."""

from pathlib import Path
from typing import Annotated

import typer

from celltide.cli.common import Files, Outcome
from celltide.core.wording import quoted
from celltide.io.options import ReadOptions


def inspect(
    files: Files,
    reading: ReadOptions,
    out: Annotated[
        Path | None, typer.Option(help="Write unique_id, ds, y to this CSV or Parquet file.")
    ] = None,
) -> Outcome:
    """Show what was read and what is wrong with it."""
    from celltide.data.reading import read
    from celltide.io.summary import describe, summarise
    from celltide.io.writing import check_output, write_table

    if out:
        check_output(out, files)
    panel = read(files, **reading.given())
    summary = summarise(panel)
    facts, lines = summary.to_dict(), describe(summary)
    if summary.other_counters:
        lines.append(f"Other counters: {quoted(summary.other_counters)}")
    if out:
        write_table(panel.to_frame(), out)
        facts["out"] = str(out)
        lines.append(f"Wrote {out}")
    return Outcome(facts, lines)
