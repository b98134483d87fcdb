"""`celltide forecast` and `celltide backtest`."""

import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from celltide.cli.common import Files, Outcome, TableName, inputs_of, place, progress_bars
from celltide.cli.training import TrainingFiles, outcome
from celltide.core.errors import CelltideError
from celltide.core.options import option
from celltide.core.wording import counted, listed
from celltide.io.options import ReadOptions
from celltide.io.sql.address import shown
from celltide.settings import Faults, Settings

if TYPE_CHECKING:
    from celltide.core.panel import Panel
    from celltide.core.progress import Progress
    from celltide.forecasting.forecaster import Forecaster

Out = Annotated[
    Any,
    typer.Option(
        metavar="PATH",
        parser=place,
        help="A .csv, .parquet or .jsonl file, - for CSV on stdout, or a SQL URL.",
    ),
]
Horizon = Annotated[
    str | None, typer.Option(help="Periods, or a span such as 36h or 7d.  [default: one day]")
]
Level = Annotated[list[str] | None, typer.Option(help="Central bands in percent, such as 80,95.")]
Report = Annotated[Path | None, typer.Option(help="Also write a report, to this HTML file.")]
SavedModel = Annotated[
    Path | None, typer.Option(help="A saved model's folder. Without it, one is trained first.")
]


@dataclass(frozen=True)
class Totals:
    """The options of `forecast` and `backtest` that are about sums."""

    mean: bool = option(False, "Add celltide-mean, which adds up where medians do not.")
    group_by: str | None = option(
        None, "Forecast each group's total: a column of --cells, site, or all."
    )
    cells: Path | None = option(None, "A table of unique_id and the column to group by.")
    per: str | None = option(None, "Forecast totals over longer periods, such as 1d.")

    @property
    def by_site(self) -> bool:
        return self.group_by not in (None, "all") and self.cells is None


def forecaster_for(
    model: Path | None,
    settings: Settings,
    faults: Faults,
    given: TrainingFiles,
    progress: "Progress",
) -> "Forecaster":
    """The saved `model`, or a forecaster that is yet to be trained."""
    from celltide.forecasting.forecaster import Forecaster

    if not model:
        return Forecaster(settings, faults=faults, progress=progress, **given.keywords())
    calendar = settings.keywords()
    if calendar.keys() - {"country", "weekend"} or faults != Faults() or given.radio:
        raise CelltideError(
            "--model brings its own settings; give training options to `celltide train`"
        )
    return Forecaster.load(model, progress=progress, **calendar, **given.keywords())


def title_of(files: list[Path]) -> str:
    """The inputs' names without their folders, since a report gets sent on."""
    names = [os.fsencode(Path(shown(file)).absolute().name) for file in files]
    return listed([name.decode(errors="replace") for name in names], 2)


def forecast(
    files: Files,
    out: Out,
    totals: Totals,
    reading: ReadOptions,
    settings: Settings,
    faults: Faults,
    given: TrainingFiles,
    model: SavedModel = None,
    horizon: Horizon = None,
    level: Level = None,
    table: TableName = None,
) -> Outcome:
    """Forecast every cell from the end of the data."""
    from celltide.core.progress import silent
    from celltide.data.parts import CellParts
    from celltide.forecasting.in_parts import joined_summary, panels_of
    from celltide.forecasting.request import Request, forecast_request
    from celltide.forecasting.tables import tables_of_parts
    from celltide.io.summary import summarise
    from celltide.io.writing import check_output, write_table

    check_output(out, inputs_of(files, reading, *given.paths(), totals.cells), table)
    with progress_bars() as progress:
        forecaster = forecaster_for(model, settings, faults, given, progress)
        remembered = forecaster.model.reading if model else {}

        def read(source: Any) -> "Panel":
            return forecaster.read(source, sites=totals.by_site, **reading.given())

        def ask(panel: "Panel") -> Request:
            return forecast_request(panel, horizon=horizon, level=level, **asdict(totals))

        # Data that does not fit in memory comes in parts, and a sample of it trains the model.
        parts = None if totals.group_by else CellParts.of(files, remembered | reading.given())
        panels = panels_of(parts, read, progress) if parts else iter([read(files)])
        first = next(panels)
        periods = ask(first).horizon  # which refuses a mistake before any training
        training = {}
        if not model:
            training = dict(forecaster.fit(read(parts.sample()) if parts else first).summary)
        summaries = []

        def summarised() -> Iterator["Panel"]:
            for panel in chain([first], panels):
                summaries.append(summarise(panel))
                yield panel

        bar = silent if parts else progress
        write_table(tables_of_parts(forecaster.model, summarised(), ask, bar), out, table, first)
    data = joined_summary(summaries, parts) if parts else summaries[0]
    return outcome(data, training, out, horizon=periods)


def backtest(
    files: Files,
    out: Out,
    totals: Totals,
    reading: ReadOptions,
    settings: Settings,
    faults: Faults,
    given: TrainingFiles,
    windows: Annotated[int, typer.Option(help="How many forecasts of each cell.")] = 1,
    step: Annotated[
        str | None, typer.Option(help="Periods or span between cutoffs.  [default: the horizon]")
    ] = None,
    horizon: Horizon = None,
    level: Level = None,
    table: TableName = None,
    report: Report = None,
    compare: Annotated[
        bool,
        typer.Option("--compare", help="Also score each cell alone, each site alone and pooling."),
    ] = False,
) -> Outcome:
    """Train once, up to the first cutoff, forecast what is already known, and score it."""
    from celltide.forecasting.comparison import comparison_lines
    from celltide.forecasting.evaluation import evaluate
    from celltide.forecasting.scores import accuracy_lines
    from celltide.io.writing import check_output, write_table

    inputs = inputs_of(files, reading, *given.paths(), totals.cells)
    check_output(out, inputs, table)
    if report:
        from celltide.report.page import render, report_path, write_page

        report = report_path(report, inputs)
    with progress_bars() as progress:
        forecaster = forecaster_for(None, settings, faults, given, progress)
        panel = forecaster.read(files, **reading.given())
        result = evaluate(
            panel,
            forecaster,
            windows=windows,
            step=step,
            horizon=horizon,
            level=level,
            compare=compare,
            **asdict(totals),
        )
        page = render(result, title_of(files)) if report else ""
        write_table(result.tables(), out, table, panel)

    done = outcome(panel, result.model.summary(), out, windows=windows, accuracy=result.accuracy)
    facts = done.facts
    *lines, wrote = done.lines
    lines += accuracy_lines(result.accuracy)
    facts["zeros_of_outages"] = zeros = result.zeros_of_outages()
    if zeros:
        lines.append(
            f"The truth has {counted(zeros, 'zero')} where a cell seems to have been off. They "
            "count against a forecast of demand, unless --events or --available-col confirms that"
        )
    if compare:
        facts["comparison"] = result.comparison
        lines += comparison_lines(result.comparison) if result.comparison else []
    lines.append(wrote)
    if report:
        write_page(page, report)
        facts["report"] = str(report)
        lines.append(f"Wrote {report}")
    return Outcome(facts, lines)
