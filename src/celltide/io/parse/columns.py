"""Which column is the cell, the time and the value."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from celltide.core.errors import CelltideError
from celltide.core.wording import quoted
from celltide.io.options import Names, ReadOptions, names_in
from celltide.io.parse.names import UnknownNameError, matching, plain, split_names
from celltide.io.parse.numerals import MISSING, is_number
from celltide.io.parse.times import time_kind

# Names as `plain` spells them. Of the patterns for ids, the first that any column has wins.
_NAMED = "(name|id|identity|identifier|code|key|label|no|number|dn|ldn)?"
_IDS = (
    "uniqueid",
    f"(ln|nr|w|lte|utran|eutran|geran)?(cell?|celda|cella|cellule|zelle)(fdd|tdd|cu|du)?{_NAMED}",
    f"[en]?cgi|[en]ci|(measobj|object|mo|sector|series|item|square|grid|area){_NAMED}|l?dn",
    "id|name",
    f"(site|bs|(ln|mr)?bts|basestation|station|[eg]?nodeb?|[eg]nb|ne|element){_NAMED}",
)
_START = (
    "ds|ts|dt|(period|interval)?(start|begin)(date)?(time)?|(date)?time(stamp|interval|key|id)?"
    "|(result|collect|collection|record|report|local|utc|unix|epoch)(date)?time(stamp)?"
    "|epoch|period|datum|zeit(punkt|stempel)?|fecha(hora)?"
)
_TIME = f"({_START})(utc|local|ms|s)?"
_END = "(period|interval)?(end|stop)(date)?(time)?"
_DATE = "(start)?date(id)?|day|datum|fecha|data"
_HOUR = "hour(id|ofday)?|hr|hh|stunde|ora|hora|heure"
_VALUE = "y|values?|target|(data|total)?(traffic|volume)|load|throughput|payload|usage"
_ASIDE = (
    r"|index|unnamed\d+|row(no|number)?|integrity|reliability|lat(itude)?|lon(g|gitude)?|units?"
    "|period|granularity(period)?|duration|status|comments?|notes?|remarks?|vendor|weekday|dst"
)


def _like(pattern: str, name: str) -> bool:
    return bool(re.fullmatch(pattern, plain(name)))


def is_usual(name: str, options: ReadOptions) -> bool:
    """Whether a row that holds `name` is likely to be the header."""
    given = (options.id_col, options.time_col, options.value_col, options.site_col)
    if name and name.casefold() in [g.casefold() for each in given for g in names_in(each)]:
        return True
    return _like("|".join((*_IDS, _TIME, _END, _DATE, _VALUE)), name)


@dataclass(eq=False)
class Column:
    """`aliases` come from further header rows. `sample` gives the first entries, as text."""

    index: int
    name: str
    sample: Callable[[], Sequence[str]]
    aliases: tuple[str, ...] = ()

    @cached_property
    def kind(self) -> str:
        """What most entries are: time, date, clock, number, text or empty."""
        entries = [e for e in dict.fromkeys(self.sample()) if e.lower() not in MISSING]
        kinds = ["number" if is_number(e) else time_kind(e) or "text" for e in entries[:25]]
        kinds = ["time" if k == "numeric" else k for k in kinds]
        if "time" in kinds:
            kinds = ["time" if k == "date" else k for k in kinds]
        return max(("number", *kinds), key=kinds.count) if kinds else "empty"


@dataclass(frozen=True)
class Roles:
    """Without `ids`, each of a wide table's `values` is a cell, or else the table is one cell."""

    ids: list[Column]
    times: list[Column]
    values: list[Column]
    sites: list[Column]
    wide: bool = False
    ends: bool = False  # the times mark the end of their periods
    available: Column | None = None

    @property
    def used(self) -> list[Column]:
        used = {*self.ids, *self.times, *self.values, *self.sites, self.available}
        return sorted(filter(None, used), key=lambda c: c.index)


def find_roles(columns: list[Column], options: ReadOptions, where: str) -> Roles:
    """Take the options' word, then usual names, then the only column that fits. Never guess."""
    try:
        return _roles(columns, options)
    except CelltideError as error:
        error.args = (f"{where}: {error}",)
        raise


def _roles(columns: list[Column], o: ReadOptions) -> Roles:
    by_file = names_in(o.id_col) == ["file"] and not _called(columns, "file")
    ids = [] if by_file else _given(columns, o.id_col, "id_col")
    times = _given(columns, o.time_col, "time_col")
    values = _given(columns, o.value_col, "value_col")
    sites = _given(columns, o.site_col, "site_col")
    if o.wide and (ids or sites):
        raise CelltideError("with --wide the header names the cells; drop --id-col and --site-col")
    if len({*ids, *times, *values}) < len(ids) + len(times) + len(values):
        raise CelltideError("--id-col, --time-col and --value-col must name different columns")
    taken = {*ids, *times, *values}
    times = _with_clock(times, columns) if times else _times([c for c in columns if c not in taken])
    ends = not o.time_col and any(_like(_END, c.name) for c in times)
    free = [c for c in columns if c not in taken and c not in times]
    if o.wide:
        cells = [c for c in free if c.name and not _like(f"{_ASIDE[1:]}|{_END}", c.name)]
        named = [c for c in free if _like("|".join(_IDS[:2]), c.name) and "(" not in c.name]
        if not values and (named or not cells):
            raise CelltideError("--wide needs a column of numbers for each cell, and no id column")
        return Roles([], times, values or cells, [], True, ends)
    if not ids and not by_file:
        ids = _ids(free, sites)
    free = [c for c in free if c not in ids and c not in sites]
    available = _available(columns, free, o)
    free = [c for c in free if c is not available] or free
    values = values or [_value(free, bool(ids))]
    return Roles(ids, times, values, sites, False, ends, available)


def _available(columns: list[Column], free: list[Column], o: ReadOptions) -> Column | None:
    if o.available_col == "none":
        return None
    if o.available_col:
        return _given(columns, o.available_col, "available_col")[0]
    usual = "(cell|radionetwork)?avail(ability)?(rate|ratio|pct|percent)?"
    found = [c for c in free if _like(usual, c.name) and c.kind == "number"]
    return found[0] if len(found) == 1 and (len(free) > 1 or o.value_col) else None


def _called(columns: list[Column], name: str) -> list[Column]:
    return [columns[i] for i in matching(name, [(c.name, *c.aliases) for c in columns])]


def _given(columns: list[Column], given: Names | None, option: str) -> list[Column]:
    chosen = []
    for name in split_names(names_in(given), lambda name: bool(_called(columns, name))):
        found = _called(columns, name)
        if not found:
            names = quoted([c.name for c in columns], 40)
            raise UnknownNameError(option, f"`{option}` {name!r} is not among the columns: {names}")
        chosen.append(_only(found, f"column {name!r}", f"`{option}`, or rename one"))
    return list(dict.fromkeys(chosen))


def _only(found: list[Column], what: str, option: str) -> Column:
    if len(found) > 1:
        names = [" / ".join((c.name, *c.aliases)) for c in found]
        raise CelltideError(f"the {what} could be {quoted(names)}; choose with {option}")
    return found[0]


def _times(columns: list[Column]) -> list[Column]:
    if found := [c for c in columns if c.name == "ds"]:
        return found[:1]
    named = [c for c in columns if _like(f"{_TIME}|{_DATE}", c.name)]
    dated = [c for c in columns if c.kind in ("time", "date")]
    starts = [c for c in dated if not _like(_END, c.name)]
    counted = [c for c in columns if c.kind == "number" and time_kind(c.sample()[0]) == "numeric"]
    for found in (
        [c for c in named if c.kind == "time"],
        [c for c in named if c in counted and not _like(_DATE, c.name)],
        [c for c in starts if c.kind == "time" and re.search("start|begin", plain(c.name))],
        [c for c in named if c.kind == "date" or c in counted],
        starts,
        dated,
        [c for c in counted if re.search("time|date|epoch", plain(c.name))],
        [c for c in named if c.kind != "clock"],
    ):
        if found:
            return _with_clock([_only(found, "time", "--time-col")], columns)
    names = quoted([c.name for c in columns])
    raise CelltideError(f"no column of times among {names}; name it with --time-col")


def _with_clock(times: list[Column], columns: list[Column]) -> list[Column]:
    """A column of dates, together with the column that has their time of day."""
    if len(times) == 2:
        return sorted(times, key=lambda c: c.kind == "clock")
    if times[0].kind == "clock":
        dates = [c for c in columns if c.kind == "date"]
        return [_only(dates, "date", "--time-col DATE,TIME"), *times] if dates else times
    if times[0].kind == "time" or (times[0].kind != "date" and not _like(_DATE, times[0].name)):
        return times
    others = [c for c in columns if c not in times]
    clocks = [c for c in others if c.kind == "clock" and not _like(f"{_ASIDE}|{_END}", c.name)]
    clocks = clocks or [c for c in others if _like(f"{_HOUR}|time|{_END}", c.name)]
    clocks = [c for c in clocks if c.kind in ("clock", "number")]
    return [*times, _only(clocks, "time of day", "--time-col DATE,TIME")] if clocks else times


def _ids(free: list[Column], sites: list[Column]) -> list[Column]:
    option = "--id-col (A,B joins two; 'file' takes the file's name)"
    for pattern in _IDS:
        found = [c for c in free if _like(pattern, c.name)]
        if found := [c for c in found if pattern == _IDS[0] or c.kind != "empty"]:
            if pattern != _IDS[-1]:
                return [_only(found, "cell", option)]
            break
    texts = [c for c in free if c.kind == "text" and not _like(f"{_ASIDE}|{_VALUE}", c.name)]
    texts += [c for c in free if c.kind == "number" and re.fullmatch(r"0\d+", c.sample()[0])]
    found = [c for c in free if c in texts or c in found]
    found = [c for c in found if c not in sites] or found
    return [_only(found, "cell", option)] if found else []


def _value(free: list[Column], has_ids: bool) -> Column:
    if found := [c for c in free if c.name == "y"]:
        return _only(found, "value", "--value-col")
    free = [c for c in free if not _like("|".join((_ASIDE, _TIME, _END, *_IDS)), c.name)]
    # A column with nothing in its first rows may have numbers further down.
    numeric = [c for c in free if c.kind in ("number", "empty") or _like(_VALUE, c.name)] or free
    if not numeric:
        raise CelltideError("no column of values; name it with --value-col")
    related = [c for c in numeric if re.search(_VALUE[2:], plain(c.name))]
    if has_ids and len(related) == 1 and _like(_VALUE, related[0].name):
        return related[0]
    wide = "" if has_ids else " (and --id-col), or give --wide if each column is a cell"
    return _only(numeric, "value", f"--value-col{wide}")
