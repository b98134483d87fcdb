"""3GPP performance files: TS 32.435 (measCollecFile) and TS 28.532 (measDataFile), streamed."""

import math
import re
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from xml.parsers import expat

import numpy as np
import polars as pl

from celltide.core.errors import CelltideError
from celltide.core.wording import quoted
from celltide.io import limits
from celltide.io.batches import Batch, Origin
from celltide.io.coding import Coded, encode
from celltide.io.formats.sources import Source
from celltide.io.formats.tables import NoRowsError
from celltide.io.options import ReadOptions, names_in
from celltide.io.parse.numerals import MISSING

_DURATION = re.compile(r"P(?:(\d{1,6})D)?(?:T(?:(\d{1,6})H)?(?:(\d{1,6})M)?(?:(\d{1,9})S)?)?")


@dataclass
class _Rows:
    """The values of one period length. A cell is an (element, object) pair."""

    cells: dict[tuple[str, str], int] = field(default_factory=dict)
    times: dict[str, int] = field(default_factory=dict)
    codes: "array[int]" = field(default_factory=lambda: array("I"))  # cell, time, line, cell, ...
    values: "array[float]" = field(default_factory=lambda: array("d"))


class _Reader:
    """Keeps one counter's values. Text is gathered only inside the elements that matter."""

    def __init__(self, counter: str | None) -> None:
        self.parser = expat.ParserCreate()
        self.parser.buffer_text = True
        self.parser.StartElementHandler = self.root
        self.parser.EntityDeclHandler = self.entity
        self.wanted = counter and counter.casefold()
        self.counters: dict[str, None] = {}
        self.rows: dict[int, _Rows] = {}
        self.sender = self.element = self.cell = self.start = self.tag = self.index = ""
        self.chosen = ""
        self.seconds = self.listed = self.width = 0
        self.position: str | None = None  # of the counter in this measInfo, counted from 1
        self.last: _Rows | None = None  # holds this measValue's value, once it has one
        self.suspect = False
        self.text: list[str] = []

    def entity(self, *_: object) -> None:
        raise ValueError("performance files declare no entities")

    def root(self, tag: str, _: dict[str, str]) -> None:
        if tag.rpartition(":")[2].lower() not in ("meascollecfile", "measdatafile"):
            raise ValueError(f"<{tag}> is not a 3GPP measCollecFile or measDataFile")
        self.parser.StartElementHandler = self.open

    def open(self, tag: str, attributes: dict[str, str]) -> None:
        if tag != "r":
            tag = tag.rpartition(":")[2]
        if tag == "r":
            if (position := attributes.get("p")) is None:
                self.listed += 1
                position = str(self.listed)
            if position == self.position:
                self.gather(tag)
        elif tag == "measValue":
            self.cell, self.last, self.listed = attributes.get("measObjLdn", ""), None, 0
            self.suspect = False
        elif tag in ("measResults", "suspect") and self.position:
            self.gather(tag)
        elif tag in ("measType", "measTypes"):
            self.listed += 1
            self.index = attributes.get("p", str(self.listed))
            self.gather(tag)
        elif tag == "measInfo":
            self.position, self.seconds, self.listed = None, 0, 0
        elif tag == "granPeriod":
            self.period(attributes.get("duration", ""), attributes.get("endTime", ""))
        elif tag in ("managedElement", "measEntity", "measuredEntity"):
            self.element = attributes.get("localDn") or attributes.get("userLabel") or self.sender
        elif tag == "fileSender":
            self.sender = attributes.get("localDn") or attributes.get("senderName", "")
            self.element = self.sender

    def period(self, duration: str, end: str) -> None:
        parts = _DURATION.fullmatch(duration.strip())
        sizes = zip(parts.groups("0") if parts else (), (86400, 3600, 60, 1), strict=False)
        self.seconds = sum(int(count) * size for count, size in sizes)
        if not self.seconds:
            raise ValueError(f"{duration!r} is not a duration such as PT900S")
        midnight = "T24:" in end
        ends = datetime.fromisoformat(end.strip().replace("T24:", "T00:"))
        self.start = (ends + timedelta(days=midnight, seconds=-self.seconds)).isoformat()

    def gather(self, tag: str) -> None:
        self.tag, self.text = tag, []
        self.parser.CharacterDataHandler = self.text.append
        self.parser.EndElementHandler = self.close

    def close(self, _: str) -> None:
        self.parser.CharacterDataHandler = self.parser.EndElementHandler = None
        text = "".join(self.text).strip()
        if self.tag == "r":
            self.keep(text)
        elif self.tag == "measResults":
            results = text.split()
            if results and len(results) != self.width:
                raise ValueError(f"{len(results)} results for {self.width} counters")
            self.keep(results[int(str(self.position)) - 1] if results else "")
        elif self.tag == "suspect":
            self.suspect = text.lower() in ("true", "1")
            if self.suspect and self.last:
                self.last.values[-1] = math.nan
        elif self.tag == "measType":
            self.name(text, self.index)
            self.width = self.listed
        else:
            self.width = len(names := text.split())
            for position, name in enumerate(names, 1):
                self.name(name, str(position))

    def name(self, counter: str, position: str) -> None:
        self.counters[counter] = None
        # With no counter asked for, the first is kept, in case it is the only one.
        if counter.casefold() == (self.wanted or next(iter(self.counters)).casefold()):
            self.position, self.chosen = position, counter

    def keep(self, text: str) -> None:
        if not self.seconds:
            raise ValueError("a value comes before its granPeriod")
        if not self.wanted and len(self.counters) > 1:
            return
        try:
            value = math.nan if self.suspect or text.lower() in MISSING else float(text)
        except ValueError:
            value = math.inf
        if math.isinf(value):
            raise ValueError(f"{text[:80]!r} is not one number (in {self.chosen!r})")
        rows = self.last = self.rows.get(self.seconds) or self.rows.setdefault(
            self.seconds, _Rows()
        )
        cell = rows.cells.setdefault((self.element, self.cell), len(rows.cells))
        time = rows.times.setdefault(self.start, len(rows.times))
        rows.codes.extend((cell, time, self.parser.CurrentLineNumber))
        rows.values.append(value)


def xml_batches(source: Source, options: ReadOptions) -> Iterator[Batch]:
    if options.site_col and options.site_col.lower() not in ("element", "managedelement"):
        raise CelltideError(f"{source.name}: in XML, the only --site-col is 'element'")
    reader = _Reader(",".join(names_in(options.value_col)) or None)
    parser, fed = reader.parser, 0
    try:
        while block := source.stream.read(1 << 20):
            parser.Parse(block)
            fed += len(block)
            held = max(fed - parser.CurrentByteIndex, sum(map(len, reader.text)))
            limits.check(held, limits.LINE_BYTES, "bytes in an element", "XML", "is it whole?")
            cells = sum(len(rows.cells) for rows in reader.rows.values())
            limits.check(cells, limits.CELLS, "cells", "XML")
            if not options.value_col and len(reader.counters) > 1:
                break
        else:
            parser.Parse(b"", True)
    except expat.ExpatError as error:
        raise CelltideError(f"{source.name} is not whole, well-formed XML: {error}") from None
    except (ValueError, LookupError, OverflowError) as error:
        raise CelltideError(f"{source.name}, line {parser.CurrentLineNumber}: {error}") from None
    counters = quoted(list(reader.counters), 40)
    if not options.value_col and len(reader.counters) > 1:
        raise CelltideError(
            f"{source.name}: the value could be {counters}; choose with --value-col"
        )
    if not reader.rows:
        wanted = f" of --value-col {options.value_col!r}; its counters are {counters}"
        raise NoRowsError(f"{source.name} has no values{wanted if options.value_col else ''}")
    columns = {"id": ["localDn", "measObjLdn"], "time": ["endTime"], "value": [reader.chosen]}
    columns |= {"site": ["localDn"]} if options.site_col else {}
    origin = Origin(source.name, columns, measure=reader.chosen)
    for seconds, rows in reader.rows.items():
        cell, time, line = np.frombuffer(rows.codes, np.uintc).reshape(-1, 3).T
        ids = pl.Series([",".join(filter(None, pair)) or source.stem for pair in rows.cells])
        site = None
        if options.site_col:
            elements = encode(
                pl.Series([element or None for element, _ in rows.cells], dtype=pl.String)
            )
            site = Coded(elements.distinct, elements.codes[cell])
        times, values = Coded(pl.Series(list(rows.times)), time), np.frombuffer(rows.values)
        yield Batch(origin, Coded(ids, cell), times, values, site, 0, line, seconds * 1_000_000)
