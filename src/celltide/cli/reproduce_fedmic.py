"""`celltide reproduce fedmic`."""

from dataclasses import asdict, field, fields, make_dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from celltide.cli.common import Files, Outcome, progress_bars
from celltide.core.errors import CelltideError
from celltide.io.options import ReadOptions
from celltide.settings import MAX_CLUSTERS, Settings

_PAPER = Settings(preset="paper")
_VARIED = ("method", "clustering", "seed", "preset")
_ONLY_FOR_TIDE = ("curves", "prior", "judged_days")
# The settings that the experiments share, with the paper's values as their defaults.
Choices: Any = make_dataclass(
    "Choices",
    [
        (each.name, each.type, field(default=getattr(_PAPER, each.name), metadata=each.metadata))
        for each in fields(Settings)
        if each.name not in (*_VARIED, *_ONLY_FOR_TIDE)
    ],
)


def _counts(text: str) -> list[int]:
    allowed = {str(count) for count in range(1, MAX_CLUSTERS + 1)}
    parts = [part.strip() for part in text.split(",")]
    if not allowed.issuperset(parts):
        raise CelltideError(
            f"`counts` takes numbers from 1 to {MAX_CLUSTERS}, such as 1,2,4, not {text!r}"
        )
    return [int(part) for part in parts]


def reproduce_fedmic(
    files: Files,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Folder for the tables and figures.")],
    choices: Choices,
    reading: ReadOptions,
    seeds: Annotated[int, typer.Option(help="How many seeds to run each method with.")] = 3,
    cells: Annotated[int, typer.Option(help="How many cells to draw.")] = 100,
    span: Annotated[str, typer.Option(help="How much of the latest data to use.")] = "56d",
    test: Annotated[str, typer.Option(help="How much of that is the test.")] = "7d",
    counts: Annotated[str, typer.Option(help="Figure 8's cluster counts.")] = "1,2,3,4,5,6,7,8",
    locations: Annotated[
        Path | None, typer.Option(help="For FedDA: the grid's GeoJSON, or site, lon, lat.")
    ] = None,
) -> Outcome:
    """Rerun Tables 1-2 and Figures 5-8 of the FedMIC paper. Run it again to go on."""
    from celltide.data.locations import read_locations
    from celltide.papers.fedmic.study import reproduce

    with progress_bars() as progress:
        results = reproduce(
            files,
            out,
            seeds=seeds,
            cells=cells,
            span=span,
            test=test,
            counts=_counts(counts),
            locations=read_locations(locations) if locations else None,
            choices=asdict(choices),
            progress=progress,
            **reading.given(),
        )
    text = results.pop("text")
    made = f"{results['runs']} runs, {results['reused_runs']} of them from before"
    return Outcome(results, [text, f"{made}. Wrote {', '.join(results['files'])} to {out}"])
