"""Federated traffic forecasting for mobile networks."""

from typing import TYPE_CHECKING

from celltide.core.errors import CelltideError
from celltide.core.lazy import lazy_names

if TYPE_CHECKING:
    from celltide.advice.adviser import advise
    from celltide.alerts.api import alerts
    from celltide.capacity.planner import capacity
    from celltide.data.reading import read
    from celltide.forecasting.evaluation import evaluate
    from celltide.forecasting.forecaster import Forecaster
    from celltide.planning.planner import plan_uplink
    from celltide.report.page import write_report
    from celltide.report.plotting import plot
    from celltide.service.server import serve

__all__ = [
    "CelltideError",
    "Forecaster",
    "advise",
    "alerts",
    "capacity",
    "evaluate",
    "plan_uplink",
    "plot",
    "read",
    "serve",
    "write_report",
]

_HOMES = {
    "Forecaster": "forecasting.forecaster",
    "advise": "advice.adviser",
    "alerts": "alerts.api",
    "capacity": "capacity.planner",
    "evaluate": "forecasting.evaluation",
    "plan_uplink": "planning.planner",
    "plot": "report.plotting",
    "read": "data.reading",
    "serve": "service.server",
    "write_report": "report.page",
}
__getattr__ = lazy_names(__name__, _HOMES)
