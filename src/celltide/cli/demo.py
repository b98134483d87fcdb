"""`celltide demo`."""

from pathlib import Path
from typing import Annotated

import typer

from celltide.cli.common import Outcome, progress_bars
from celltide.cli.training import outcome


def demo(
    out: Annotated[Path, typer.Option(help="The folder to write in.")] = Path("celltide-demo"),
) -> Outcome:
    """Run every job on a generated network: forecasts, sleep, alerts, capacity and totals."""
    from celltide.report.demo import FILES, run

    with progress_bars() as progress:
        advice, alerts, plan, totals = run(out, progress)
    others = {"alerts": alerts.summary.to_dict(), "plan": plan.summary, "totals": totals.accuracy}
    training = dict(advice.model.summary())
    done = outcome(advice.panel, training, out, generated=True, **advice.summary, **others)
    assert totals.accuracy
    errors = totals.accuracy["mase"]
    paragraphs = [
        ["A generated network: none of these figures is a measurement", *done.lines[:-1]],
        advice.lines(),
        alerts.lines(),
        plan.lines(),
        [
            f"Totals of {len(totals.panel.ids)} regions: MASE {errors['celltide']:.3f} "
            f"(seasonal naive {errors['seasonal_naive']:.3f})"
        ],
        ["Wrote", *(f"  {out / name}: {what}" for name, what in FILES.items())],
    ]
    return Outcome(done.facts, ["\n\n".join("\n".join(lines) for lines in paragraphs)])
