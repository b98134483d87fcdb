"""Training on one machine, with checkpoints."""

import time
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from celltide.core.errors import CelltideError
from celltide.core.panel import Panel
from celltide.core.progress import Progress
from celltide.core.stored import digest
from celltide.federation.checkpoint import (
    Checkpoint,
    load_checkpoint,
    save_checkpoint,
    settings_that_differ,
)
from celltide.federation.local import LocalRunner
from celltide.federation.methods import Topology
from celltide.federation.rounds import NoQuorumError
from celltide.federation.state import State
from celltide.forecasting.model import Model
from celltide.settings import Settings

CHECKPOINT_SHARE = 0.05  # of the time, at most, goes to writing checkpoints


def fingerprint(panel: Panel) -> str:
    values = 0
    for row in panel.values:
        values = zlib.crc32(np.ascontiguousarray(row).data, values)
    facts = [panel.ids.cast(str).to_list(), panel.sites.to_list(), str(panel.grid), values]
    return digest(facts, {})


def _resumed(path: Path, data: str, runner: LocalRunner) -> State:
    """Give `runner` the sites' states, and the settings and the prior that the run began with."""
    found = load_checkpoint(path)
    same_data = found.about.get("data") == data
    differ = settings_that_differ(found, runner.method.settings) if same_data else []
    if differ or not same_data or found.state is None:
        names = ", ".join(f"`{name}`" for name in differ)
        what = f"settings ({names})" if differ else "data"
        raise CelltideError(
            f"cannot resume: {path} was written with other {what}; "
            "give the same ones, or start again with --overwrite"
        )
    settings = Settings.stored(found.about["settings"])
    runner.method = replace(runner.method.on(found.base), settings=settings)
    runner.states = found.sites
    return found.state


def train(
    runner: LocalRunner,
    state: State,
    panel: Panel,
    progress: Progress,
    checkpoint: Path | None = None,
    resume: bool = False,
) -> Model:
    """Run from `state`, or with `resume` from `checkpoint` if there is one, to a model."""
    data = fingerprint(panel)
    if checkpoint and resume and checkpoint.exists():
        state = _resumed(checkpoint, data, runner)
    method, due = runner.method, 0.0
    about = {"settings": method.settings.as_dict(), "data": data}

    def save(path: Path, state: State) -> None:
        save_checkpoint(path, Checkpoint(about, state, runner.states, method.base))

    progress("Training", state.trained, state.rounds)
    try:
        for state in runner.run(state):  # noqa: B020
            progress("Training", state.trained, state.rounds)
            if checkpoint and (began := time.monotonic()) >= due:
                save(checkpoint, state)
                due = began + (time.monotonic() - began) / CHECKPOINT_SHARE
    except NoQuorumError as error:
        if not checkpoint:
            raise
        save(checkpoint, state)
        raise NoQuorumError(f"{error}, and --resume goes on from there") from None
    if method.topology is Topology.POOLED and state.trained:  # pooling uploads the data itself
        size = 4 * int(np.count_nonzero(panel.values == panel.values))
        state = replace(state, ledger=(state.ledger[0].with_(uplink_bytes=size), *state.ledger[1:]))
    return replace(Model.adopt(method, state, panel, runner.states, progress), data=data)
