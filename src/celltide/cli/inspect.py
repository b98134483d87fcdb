"""`celltide inspect`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from celltide.cli.common import Files, Outcome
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
    panel = read(files, **asdict(reading))
    summary = summarise(panel)
    if not out:
        return Outcome(summary, describe(summary))
    write_table(panel.to_frame(), out)
    return Outcome(summary | {"out": str(out)}, [*describe(summary), f"Wrote {out}"])
