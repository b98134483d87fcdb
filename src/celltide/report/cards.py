"""The parts that a section of the report is made of. assets/cards.html renders them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal
from urllib.parse import urlencode

import msgspec

LONGEST_NAME = 400  # characters of a cell's name, which is 3GPP's limit
TABLE_ROWS = 5  # of a table that lists the most urgent cells

Colour = Literal["ink", "good", "sleep", "risk", "rival", "gold", "green", "pink"]
# A percent is a chance or a share, to a whole number. A ratio is shown finer, as 99.6%.
Unit = Literal["amount", "bytes", "percent", "ratio", "score", "seconds"]
# Dots are a line with its points marked. A guide is dashed, and left out of the tooltip.
Style = Literal["line", "dots", "guide", "band", "bars"]


@dataclass(frozen=True)
class Strong:
    """Words that stand out."""

    kind: ClassVar = "strong"
    text: str
    colour: Colour = "ink"


@dataclass(frozen=True)
class CellLink:
    """A cell's name, which leads to its chart: the one labelled `view`, or else its first."""

    kind: ClassVar = "cell"
    cell: object
    view: str | None = None

    @property
    def name(self) -> str:
        return str(self.cell)[:LONGEST_NAME]

    @property
    def address(self) -> str:
        asked = {"cell": self.name, "view": self.view} if self.view else {"cell": self.name}
        return urlencode(asked, errors="replace")


@dataclass(frozen=True)
class Code:
    """The name of an option."""

    kind: ClassVar = "code"
    text: str


Phrase = str | Strong | CellLink | Code
Text = Phrase | Sequence[Phrase]


@dataclass(frozen=True)
class Bar:
    name: str
    size: float
    text: str


@dataclass(frozen=True)
class Figure:
    """One large number, and bars that set celltide, the first of them, beside its rivals."""

    kind: ClassVar = "figure"
    title: str
    headline: Text
    colour: Colour = "good"
    caption: str = ""
    bars: Sequence[Bar] = ()
    footnote: str = ""


@dataclass(frozen=True)
class Column:
    name: str
    values: Sequence[Text]
    numeric: bool = False


@dataclass(frozen=True)
class Table:
    kind: ClassVar = "table"
    id: str
    title: str
    columns: Sequence[Column]
    footnote: str = ""
    if_empty: str = ""

    @property
    def length(self) -> int:
        return len(self.columns[0].values)


class Series(msgspec.Struct, frozen=True):
    """One value for each point of a chart, with NaN for a gap. A band reaches from `low` to `y`."""

    name: str
    colour: Colour
    y: list[float]
    style: Style = "line"
    low: list[float] | None = None


class Chart(msgspec.Struct, frozen=True):
    """Series over points that `labels` name, evenly spaced unless `x` places them."""

    kind: ClassVar = "chart"
    id: str
    title: str
    caption: str
    labels: list[str]
    series: list[Series]
    x: list[float] | None = None
    point: str = "{}"  # heads the tooltip, with the point's label in the braces
    unit: Unit = "amount"
    base: float = 0  # a value that is always in view
    smallest_step: float = 0  # between two levels of the axis


@dataclass(frozen=True)
class Map:
    """The cells at the `places` of their views."""

    kind: ClassVar = "map"
    id: ClassVar = "map"
    title: str
    caption: str


@dataclass(frozen=True)
class Definitions:
    kind: ClassVar = "definitions"
    title: str
    entries: dict[str, str]


@dataclass(frozen=True)
class Bullets:
    kind: ClassVar = "bullets"
    title: str
    items: Sequence[Text]


Card = Figure | Table | Chart | Map | Definitions | Bullets


@dataclass(frozen=True)
class Section:
    """`name` stands in the page's contents. `alarms` come before the title, and `notes` after it.

    The cards of one row share its width, and wrap where that is too little.
    """

    id: str
    name: str
    title: Text
    rows: Sequence[Sequence[Card]]
    lead: str = ""
    notes: Sequence[Text] = ()
    alarms: Sequence[Text] = ()
