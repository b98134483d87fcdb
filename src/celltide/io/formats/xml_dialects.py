"""The elements of each kind of performance file, as expat streams them.

Text is gathered only inside the elements that matter, since a call from expat for every piece of
text and every end tag would triple the time.
"""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import lru_cache, partial
from typing import NamedTuple, Protocol
from xml.parsers import expat

Attributes = dict[str, str]

NUMBERED_RESULT = b'<r p="'

_NUMBER = r"(\d{1,9}(?:[.,]\d+)?)"
_DURATION = re.compile(
    rf"P(?:0+Y)?(?:{_NUMBER}M)?(?:{_NUMBER}W)?(?:{_NUMBER}D)?"
    rf"(?:T(?:{_NUMBER}H)?(?:{_NUMBER}M)?(?:{_NUMBER}S)?)?|{_NUMBER}"
)
_SECONDS = (30 * 86400, 7 * 86400, 86400, 3600, 60, 1, 1)  # in each of those groups


class MeasuredObject(NamedTuple):
    prefix: str  # of the element's name, which files leave out of it
    element: str
    name: str  # in full, which starts with the element's


class Period(NamedTuple):
    time: str  # in ISO 8601
    seconds: int
    ends: bool  # `time` is the period's end


class Values(Protocol):
    """Where a dialect puts what it finds."""

    def wants(self, counter: str) -> bool:
        """Hear of a counter, and say whether its values are to be read."""

    def next_object(self) -> None:
        """The values that follow are of another object, or of another period."""

    def add(
        self, counter: str, where: MeasuredObject, period: Period | None, text: str
    ) -> None: ...

    def mark_suspect(self) -> None:
        """The values of this object and period, given already or yet to come, are gaps."""


class XmlDialect:
    """Takes over `parser` after the root element."""

    id_names: tuple[str, str]  # what the standard calls the element and the object
    time_name: str

    def __init__(self, parser: expat.XMLParserType, values: Values) -> None:
        self.parser = parser
        self.values = values
        self.period: Period | None = None
        self.text: list[str] = []
        self._then: Callable[[str], None] = self.text.append
        parser.StartElementHandler = self.start

    def start(self, tag: str, attributes: Attributes) -> None:
        raise NotImplementedError

    def thinned(self, piece: bytes, start: int) -> tuple[bytes, int]:
        """The bytes from `start`, where the parser stands, to some end, less unwanted results."""
        return piece[start:], len(piece)

    def gather(self, then: Callable[[str], None]) -> None:
        """Call `then` with the text of the element that has just started."""
        self.text, self._then = [], then
        self.parser.CharacterDataHandler = self.text.append
        self.parser.EndElementHandler = self._gathered

    def _gathered(self, _: str) -> None:
        self.parser.CharacterDataHandler = self.parser.EndElementHandler = None
        self._then("".join(self.text).strip())


class _Positional(XmlDialect):
    """3GPP's files list the counters, and then each object's results `r` by their position."""

    name_tag: bytes  # of the elements that name counters

    def __init__(self, parser: expat.XMLParserType, values: Values) -> None:
        super().__init__(parser, values)
        self.prefix = self.sender = self.element = self.object = ""
        self.wanted: dict[str, str] = {}  # the counters to read, by their position from 1
        self.counters_seen = 0
        self.results_seen = 0

    def start(self, tag: str, attributes: Attributes) -> None:
        if tag != "r":
            tag = tag.rpartition(":")[2]
            if tag != "r":
                return self.start_other(tag, attributes)
        position = attributes.get("p")
        if position is None:
            self.results_seen += 1
            position = str(self.results_seen)
        if position in self.wanted:
            self.gather(partial(self.add, self.wanted[position]))
        return None

    def start_other(self, tag: str, attributes: Attributes) -> None:
        raise NotImplementedError

    def thinned(self, piece: bytes, start: int) -> tuple[bytes, int]:
        # The positions that are wanted hold until counters are named again.
        end = piece.find(self.name_tag, start)
        end = len(piece) if end < 0 else end
        return _results_but(tuple(self.wanted)).sub(b"", piece[start:end]), end

    def start_block(self) -> None:
        self.wanted, self.counters_seen, self.period = {}, 0, None

    def start_object(self, name: str) -> None:
        self.object, self.results_seen = name, 0
        self.values.next_object()

    def name_counter(self, position: str | None, name: str) -> None:
        self.counters_seen += 1
        if self.values.wants(name):
            self.wanted[position or str(self.counters_seen)] = name

    def add(self, counter: str, text: str) -> None:
        element = self.element or self.sender
        name = f"{element},{self.object}" if element and self.object else element or self.object
        self.values.add(counter, MeasuredObject(self.prefix, element, name), self.period, text)

    def suspect(self, text: str) -> None:
        if text.lower() in ("true", "1"):
            self.values.mark_suspect()


class MeasCollec(_Positional):
    """TS 32.435 (measCollecFile) and TS 28.532 (measDataFile)."""

    id_names = ("localDn", "measObjLdn")
    time_name = "endTime"
    name_tag = b"measType"

    def start_other(self, tag: str, attributes: Attributes) -> None:
        if tag == "measValue":
            self.start_object(attributes.get("measObjLdn", ""))
        elif tag == "measType":
            self.gather(partial(self.name_counter, attributes.get("p")))
        elif tag == "measTypes":
            self.gather(self.name_counters)
        elif tag == "measResults" and self.wanted:
            self.gather(self.add_results)
        elif tag == "suspect" and self.wanted:
            self.gather(self.suspect)
        elif tag == "measInfo":
            self.start_block()
        elif tag == "granPeriod":
            seconds = seconds_in(attributes.get("duration", ""))
            self.period = Period(iso_time(attributes.get("endTime", "")), seconds, ends=True)
        elif tag in ("managedElement", "measEntity", "measuredEntity"):
            self.element = attributes.get("localDn") or attributes.get("userLabel", "")
        elif tag == "fileSender":
            self.sender = attributes.get("localDn") or attributes.get("senderName", "")
        elif tag == "fileHeader":
            self.prefix = attributes.get("dnPrefix", "")

    def name_counters(self, text: str) -> None:
        for name in text.split():
            self.name_counter(None, name)

    def add_results(self, text: str) -> None:
        results = text.split()
        if results and len(results) != self.counters_seen:
            raise ValueError(f"{len(results)} results for {self.counters_seen} counters")
        for position, counter in self.wanted.items():
            self.add(counter, results[int(position) - 1] if results else "")


class Mdc(_Positional):
    """TS 32.401's measurement data collection, which Ericsson and Alcatel-Lucent nodes write."""

    id_names = ("nedn", "moid")
    time_name = "mts"
    name_tag = b"mt"
    _end = ""

    def start_other(self, tag: str, attributes: Attributes) -> None:
        if tag == "mt":
            self.gather(partial(self.name_counter, attributes.get("p")))
        elif tag == "moid":
            self.gather(self.start_object)
        elif tag == "sf" and self.wanted:
            self.gather(self.suspect)
        elif tag == "mi":
            self.start_block()
        elif tag == "md":
            self.element = ""
        elif tag in ("mts", "gp", "neun", "nedn", "sn"):
            self.gather(partial(self.note, tag))

    def note(self, tag: str, text: str) -> None:
        if tag == "mts":
            self._end = iso_time(text)
        elif tag == "gp":
            self.period = Period(self._end, seconds_in(text), ends=True)
        elif tag == "sn":
            self.sender = text
        else:  # the distinguished name follows the user's label, and wins if it is there
            self.element = text or self.element


class Omes(XmlDialect):
    """Nokia's open measurement standard, in which each counter is an element of its own name."""

    id_names = ("baseId", "DN")
    time_name = "startTime"

    def __init__(self, parser: expat.XMLParserType, values: Values) -> None:
        super().__init__(parser, values)
        self.element = ""
        self.names: list[str] = []  # an object may have several, such as a cell and a PLMN
        self.among_counters = False

    def start(self, tag: str, attributes: Attributes) -> None:
        tag = tag.rpartition(":")[2]
        if tag == "PMSetup":
            seconds = 60 * seconds_in(attributes.get("interval", ""))
            self.period = Period(iso_time(attributes.get("startTime", "")), seconds, ends=False)
            self.among_counters = False
        elif tag == "PMMOResult":
            self.element, self.names, self.among_counters = "", [], False
            self.values.next_object()
        elif tag == "PMTarget" or "measurementType" in attributes:
            self.among_counters = True
        elif self.among_counters:
            if self.values.wants(tag):
                self.gather(partial(self.add, tag))
        elif tag in ("DN", "baseId", "localMoid"):
            self.gather(partial(self.note, tag))

    def note(self, tag: str, text: str) -> None:
        if tag == "baseId":
            self.element = self.element or text
        else:
            self.names.append(text.removeprefix("DN:"))

    def add(self, counter: str, text: str) -> None:
        name = ",".join(filter(None, [self.element, *self.names]))
        # Without a baseId, the element is the base station at the head of the name.
        station = re.match(r"[^,]*?(BTS|BCF)-[^/,]*|[^,]*(?=/)", name)
        element = self.element or (station[0] if station else name)
        self.values.add(counter, MeasuredObject("", element, name), self.period, text)


DIALECTS: dict[str, type[XmlDialect]] = {
    "meascollecfile": MeasCollec,
    "measdatafile": MeasCollec,
    "mdc": Mdc,
    "omes": Omes,
}


@lru_cache(maxsize=256)
def _results_but(positions: tuple[str, ...]) -> re.Pattern[bytes]:
    """Matches plainly written results at other positions. Line breaks stay, to be counted."""
    kept = "".join(f'(?!{re.escape(position)}")' for position in positions)
    result = rf'<r p="{kept}\d+">[^<\r\n]*</r>'
    return re.compile(f"{result}(?:{result})*+".encode())


@lru_cache(maxsize=256)
def seconds_in(duration: str) -> int:
    """An XML duration such as PT900S or P0Y0M0DT0H15M0.000S, or a bare number of seconds."""
    match = _DURATION.fullmatch(duration.strip().upper())
    counts = [float(count.replace(",", ".")) for count in match.groups("0")] if match else []
    seconds = round(sum(count * size for count, size in zip(counts, _SECONDS, strict=False)))
    if not seconds:
        raise ValueError(f"{duration!r} is not a duration such as PT900S")
    return seconds


@lru_cache(maxsize=1 << 12)
def iso_time(text: str) -> str:
    """An XML dateTime, or a generalized time such as 20260311001500Z, in one spelling."""
    spelled = re.sub(r"^(\d{8})(?=\d)", r"\1T", text.strip())
    try:
        time = datetime.fromisoformat(spelled.replace("T24", "T00"))
    except ValueError:
        raise ValueError(f"{text[:80]!r} is not a time") from None
    time += timedelta(days="T24" in spelled)
    return time.isoformat().replace("+00:00", "Z") if spelled.endswith("Z") else time.isoformat()
