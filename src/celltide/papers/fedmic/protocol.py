"""Sec. 4.1-4.3: which data, how one method is trained on it, and how it is scored."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from celltide.core.arrays import Floats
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
from celltide.models.lags import scaler, z_scores
from celltide.settings import Settings

PAPER_END = datetime(2013, 12, 30)
SCORES = ("mse", "mae", "r2")
_PAPER_SERIES = ("internet", "call", "sms")
_FEWEST_PAPER_DAYS = 14  # files with fewer before `PAPER_END` are used whole


def load(data: Any, **reading: Any) -> dict[str, Panel]:
    """Read the series to experiment on, by name.

    Telecom Italia's files give the paper's three, up to its last day. There a square has no row
    when nothing happened, so gaps are zero. Any other data keeps its gaps, and is named "traffic"
    or, if it has several counters, after each.

    Args:
        data: A path, a list of paths, a frame or a Panel.
        **reading: Options of `celltide.read`.

    Example:
        task = tasks(load("traffic.csv"), cells=100, span="56d", test="7d")["traffic"]
    """
    paths = [data] if isinstance(data, str | Path) else data
    is_telecom_italia = isinstance(paths, list | tuple) and paths and is_activity_file(paths[0])
    if not is_telecom_italia:
        panel = read(data, **reading)
        if len(panel.names) > 1:
            return {name: panel.only(name) for name in panel.names}
        return {"traffic": panel}
    if reading.get("value_col"):
        panel = read(paths, **reading)
        return {name: _as_in_the_paper(panel.only(name)) for name in panel.names}
    found = read_activity(paths, reading.get("freq"))
    return {name: _as_in_the_paper(found[name]) for name in _PAPER_SERIES}


def _as_in_the_paper(panel: Panel) -> Panel:
    values = panel.values
    before_end = PAPER_END - panel.grid.start.replace(tzinfo=None)
    if before_end >= _FEWEST_PAPER_DAYS * DAY:
        values = values[:, : before_end // panel.grid.period]
    return panel.with_values(np.nan_to_num(values))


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
        """In units of each cell's mean and deviation in training."""
        return z_scores(values, *self.scaler)

    def scores(self, forecast: Floats) -> dict[str, float]:
        """Each of `SCORES` over all cells' observed values, as `mse_z`, `mse_real` and so on.

        Args:
            forecast: Of the shape of `truth`, such as `experiment(task, settings).forecast`.
        """
        seen = ~np.isnan(self.truth)
        in_z = _scores(self.z(self.truth)[seen], self.z(forecast)[seen])
        real = _scores(self.truth[seen], forecast[seen])
        return {f"{name}_z": in_z[name] for name in SCORES} | {
            f"{name}_real": real[name] for name in SCORES
        }


def _scores(truth: Floats, forecast: Floats) -> dict[str, float]:
    """Eq. 8-10."""
    errors = forecast - truth
    mse = float(np.mean(errors**2))
    r2 = 1 - mse / float(truth.var() or np.nan)
    return {"mse": mse, "mae": float(np.abs(errors).mean()), "r2": r2}


def tasks(series: Mapping[str, Panel], cells: int, span: str, test: str) -> dict[str, Task]:
    """A task for each series, all on the same random cells (Sec. 4.1).

    Args:
        series: What `load` gives.
        cells: How many to draw. One that is constant in training has no z-scores, and is not drawn.
        span: How much of the latest data to use, such as "56d".
        test: How much of that is the test, such as "7d".
    """
    whole = {name: _recent(panel, span, test) for name, panel in series.items()}
    varying = [set(task.panel.ids.filter(task.scaler[1] > 0)) for task in whole.values()]
    usable = sorted(set.intersection(*varying))
    if not usable:
        raise CelltideError(f"no cell's traffic varies before the last {test}, which is the test")
    drawn = {usable[i] for i in np.random.default_rng(0).permutation(len(usable))[:cells]}
    chosen = {}
    for name, task in whole.items():
        rows = np.flatnonzero([cell in drawn for cell in task.panel.ids])
        chosen[name] = Task(task.panel.take(rows), task.split)
        if np.isnan(chosen[name].truth).all():
            raise CelltideError(f"the cells drawn have no traffic in the last {test} to test on")
    return chosen


def _recent(panel: Panel, span: str, test: str) -> Task:
    period = panel.grid.period
    first = max(panel.periods - periods_in(span, period, "`span`"), 0)
    recent = panel.since(first)
    split = recent.periods - periods_in(test, period, "`test`")
    if split < 2:
        raise CelltideError(
            f"`test={test}` leaves nothing to train on: the data, within `span={span}`, has "
            f"{recent.periods} periods"
        )
    return Task(recent, split)


class Result(NamedTuple):
    """One method with one seed. `curve` has rows of a round and the R² after it, in z units."""

    forecast: Floats
    curve: Floats
    cluster_sizes: list[int]
    uplink_bytes: int


def experiment(
    task: Task,
    settings: Settings,
    locations: Mapping[str, tuple[float, float]] | None = None,
    curve: bool = False,
    progress: Progress = silent,
    **parts: Any,
) -> Result:
    """Train one method, and forecast every period of the test one step ahead.

    Args:
        task: One of `tasks`.
        settings: The method and how it trains.
        locations: Each site's longitude and latitude, for FedDA.
        curve: Test the global model after every round, as in Figure 7, and not only the last.
        progress: Called with a label, the work done and the total.
        **parts: An `architecture`, `aggregator` or `clusterer` of your own.

    Example:
        scores = task.scores(experiment(task, Settings(preset="paper", rounds=5)).forecast)
    """
    method = method_of(settings, **parts)
    known = task.panel.until(task.split)
    runner = _RecordingRunner(method, local_sites(method, known, locations), recording=curve)
    model, state = train(runner, runner.begin(), known, progress)
    forecast = _one_step(model, task)
    r2_by_round = {}
    for round, change in runner.changes.items():
        after_round = replace(model, members=[method.layout.unflatten(method.start + change)])
        r2_by_round[round] = task.scores(_one_step(after_round, task))["r2_z"]
    r2_by_round[state.trained] = task.scores(forecast)["r2_z"]
    cluster_sizes = sorted(np.bincount(state.clusters[state.clusters >= 0]).tolist(), reverse=True)
    uplink_bytes = sum(entry.uplink_bytes for entry in state.ledger)
    return Result(forecast, np.array(list(r2_by_round.items())), cluster_sizes, uplink_bytes)


@dataclass
class _RecordingRunner(LocalRunner):
    """Keeps how far the global model has moved after each round of training."""

    recording: bool = False
    changes: dict[int, Vector] = field(default_factory=dict)

    def run(self, state: State) -> Iterator[State]:
        for after in super().run(state):
            if self.recording and after.trained:
                self.changes[after.trained] = after.changes[0]
            yield after


def _one_step(model: Model, task: Task) -> Floats:
    ends = np.arange(task.split, task.panel.periods)
    _, _, medians = model.forecast(task.panel, ends, 1, np.array([0.5]))
    return medians.reshape(-1, len(ends))
