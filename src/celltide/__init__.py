"""Federated traffic forecasting for mobile networks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from celltide.errors import CelltideError

if TYPE_CHECKING:
    from celltide.advice.adviser import advise
    from celltide.data.reading import read
    from celltide.evaluation import evaluate
    from celltide.forecaster import Forecaster
    from celltide.planning.planner import plan_uplink
    from celltide.report.page import write_report

__all__ = [
    "CelltideError",
    "Forecaster",
    "advise",
    "evaluate",
    "plan_uplink",
    "read",
    "write_report",
]

# Loaded on first use, so that the command line starts without NumPy, Polars or JAX.
_HOMES = {
    "Forecaster": "celltide.forecaster",
    "advise": "celltide.advice.adviser",
    "evaluate": "celltide.evaluation",
    "plan_uplink": "celltide.planning.planner",
    "read": "celltide.data.reading",
    "write_report": "celltide.report.page",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'celltide' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
