"""A counter: one quantity that cells report, such as traffic volume or PRB use."""

from dataclasses import dataclass
from enum import StrEnum
from math import inf

from celltide.core.arrays import Floats


class Kind(StrEnum):
    """How a counter combines over periods and cells."""

    VOLUME = "volume"  # adds up over periods and over cells: bytes, calls
    LEVEL = "level"  # is averaged over periods, and adds up over cells: users, a rate
    PERCENT = "percent"  # is averaged over both, and lies from 0 to 100
    CUMULATIVE = "cumulative"  # a running total. A Panel holds its differences, which are volumes

    @property
    def adds_over_periods(self) -> bool:
        return self in (Kind.VOLUME, Kind.CUMULATIVE)

    @property
    def adds_over_cells(self) -> bool:
        return self is not Kind.PERCENT

    @property
    def bounds(self) -> tuple[float, float]:
        """The lowest and the highest value possible. Standardised data can be negative."""
        return (0.0, 100.0) if self is Kind.PERCENT else (-inf, inf)


@dataclass(frozen=True, eq=False)
class Counter:
    """`values[cell, position]`, with NaN where nothing was observed.

    They are float32 if the input was, and float64 otherwise.
    """

    name: str
    values: Floats
    kind: Kind = Kind.VOLUME

    @property
    def bounds(self) -> tuple[float, float]:
        return self.kind.bounds
