"""Which column is the cell, the time and the value."""

import re
from dataclasses import replace

from celltide.core.errors import CelltideError
from celltide.io.options import ReadOptions, names_in
from celltide.io.parse import spellings, usual
from celltide.io.parse.choosing import called, chosen, only
from celltide.io.parse.names import UnknownNameError, is_named, plain
from celltide.io.parse.table import (
    AVAILABILITY,
    ONLY_COUNTER,
    Column,
    Layout,
    Roles,
    Table,
    TimeColumns,
)
from celltide.io.parse.time_columns import find_time
from celltide.io.parse.times import Shape, shape_of
from celltide.io.parse.units import parse_unit

_NEVER_A_COUNTER = "|".join(
    ("", usual.ASIDE, usual.START, usual.END, usual.HOUR, usual.ID, usual.OTHER_ID)
)
_ID_ADVICE = "`id_col` (A,B joins two; 'file' takes the file's name)"


def find_roles(table: Table, options: ReadOptions) -> Roles:
    """Take the options' word, then usual names, then the only column that fits. Never guess."""
    try:
        roles = _roles(table, options)
    except CelltideError as error:
        error.args = (f"{table.name}: {error}",)
        raise
    used = set(roles.used)
    return replace(roles, unread=[column for column in table.columns if column not in used])


def may_be_counter(column: Column) -> bool:
    # A column with nothing in its first rows may have numbers further down.
    if is_named(_NEVER_A_COUNTER, column.name):
        return False
    return column.shape in (Shape.NUMBER, Shape.EMPTY) or _has_units(column)


def _roles(table: Table, options: ReadOptions) -> Roles:
    columns = table.columns
    by_file = names_in(options.id_col) == ["file"] and not called(columns, "file")
    ids = [] if by_file else list(chosen(columns, options.id_col, "id_col").values())
    times = list(chosen(columns, options.time_col, "time_col").values())
    sites = list(chosen(columns, options.site_col, "site_col").values())
    across = _times_across(columns, options)
    if across:
        rest = [column for column in columns if column not in across]
        return _pivot_roles(rest, across, ids, times, sites)
    values = chosen(columns, options.value_col, "value_col", need_all=bool(options.wide))
    taken = [*ids, *times, *values.values()]
    if len(set(taken)) < len(taken):
        raise CelltideError("`id_col`, `time_col` and `value_col` must name different columns")
    free = [column for column in columns if column not in taken]
    time = find_time(table, times, free, lambda: ids or _possible_ids(free))
    ends = not times and any(is_named(usual.END, column.name) for column in time.columns)
    free = [column for column in free if column not in time.columns]
    if options.wide:
        if ids or sites or options.available_col not in (None, "none"):
            raise CelltideError(
                "with `wide` the header names the cells; drop `id_col`, `site_col` and "
                "`available_col`"
            )
        cells = list(values.values()) or _cells_across(free)
        return Roles([], time, layout=Layout.CELLS_ACROSS, across=cells, ends=ends)
    if not ids and not by_file:
        ids = _find_ids(free, sites)
    free = [column for column in free if column not in ids and column not in sites]
    counters = _counters(columns, values, free, bool(ids), options)
    quality = [c for c in free if is_named(f"{usual.RELIABILITY}|{usual.SUSPECT}", c.name)]
    quality = [column for column in quality if column not in counters.values()]
    return Roles(ids, time, counters, sites=sites, quality=quality, ends=ends)


def _times_across(columns: list[Column], options: ReadOptions) -> list[Column]:
    """The columns that are named by a date or by a time of day, if the table is laid out so."""
    across = [c for c in columns if shape_of(c.name) in (Shape.TIME, Shape.DATE, Shape.MONTH)]
    if len(across) < 2 or 3 * len(across) < len(columns):
        across = [] if options.wide else _hours_across(columns)
    if across and options.value_col is not None:
        raise UnknownNameError(
            "value_col", "its times run across the top, so it holds one counter; drop `value_col`"
        )
    return across


def _hours_across(columns: list[Column]) -> list[Column]:
    clocks = [column for column in columns if shape_of(column.name) is Shape.CLOCK]
    if len(clocks) < 12:
        clocks = [c for c in columns if re.match(spellings.HOUR_ALONE, c.name.lower())]
        if len(clocks) != 24:
            return []
    return clocks if any(c.shape is Shape.DATE for c in columns if c not in clocks) else []


def _pivot_roles(
    columns: list[Column],
    across: list[Column],
    ids: list[Column],
    times: list[Column],
    sites: list[Column],
) -> Roles:
    if shape_of(across[0].name) not in (Shape.TIME, Shape.DATE, Shape.MONTH):
        dates = [column for column in columns if column.shape is Shape.DATE]
        times = [only(times or dates, "date", "`time_col`")]
    elif times:
        raise CelltideError("its times run across the top; drop `time_col`")
    before = [c for c in columns if c not in times and c.index < across[0].index]
    ids = ids or _find_ids(before, sites) or before[:1]
    return Roles(ids, TimeColumns(times), layout=Layout.TIMES_ACROSS, across=across, sites=sites)


def _cells_across(free: list[Column]) -> list[Column]:
    cells = [c for c in free if c.name and not is_named(f"{usual.ASIDE}|{usual.END}", c.name)]
    # "Cell (12)" is one of the cells, where "Cell" is a column of ids.
    ids = [
        c for c in free if is_named(f"{usual.UNIQUE_ID}|{usual.CELL}", c.name) and "(" not in c.name
    ]
    if ids or not cells:
        raise CelltideError("`wide` needs a column of numbers for each cell, and no id column")
    return cells


def _possible_ids(free: list[Column]) -> list[Column]:
    def is_name(column: Column) -> bool:
        return column.shape is Shape.TEXT and not re.match(
            spellings.HOUR_ALONE, column.sample()[0].lower()
        )

    return [c for c in free if is_named(usual.ID, c.name) or (is_name(c) and not _has_units(c))]


def _find_ids(free: list[Column], sites: list[Column]) -> list[Column]:
    for pattern in (usual.UNIQUE_ID, usual.CELL, usual.OBJECT, usual.ANY_ID):
        found = [column for column in free if is_named(pattern, column.name)]
        if pattern != usual.UNIQUE_ID:
            found = [column for column in found if column.shape is not Shape.EMPTY]
        if found:
            return [only(found, "cell", _ID_ADVICE)]
    found = [column for column in free if _may_be_id(column)]
    found = [column for column in found if column not in sites] or found
    return [only(found, "cell", _ID_ADVICE)] if found else []


def _may_be_id(column: Column) -> bool:
    if column.shape is Shape.EMPTY:
        return False
    if is_named(usual.SITE, column.name):
        return True
    if column.shape is Shape.NUMBER:
        return bool(re.fullmatch(r"0\d+", column.sample()[0]))
    others = f"{usual.ASIDE}|{usual.VALUE}|{usual.AVAILABILITY}"
    return (
        column.shape is Shape.TEXT and not is_named(others, column.name) and not _has_units(column)
    )


def _has_units(column: Column) -> bool:
    first = column.sample()[0] if column.shape is Shape.TEXT else ""
    return first[:1].isdigit() and bool(parse_unit(first.lstrip("0123456789.,\u00a0 ")))


def _counters(
    columns: list[Column],
    given: dict[str, Column],
    free: list[Column],
    has_ids: bool,
    options: ReadOptions,
) -> dict[str, Column]:
    """The counters to read, and the availability if there is one."""
    if options.available_col == "none":
        availability = None
    elif options.available_col:
        availability = next(iter(chosen(columns, options.available_col, "available_col").values()))
    else:
        availability = next((c for c in free if is_named(usual.AVAILABILITY, c.name)), None)
    # Availability is the counter only where the table holds no other.
    others = [column for column in free if column is not availability]
    if given:
        counters = given
    elif availability and not any(
        may_be_counter(c) or is_named(usual.VALUE, c.name) for c in others
    ):
        return {ONLY_COUNTER: availability}
    else:
        counters = {ONLY_COUNTER: _find_value(others, has_ids)}
    return {**counters, AVAILABILITY: availability} if availability else counters


def _find_value(free: list[Column], has_ids: bool) -> Column:
    found = [column for column in free if column.name == "y"]
    if found:
        return only(found, "value", "`value_col`")
    free = [column for column in free if not is_named(_NEVER_A_COUNTER, column.name)]
    found = [c for c in free if may_be_counter(c) or is_named(usual.VALUE, c.name)] or free
    if not found:
        raise CelltideError("no column of values; name it with `value_col`")
    # "Traffic" is the value beside "Users", but not beside "DL Traffic".
    related = [c for c in found if re.search(usual.VALUE.removeprefix("y|"), plain(c.name))]
    if has_ids and len(related) == 1 and is_named(usual.VALUE, related[0].name):
        return related[0]
    wide = "" if has_ids else " (and `id_col`), or give `wide` if each column is a cell"
    return only(found, "value", f"`value_col`{wide}")
