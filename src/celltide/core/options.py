"""Dataclass fields that are at once Python keywords and command-line options."""

from dataclasses import field
from typing import Any


def option(default: Any, text: str, several: bool = False) -> Any:
    """A field with its default and its line of help. With `several` it is a list with commas, to
    which a repeated option adds."""
    return field(default=default, metadata={"help": text, "several": several})


def flag(name: str) -> str:
    """How the command line spells the field `name`."""
    return f"--{name.replace('_', '-')}"
