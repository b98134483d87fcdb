"""The models that a site and the admin make of a finished run."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from celltide.core.errors import CelltideError
from celltide.core.panel import Panel
from celltide.core.stored import digest
from celltide.federation.broadcast import received
from celltide.federation.messages import Request
from celltide.federation.methods import Method
from celltide.federation.state import State
from celltide.forecasting.folder import load_model, save_model
from celltide.forecasting.model import Model
from celltide.forecasting.model_file import StoredState
from celltide.forecasting.training import fingerprint, shared_model, stored_state


def saved_model(out: Path) -> Model | None:
    """None if there is no model in `out`, or a damaged one."""
    try:
        return load_model(out)[0]
    except CelltideError:
        return None


def save_site_model(method: Method, final: Request, panel: Panel, out: Path) -> None:
    """A site knows only the `final` request, and its own cells."""
    curves = final.curves
    if len(panel.counters) == 1:  # the federation may have another name for it
        curves = dict(zip(panel.names, curves.values(), strict=False))
    model = Model(
        settings=method.settings,
        architecture=method.architecture,
        members=[received(method.at(final.period), final.weights[0])],
        period=final.period,
        calendar=final.calendar,
        trust=final.trust,
        curves=curves,
        fingerprint=fingerprint(panel),
        rounds=method.settings.rounds,
        secure=method.settings.summed,
    )
    _save(model.calibrated(panel), out)


def save_shared_model(method: Method, state: State, out: Path) -> None:
    """It knows no cell, and calibrates on the data that it forecasts."""
    _save(shared_model(method, state), out, stored_state(state))


def _save(model: Model, out: Path, state: StoredState | None = None) -> None:
    """A model with the same weights as the one there does not use up the place for `restore`."""
    origin = None
    with suppress(CelltideError):  # there may be no model, or a damaged one
        current, _, origin = load_model(out)
        same_weights = digest(None, current.members[0]) == digest(None, model.members[0])
        origin = replace(origin, updated=True) if same_weights else None
    save_model(model, out, state, origin=origin)
