"""Dataclass fields that are at once Python keywords and command-line options."""

from dataclasses import field
from typing import Any


def option(default: Any, text: str) -> Any:
    """A field with its default and its line of help."""
    return field(default=default, metadata={"help": text})
