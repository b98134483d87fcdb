"""Counts and lists inside messages."""

from collections.abc import Sequence
from typing import Any


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[Any], most: int = 5) -> str:
    """The first of `names` and how many follow, with control characters made visible."""
    shown = [str(n) if str(n).isprintable() else repr(n) for n in names[:most]]
    return ", ".join(shown) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def quoted(names: Sequence[Any], most: int = 20) -> str:
    return listed([repr(str(name)[:80]) for name in names], most)
