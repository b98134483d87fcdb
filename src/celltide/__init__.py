"""Federated traffic forecasting for mobile networks."""

from typing import TYPE_CHECKING

from celltide.errors import CelltideError
from celltide.lazy import lazy_names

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

_HOMES = {
    "Forecaster": "forecaster",
    "advise": "advice.adviser",
    "evaluate": "evaluation",
    "plan_uplink": "planning.planner",
    "read": "data.reading",
    "write_report": "report.page",
}
__getattr__ = lazy_names(__name__, _HOMES)
