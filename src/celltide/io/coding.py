"""Columns as their distinct entries and a small number for each row.

Ids and times repeat down a table, so all that is slow about them is done once for each entry.
`python benchmarks/reading.py coding` compares this with the same work done by Polars alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from celltide.core.arrays import Flags, Ints

_BLOCK = 1 << 15  # rows whose arithmetic stays in the processor's cache


@dataclass(frozen=True)
class Coded:
    """Row i holds `distinct[codes[i]]`, and each entry of `distinct` is in some row."""

    distinct: pl.Series
    codes: Ints

    def column(self) -> pl.Series:
        """The entry of each row."""
        return self.distinct.gather(self.codes)

    def filter(self, rows: Flags) -> "Coded":
        """Only these rows, and only their entries."""
        codes = self.codes[rows]
        used = np.bincount(codes, minlength=len(self.distinct)) > 0
        renumbered = (np.cumsum(used) - 1).astype(codes.dtype)
        return Coded(self.distinct.filter(used), renumbered[codes])


def encode(column: pl.Series) -> Coded:
    """`column` as its distinct entries, of which null is one, and their number in each row."""
    if column.is_empty():
        return Coded(column, np.empty(0, np.uint16))
    if column.null_count():
        present = column.is_not_null()
        coded = encode(column.filter(present))
        codes = np.full(len(column), len(coded.distinct), np.uint32)
        codes[present.to_numpy()] = coded.codes
        return Coded(coded.distinct.extend_constant(None, 1), codes)
    if column.dtype == pl.String:
        return _encode_text(column)
    return _encode_by_arithmetic(column) or _encode_by_hashing(column)


def encode_together(columns: Sequence[pl.Series]) -> tuple[list[pl.Series], Ints]:
    """The distinct rows of `columns`, column by column, and which of them each row is."""
    first = encode(columns[0])
    entries, codes = [first.distinct], first.codes
    for column in columns[1:]:
        coded = encode(column)
        size = max(len(coded.distinct), 1)
        pairs = encode(pl.Series(codes.astype(np.int64) * size + coded.codes))
        earlier, own = np.divmod(pairs.distinct.to_numpy(), size)
        entries = [*(each.gather(earlier) for each in entries), coded.distinct.gather(own)]
        codes = pairs.codes
    return entries, codes


def merge(parts: list[pl.Series]) -> tuple[pl.Series, list[Ints]]:
    """The sorted distinct entries of all `parts`, and where each part's entries are among them.

    Parts of different types are compared as text.
    """
    if any(part.dtype != parts[0].dtype for part in parts):
        parts = [part.cast(pl.String) for part in parts]
    starts = np.cumsum([len(part) for part in parts])[:-1]
    joined = pl.concat(parts) if len(parts) > 1 else parts[0]
    is_categorical = joined.dtype == pl.Categorical
    if not is_categorical and joined.is_sorted() and joined.n_unique() == len(joined):
        return joined, list(np.split(np.arange(len(joined)), starts))
    coded = encode(joined)
    order = (coded.distinct.cast(pl.String) if is_categorical else coded.distinct).arg_sort()
    rank = np.empty(len(order), np.int64)
    rank[order.to_numpy()] = np.arange(len(order))
    return coded.distinct.gather(order), list(np.split(rank[coded.codes], starts))


def times_as_text(column: pl.Series, separator: str) -> pl.Series:
    """In ISO 8601, with `separator` between the date and the time."""
    offset = "%:z" if getattr(column.dtype, "time_zone", None) else ""
    times = encode(column)
    spelled = times.distinct.dt.to_string(f"%F{separator}%T%.f{offset}")
    return spelled.gather(times.codes).alias(column.name)


def _code_type(entries: int) -> type[np.unsignedinteger]:
    return np.uint16 if entries <= 1 << 16 else np.uint32


def _encode_text(column: pl.Series) -> Coded:
    comes_in_runs = len(column) > 1000 and column[0] == column[7] and column[-1] == column[-8]
    if not comes_in_runs:
        return _encode_as_categories(column)
    runs = column.rle().struct
    coded = _encode_as_categories(runs.field("value"))
    return Coded(coded.distinct, np.repeat(coded.codes, runs.field("len").to_numpy()))


def _encode_as_categories(column: pl.Series) -> Coded:
    categories = column.cast(pl.Categorical(pl.Categories.random()))  # its own, numbered from 0
    codes = categories.to_physical().to_numpy()
    example_row = np.empty(codes.max() + 1, np.uint32)
    example_row[codes] = np.arange(len(codes), dtype=np.uint32)
    distinct = categories.gather(example_row).cast(pl.String)
    return Coded(distinct, codes.astype(_code_type(len(distinct)), copy=False))


def _encode_by_arithmetic(column: pl.Series) -> Coded | None:
    """Whole numbers and times that lie on a short, regular scale. None if they do not."""
    physical = column.to_physical()
    if not physical.dtype.is_integer() or column.dtype in (pl.UInt64, pl.Int128, pl.Decimal):
        return None
    numbers = physical.to_numpy()
    least = int(numbers.min())
    extent = int(numbers.max()) - least
    if extent >= 1 << 62:
        return None
    sample = np.concatenate([numbers[:64], numbers[:: len(numbers) // 61 + 1]]).astype(np.int64)
    step = int(np.gcd.reduce(sample - least, initial=extent)) or 1
    marks = extent // step + 1
    if marks > 4 * len(numbers) + 1000:
        return None
    codes = np.empty(len(numbers), _code_type(marks))
    example_row = np.full(marks, -1, np.int32)
    for first in range(0, len(numbers), _BLOCK):
        distance = np.subtract(numbers[first : first + _BLOCK], least, dtype=np.int64)
        steps = distance // step
        if (steps * step != distance).any():
            return None
        codes[first : first + _BLOCK] = steps
        if marks > _BLOCK or example_row.min() < 0:  # a short scale soon has all its examples
            example_row[steps] = np.arange(first, first + len(steps), dtype=np.int32)
    used = example_row >= 0
    if not used.all():
        codes = (np.cumsum(used) - 1).astype(codes.dtype)[codes]
    return Coded(column.gather(example_row[used]), codes)


def _encode_by_hashing(column: pl.Series) -> Coded:
    physical = column.to_physical()
    first_rows = physical.arg_unique()
    numbers = pl.int_range(len(first_rows), eager=True)
    codes = physical.replace_strict(physical.gather(first_rows), numbers).to_numpy()
    return Coded(column.gather(first_rows), codes.astype(_code_type(len(first_rows))))
