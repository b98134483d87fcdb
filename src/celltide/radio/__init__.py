"""The OFDMA uplink: channel, sub-channel allocators and round bounds. It knows no forecasting."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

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

# Loaded on first use, so that the command line can show a Scenario without NumPy or SciPy.
_HOMES = {
    "Allocation": "allocation",
    "allocate": "allocation",
    "Problem": "problem",
    "load_problem": "problem",
    "RoundTime": "schedule",
    "allocate_waves": "schedule",
    "round_time": "schedule",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
