"""The real backtest tasks in the folder that CELLTIDE_DATA names, shared by the benchmarks."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import celltide
from celltide.core.arrays import Floats, Ints
from celltide.core.gaps import mean_of
from celltide.core.panel import Panel
from celltide.forecasting.forecasts import DECILES, Forecasts
from celltide.forecasting.model import Model
from celltide.forecasting.request import window_ends
from celltide.forecasting.scores import Scores, cell_scores

NEW_PERIODS = 72  # for which a cell counts as new


@dataclass(frozen=True)
class Task:
    """`about` is the task's entry in tasks.json: its suite, its country and the peers' scores."""

    panel: Panel
    horizon: int
    windows: int
    step: int
    about: dict[str, Any] = field(default_factory=dict)

    @property
    def ends(self) -> Ints:
        return window_ends(self.panel, self.horizon, self.windows, self.step)

    @property
    def best_peer(self) -> float:
        return min(self.about["sql"].values())

    def launches(self) -> Floats:
        """In the suite `new`, where every third cell goes on air. The others have always been."""
        launches = np.full(len(self.panel.ids), -np.inf)
        if self.about.get("suite") == "new":
            span = self.ends[-1] - self.ends[0] - NEW_PERIODS // 2
            turns = np.arange(len(launches[::3]))
            launches[::3] = self.ends[0] - 1 + np.floor(turns * 0.618 % 1 * span)
        return launches

    def shown(self) -> Panel:
        """What a forecaster is given."""
        on_air = np.arange(self.panel.periods) >= self.launches()[:, None]
        return self.panel.with_values(np.where(on_air, self.panel.values, np.nan))

    def forecaster(self, **settings: Any) -> celltide.Forecaster:
        return celltide.Forecaster(country=self.about.get("country"), **settings)

    def trained(self, forecaster: celltide.Forecaster) -> Model:
        return forecaster.fit(self.shown().until(int(self.ends[0]))).model

    def scores(self, model: Model, shown: Panel | None = None) -> Scores:
        """Of each cell. In the suite `new`, only the forecasts of cells that are new count."""
        forecasts = Forecasts.of(model, shown or self.shown(), self.ends, self.horizon, DECILES)
        if self.about.get("suite") == "new":
            age = self.ends - 1 - self.launches()[:, None]
            forecasts.values[(age < 2) | (age > NEW_PERIODS)] = np.nan
        return cell_scores(self.panel, forecasts, [80])

    def loss(self, model: Model) -> float:
        return float(mean_of(self.scores(model).sql, 0))

    def run(self, forecaster: celltide.Forecaster) -> dict[str, Any]:
        """The backtest's accuracy and the training's summary."""
        model = self.trained(forecaster)
        return {**(self.scores(model).accuracy(self.windows) or {}), **model.summary()}


def folder() -> Path:
    return Path(os.environ["CELLTIDE_DATA"])


def real(name: str) -> Panel:
    return celltide.read(folder() / f"{name}.parquet")


def tasks() -> dict[str, Task]:
    listed = json.loads((folder() / "tasks.json").read_text())
    found = {}
    for name, task in listed.items():
        path = folder() / task.get("file", f"{name}.parquet")
        panel = celltide.read(path, value_col=task.get("value", "y"))
        found[name] = Task(panel, task["horizon"], task["windows"], task["step"], task)
    return found


def row(*cells: Any) -> None:
    """Print a line of a Markdown table."""
    print(
        "|",
        " | ".join(f"{c:.3f}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )
