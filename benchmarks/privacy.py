"""What hiding and differential privacy cost, and what the coordinator can rebuild of one site.

privacy.py [cost] [bytes] [rebuild]
"""

import sys
from collections import Counter
from dataclasses import replace
from statistics import geometric_mean
from typing import Any

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import cross_val_predict
from tasks import row, tasks

from celltide import Forecaster
from celltide.core.arrays import Floats
from celltide.core.panel import Panel
from celltide.federation.local import LocalRunner, local_sites
from celltide.federation.messages import Phase, Stage, unpack_request, unpack_upload
from celltide.federation.methods import method_of
from celltide.federation.stages import procedure_of
from celltide.federation.state import State
from celltide.models.curves import shares
from celltide.models.history import History
from celltide.models.probe import probe
from celltide.settings import Settings

SETUPS: dict[str, dict[str, Any]] = {
    "Single updates": {"secure": False},
    "Sums": {},
    "Epsilon 1": {"epsilon": 1},
    "Epsilon 3": {"epsilon": 3},
    "Epsilon 8": {"epsilon": 8},
}


def cost() -> None:
    """Quantile loss over that of `rounds=0`."""
    row("Task", *SETUPS)
    table = []
    for name, task in tasks().items():
        country = task.about.get("country")
        alone = task.run(Forecaster(rounds=0, country=country))["sql"]
        losses = [task.run(Forecaster(country=country, **each))["sql"] for each in SETUPS.values()]
        table.append([loss / alone for loss in losses])
        row(name, *(f"{ratio - 1:+.2%}" for ratio in table[-1]))
    row("Geometric mean", *(f"{geometric_mean(c) - 1:+.2%}" for c in zip(*table, strict=True)))


def training_data() -> Panel:
    """`jinan` up to the first cutoff of its backtest."""
    task = tasks()["jinan"]
    return task.panel.until(task.panel.periods - task.horizon - (task.windows - 1) * task.step)


def uplink() -> None:
    panel = training_data()
    print(f"The data: {4 * np.count_nonzero(~np.isnan(panel.values)):,} B as float32")
    stages = ("pilot", "train", "validate", "curves")
    row("Run", *stages, "In all", "Most from one site")
    for name, secure in {"Single updates": False, "Sums": None, "Sums under masks": True}.items():
        by_stage: Counter[str] = Counter()
        by_site: Counter[str] = Counter()
        for entry in Forecaster(secure=secure).fit(panel).ledger:
            by_stage[entry["stage"]] += entry["uplink_bytes"]
            by_site.update(entry["uploads"])
        sizes = [*(by_stage[stage] for stage in stages), by_stage.total(), max(by_site.values())]
        row(name, *(f"{size / 1000:.1f} kB" for size in sizes))


def daily_profiles(series: Floats) -> Floats:
    days = series[:, : series.shape[1] // 24 * 24].reshape(len(series), -1, 24)
    return np.nanmean(days, axis=1)


def view_of(panel: Panel, **options: Any) -> tuple[State, dict[int, Floats], dict[int, Floats]]:
    """A run's end, and by site its upload to the curves and the sum of its single updates."""
    method = method_of(Settings(**options))
    places = {name: place for place, name in enumerate(panel.sites)}
    curves: dict[int, Floats] = {}
    updates: dict[int, Any] = {}

    class Watching(LocalRunner):
        def exchange(self, asked: dict[str, bytes]) -> dict[str, bytes]:
            uploads = super().exchange(asked)
            for name, upload in uploads.items():
                request, site = unpack_request(asked[name]), places[name]
                payload = unpack_upload(upload, request.round, len(upload)).payload
                stage: Any = procedure_of(method, request.stage)
                if payload and request.stage is Stage.CURVES and request.phase is Phase.NUMBERS:
                    form = stage._form(request)
                    field = form.fields["shares"]
                    curves[site] = form.unpack(payload)[: field.length] * field.step
                elif payload and request.stage is Stage.TRAIN and not method.settings.summed:
                    updates[site] = updates.get(site, 0) + stage.decode(payload)
            return uploads

    runner = Watching(method, local_sites(method, panel))
    *_, state = runner.run(runner.begin())
    return state, curves, updates


def rebuild() -> None:
    """The share of the variance between sites' daily profiles that each view explains.

    Where a view is no profile, a ridge regression maps it to one. That takes an attacker who knows
    the true profiles of nine tenths of the other sites.
    """
    panel = training_data()
    history, cells = History.of(panel), np.arange(len(panel.ids))
    series = shares(history, cells, panel.periods, panel.periods)
    known = np.flatnonzero(~np.isnan(series).all(axis=1))
    truth = dict(zip(known.tolist(), daily_profiles(series[known]), strict=True))

    def report(name: str, view: dict[int, Floats], regress: bool) -> None:
        sites = sorted(view.keys() & truth.keys())
        seen, wanted = (np.array([each[site] for site in sites]) for each in (view, truth))
        if regress:
            ridge = RidgeCV(np.geomspace(1e-4, 1e6, 21))
            seen = cross_val_predict(ridge, seen / seen.std(), wanted, cv=10)
        explained = 1 - np.square(seen - wanted).sum() / (len(sites) * wanted.var(axis=0).sum())
        row(name, len(sites), f"{explained:.0%}")

    def profiles(curves: dict[int, Floats]) -> dict[int, Floats]:
        return {site: daily_profiles(curve[None])[0] for site, curve in curves.items()}

    row("The coordinator sees", "Sites", "Explained")
    _, curves, updates = view_of(panel, secure=False)
    report("A site's part of the curves, without masks", profiles(curves), regress=False)
    report("Its single updates", updates, regress=True)
    state, curves, _ = view_of(panel, secure=True)
    report("Its part of the curves, under masks", profiles(curves), regress=True)
    [groups] = (entry.groups or [] for entry in state.ledger if entry.stage is Stage.CURVES)
    members = [[panel.sites.to_list().index(name) for name in group] for group in groups]
    sums = {site: np.mean([truth[s] for s in group], axis=0) for group in members for site in group}
    report("The sum of its group", sums, regress=False)
    probes = {site: probe(replace(history, values=history.values[[site]])) for site in truth}
    report("Its probe", probes, regress=True)


if __name__ == "__main__":
    parts = {"cost": cost, "bytes": uplink, "rebuild": rebuild}
    for part in sys.argv[1:] or parts:
        parts[part]()
