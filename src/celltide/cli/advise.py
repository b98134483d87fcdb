"""`celltide advise`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from celltide.advice.rules import Rules
from celltide.cli.common import Files, Outcome, progress_bars
from celltide.cli.forecasting import Horizon, SavedModel, forecaster_for, title_of
from celltide.cli.training import TrainingFiles, outcome
from celltide.io.options import ReadOptions
from celltide.settings import Faults, Settings


def advise(
    files: Files,
    out: Annotated[Path, typer.Option(help="The folder for the tables and report.html.")],
    rules: Rules,
    reading: ReadOptions,
    settings: Settings,
    faults: Faults,
    given: TrainingFiles,
    cells: Annotated[
        Path | None,
        typer.Option(help="A table of unique_id, capacity, sleep_below, covered_by, lon, lat."),
    ] = None,
    model: SavedModel = None,
    horizon: Horizon = None,
    windows: Annotated[
        int | None,
        typer.Option(min=0, help="Past cutoffs to try the advice at, or 0.  [default: up to 7]"),
    ] = None,
    step: Annotated[
        str | None,
        typer.Option(help="Periods or span between them.  [default: the horizon in whole days]"),
    ] = None,
) -> Outcome:
    """Say which cells can sleep and which will congest, and how such advice has fared."""
    from celltide.advice import adviser
    from celltide.advice.result import TABLES, check_folder
    from celltide.report.page import REPORT, render, report_path, write_page

    inputs = [*files, *given.paths(), *([cells] if cells else [])]
    check_folder(out, inputs)
    report = report_path(out / REPORT, inputs)
    with progress_bars() as progress:
        advice = adviser.advise(
            files,
            forecaster_for(model, settings, faults, given, progress),
            cells=cells,
            horizon=horizon,
            windows=windows,
            step=step,
            **asdict(rules) | asdict(reading),
        )
        page = render(advice, title_of(files))
    advice.write(out)
    write_page(page, report)
    training = {} if model else dict(advice.model.summary())
    done = outcome(advice.panel, training, out, **advice.summary, report=str(report))
    wrote = f"Wrote {report}, and beside it {', '.join(f'{name}.csv' for name in TABLES)}"
    return Outcome(done.facts, [*done.lines[:-1], *advice.lines(), wrote])
