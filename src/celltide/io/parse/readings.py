"""A column of values as numbers, or as text that waits for its decimal mark."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from celltide.core.arrays import Flags, Floats
from celltide.core.errors import CelltideError
from celltide.io.coding import Coded, encode
from celltide.io.parse import usual
from celltide.io.parse.names import is_named
from celltide.io.parse.numerals import (
    NotANumberError,
    decimal_mark,
    loose_numbers,
    mark_matters,
    parse_numbers,
)
from celltide.io.parse.units import split_units

# Given a row and what is wrong with its value, the error that names the place.
Fault = Callable[[int, str], CelltideError]

_LEAST_INTEGRITY = 0.9
_YES = ("true", "yes", "y", "up", "on", "available", "enabled", "unlocked", "reliable", "是")
_NO = (
    *("false", "no", "n", "down", "off", "unavailable", "disabled", "locked", "否"),
    *("unreliable", "not reliable", "suspect", "invalid", "incomplete", "不可信", "不可靠"),
)


@dataclass(frozen=True)
class Reading:
    """One counter in a batch. `values` has NaN for missing, and is empty while `text` waits."""

    values: Floats = field(default_factory=lambda: np.empty(0))
    text: pl.Series | None = None
    mark: str | None = None  # the decimal mark that the values prove
    units: Coded | None = None  # those written inside the values
    in_percent: bool = False

    def parsed(self, mark: str | None, fault: Fault) -> "Reading":
        """With `text` turned into values."""
        if self.text is None:
            return self
        try:
            numbers = parse_numbers(self.text, mark or ".")
        except NotANumberError as error:
            raise fault(error.row, str(error)) from None
        return replace(self, values=_finite(numbers, fault), text=None)


def read_values(column: pl.Series, decimal: str | None, fault: Fault) -> Reading:
    """Numbers that all read like 1,234 stay text, since other files may prove their mark."""
    if column.dtype != pl.String:
        return Reading(_finite(column, fault))
    in_percent = any(entry and entry.endswith("%") for entry in column.head(200))
    mark = decimal or decimal_mark(column)
    if mark or not mark_matters(column):
        try:
            numbers = parse_numbers(column, mark or ".")
            return Reading(_finite(numbers, fault), mark=mark, in_percent=in_percent)
        except NotANumberError:
            pass  # it may be a number with a unit
    text, units = split_units(column)
    has_units = units.null_count() < len(units)
    mark = mark or decimal_mark(text)
    waiting = Reading(
        text=text, mark=mark, units=encode(units) if has_units else None, in_percent=in_percent
    )
    return waiting if mark is None and mark_matters(text) else waiting.parsed(mark, fault)


def _finite(numbers: pl.Series, fault: Fault) -> Floats:
    values = (numbers if numbers.dtype == pl.Float32 else numbers.cast(pl.Float64)).to_numpy()
    infinite = np.isinf(values)
    if infinite.any():
        raise fault(int(infinite.argmax()), "the value is infinite")
    return values


def read_scores(column: pl.Series) -> Floats:
    """A column that rates each row, as numbers. Words for yes are 1, and words for no are 0."""
    if column.dtype.is_numeric():
        return column.cast(pl.Float64).to_numpy()
    coded = encode(column.cast(pl.String))
    words = coded.distinct.str.strip_chars().str.to_lowercase()
    scores = dict.fromkeys(_YES, 1.0) | dict.fromkeys(_NO, 0.0)
    numbers = words.replace_strict(scores, default=None, return_dtype=pl.Float64)
    return numbers.fill_null(loose_numbers(words)).to_numpy()[coded.codes]


def unreliable_rows(column: pl.Series, name: str) -> Flags:
    """Which rows a column of reliability, integrity or suspect flags speaks against."""
    scores = read_scores(column)
    if is_named(usual.SUSPECT, name):
        return np.asarray(scores > 0)
    in_percent = (scores > 1).any()
    return np.asarray(scores < _LEAST_INTEGRITY * (100 if in_percent else 1))
