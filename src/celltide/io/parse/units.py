"""Units of data that are written inside values, as in 850 Mb/s and 1.2 GB."""

import re
from typing import NamedTuple

import polars as pl

_UNIT = r"(?i:([kmgtp]i?)?(b|bits?|bytes?)(/s(?:ec)?|ps)?)"
_POWERS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4, "p": 5}


class Unit(NamedTuple):
    name: str
    bits: float
    per_second: bool


def parse_unit(name: str) -> Unit | None:
    """Prefixes count in thousands, and those with an i in 1,024s. B is a byte and b a bit."""
    match = re.fullmatch(_UNIT, name)
    if not match:
        return None
    prefix, base, per_second = match.groups("")
    prefix = prefix.lower()
    size = (1024 if prefix.endswith("i") else 1000) ** _POWERS[prefix[:1]]
    if len(base) > 1:
        in_bytes = base.lower().startswith("byte")
    elif name.islower() or name.isupper():  # mbps, MBPS, gb: the case tells nothing
        in_bytes = not per_second or (base == "B" and per_second != "PS")
    else:
        in_bytes = base == "B"
    return Unit(name, size * (8 if in_bytes else 1), bool(per_second))


def unit_in(header: str) -> Unit | None:
    """The unit that a column's name ends with, as in Traffic (MB)."""
    last_word = re.split(r"[\s_(\[]", header.rstrip(")] "))[-1]
    return parse_unit(last_word) if len(last_word) > 1 else None


def split_units(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The entries without their units, and the units, which are null where there is none."""
    parts = text.str.extract_groups(rf"^(?P<number>.*\d)\s*(?P<unit>{_UNIT})\s*$").struct
    return parts.field("number").fill_null(text), parts.field("unit")
