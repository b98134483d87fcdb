"""`celltide demo`."""

from pathlib import Path
from typing import Annotated

import typer

from celltide.cli.common import Outcome, progress_bars
from celltide.cli.training import outcome


def demo(
    out: Annotated[Path, typer.Option(help="The folder to write in.")] = Path("celltide-demo"),
) -> Outcome:
    """Run the whole job on a generated network: train, backtest, advise and report."""
    from celltide.report.demo import FILES, run

    with progress_bars() as progress:
        advice = run(out, progress)
    done = outcome(advice.panel, advice.model.summary(), out, generated=True, **advice.summary)
    wrote = [f"  {out / name}: {what}" for name, what in FILES.items()]
    label = "A generated network: none of these figures is a measurement"
    return Outcome(done.facts, [label, *done.lines[:-1], *advice.lines(), "Wrote", *wrote])
