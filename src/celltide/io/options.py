"""How to read an export. Imports nothing heavy, since `--help` loads it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import timedelta
from typing import Any

from celltide.core.errors import CelltideError
from celltide.core.options import option
from celltide.core.spans import parse_span
from celltide.core.wording import quoted

Names = str | Sequence[str]

SHORTEST_PERIOD = timedelta(minutes=1)
LONGEST_PERIOD = timedelta(days=1)

_KINDS = ("volume", "level", "percent", "cumulative")
# A counter's name may hold a comma, so only a comma that follows a kind separates two entries.
_AFTER_A_KIND = re.compile("|".join(f"(?<={kind})," for kind in _KINDS))
_CHOICES = {
    "aggregate": ("sum", "mean", "max"),
    "conflicts": ("error", "first", "last", "sum", "mean", "max"),
    "decimal": (".", ","),
}
_MEANING = (
    "value_col",
    "kind",
    "available_col",
    "sheet",
    "site_col",
    "timezone",
    "freq",
    "aggregate",
)


@dataclass(frozen=True)
class ReadOptions:
    """Each field is a keyword of `celltide.read` and an option of every command that reads.

    None means that the option was not given. Options for several things take a list, or text
    with commas.
    """

    id_col: Names | None = option(None, "Column that names the cell; several as A,B.", several=True)
    time_col: Names | None = option(
        None, "Column with the start of each period, or DATE,TIME.", several=True
    )
    value_col: Names | None = option(
        None, "Column or counter to forecast. Repeat it for several.", several=True
    )
    kind: Names | Mapping[str, str] | None = option(
        None,
        "volume, level, percent or cumulative, or NAME=KIND. By default the counter's name tells.",
        several=True,
    )
    site_col: str | None = option(None, "Column that groups cells into sites.")
    available_col: str | None = option(
        None, "Column or counter with each cell's availability, or none. Usual names are found."
    )
    events: Any = option(
        None, "Table of unique_id, start, end and kind. Repeat it for several.", several=True
    )
    wide: bool | None = option(None, "The table has one column for each cell.")
    timezone: str | None = option(None, "The network's time zone, such as Europe/Rome.")
    time_format: str | None = option(None, "How times are written, such as '%d/%m/%Y %H:%M'.")
    freq: str | None = option(None, "Period to work in, such as 15min, 1h or 1d.")
    aggregate: str | None = option(
        None, "How --freq joins periods: sum, mean or max. By default, as the counter's kind does."
    )
    conflicts: str | None = option(
        None, "Rows that differ for a cell and time: error (default), first, last, sum, mean, max."
    )
    decimal: str | None = option(None, "The decimal mark, . or , where numbers leave it open.")
    encoding: str | None = option(None, "Encoding of text that is not UTF-8, UTF-16 or cp1252.")
    sheet: str | None = option(None, "The worksheet to read, where several hold traffic.")
    query: str | None = option(None, "The SQL that selects the rows, where FILE is a database.")

    def __post_init__(self) -> None:
        for name, allowed in _CHOICES.items():
            given = getattr(self, name)
            if given is not None and given not in allowed:
                raise CelltideError(f"`{name}` must be one of {quoted(allowed)}, not {given!r}")
        if self.period and not SHORTEST_PERIOD <= self.period <= LONGEST_PERIOD:
            raise CelltideError(f"`freq` must lie between 1min and 1d, not {self.freq}")
        self.kinds()

    @classmethod
    def of(cls, **given: Any) -> "ReadOptions":
        """The options, or an error that lists them if a keyword is none of them."""
        known = [field.name for field in fields(cls)]
        unknown = [name for name in given if name not in known]
        if unknown:
            raise CelltideError(
                f"there is no option {unknown[0]!r}; reading takes {', '.join(known)}"
            )
        return cls(**given)

    def given(self) -> dict[str, Any]:
        """The options that were given, as keywords for `read`."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if value is not None}

    def meaning(self) -> dict[str, Any]:
        """The options given that decide what the numbers are, which a model must remember.

        The values are text, lists of text or dicts of text, so they can be stored as JSON.
        """
        meaning = {name: value for name, value in self.given().items() if name in _MEANING}
        if "value_col" in meaning:
            meaning["value_col"] = names_in(self.value_col)
        if "kind" in meaning:
            meaning["kind"] = self.kinds()
        if isinstance(self.freq, timedelta):
            meaning["freq"] = f"{self.freq.total_seconds():.0f}s"
        return meaning

    @property
    def period(self) -> timedelta | None:
        """`freq` as a duration."""
        return None if self.freq is None else parse_span(self.freq, "`freq`")

    def kinds(self) -> dict[str, str]:
        """The kind given for each counter. One that is given for all is under the empty name."""
        if isinstance(self.kind, Mapping):
            kinds = {name: str(kind).lower() for name, kind in self.kind.items()}
        else:
            kinds = {}
            for entry in names_in(self.kind):
                for part in _AFTER_A_KIND.split(entry):
                    name, _, kind = part.rpartition("=")
                    kinds[name.strip()] = kind.strip().lower()
        wrong = [kind for kind in kinds.values() if kind not in _KINDS]
        if wrong:
            raise CelltideError(f"`kind` must be one of {quoted(_KINDS)}, not {wrong[0]!r}")
        return kinds


def names_in(option: Names | None) -> list[str]:
    """An option for several things as a list. Text with commas stays whole: it may be one name."""
    if option is None:
        return []
    if isinstance(option, Sequence) and not isinstance(option, str):
        return [str(name) for name in option]
    return [str(option)]
