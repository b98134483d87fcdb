"""Sec. 4.1-4.3: which data, how one method is trained on it, and how it is scored."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.core.errors import CelltideError
from celltide.core.grid import DAY
from celltide.core.panel import Panel
from celltide.core.progress import Progress, silent
from celltide.core.spans import periods_in
from celltide.data.reading import read
from celltide.data.telecom_italia import is_activity_file, read_activity
from celltide.federation.local import LocalRunner, local_sites
from celltide.federation.methods import method_of
from celltide.federation.state import State
from celltide.forecasting.model import Model
from celltide.forecasting.training import train
from celltide.models.architecture import Vector
from celltide.models.lags import scaler
from celltide.settings import Settings

PAPER_END = datetime(2013, 12, 30)
SCORES = ("mse", "mae", "r2")
CURVE_POINTS = 10


def load(data: Any, **reading: Any) -> dict[str, Panel]:
    """Each series by name. Telecom Italia's files give the paper's three, up to its last day.

    There a square has no row when nothing happened, so gaps are zero. Elsewhere they stay gaps.
    """
    paths = [data] if isinstance(data, str | Path) else data
    if not (isinstance(paths, list | tuple) and paths and is_activity_file(paths[0])):
        return {"traffic": read(data, **reading)}
    if chosen := reading.get("value_col"):
        series = {chosen: read(paths, **reading)}
    else:
        found = read_activity(paths, reading.get("freq"))
        series = {name: found[name] for name in ("internet", "call", "sms")}
    for name, panel in series.items():
        end = (PAPER_END - panel.grid.start.replace(tzinfo=None)) // panel.grid.period
        values = panel.values[:, : end if end * panel.grid.period >= 14 * DAY else None]
        series[name] = panel.with_values(np.nan_to_num(values))
    return series


@dataclass(frozen=True, eq=False)
class Task:
    """Train on `panel` before position `split`, then forecast each later period from the last."""

    panel: Panel
    split: int

    @property
    def truth(self) -> Floats:
        return self.panel.values[:, self.split :].astype(np.float64)

    @cached_property
    def scaler(self) -> tuple[Floats, Floats]:
        return scaler(self.panel.values[:, : self.split])

    def z(self, values: Floats) -> Floats:
        return (values - self.scaler[0][:, None]) / self.scaler[1][:, None]

    def scores(self, forecast: Floats) -> dict[str, float]:
        """Eq. 8-10 over all cells' observed values, in z units and in the data's own."""
        seen, found = ~np.isnan(self.truth), dict[str, float]()
        for unit, convert in (("z", self.z), ("real", np.asarray)):
            truth, errors = convert(self.truth)[seen], convert(forecast)[seen]
            errors = errors - truth
            mse = np.mean(errors**2)
            values = mse, np.abs(errors).mean(), 1 - mse / (truth.var() or np.nan)
            found |= {f"{name}_{unit}": float(v) for name, v in zip(SCORES, values, strict=True)}
        return found


def _recent(panel: Panel, span: str, test: str) -> Task:
    period = panel.grid.period
    first = max(panel.periods - periods_in(span, period, "--span"), 0)
    split = panel.periods - first - periods_in(test, period, "--test")
    if split < 2:
        raise CelltideError(
            f"--test {test} leaves nothing to train on: the data, within --span {span}, has "
            f"{panel.periods - first} periods"
        )
    grid = replace(panel.grid, start=panel.grid.times([first])[0])
    return Task(replace(panel.with_values(panel.values[:, first:]), grid=grid), split)


def tasks(series: Mapping[str, Panel], cells: int, span: str, test: str) -> dict[str, Task]:
    """The last `span` of the same random `cells` in every series. A cell that is constant in
    training has no z-scores, and is not drawn."""
    whole = {name: _recent(panel, span, test) for name, panel in series.items()}
    usable = [set(task.panel.ids.filter(task.scaler[1] > 0)) for task in whole.values()]
    if not (names := sorted(set.intersection(*usable))):
        raise CelltideError(f"no cell's traffic varies before the last {test}, which is the test")
    drawn = {names[i] for i in np.random.default_rng(0).permutation(len(names))[:cells]}
    chosen = {
        name: Task(t.panel.take(np.flatnonzero([i in drawn for i in t.panel.ids])), t.split)
        for name, t in whole.items()
    }
    if any(np.isnan(task.truth).all() for task in chosen.values()):
        raise CelltideError(f"the cells drawn have no traffic in the last {test} to test on")
    return chosen


class Result(NamedTuple):
    """One method with one seed. `curve` has a row of (round, R² in z units) for some rounds."""

    forecast: Floats
    curve: Floats
    cluster_sizes: Ints
    uplink_bytes: Ints


@dataclass
class _Watched(LocalRunner):
    """Keeps the weights of the first three rounds and of `CURVE_POINTS` even steps."""

    weights: dict[int, Vector] = field(default_factory=dict)

    def run(self, state: State) -> Iterator[State]:
        for after in super().run(state):
            every = max(after.rounds // CURVE_POINTS, 1)
            if after.trained and (after.trained <= 3 or after.trained % every == 0):
                self.weights[after.trained] = after.changes[0]
            yield after


def _one_step(model: Model, task: Task) -> Floats:
    ends = np.arange(task.split, task.panel.periods)
    return model.forecast(task.panel, ends, 1, np.array([0.5]))[2].reshape(-1, len(ends))


def experiment(
    task: Task,
    settings: Settings,
    locations: Mapping[str, tuple[float, float]] | None = None,
    curve: bool = False,
    progress: Progress = silent,
    **parts: Any,
) -> Result:
    """Train and test one method. `parts` are an architecture, aggregator or clusterer of yours."""
    method, known = method_of(settings, **parts), task.panel.until(task.split)
    runner = _Watched(method, local_sites(method, known, locations))
    model, state = train(runner, runner.begin(), known, progress)
    forecast, points = _one_step(model, task), {}
    for round, change in runner.weights.items() if curve else ():
        then = replace(model, members=[method.layout.unflatten(method.start + change)])
        points[round] = task.scores(_one_step(then, task))["r2_z"]
    points[state.trained] = task.scores(forecast)["r2_z"]
    sizes = np.sort(np.bincount(state.clusters[state.clusters >= 0]))[::-1]
    uplink = np.array([model.summary()["uplink_bytes"]])
    return Result(forecast, np.array(list(points.items())), sizes, uplink)
