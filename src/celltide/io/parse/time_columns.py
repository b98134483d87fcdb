"""Which columns hold the time: one, or a date with an hour and perhaps a minute."""

import re
from collections.abc import Callable, Sequence

import polars as pl

from celltide.core.errors import CelltideError
from celltide.core.wording import quoted
from celltide.io.parse import spellings, usual
from celltide.io.parse.choosing import only
from celltide.io.parse.names import is_named, plain
from celltide.io.parse.table import Column, Table, TimeColumns
from celltide.io.parse.times import Shape, shape_of

FindIds = Callable[[], list[Column]]  # the columns that may tell cells apart

_DATE_AND_TIME = "`time_col=DATE,TIME`"


def find_time(
    table: Table, given: list[Column], free: list[Column], find_ids: FindIds
) -> TimeColumns:
    """The columns `given`, or else the usual ones, with their time of day from among `free`."""
    if len(given) > 1:
        return _in_given_order(given)
    if not given and (parts := _year_month_day(free)):
        return _with_time_of_day(parts, [c for c in free if c not in parts], table, find_ids)
    main = given[0] if given else _main_column(free)
    if main.name == "ds" and not given:
        return TimeColumns([main])
    others = [column for column in free if column is not main]
    dates = [column for column in others if column.shape is Shape.DATE]
    if main.shape is Shape.CLOCK and dates:
        return TimeColumns([only(dates, "date", _DATE_AND_TIME)], hour=main)
    is_named_date = main.shape is not Shape.TIME and is_named(usual.DATE, main.name)
    if main.shape is Shape.DATE or is_named_date:
        return _with_time_of_day([main], others, table, find_ids)
    return TimeColumns([main], minute=next(filter(_is_minute, others), None))


def may_hold_time(column: Column, is_daily: bool) -> bool:
    """Whether an unread column may hold the time of day of daily rows, or else their minute."""
    if is_named(f"{usual.END}|{usual.ID}|{usual.ASIDE}|{usual.OTHER_ID}", column.name):
        return False
    if column.shape in (Shape.TIME, Shape.DATE, Shape.CLOCK) or _counts_up_to(column, 55, step=5):
        return True
    is_labelled = all(re.fullmatch(r"\D{1,5}\d\d?", entry) for entry in column.sample() or [""])
    return is_daily and (is_labelled or _counts_up_to(column, 24))


def _is_minute(column: Column) -> bool:
    # "Min" alone may be a minimum.
    is_named_so = is_named(usual.MINUTE, column.name) and column.name.lower() != "min"
    return is_named_so and _counts_up_to(column, 59)


def _in_given_order(given: list[Column]) -> TimeColumns:
    date = _year_month_day(given) or [min(given, key=lambda column: column.shape is Shape.CLOCK)]
    rest = [column for column in given if column not in date]
    if len(rest) > 2:
        raise CelltideError("`time_col` takes a date, an hour and a minute at most")
    if len(rest) == 1 and date[0].shape is Shape.TIME and _counts_up_to(rest[0], 55, step=5):
        return TimeColumns(date, minute=rest[0])
    return TimeColumns(date, *rest)


def _year_month_day(columns: list[Column]) -> list[Column]:
    """Those three columns, unless another has whole dates."""
    parts = [[c for c in columns if is_named(name, c.name)] for name in usual.YEAR_MONTH_DAY]
    if not all(parts) or any(column.shape in (Shape.TIME, Shape.DATE) for column in columns):
        return []
    return [found[0] for found in parts]


def _main_column(columns: list[Column]) -> Column:
    for column in columns:
        if column.name == "ds":
            return column
    named = [c for c in columns if is_named(f"{usual.START}|{usual.DATE}", c.name)]
    dated = [c for c in columns if c.shape in (Shape.TIME, Shape.DATE)]
    starts = [c for c in dated if not is_named(usual.END, c.name)]
    digits = [
        c for c in columns if c.shape is Shape.NUMBER and shape_of(c.sample()[0]) is Shape.DIGITS
    ]
    likeliest_first = (
        [c for c in named if c.shape is Shape.TIME],
        [c for c in named if c in digits and not is_named(usual.DATE, c.name)],
        [c for c in starts if c.shape is Shape.TIME and re.search("start|begin", plain(c.name))],
        [c for c in named if c.shape is Shape.DATE or c in digits],
        starts,
        dated,
        [c for c in digits if re.search("time|date|epoch", plain(c.name))],
        [c for c in columns if c.shape is Shape.MONTH],
        [c for c in named if c.shape is not Shape.CLOCK],
    )
    for found in likeliest_first:
        if found:
            return only(found, "time", "`time_col`")
    names = quoted([column.name for column in columns])
    raise CelltideError(f"no column of times among {names}; name it with `time_col`")


def _with_time_of_day(
    date: list[Column], others: list[Column], table: Table, find_ids: FindIds
) -> TimeColumns:
    """`date`, with the hour and the minute from among `others` if they are there."""
    hours = _usual_hours(others)
    if not hours:
        candidates = [column for column in others if _counts_up_to(column, 24)]
        hours = _telling_rows_apart(candidates, date, table, find_ids, at_least=12)
    if not hours:  # the first rows of a column of whole times may all be at midnight
        return TimeColumns(date, minute=next(filter(_is_minute, others), None))
    hour = only(hours, "time of day", _DATE_AND_TIME)
    others = [column for column in others if column is not hour]
    minutes = list(filter(_is_minute, others))
    if not minutes:
        candidates = [column for column in others if _counts_up_to(column, 55, step=5)]
        minutes = _telling_rows_apart(candidates, [*date, hour], table, find_ids, at_least=30)
    return TimeColumns(date, hour, minutes[0] if minutes else None)


def _usual_hours(columns: list[Column]) -> list[Column]:
    """The columns that are written or named like a time of day, of the likeliest sort there is."""
    ends = f"{usual.END}|to|until"
    clocks = [c for c in columns if c.shape is Shape.CLOCK]
    named = [c for c in columns if is_named(f"{usual.HOUR}|{usual.START}|{ends}", c.name)]
    named = [c for c in named if not is_named(usual.ASIDE, c.name)]
    return (
        [c for c in clocks if not is_named(f"{usual.ASIDE}|{ends}", c.name)]
        or [c for c in named if c.shape is Shape.NUMBER and not is_named(ends, c.name)]
        or [c for c in named if c.shape in (Shape.CLOCK, Shape.NUMBER) or _counts_up_to(c, 24)]
        or [c for c in clocks if len(set(c.sample())) > 1]  # a period's length would not vary
    )


def _counts_up_to(column: Column, highest: int, step: int = 1) -> bool:
    matches = [re.match(spellings.HOUR_ALONE, entry.lower()) for entry in column.sample()]
    numbers = [int(match[1]) for match in matches if match]
    fitting = sum(number <= highest and number % step == 0 for number in numbers)
    return fitting > 0.9 * len(matches)


def _telling_rows_apart(
    candidates: list[Column],
    time: Sequence[Column],
    table: Table,
    find_ids: FindIds,
    at_least: int,
) -> list[Column]:
    """The `candidates` that count through a day or an hour, whatever they are called.

    Such a column is all that differs between a cell's rows for one `time`. Unlike the number of a
    sector or a class of service, it reaches `at_least`, or starts at 0 if there is just one `time`.
    """
    others = f"{usual.ASIDE}|{usual.ID}|{usual.VALUE}|{usual.OTHER_ID}"
    candidates = [c for c in candidates if not is_named(others, c.name)]
    if not candidates:
        return []
    ids = [column for column in find_ids() if column not in (*time, *candidates)]
    rows = table.preview([*ids, *time, *candidates]).drop_nulls(time[0].key)
    known = [column.key for column in (*ids, *time)]
    is_one_time = rows.n_unique([column.key for column in time]) == 1
    groups = rows.n_unique(known)

    def counts_through(column: Column) -> bool:
        text = rows[column.key].cast(pl.String).str.strip_chars().str.to_lowercase()
        numbers = text.str.extract(spellings.HOUR_ALONE).cast(pl.Int32)
        if not ((numbers >= at_least).any() or (is_one_time and (numbers == 0).any())):
            return False
        # Each hour has as many rows as the next, which a small count of users would not have.
        sizes = rows.group_by(*known, column.key).len()["len"]
        return len(sizes) > 1.5 * groups and (sizes == sizes.median()).sum() >= 0.9 * len(sizes)

    return [column for column in candidates if counts_through(column)]
