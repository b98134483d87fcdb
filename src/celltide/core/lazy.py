"""Public names that load on first use, so that the command line starts without NumPy or JAX."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from types import ModuleType
from typing import Any


def lazy_names(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """A `__getattr__` for `package`, which finds each name in the submodule that `homes` gives.

    A name may also be that of a submodule, as `celltide.alerts` is both a function and a package.
    The attribute is then always the function, and `from celltide.alerts import ...` still works.
    """

    class Package(ModuleType):
        def __setattr__(self, name: str, value: Any) -> None:
            # Python binds each submodule that it imports to its parent, over any name there.
            hides_public_name = name in homes and isinstance(value, ModuleType)
            if not hides_public_name:
                super().__setattr__(name, value)

    sys.modules[package].__class__ = Package

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return find
