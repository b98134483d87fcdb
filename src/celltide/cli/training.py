"""`celltide train`, `update` and `restore`, and what other commands that train share with them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from celltide.cli.common import Files, Outcome, inputs_of, progress_bars
from celltide.core.errors import CelltideError
from celltide.core.options import option
from celltide.core.wording import counted, listed
from celltide.io.options import ReadOptions
from celltide.io.sql.address import shown
from celltide.settings import Faults, Settings

if TYPE_CHECKING:
    from celltide.core.panel import Panel
    from celltide.forecasting.forecaster import Forecaster
    from celltide.io.summary import Summary

UPDATE_ATTEMPTS = 3  # if other processes keep changing the model's folder

ModelFolder = Annotated[Path, typer.Option(help="The model's folder.")]


@dataclass(frozen=True)
class TrainingFiles:
    """Options that name a file, whose content is a keyword of `Forecaster`."""

    radio: Path | None = option(None, "A radio scenario in JSON: adds airtime to the ledger.")
    holidays: Path | None = option(None, "A file that lists your own holidays, one date a row.")
    locations: Path | None = option(None, "fedda: a table of site, lon, lat, or a GeoJSON grid.")

    def paths(self) -> list[Path]:
        return [path for path in vars(self).values() if path]

    def keywords(self) -> dict[str, Any]:
        """The files' contents, as keywords of `Forecaster`."""
        from celltide.data.locations import read_locations
        from celltide.io.holidays import read_holidays
        from celltide.radio import load_scenario

        readers: dict[str, Any] = {
            "radio": load_scenario,
            "holidays": read_holidays,
            "locations": read_locations,
        }
        return {name: readers[name](path) for name, path in vars(self).items() if path}


def training_lines(facts: Mapping[str, Any]) -> list[str]:
    lines = [
        f"Trained {facts['architecture']} ({facts['parameters']:,} parameters) by "
        f"{facts['method']}: {counted(facts['rounds'], 'round')}, "
        f"{facts['uplink_bytes']:,} bytes up and {facts['downlink_bytes']:,} down"
    ]
    if facts["architecture"] == "tide" and not facts["trained_parameters"]:
        lines.append("On daily data its weights stay as shipped, whatever --rounds says")
    if facts["secure"]:
        lines.append("Single updates were hidden in sums")
    if facts["epsilon"]:
        lines.append(f"Differential privacy: epsilon {facts['epsilon']:g} over all runs so far")
    if "airtime_s" in facts:
        lines.append(
            f"Radio: {facts['airtime_s']:.3g} s of airtime, {facts['latency_s']:.3g} s of waiting"
        )
    if facts["rejected_uploads"] or facts["missing_uploads"]:
        lines.append(
            f"Uploads: {facts['missing_uploads']:,} missing, {facts['rejected_uploads']:,} rejected"
        )
    return lines


def outcome(
    read: "Panel | Summary", training: Mapping[str, Any], out: Path | str, **more: Any
) -> Outcome:
    """What was read, how training went if there was any, and where the result is."""
    from celltide.io.summary import Summary, describe, summarise

    data = read if isinstance(read, Summary) else summarise(read)
    lines = [
        *describe(data),
        *(training_lines(training) if training else []),
        f"Wrote {shown(out)}",
    ]
    return Outcome({**data.to_dict(), **training, **more, "out": shown(out)}, lines)


def train(
    files: Files,
    out: Annotated[Path, typer.Option(help="The folder to save the model in.")],
    reading: ReadOptions,
    settings: Settings,
    faults: Faults,
    given: TrainingFiles,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from an interrupted run.")
    ] = False,
    overwrite: Annotated[
        bool,
        typer.Option("--overwrite", help="Replace a model or an unfinished run in the folder."),
    ] = False,
) -> Outcome:
    """Train a model by federated learning, and save it."""
    from celltide.forecasting.folder import CHECKPOINT, CURRENT, check_free
    from celltide.forecasting.forecaster import Forecaster

    checkpoint = out / CHECKPOINT
    check_free(out, overwrite or resume, inputs_of(files, reading, *given.paths()))
    if checkpoint.exists() and not (resume or overwrite):
        raise CelltideError(
            f"{out} holds an unfinished run; use --resume, or --overwrite to start again"
        )
    with progress_bars() as progress:
        forecaster = Forecaster(settings, faults=faults, progress=progress, **given.keywords())
        panel = _training_data(forecaster, files, reading)
        if resume and not overwrite and (out / CURRENT).exists() and not checkpoint.exists():
            return outcome(panel, _finished_run(out, forecaster.settings, panel).summary, out)
        forecaster.fit(panel, checkpoint=checkpoint, resume=resume)
        forecaster.save(out, overwrite=overwrite or resume)
    checkpoint.unlink(missing_ok=True)
    return outcome(panel, forecaster.summary, out)


def _training_data(forecaster: "Forecaster", files: list[Any], reading: ReadOptions) -> "Panel":
    """All of the data or, of Parquet that is past the limit on rows, a sample of the cells."""
    from celltide.data.parts import CellParts
    from celltide.io import limits

    remembered = forecaster.model.reading if forecaster.fitted else {}
    parts = CellParts.of(files, remembered | reading.given(), whole=limits.ROWS)
    panel = forecaster.read(parts.sample() if parts else files, sites=True, **reading.given())
    if parts is None:
        return panel
    remark = f"These are a sample of {len(parts.index):,} cells, whose data is too large to hold"
    return replace(panel, notes=replace(panel.notes, remarks=(*panel.notes.remarks, remark)))


def _finished_run(folder: Path, settings: Settings, panel: "Panel") -> "Forecaster":
    """The model of a run that was stopped just after it had finished."""
    from celltide.forecasting.forecaster import Forecaster
    from celltide.forecasting.training import fingerprint

    finished = Forecaster.load(folder)
    same_settings = finished.settings in (settings, settings.in_format_1())
    if not same_settings or finished.model.fingerprint != fingerprint(panel):
        raise CelltideError(
            f"cannot resume: {folder} holds a finished model of other data or settings; "
            "use --overwrite to replace it"
        )
    return finished


def update(
    files: Files,
    model: ModelFolder,
    reading: ReadOptions,
    given: TrainingFiles,
    rounds: Annotated[
        int | None, typer.Option(min=1, help="By default a sixth of the first training's.")
    ] = None,
) -> Outcome:
    """Bring a saved model up to date with a few more rounds. Pass recent weeks, not one day."""
    from celltide.forecasting.folder import ChangedMeanwhileError, check_free
    from celltide.forecasting.forecaster import Forecaster

    check_free(model, overwrite=True)
    for _ in range(UPDATE_ATTEMPTS):
        with progress_bars() as progress:
            forecaster = Forecaster.load(model, progress=progress, **given.keywords())
            panel = _training_data(forecaster, files, reading)
            facts = forecaster.update(panel, rounds=rounds)
        if facts["outcome"] == "unchanged":
            return Outcome(dict(facts), ["The model has seen this data already; nothing changed"])
        try:
            forecaster.save(model, overwrite=True)
        except ChangedMeanwhileError:
            continue  # start from the version that is there now
        done = outcome(panel, facts, model)
        return Outcome(done.facts, done.lines + update_lines(facts))
    raise CelltideError(f"the model in {model} keeps being changed by another process")


def update_lines(facts: Mapping[str, Any]) -> list[str]:
    if facts["outcome"] == "adopted":
        lines = ["The update is adopted; `celltide restore` brings back the previous model"]
    else:
        lines = ["The update validated no better than the model, which keeps its weights"]
    if facts["joined"]:
        lines.append(f"Sites that joined: {listed(facts['joined'])}")
    if facts["left"]:
        lines.append(f"Sites that left: {listed(facts['left'])}")
    if facts["clusters_redrawn"]:
        lines.append("The clusters had drifted and were redrawn")
    return lines


def restore(model: ModelFolder) -> Outcome:
    """Bring back the model that the last update or overwrite replaced."""
    from celltide.forecasting.folder import restore_previous

    until = restore_previous(model).facts["until"]
    line = f"{model} now holds the model trained up to {until}; restoring again undoes this"
    return Outcome({"out": str(model), "trained_until": until}, [line])
