"""Training on one machine, with checkpoints."""

import time
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from celltide.core.errors import CelltideError
from celltide.core.options import flag
from celltide.core.panel import Panel
from celltide.core.progress import Progress
from celltide.federation import store
from celltide.federation.local import LocalRunner
from celltide.federation.rounds import NoQuorumError
from celltide.federation.state import State
from celltide.forecasting.model import Model

CHECKPOINT_SHARE = 0.05  # of the time, at most, goes to writing checkpoints


def fingerprint(panel: Panel) -> str:
    values = 0
    for row in panel.values:
        values = zlib.crc32(np.ascontiguousarray(row).data, values)
    facts = [panel.ids.cast(str).to_list(), panel.sites.to_list(), str(panel.grid), values]
    return store.digest(facts, {})


def _resumed(path: Path, about: dict[str, Any], runner: LocalRunner) -> State:
    """Give `runner` the sites' states and the prior that the run began with."""
    before, state, sites, base = store.load_checkpoint(path)
    differ = [flag(k) for k, v in about.items() if before.get(k) != v]
    if differ or state is None:
        what = "data" if "--data" in differ else f"settings ({', '.join(differ)})"
        raise CelltideError(
            f"cannot resume: {path} was written with other {what}; "
            "give the same ones, or start again with --overwrite"
        )
    runner.method, runner.states = runner.method.on(base), sites
    return state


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
    about = runner.method.settings.as_dict() | {"data": data}
    if checkpoint and resume and checkpoint.exists():
        state = _resumed(checkpoint, about, runner)
    method, due = runner.method, 0.0

    def save(path: Path, state: State) -> None:
        store.save_checkpoint(path, store.Checkpoint(about, state, runner.states, method.base))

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
    if method.pooled and state.trained:  # pooling uploads the data itself
        size = 4 * int(np.count_nonzero(panel.values == panel.values))
        state = replace(state, ledger=(state.ledger[0] | {"uplink_bytes": size}, *state.ledger[1:]))
    return replace(Model.adopt(method, state, panel, runner.states, progress), data=data)
