"""`celltide forecast` and `celltide backtest`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from celltide.cli.common import Files, Outcome, progress_bars
from celltide.cli.training import TrainingFiles, outcome
from celltide.data.options import ReadOptions
from celltide.errors import CelltideError
from celltide.settings import Faults, Settings

if TYPE_CHECKING:
    from celltide.forecaster import Forecaster
    from celltide.trained.model import Progress

Out = Annotated[Path, typer.Option(help="The CSV or Parquet file to write.")]
Horizon = Annotated[
    str | None, typer.Option(help="Periods, or a span such as 36h or 7d.  [default: one day]")
]
Level = Annotated[str | None, typer.Option(help="Central bands in percent, such as 80,95.")]
SavedModel = Annotated[
    Path | None, typer.Option(help="A saved model's folder. Without it, one is trained first.")
]


def forecaster_for(
    model: Path | None,
    settings: Settings,
    faults: Faults,
    given: TrainingFiles,
    progress: "Progress",
) -> "Forecaster":
    """The saved `model`, or a forecaster that is yet to be trained."""
    from celltide.forecaster import Forecaster

    if not model:
        return Forecaster(settings, faults=faults, progress=progress, **given.keywords())
    if (settings, faults, given) != (Settings(), Faults(), TrainingFiles()):
        raise CelltideError(
            "--model brings its own settings; give training options to `celltide train`"
        )
    return Forecaster.load(model, progress=progress)


def forecast(
    files: Files,
    out: Out,
    reading: ReadOptions,
    settings: Settings,
    faults: Faults,
    given: TrainingFiles,
    model: SavedModel = None,
    horizon: Horizon = None,
    level: Level = None,
) -> Outcome:
    """Forecast every cell from the end of the data."""
    from celltide.data.reading import read
    from celltide.data.writing import check_output, write_table
    from celltide.trained.tables import check_request

    check_output(out, files)
    with progress_bars() as progress:
        forecaster = forecaster_for(model, settings, faults, given, progress)
        panel = read(files, **asdict(reading))
        periods, _ = check_request(panel, horizon, level)
        training = {} if model else forecaster.fit(panel).summary
        write_table(forecaster.predict(panel, horizon=horizon, level=level), out)
    return outcome(panel, training, out, horizon=periods)


def backtest(
    files: Files,
    out: Out,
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
) -> Outcome:
    """Train once, up to the first cutoff, and forecast what is already known."""
    from celltide.data.reading import read
    from celltide.data.writing import check_output, write_table

    check_output(out, files)
    with progress_bars() as progress:
        forecaster = forecaster_for(None, settings, faults, given, progress)
        panel = read(files, **asdict(reading))
        table = forecaster.cross_validation(
            panel, windows=windows, step=step, horizon=horizon, level=level
        )
        write_table(table, out)
    return outcome(panel, forecaster.summary, out, windows=windows)
