"""`celltide advise`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from celltide.advice.rules import Rules
from celltide.cli.common import Files, Outcome, OutFolder, TablePrefix, inputs_of, progress_bars
from celltide.cli.forecasting import Horizon, SavedModel, forecaster_for, title_of
from celltide.cli.training import TrainingFiles, outcome
from celltide.io.options import ReadOptions
from celltide.io.sql.address import is_database
from celltide.settings import Faults, Settings


def advise(
    files: Files,
    out: OutFolder,
    rules: Rules,
    reading: ReadOptions,
    settings: Settings,
    faults: Faults,
    given: TrainingFiles,
    cells: Annotated[
        Path | None,
        typer.Option(
            help="A table of unique_id, capacity, sleep_below, covered_by, site, bandwidth, "
            "power_w, sleep_w, lon, lat."
        ),
    ] = None,
    model: SavedModel = None,
    horizon: Horizon = None,
    start: Annotated[
        str | None,
        typer.Option(
            help="When the advice begins: 2026-03-01T22:00, 22:00 or now.  "
            "[default: where the data end]"
        ),
    ] = None,
    max_age: Annotated[
        str | None, typer.Option(help="Refuse data that ended longer ago than this, such as 6h.")
    ] = None,
    energy_col: Annotated[
        str | None,
        typer.Option(help="Column with consumed energy, or none. Found by its name."),
    ] = None,
    windows: Annotated[
        int | None,
        typer.Option(min=0, help="Past cutoffs to try the advice at, or 0.  [default: up to 7]"),
    ] = None,
    step: Annotated[
        str | None,
        typer.Option(help="Periods or span between them.  [default: the horizon in whole days]"),
    ] = None,
    table: TablePrefix = None,
) -> Outcome:
    """Say which cells can sleep and which will congest, and how such advice has fared."""
    from celltide.advice import adviser
    from celltide.advice.result import FILES, REPORT, check_folder
    from celltide.io.summary import summarise
    from celltide.report.page import render

    check_folder(out, inputs_of(files, reading, *given.paths(), cells), table)
    with progress_bars() as progress:
        advice = adviser.advise(
            files,
            forecaster_for(model, settings, faults, given, progress),
            cells=cells,
            horizon=horizon,
            start=start,
            max_age=max_age,
            energy_col=energy_col,
            windows=windows,
            step=step,
            **asdict(rules),
            **reading.given(),
        )
        page = None if is_database(out) else render(advice, title_of(files))
    advice.write(out, page, table)

    training = {} if model else dict(advice.model.summary())
    report = None if page is None else str(out / REPORT)
    data = replace(summarise(advice.panel), down_cells=[])  # the advice names them first
    done = outcome(data, training, out, **advice.summary, report=report)
    warnings = advice.warnings
    *about_the_data, wrote = done.lines
    if report:
        wrote = f"Wrote {report}, and beside it {', '.join(FILES)}"
    lines = [*warnings, *about_the_data, *advice.lines()[len(warnings) :], wrote]
    return Outcome(done.facts, lines)
