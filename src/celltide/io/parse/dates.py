"""Whether 03/04/2026 is in March or in April, which the whole column settles."""

import re

import numpy as np
import polars as pl

from celltide.core.errors import CelltideError
from celltide.io.parse.spellings import MONTHS

_FIELDS = ("first", "middle", "last")  # as `spellings.WRITTEN` finds them
_ORDERS = ("dmy", "mdy", "ymd")
_MONTH_DAYS = 28


class AmbiguousDateError(CelltideError):
    """`cause` is the message without its advice, which is only for traffic."""

    def __init__(self, example: str) -> None:
        self.cause = (
            f"{example!r} may have the day or the month first, and the other times do not settle it"
        )
        super().__init__(
            f"{self.cause}; give `time_format='%d/%m/%Y %H:%M'` or `time_format='%m/%d/%Y %H:%M'`"
        )


def dates_in(order: str) -> pl.Expr:
    """The dates, if their fields come in `order`. A month's name or a long year overrules it."""
    first, middle = pl.col("first"), pl.col("middle")
    return (
        pl.when(first.str.contains("^[0-9]{4}$"))
        .then(_read_as("ymd"))
        .when(first.str.contains("^[a-z]"))
        .then(_read_as("mdy"))
        .when(middle.str.contains("^[a-z]") & pl.lit(order == "mdy"))
        .then(_read_as("dmy"))
        .otherwise(_read_as(order))
    )


def _read_as(order: str) -> pl.Expr:
    year, month, day = (pl.col(_FIELDS[order.index(part)]) for part in "ymd")
    digits = year.str.len_bytes()
    year = pl.when(digits == 2).then("20" + year).when(digits == 4).then(year)
    month = month.str.head(3).replace(MONTHS, [str(number) for number in range(1, 13)])
    return pl.concat_str(year, month, day, separator="-").str.to_date("%Y-%m-%d", strict=False)


def order_of(
    fields: pl.DataFrame, time_format: str | None, consecutive: bool, trust_dots: bool
) -> str:
    """The order that makes a date of most entries, or else the one that keeps them together.

    `fields` has the groups of `spellings.WRITTEN`, and the `text` that they came from.
    """
    given = "".join(re.findall(r"%-?([dmyY])", time_format or "")).lower()
    if given in _ORDERS:
        return given
    fields = fields.filter(pl.col("first").str.contains("^[0-9]{1,2}$"))
    if fields.is_empty():
        return "ymd"
    dates_only = fields["hour"].n_unique() == 1 and fields["minute"].n_unique() == 1
    fields = fields.unique(_FIELDS, maintain_order=True)
    readings = fields.select(**{order: dates_in(order) for order in _ORDERS})
    fewest_wrong = min(dates.null_count() for dates in readings)
    orders = [dates.name for dates in readings if dates.null_count() == fewest_wrong]
    if consecutive and not (dates_only and _may_be_monthly(readings, orders)):
        # Traffic comes day after day, and read in the wrong order it would leap by months.
        orders = [order for order in orders if _usual_step(readings[order]) < _MONTH_DAYS] or orders
    if not {"dmy", "mdy"} <= set(orders) or (trust_dots and (fields["mark"] == ".").all()):
        return orders[0]
    differing = fields.filter(readings["dmy"].ne_missing(readings["mdy"]))
    if differing.is_empty():
        return "dmy"
    raise AmbiguousDateError(differing["text"][0])


def _may_be_monthly(readings: pl.DataFrame, orders: list[str]) -> bool:
    """The first days of months read just as well as the first days of January."""
    if len(readings) < 2 or not {"dmy", "mdy"} <= set(orders):
        return False
    return any((readings[order].dt.day() == 1).all() for order in ("dmy", "mdy"))


def _usual_step(dates: pl.Series) -> float:
    steps = np.diff(np.unique(dates.drop_nulls().to_physical().to_numpy()))
    return float(np.median(steps)) if len(steps) else 0
