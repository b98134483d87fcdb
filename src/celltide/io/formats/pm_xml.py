"""Performance files in XML as tables. They are streamed, and only the chosen counters are kept."""

import codecs
import math
import re
from array import array
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from typing import NamedTuple
from xml.parsers import expat

import numpy as np
import polars as pl

from celltide.core.errors import CelltideError
from celltide.core.wording import quoted
from celltide.io import limits
from celltide.io.formats.sources import Source, stem_of
from celltide.io.formats.xml_dialects import (
    DIALECTS,
    NUMBERED_RESULT,
    MeasuredObject,
    Period,
    XmlDialect,
)
from celltide.io.options import ReadOptions, names_in
from celltide.io.parse import usual
from celltide.io.parse.measures import traffic_first
from celltide.io.parse.names import is_named, suggestion
from celltide.io.parse.numerals import MISSING
from celltide.io.parse.table import (
    AVAILABILITY,
    ONLY_COUNTER,
    Chunk,
    Column,
    Roles,
    Table,
    TimeColumns,
)

_START = re.compile(rb"(?i)<(\?xml|!--|!doctype|html|([\w.-]+:)?(meas|mdc\b|omes\b))")
_PADDING = b"\xef\xbb\xbf\xff\xfe \t\r\n"  # byte-order marks and white space
_DECLARED = re.compile(rb"""<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")
_PIECE = 1 << 20
_CHUNK_ROWS = 1 << 20
_LISTING_BYTES = 16 << 20  # how far a file is read just to list its counters


def is_xml(source: Source) -> bool:
    head = source.head
    return b"<" in head[:64] and bool(_START.match(head.replace(b"\0", b"").lstrip(_PADDING)))


class _Wanted(NamedTuple):
    key: str  # as in `Roles.counters`
    name: str
    sums_bins: bool = False


class _Series(NamedTuple):
    """What the rows of one table share."""

    counter: _Wanted
    seconds: int
    ends: bool


@dataclass
class _Rows:
    dialect: type[XmlDialect]
    numbers: "array[int]" = field(default_factory=lambda: array("I"))  # cell, time, file, line, ...
    values: "array[float]" = field(default_factory=lambda: array("d"))


class PerformanceFiles:
    """Gathers the values of all files, since a cell's id depends on which other cells there are."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        typed = names_in(options.value_col)
        names = [*typed, *(part for text in typed for part in text.split(","))]
        self._typed = {name.strip().casefold(): name for name in names}
        self._counters: dict[str, list[_Wanted]] = {}  # all that the files name
        self._has_availability = False
        self._files: list[str] = []
        self._without_values: list[str] = []
        self._cells: dict[MeasuredObject, int] = {}
        self._times: dict[str, int] = {}
        self._rows: dict[_Series, _Rows] = {}
        self._count = 0
        self._dialect: XmlDialect | None = None
        self._fed = 0  # bytes of this file that expat was given
        self._object_rows: list[_Rows] = []  # those whose last value is of the current object
        self._is_suspect = False

    def add_file(self, source: Source) -> None:
        site_col = self._options.site_col
        if site_col and site_col.lower() not in ("element", "managedelement"):
            raise CelltideError(f"{source.name}: in XML, the only `site_col` is 'element'")
        self._files.append(source.name)
        count = self._count
        self._parse(source)
        if self._is_open_choice:
            raise CelltideError(
                f"{source.name}: the value could be {self._listed()}; choose with `value_col`"
            )
        if self._count == count:
            self._without_values.append(self._files.pop())

    def tables(self, passed_over: list[str]) -> Iterator[Table]:
        """A table for each counter and length of period. Files without one join `passed_over`."""
        if self._without_values:
            lacking = self._lacking()
            passed_over += [f"{name} has no values{lacking}" for name in self._without_values]
        if not self._rows:
            return
        ids, sites = _names(list(self._cells))
        times = pl.Series(list(self._times))
        for number, (series, rows) in enumerate(self._rows.items()):
            yield self._table(series, rows, ids, sites, times, is_first=number == 0)

    # What the dialects call.

    def wants(self, counter: str) -> bool:
        wanted = self._counters.get(counter)
        if wanted is None:
            wanted = self._counters[counter] = self._uses_of(counter)
        return bool(wanted)

    def next_object(self) -> None:
        self._object_rows.clear()
        self._is_suspect = False

    def mark_suspect(self) -> None:
        self._is_suspect = True
        for rows in self._object_rows:
            rows.values[-1] = math.nan

    def add(self, counter: str, where: MeasuredObject, period: Period | None, text: str) -> None:
        assert self._dialect is not None
        if period is None:
            raise ValueError("a value comes before its period")
        if self._is_open_choice:
            return
        if not where.name:
            where = where._replace(name=stem_of(self._files[-1]))
        cell = self._cells.setdefault(where, len(self._cells))
        time = self._times.setdefault(period.time, len(self._times))
        line = self._dialect.parser.CurrentLineNumber
        for wanted in self._counters[counter]:
            series = _Series(wanted, period.seconds, period.ends)
            rows = self._rows.get(series)
            if rows is None:
                rows = self._rows[series] = _Rows(type(self._dialect))
            rows.values.append(math.nan if self._is_suspect else _number(text, counter, wanted))
            rows.numbers.extend((cell, time, len(self._files) - 1, line))
            self._object_rows.append(rows)
            self._count += 1

    @property
    def _is_open_choice(self) -> bool:
        return not self._typed and len(self._counters) > 1

    def _uses_of(self, counter: str) -> list[_Wanted]:
        if not self._typed:  # the first is kept, in case it is the only one
            return [] if self._counters else [_Wanted(ONLY_COUNTER, counter)]
        uses = []
        for name, sums_bins in ((counter, False), (f"sum({counter})", True)):
            if name.casefold() in self._typed:
                uses.append(_Wanted(self._typed[name.casefold()], name, sums_bins))
        given = self._options.available_col
        if given:
            is_availability = given.casefold() == counter.casefold()
        else:
            is_availability = not uses and is_named(usual.AVAILABILITY, counter)
        if is_availability and not self._has_availability:
            self._has_availability = True
            uses.append(_Wanted(AVAILABILITY, counter))
        return uses

    def _listed(self) -> str:
        return quoted(traffic_first(list(self._counters)), 40)

    def _lacking(self) -> str:
        if not self._typed:
            return ""
        typed = ",".join(names_in(self._options.value_col))
        if self._rows:
            return f" of `value_col` {typed!r}"
        nearest = suggestion(typed, list(self._counters))
        return f" of `value_col` {typed!r}{nearest}; its counters are {self._listed()}"

    def _parse(self, source: Source) -> None:
        # expat fetches no DTD and no entity unless it is given a handler that does.
        encoding = self._options.encoding or _foreign_encoding(source.head)
        parser = expat.ParserCreate("utf-8" if encoding else None)
        parser.buffer_text = True
        parser.EntityDeclHandler = _refuse_entity

        def root(tag: str, _: dict[str, str]) -> None:
            dialect = DIALECTS.get(tag.rpartition(":")[2].lower())
            if dialect is None:
                raise ValueError(f"<{tag}> is not a 3GPP measCollecFile, measDataFile, mdc or OMeS")
            self._dialect = dialect(parser, self)

        parser.StartElementHandler = root
        self._dialect, self._fed = None, 0
        size = 0
        try:
            for piece in _pieces(source, encoding):
                self._feed(parser, piece)
                size += len(piece)
                if size >= _PIECE:
                    self._check_limits(self._fed - parser.CurrentByteIndex)
                if self._is_open_choice and size > _LISTING_BYTES:
                    return
            parser.Parse(b"", True)
        except expat.ExpatError as error:
            raise CelltideError(f"{source.name} is not whole, well-formed XML: {error}") from None
        except (ValueError, LookupError, OverflowError) as error:
            raise CelltideError(
                f"{source.name}, line {parser.CurrentLineNumber}: {error}"
            ) from None

    def _feed(self, parser: expat.XMLParserType, piece: bytes) -> None:
        """Most of a file is results that nobody asked for. A pattern drops those many times faster
        than expat could report them, once expat has read which ones are wanted."""
        start = 0
        while start < len(piece):
            has_caught_up = parser.CurrentByteIndex == self._fed
            if self._dialect and has_caught_up and piece.startswith(NUMBERED_RESULT, start):
                content, end = self._dialect.thinned(piece, start)
            else:
                end = piece.find(NUMBERED_RESULT, start + 1)
                end = len(piece) if end < 0 else end
                content = piece[start:end]
            parser.Parse(content)
            self._fed += len(content)
            start = end

    def _check_limits(self, unparsed: int) -> None:
        gathered = sum(map(len, self._dialect.text)) if self._dialect else 0
        held = max(unparsed, gathered)
        limits.check(held, limits.LINE_BYTES, "bytes in an element", "XML", "is it whole?")
        limits.check(len(self._cells), limits.CELLS, "cells", "XML")
        limits.check(self._count, limits.ROWS, "values", "XML")

    def _table(
        self,
        series: _Series,
        rows: _Rows,
        ids: pl.Series,
        sites: pl.Series,
        times: pl.Series,
        is_first: bool,
    ) -> Table:
        cell, time, file, line = np.frombuffer(rows.numbers, np.uintc).reshape(-1, 4).T
        values = np.frombuffer(rows.values)
        files = self._files
        element_name, object_name = rows.dialect.id_names
        id_column = Column(0, f"{element_name},{object_name}")
        time_column = Column(1, rows.dialect.time_name)
        value_column = Column(2, series.counter.name)
        site_column = Column(3, element_name)

        def load(first: int) -> pl.DataFrame:
            part = slice(first, first + _CHUNK_ROWS)
            columns = {
                id_column.key: ids.gather(cell[part]),
                time_column.key: times.gather(time[part]),
                value_column.key: values[part],
                site_column.key: sites.gather(cell[part]),
            }
            return pl.DataFrame(columns)

        def place(first: int, row: int) -> str:
            return f"{files[file[first + row]]}, line {line[first + row]}"

        def chunks(_: list[Column]) -> Iterator[Chunk]:
            for first in range(0, len(values), _CHUNK_ROWS):
                yield Chunk(partial(load, first), partial(place, first))

        unread = [name for name, uses in self._counters.items() if not uses]
        roles = Roles(
            [id_column],
            TimeColumns([time_column]),
            {series.counter.key: value_column},
            sites=[site_column] if self._options.site_col else [],
            ends=series.ends,
            unread=[Column(index, name) for index, name in enumerate(unread, 4)],
        )
        return Table(
            name=files[file[0]],
            label="",
            columns=[id_column, time_column, value_column, site_column],
            chunks=chunks,
            preview=lambda _: load(0),
            typed=True,
            roles=roles,
            period=timedelta(seconds=series.seconds),
            files=len(files) if is_first else 0,
        )


def _refuse_entity(*_: object) -> None:
    raise ValueError("performance files declare no entities")


def _foreign_encoding(head: bytes) -> str | None:
    """The declared encoding, unless expat reads it by itself."""
    declared = _DECLARED.search(head[:200])
    name = declared[1].decode() if declared else "utf-8"
    return None if name.lower() in ("utf-8", "iso-8859-1", "us-ascii") else name


def _pieces(source: Source, encoding: str | None) -> Iterator[bytes]:
    if encoding and encoding.lower().startswith("utf-16") and b"\0" not in source.head:
        encoding = "utf-8"  # saved again by an editor that kept the declaration
    decoder = codecs.getincrementaldecoder(encoding)() if encoding else None
    for number, piece in enumerate(source.pieces(_PIECE)):
        piece = decoder.decode(piece).encode() if decoder else piece
        yield piece if number else piece.lstrip()


def _number(text: str, counter: str, wanted: _Wanted) -> float:
    try:
        value = _sum_of_bins(text, counter) if wanted.sums_bins else float(text)
    except ValueError:
        value = math.nan if text.lower() in MISSING else math.inf
    if math.isinf(value):
        advice = f"; to add up its bins, give `value_col='sum({counter})'`" if "," in text else ""
        raise ValueError(f"{text[:80]!r} is not one number (in {counter!r}){advice}")
    return value


def _sum_of_bins(text: str, counter: str) -> float:
    bins = [float(part) for part in text.split(",") if part.strip().lower() not in MISSING]
    if not bins:
        return math.nan
    # Ericsson writes counters per class of service as a count, and then pairs of class and value.
    in_pairs = re.match(r"pm.*(Qci|Qos|Arp)", counter) and len(bins) == 2 * bins[0] + 1
    return sum(bins[2::2] if in_pairs else bins)


def _names(cells: list[MeasuredObject]) -> tuple[pl.Series, pl.Series]:
    """The id and the site of each. A prefix is part of them only where it alone tells two apart."""
    prefixes_of_id = Counter(cell.name for cell in cells)
    prefixes_of_site = Counter(element for _, element in {cell[:2] for cell in cells})

    def qualified(prefix: str, name: str, prefixes: Counter[str]) -> str | None:
        parts = (prefix, name) if prefixes[name] > 1 else (name,)
        return ",".join(filter(None, parts)) or None

    ids = [qualified(cell.prefix, cell.name, prefixes_of_id) for cell in cells]
    sites = [qualified(cell.prefix, cell.element, prefixes_of_site) for cell in cells]
    return pl.Series(ids, dtype=pl.String), pl.Series(sites, dtype=pl.String)
