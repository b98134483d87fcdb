"""The real backtest tasks in the folder that CELLTIDE_DATA names, shared by the benchmarks."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import celltide
from celltide.core.panel import Panel


@dataclass(frozen=True)
class Task:
    panel: Panel
    horizon: int
    windows: int
    step: int
    peers: dict[str, Any]

    def run(self, forecaster: Any) -> dict[str, Any]:
        """The backtest's accuracy and the training's summary."""
        shape: dict[str, Any] = {
            "horizon": self.horizon,
            "windows": self.windows,
            "step": self.step,
        }
        backtest = celltide.evaluate(self.panel, forecaster, **shape)
        return {**(backtest.accuracy or {}), **backtest.model.summary()}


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
