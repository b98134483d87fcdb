"""Training on one machine, with checkpoints, and the fitted model that a run ends in."""

import time
import zlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from celltide.core.arrays import Ints
from celltide.core.errors import CelltideError
from celltide.core.panel import Panel
from celltide.core.progress import Progress, silent
from celltide.core.stored import digest
from celltide.federation.broadcast import final_weights
from celltide.federation.checkpoint import (
    Checkpoint,
    join_state,
    load_checkpoint,
    save_checkpoint,
    settings_that_differ,
    split_state,
)
from celltide.federation.local import LocalRunner
from celltide.federation.methods import Method, Topology
from celltide.federation.rounds import NoQuorumError
from celltide.federation.site import SiteState
from celltide.federation.state import State
from celltide.forecasting.matching import KnownCounter
from celltide.forecasting.model import Model
from celltide.forecasting.model_file import StoredState
from celltide.models.architecture import Params
from celltide.models.catalog import as_resumed
from celltide.settings import Settings

CHECKPOINT_SHARE = 0.05  # of the time, at most, goes to writing checkpoints


class Trained(NamedTuple):
    """A fitted model, and the state in which the coordinator ended."""

    model: Model
    state: State


def fingerprint(panel: Panel) -> str:
    """A hash of the data. Stored models and checkpoints depend on how it is made."""
    values = 0
    for counter in panel.counters:
        for row in counter.values:
            values = zlib.crc32(np.ascontiguousarray(row).data, values)
    facts = [panel.ids.cast(str).to_list(), panel.sites.to_list(), str(panel.grid), values]
    if len(panel.events):
        facts.append(panel.events.table.write_csv())
    return digest(facts, {})


def stored_state(state: State) -> StoredState:
    """What to save beside a model, so that it can be updated."""
    return StoredState(*split_state(state))


def state_from(stored: StoredState, model: Model) -> State:
    """The inverse of `stored_state`, for the `model` that it lay beside."""
    if not stored.arrays:
        raise CelltideError("this is one site's copy of a model; the federation updates it")
    return join_state(stored.facts, stored.arrays, model.settings, model.until)


def shared_model(method: Method, state: State) -> Model:
    """The model as the coordinator knows it: the final broadcast, and no cell."""
    coverage = state.coverage
    return Model(
        settings=method.settings,
        architecture=method.architecture,
        members=final_weights(method, state),
        period=state.period,
        calendar=state.calendar,
        trust=state.trust,
        curves=state.curves,
        clusters=dict(zip(state.sites, state.clusters.tolist(), strict=True)),
        counters=tuple(map(KnownCounter, coverage.counters)) if coverage else (),
        until=(coverage.end - coverage.period).isoformat(" ") if coverage else "",
        rounds=state.trained,
        secure=state.secure,
        epsilon=state.epsilon,
        ledger=[entry.as_dict() for entry in state.ledger],
    )


def fitted_model(
    method: Method,
    state: State,
    panel: Panel,
    sites: Mapping[str, SiteState] | None = None,
    progress: Progress = silent,
) -> Model:
    """What the sites that hold `panel` make of the final broadcast.

    `sites` are their states, which hold the weights of sites that trained alone.
    """
    model = shared_model(method, state)
    members = list(model.members)
    member_of_site = dict(zip(state.sites, state.model_rows.tolist(), strict=True))
    own = _own_weights(state, sites or {})
    if method.topology is Topology.POOLED:
        members = list(own.values()) or members
    else:
        for name, weights in own.items():
            member_of_site[name] = len(members)
            members.append(weights)
    member: Ints = np.array([member_of_site.get(name, 0) for name in panel.sites.to_list()])
    model = replace(model, members=members, fingerprint=fingerprint(panel))
    return model.calibrated(panel, member, progress)


def _own_weights(state: State, sites: Mapping[str, SiteState]) -> dict[str, Params]:
    weights = {name: sites[name].own for name in state.sites if name in sites}
    return {name: own for name, own in weights.items() if own is not None}


def train(
    runner: LocalRunner,
    state: State,
    panel: Panel,
    progress: Progress = silent,
    checkpoint: Path | None = None,
    resume: bool = False,
) -> Trained:
    """Run from `state`, or with `resume` from `checkpoint` if there is one, to a model."""
    if checkpoint is None:
        state = run_rounds(runner, state, progress)
    else:
        data = fingerprint(panel)
        if resume and checkpoint.exists():
            state = _resumed(checkpoint, data, runner)
        state = _run_with_checkpoints(runner, state, progress, checkpoint, data)
    if runner.method.topology is Topology.POOLED and state.trained:
        state = _with_data_uploaded(state, panel)
    return Trained(fitted_model(runner.method, state, panel, runner.states, progress), state)


def run_rounds(runner: LocalRunner, state: State, progress: Progress) -> State:
    """The state in which a run from `state` ends."""
    progress("Training", state.trained, state.rounds)
    for after in runner.run(state):
        state = after
        progress("Training", state.trained, state.rounds)
    return state


def _run_with_checkpoints(
    runner: LocalRunner, state: State, progress: Progress, path: Path, data: str
) -> State:
    about = {"settings": runner.method.settings.as_dict(), "data": data}

    def save() -> None:
        save_checkpoint(path, Checkpoint(about, state, runner.states, runner.method.base))

    due = 0.0
    progress("Training", state.trained, state.rounds)
    try:
        for after in runner.run(state):
            state = after
            progress("Training", state.trained, state.rounds)
            began = time.monotonic()
            if began >= due:
                save()
                due = began + (time.monotonic() - began) / CHECKPOINT_SHARE
    except NoQuorumError as error:
        save()
        raise NoQuorumError(f"{error}, and `resume=True` goes on from there") from None
    return state


def _resumed(path: Path, data: str, runner: LocalRunner) -> State:
    """Give `runner` the sites' states, and the settings and the prior that the run began with."""
    found = load_checkpoint(path)
    advice = "give the same ones, or start again with `overwrite=True`"
    if found.about.get("data") != data or found.state is None:
        raise CelltideError(f"cannot resume: {path} was written with other data; {advice}")
    differ = settings_that_differ(found, runner.method.settings)
    if differ:
        names = ", ".join(f"`{name}`" for name in differ)
        raise CelltideError(
            f"cannot resume: {path} was written with other settings ({names}); {advice}"
        )
    settings = Settings.stored(found.about["settings"])
    method = runner.method.on(found.base)
    architecture = as_resumed(method.architecture, settings)
    runner.method = replace(method, settings=settings, architecture=architecture)
    runner.states = found.sites
    return found.state


def _with_data_uploaded(state: State, panel: Panel) -> State:
    """Pooling uploads the data itself, which the first round is charged with, as float32."""
    values = sum(int(np.count_nonzero(~np.isnan(each.values))) for each in panel.counters)
    first, *others = state.ledger
    return replace(state, ledger=(first.with_(uplink_bytes=4 * values), *others))
