"""What every format becomes: a table of columns, whose rows come in chunks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from enum import Enum, auto
from functools import cached_property

import polars as pl

from celltide.core.errors import CelltideError
from celltide.io.parse.numerals import MISSING, is_number
from celltide.io.parse.times import Shape, shape_of

# Counters go by the name that `value_col` gives them. These two keys are for the others.
ONLY_COUNTER = ""
AVAILABILITY = "(availability)"


class NoRowsError(CelltideError):
    """A file or sheet with no traffic, which is harmless beside others that have some."""


@dataclass(eq=False)
class Column:
    """`aliases` come from further header rows. `sample` gives the first entries, as text."""

    index: int
    name: str
    sample: Callable[[], Sequence[str]] = list
    aliases: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        """What the column is called in a chunk. Names may repeat, or be empty."""
        return str(self.index)

    @cached_property
    def shape(self) -> Shape:
        """What most of the first entries look like."""
        entries = [entry for entry in dict.fromkeys(self.sample()) if entry.lower() not in MISSING]
        shapes = [Shape.NUMBER if is_number(entry) else shape_of(entry) for entry in entries[:25]]
        if not shapes:
            return Shape.EMPTY
        if Shape.TIME in shapes or Shape.DIGITS in shapes:  # among times, a date is midnight
            shapes = [Shape.TIME if s in (Shape.DATE, Shape.DIGITS) else s for s in shapes]
        return max((Shape.NUMBER, *shapes), key=shapes.count)


@dataclass(frozen=True)
class TimeColumns:
    """`date` has dates or whole times, or is the year, the month and the day."""

    date: Sequence[Column] = ()
    hour: Column | None = None  # or the whole time of day
    minute: Column | None = None

    @property
    def columns(self) -> list[Column]:
        return [column for column in (*self.date, self.hour, self.minute) if column]


class Layout(Enum):
    LONG = auto()  # a row for each cell and time
    CELLS_ACROSS = auto()  # a column for each cell
    TIMES_ACROSS = auto()  # a column for each date or time of day, as in a pivot table


@dataclass(frozen=True)
class Roles:
    """What each column is for. Without `ids`, a table is one cell unless its cells run across."""

    ids: Sequence[Column]
    time: TimeColumns
    counters: Mapping[str, Column] = field(default_factory=dict)
    layout: Layout = Layout.LONG
    across: Sequence[Column] = ()  # they hold the values, in any layout but the long one
    sites: Sequence[Column] = ()
    quality: Sequence[Column] = ()  # they say which rows are unreliable
    ends: bool = False  # the times mark the end of their periods
    unread: Sequence[Column] = ()

    @property
    def used(self) -> list[Column]:
        values = (*self.counters.values(), *self.across)
        used = {*self.ids, *self.time.columns, *values, *self.sites, *self.quality}
        return sorted(used, key=lambda column: column.index)


@dataclass(frozen=True)
class Chunk:
    """A run of rows. `load` gives them, on any thread, and `place` says where one of them is."""

    load: Callable[[], pl.DataFrame]
    place: Callable[[int], str]
    labels: Callable[[], pl.Series] | None = None  # of each row, if they are not all the table's
    # For each row that ends a file without a line break: the index of its last field. Row -1
    # is the chunk's last.
    unfinished: Mapping[int, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Table:
    """`chunks(columns)` can be walked once. `preview(columns)` gives the first rows at any time."""

    name: str
    label: str  # names the cell if no column does
    columns: list[Column]
    chunks: Callable[[list[Column]], Iterator[Chunk]]
    preview: Callable[[list[Column]], pl.DataFrame]
    typed: bool = False  # not a report: there is no padding, and no blank stands for "as above"
    separator: str | None = None
    decimal: str | None = None  # the mark to assume, if no number proves one
    days_from_1904: bool = False  # a spreadsheet's day numbers count from there, not from 1900
    workbook: str | None = None  # the label of the file, if this is one of several sheets
    roles: Roles | None = None  # where the format fixes them
    period: timedelta | None = None  # where the format states it
    files: int = 1
    # The tables of the small files that were joined into this one, each by itself.
    parts: Callable[[], Iterator["Table"]] | None = None
    remarks: Sequence[str] = ()


def places(name: str, unit: str, first: int) -> Callable[[int], str]:
    """`Chunk.place` for rows that follow each other from the line or row `first`."""
    return lambda row: f"{name}, {unit} {first + row}"
