"""The OFDMA uplink: channel, sub-channel allocators and round bounds. It knows no forecasting."""

from typing import TYPE_CHECKING

from celltide.core.lazy import lazy_names
from celltide.radio.scenario import Scenario, load_scenario

if TYPE_CHECKING:
    from celltide.radio.allocation import Allocation, allocate
    from celltide.radio.problem import Problem, load_problem
    from celltide.radio.schedule import RoundTime, allocate_waves, round_time

__all__ = [
    "Allocation",
    "Problem",
    "RoundTime",
    "Scenario",
    "allocate",
    "allocate_waves",
    "load_problem",
    "load_scenario",
    "round_time",
]

_HOMES = {
    "Allocation": "allocation",
    "allocate": "allocation",
    "Problem": "problem",
    "load_problem": "problem",
    "RoundTime": "schedule",
    "allocate_waves": "schedule",
    "round_time": "schedule",
}
__getattr__ = lazy_names(__name__, _HOMES)
