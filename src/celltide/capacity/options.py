"""What a capacity plan is asked for. Imports nothing heavy, since `--help` loads it."""

import math
from dataclasses import dataclass, fields

from celltide.advice.rules import Rules, Threshold
from celltide.core.errors import CelltideError
from celltide.core.options import checked, option

LARGEST_GROWTH = 4.0  # as a number. Anything above was surely meant as a percentage


@dataclass(frozen=True)
class Question:
    """Each field is a keyword of `celltide.capacity` and an option of `celltide capacity`."""

    months: int = option(12, "How far ahead to look.", within=(1, 36))
    capacity: Threshold | None = option(
        None,
        "Every cell's busy-hour capacity, in the data's unit. For several counters, NAME=LOAD.",
        several=True,
    )
    growth: str | float | None = option(
        None, "A scenario: every cell grows by this much a year, such as 30%."
    )
    country: str | None = option(None, "Public holidays of a country or region: IT, DE-BY.")
    windows: int = option(4, "Past cutoffs to try the outlook at, or 0.", within=(0, 100))

    def __post_init__(self) -> None:
        for declared in fields(self):
            if declared.metadata["within"]:
                checked(declared, getattr(self, declared.name))
        self.capacities()
        self.yearly_growth()

    def capacities(self) -> dict[str, float]:
        """By the counter's name as it was typed."""
        return Rules(capacity=self.capacity).thresholds("capacity")

    def yearly_growth(self) -> float | None:
        """`growth` as a share: 0.3 for 30%."""
        if self.growth is None:
            return None
        text = str(self.growth).strip()
        in_percent = text.endswith("%")
        try:
            share = float(text.removesuffix("%")) / (100 if in_percent else 1)
        except ValueError:
            share = math.nan
        if not -1 < share <= (10 if in_percent else LARGEST_GROWTH):
            raise CelltideError(
                "`growth` must be a percentage above -100% and up to 1000%, such as 30%, "
                f"or a share such as 0.3, not {self.growth!r}"
            )
        return share
