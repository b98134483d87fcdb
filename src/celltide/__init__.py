"""Federated traffic forecasting for mobile networks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from celltide.errors import CelltideError

if TYPE_CHECKING:
    from celltide.data.reading import read
    from celltide.forecaster import Forecaster

__all__ = ["CelltideError", "Forecaster", "read"]

# Loaded on first use, so that the command line starts without NumPy, Polars or JAX.
_HOMES = {"Forecaster": "celltide.forecaster", "read": "celltide.data.reading"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'celltide' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
