"""Every table and figure of the paper, from runs that are each made once and kept."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load as load_arrays

from celltide.core import stored
from celltide.core.errors import CelltideError
from celltide.core.files import replacing
from celltide.core.progress import Progress, silent
from celltide.data.locations import check_locations
from celltide.forecasting.training import fingerprint
from celltide.io.writing import check_place, write_table
from celltide.papers.fedmic import figures, tables
from celltide.papers.fedmic.protocol import Result, Task, experiment, load, tasks
from celltide.settings import Settings

FORMAT = 1
MOST_SEEDS, MOST_CELLS = 100, 10_000
TABLES = ("table1", "table2", "runs", "figure5", "figure6", "figure7", "figure8")
FILES = (*(f"{name}.csv" for name in TABLES), *(f"{n}.png" for n in figures.DRAW), "tables.md")


def _plan(
    paper: Settings, seeds: int, counts: Iterable[int]
) -> dict[tuple[str, str, int], Settings]:
    """The settings of each (part of the paper, row, seed). Rows that are one run are equal."""
    rows = {("table1", m): replace(paper, method=m) for m in tables.METHODS}
    rows |= {("table2", c): replace(paper, clustering=c) for c in tables.CLUSTERINGS}
    rows |= {("figure8", str(count)): replace(paper, clusters=count) for count in counts}
    rows |= {(part, m): rows["table1", m] for part in ("table2", "figure8") for m in tables.NAIVE}
    return {
        (part, row, seed): replace(settings, seed=0 if row in tables.NAIVE else seed)
        for ((part, row), settings), seed in product(rows.items(), range(seeds))
    }


def _kept(path: Path) -> Result | None:
    """A finished run, unless there is none or it is damaged."""
    with suppress(FileNotFoundError, SafetensorError, KeyError, TypeError):
        arrays = load_arrays(path.read_bytes())
        if arrays.pop("sha256").tobytes() == stored.digest(FORMAT, arrays).encode():
            return Result(**arrays)
    return None


def _keep(path: Path, result: Result) -> None:
    arrays = result._asdict()
    arrays["sha256"] = np.frombuffer(stored.digest(FORMAT, arrays).encode(), np.uint8)
    with replacing(path) as scratch:
        scratch.write_bytes(stored.to_bytes(arrays))


def _path(folder: Path, task: Task, settings: Settings, locations: Any) -> Path:
    """Named after all that the run depends on, so that no other run is mistaken for it."""
    sites = task.panel.sites if locations and settings.method == "fedda" else ()
    facts = [FORMAT, version("celltide"), fingerprint(task.panel), task.split, settings.as_dict()]
    key = stored.digest([facts, [locations.get(site) for site in sites]], {})
    return folder / f"{settings.method}-{key[:20]}.safetensors"


def reproduce(
    data: Any,
    out: str | Path,
    *,
    seeds: int = 3,
    cells: int = 100,
    span: str = "56d",
    test: str = "7d",
    counts: Iterable[int] = range(1, 9),
    locations: Mapping[str, tuple[float, float]] | None = None,
    choices: Mapping[str, Any] | None = None,
    progress: Progress = silent,
    **reading: Any,
) -> dict[str, Any]:
    """Write Tables 1-2 and Figures 5-8 to `out`, going on from the runs that it already holds.

    `counts` are Figure 8's numbers of clusters, and `choices` override the paper's `Settings`.
    """
    for name, given, most in (("seeds", seeds, MOST_SEEDS), ("cells", cells, MOST_CELLS)):
        if not 1 <= given <= most:
            raise CelltideError(f"--{name} must be from 1 to {most:,}, not {given}")
    out, paper = Path(out), Settings.of(preset="paper", **choices or {})
    plan = _plan(paper, seeds, sorted(set(counts)))
    inputs = data if isinstance(data, list | tuple) else [data] * isinstance(data, str | Path)
    for name in (*FILES, "runs/a run"):
        check_place(out / name, inputs)
    series = tasks(load(data, **reading), cells, span, test)
    for task in series.values():
        check_locations(task.panel, locations)

    todo = list(product(series, dict.fromkeys(plan.values())))
    results, reused = {}, 0
    for done, (name, settings) in enumerate(todo):
        progress("Runs", done, len(todo))
        path = _path(out / "runs", series[name], settings, locations)
        if result := _kept(path):
            reused += 1
        else:
            plain = settings == replace(paper, method=settings.method, seed=settings.seed)
            curve = plain and settings.method in tables.FEDERATED
            result = experiment(series[name], settings, locations, curve, progress)
            _keep(path, result)
        results[name, settings] = result

    runs = [
        tables.Run(name, series[name], *place, results[name, settings])
        for name in series
        for place, settings in plan.items()
    ]
    found = tables.all_tables(runs)
    for name in TABLES:
        write_table(found[name], out / f"{name}.csv")
    for name, draw in figures.DRAW.items():
        with replacing(out / f"{name}.png") as scratch:
            draw(found[name]).savefig(scratch)
    text = tables.markdown(found, series, seeds)
    with replacing(out / "tables.md") as scratch:
        scratch.write_text(text, encoding="utf-8")
    return {
        **{name: found[name].to_dicts() for name in ("table1", "table2", "figure8")},
        "settings": paper.as_dict(),
        "runs": len(todo),
        "reused_runs": reused,
        "text": text,
        "files": list(FILES),
        "out": str(out),
    }
