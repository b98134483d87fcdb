"""`celltide alerts`."""

from pathlib import Path
from typing import Annotated

import typer

from celltide.cli.common import Files, Outcome, TableName, inputs_of, progress_bars
from celltide.cli.forecasting import Out, Report, forecaster_for, title_of
from celltide.cli.training import TrainingFiles, outcome
from celltide.io.options import ReadOptions
from celltide.settings import Faults, Settings

_CALENDAR = {"country", "weekend", "holidays"}


def alerts(
    files: Files,
    out: Out,
    reading: ReadOptions,
    settings: Settings,
    given: TrainingFiles,
    last: Annotated[
        str | None,
        typer.Option(help="The periods, or a span such as 6h, to judge.  [default: one day]"),
    ] = None,
    false_alarms: Annotated[
        str, typer.Option(help="The share of healthy cells to list in a day, outages aside.")
    ] = "1%",
    model: Annotated[
        Path | None,
        typer.Option(help="A saved model's folder. Without it, only training options train one."),
    ] = None,
    windows: Annotated[
        int, typer.Option(help="Backtest on this many days, with made-up faults.")
    ] = 0,
    table: TableName = None,
    report: Report = None,
) -> Outcome:
    """List the cells that behaved abnormally: outages, silent cells, drops, surges and shifts."""
    from celltide.alerts import api
    from celltide.io.writing import check_output, write_table

    inputs = inputs_of(files, reading, *given.paths())
    check_output(out, inputs, table)
    if report:
        from celltide.report.page import report_path, write_report

        report = report_path(report, inputs)
    asks_for_training = settings.keywords().keys() - _CALENDAR
    if not model and not asks_for_training:
        settings = settings.changed(rounds=0)
    with progress_bars() as progress:
        found = api.alerts(
            files,
            forecaster_for(model, settings, Faults(), given, progress),
            last=last,
            false_alarms=false_alarms,
            windows=windows,
            **reading.given(),
        )
    write_table(found.frame, out, table, found.panel)
    done = outcome(found.panel, {}, out, **found.summary.to_dict())
    *read, wrote = done.lines
    lines = [*read, *found.lines(), wrote]
    if not report:
        return Outcome(done.facts, lines)
    write_report(found, report, title=title_of(files))
    return Outcome(done.facts | {"report": str(report)}, [*lines, f"Wrote {report}"])
