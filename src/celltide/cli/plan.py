"""`celltide uplink plan`."""

from pathlib import Path
from typing import Annotated

import typer

from celltide.cli.common import Files, Outcome, inputs_of, progress_bars
from celltide.cli.forecasting import Horizon
from celltide.cli.training import TrainingFiles
from celltide.io.options import ReadOptions
from celltide.settings import Faults, Settings


def plan(
    files: Files,
    reading: ReadOptions,
    settings: Settings,
    faults: Faults,
    given: TrainingFiles,
    target: Annotated[
        float | None,
        typer.Option(
            help="The held-out MASE to reach.  [default: just above where the given settings end]"
        ),
    ] = None,
    overhead: Annotated[
        float, typer.Option(help="Seconds of a round besides its uploads: computing, broadcast.")
    ] = 1.0,
    max_rounds: Annotated[
        int | None, typer.Option(help="The most rounds of a plan.  [default: 4 times --rounds]")
    ] = None,
    horizon: Horizon = None,
    out: Annotated[
        Path | None, typer.Option(help="Also draw the trade-off, to this PNG, SVG or PDF file.")
    ] = None,
) -> Outcome:
    """Choose the participants and codec rate that reach a target error in the least time."""
    from celltide.forecasting.forecaster import Forecaster
    from celltide.io.summary import describe, summarise
    from celltide.io.writing import check_place
    from celltide.planning.planner import plan_uplink

    if out:
        from celltide.planning.picture import check_picture, draw_plan

        check_picture(out)
        check_place(out, inputs_of(files, reading, *given.paths()))
    with progress_bars() as progress:
        forecaster = Forecaster(settings, faults=faults, progress=progress, **given.keywords())
        panel = forecaster.read(files, **reading.given())
        found = plan_uplink(
            panel,
            forecaster,
            target=target,
            overhead_s=overhead,
            max_rounds=max_rounds,
            horizon=horizon,
        )
    data = summarise(panel)
    facts = data.to_dict() | found.summary()
    lines = [*describe(data), *found.lines()]
    if not out:
        return Outcome(facts, lines)
    draw_plan(found, out)
    return Outcome(facts | {"out": str(out)}, [*lines, f"Wrote {out}"])
