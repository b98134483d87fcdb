"""Every table and figure of the paper, from runs that are each made once and kept."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any

from celltide.core import stored
from celltide.core.errors import CelltideError
from celltide.core.files import replacing, write_bytes
from celltide.core.progress import Progress, silent
from celltide.data.locations import check_locations
from celltide.forecasting.training import fingerprint
from celltide.io.writing import check_place, write_table
from celltide.papers.fedmic import figures, tables
from celltide.papers.fedmic.markdown import markdown
from celltide.papers.fedmic.protocol import Result, Task, experiment, load, tasks
from celltide.settings import Settings

FORMAT = 2  # of the files in runs/
MOST_SEEDS, MOST_CELLS = 100, 10_000
TABLES = ("table1", "table2", "runs", "figure5", "figure6", "figure7", "figure8")
FILES = (
    *(f"{name}.csv" for name in TABLES),
    *(f"{name}.png" for name in figures.NAMES),
    "tables.md",
)


Locations = Mapping[str, tuple[float, float]]


def reproduce(
    data: Any,
    out: str | Path,
    *,
    seeds: int = 3,
    cells: int = 100,
    span: str = "56d",
    test: str = "7d",
    counts: Iterable[int] = range(1, 9),
    locations: Locations | None = None,
    choices: Mapping[str, Any] | None = None,
    progress: Progress = silent,
    **reading: Any,
) -> dict[str, Any]:
    """Write Tables 1-2 and Figures 5-8, going on from the runs that `out` already holds.

    Args:
        data: Telecom Italia's files, or any other traffic.
        out: The folder for the tables, the figures and the finished runs.
        seeds: How many times each method is trained.
        cells: How many cells to draw.
        span: How much of the latest data to use.
        test: How much of that is the test.
        counts: Figure 8's numbers of clusters.
        locations: Each site's longitude and latitude, for FedDA.
        choices: Fields of `Settings` that override the paper's in every run.
        progress: Called with a label, the work done and the total.
        **reading: Options of `celltide.read`.

    Returns:
        The rows of `table1`, `table2` and `figure8`, the tables as `text`, and what was written.

    Example:
        print(reproduce("traffic.csv", "paper", seeds=1, choices={"rounds": 10})["text"])
    """
    for name, given, most in (("seeds", seeds, MOST_SEEDS), ("cells", cells, MOST_CELLS)):
        if not 1 <= given <= most:
            raise CelltideError(f"`{name}` must be from 1 to {most:,}, not {given}")
    out = Path(out)
    paper = Settings(preset="paper", **choices or {})
    settings_by_place = _settings_by_place(paper, seeds, sorted(set(counts)))
    for name in (*FILES, "runs/a run"):
        check_place(out / name, _paths_in(data))
    series = tasks(load(data, **reading), cells, span, test)
    for task in series.values():
        check_locations(task.panel, locations)

    distinct = list(product(series, dict.fromkeys(settings_by_place.values())))
    results = {}
    reused = 0
    for done, (name, settings) in enumerate(distinct):
        progress("Runs", done, len(distinct))
        path = _result_path(out / "runs", series[name], settings, locations)
        result = _read_result(path)
        if result is None:
            curve = _is_in_figure_7(settings, paper)
            result = experiment(series[name], settings, locations, curve, progress)
            _write_result(path, result)
        else:
            reused += 1
        results[name, settings] = result

    found = tables.all_tables(
        [
            tables.PlacedResult(name, task, *place, results[name, settings])
            for name, task in series.items()
            for place, settings in settings_by_place.items()
        ]
    )
    for name in TABLES:
        write_table(found[name], out / f"{name}.csv")
    for name in figures.NAMES:
        with replacing(out / f"{name}.png") as scratch:
            figures.draw(name, found[name]).savefig(scratch)
    text = markdown(found, series, seeds)
    write_bytes(out / "tables.md", text.encode())
    return {
        **{name: found[name].to_dicts() for name in ("table1", "table2", "figure8")},
        "settings": paper.as_dict(),
        "runs": len(distinct),
        "reused_runs": reused,
        "text": text,
        "files": list(FILES),
        "out": str(out),
    }


def _paths_in(data: Any) -> Iterable[str | Path]:
    if isinstance(data, str | Path):
        return [data]
    return data if isinstance(data, list | tuple) else []


def _settings_by_place(
    paper: Settings, seeds: int, counts: Iterable[int]
) -> dict[tuple[str, str, int], Settings]:
    """For each part of the paper, row and seed. Places that one run fills have equal settings."""
    rows = {("table1", method): replace(paper, method=method) for method in tables.METHODS}
    rows |= {("table2", name): replace(paper, clustering=name) for name in tables.CLUSTERINGS}
    rows |= {("figure8", str(count)): replace(paper, clusters=count) for count in counts}
    for part, method in product(("table2", "figure8"), tables.NAIVE):
        rows[part, method] = rows["table1", method]
    return {
        (part, row, seed): replace(settings, seed=0 if row in tables.NAIVE else seed)
        for (part, row), settings in rows.items()
        for seed in range(seeds)
    }


def _is_in_figure_7(settings: Settings, paper: Settings) -> bool:
    is_in_table_1 = settings == replace(paper, method=settings.method, seed=settings.seed)
    return is_in_table_1 and settings.method in tables.FEDERATED


def _result_path(folder: Path, task: Task, settings: Settings, locations: Locations | None) -> Path:
    """Named after all that the run depends on, so that no other run is mistaken for it."""
    facts = [FORMAT, version("celltide"), fingerprint(task.panel), task.split, settings.as_dict()]
    if locations and settings.method == "fedda":
        facts.append([locations.get(site) for site in task.panel.sites])
    return folder / f"{settings.method}-{stored.digest(facts, {})[:20]}.safetensors"


def _read_result(path: Path) -> Result | None:
    """A finished run, unless there is none or it is damaged."""
    try:
        found = stored.read_stored(path, FORMAT)
    except (FileNotFoundError, stored.DamagedFileError):
        return None
    return Result(found.arrays["forecast"], found.arrays["curve"], **found.facts)


def _write_result(path: Path, result: Result) -> None:
    facts = {"cluster_sizes": result.cluster_sizes, "uplink_bytes": result.uplink_bytes}
    stored.write_stored(path, FORMAT, facts, {"forecast": result.forecast, "curve": result.curve})
