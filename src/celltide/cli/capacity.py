"""`celltide capacity`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from celltide.capacity.options import Question
from celltide.cli.common import Files, Outcome, OutFolder, TablePrefix, inputs_of
from celltide.cli.forecasting import title_of
from celltide.io.options import ReadOptions
from celltide.io.sql.address import is_database, shown


def capacity(
    files: Files,
    out: OutFolder,
    question: Question,
    reading: ReadOptions,
    cells: Annotated[Path | None, typer.Option(help="A table of unique_id and capacity.")] = None,
    table: TablePrefix = None,
) -> Outcome:
    """Say which cells run out of capacity, and in which month."""
    from celltide.capacity import planner
    from celltide.capacity.result import REPORT, table_names
    from celltide.io.results import check_results
    from celltide.report.page import render

    tables = table_names(out)
    check_results(tables, [REPORT], out, table, inputs_of(files, reading, cells))
    plan = planner.capacity(files, cells=cells, **asdict(question), **reading.given())
    page = None if is_database(out) else render(plan, title_of(files))
    plan.write(out, page, table)
    names = [f"{name}.csv" for name in tables] + [REPORT] if page else tables
    wrote = f"Wrote {', '.join(names)} to {shown(out)}"
    lines = [*plan.panel.notes.remarks, *plan.lines(), wrote]
    return Outcome(plan.summary | {"out": shown(out)}, lines)
