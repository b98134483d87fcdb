"""How long work reports on itself."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]  # what is being done, the steps done, and all steps


def silent(label: str, done: int, total: int) -> None:
    """Show no progress."""
