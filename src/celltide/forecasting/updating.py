"""A few more rounds on the latest data. They are kept only if they validate no worse."""

from dataclasses import replace

import numpy as np

from celltide.core.errors import CelltideError
from celltide.core.panel import Panel
from celltide.core.progress import Progress
from celltide.core.wording import quoted
from celltide.federation.local import LocalRunner
from celltide.federation.state import NO_CLUSTER, State
from celltide.forecasting.model import Model, last_period
from celltide.forecasting.training import (
    Trained,
    fingerprint,
    fitted_model,
    run_rounds,
    shared_model,
)

_LOCAL_TIME = slice(len("2026-01-31 23:00:00"))  # of a time as text, without its offset


def checked_for_update(model: Model, panel: Panel) -> Panel:
    """`panel` with its counters in the model's order, if it can update the model."""
    panel = model.conformed(panel)
    if last_period(panel)[_LOCAL_TIME] < model.until[_LOCAL_TIME]:
        raise CelltideError(
            f"the data ends at {last_period(panel)}, and the model has already seen up to "
            f"{model.until}; pass the latest weeks"
        )
    if not model.counters:
        return panel
    names = [counter.name for counter in model.counters]
    if len(panel.counters) < len(names):
        raise CelltideError(
            f"an update needs all of the model's counters, {quoted(names)}, and the data has only "
            f"{quoted(panel.names)}"
        )
    in_order = sorted(panel.counters, key=lambda counter: names.index(counter.name))
    return replace(panel, counters=tuple(in_order))


def update(
    before: Trained, runner: LocalRunner, panel: Panel, rounds: int | None, progress: Progress
) -> Trained:
    """Go on from `before` with the sites of `runner`, which hold `panel`."""
    if runner.sites.keys().isdisjoint(before.state.sites):
        raise CelltideError(
            f"the data has none of the model's sites, such as {before.state.sites[0]!r}; "
            "check the files and `site_col`, or train a new model"
        )
    state = run_rounds(runner, runner.go_on(before.state, rounds), progress)
    if state.adopted:
        model = fitted_model(runner.method, state, panel, runner.states, progress)
        return Trained(replace(model, reading=before.model.reading | model.reading), state)

    # The model keeps its weights and all its cells, and takes only the record of the attempt.
    state = _with_absent_sites(state, before.state)
    attempt = shared_model(runner.method, state)
    model = replace(
        before.model,
        curves=attempt.curves,
        clusters=attempt.clusters,
        rounds=attempt.rounds,
        secure=attempt.secure,
        epsilon=attempt.epsilon,
        ledger=attempt.ledger,
        until=last_period(panel),
        fingerprint=fingerprint(panel),
    )
    return Trained(model, state)


def _with_absent_sites(after: State, before: State) -> State:
    """`after`, with the sites that it would drop back in their clusters."""
    if set(before.sites) <= set(after.sites):
        return after
    if 2 * len(after.sites) < len(before.sites):  # too few to speak for the network
        after = replace(after, packed_curves=before.packed_curves)
    clusters = dict(zip(after.sites, after.clusters.tolist(), strict=True))
    if after.redraw:  # clusters that were drawn from a part of the network do not count
        clusters = dict.fromkeys(after.sites, NO_CLUSTER)
        after = replace(after, changes=before.changes, centres=before.centres, redraw=False)
    clusters |= zip(before.sites, before.clusters.tolist(), strict=True)
    sites = tuple(sorted(clusters))
    return replace(
        after,
        sites=sites,
        clusters=np.array([clusters[site] for site in sites]),
        accepted=np.full(len(sites), -1),
    )
