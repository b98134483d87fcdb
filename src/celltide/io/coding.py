"""Columns as their distinct entries and a small number for each row.

Ids and times repeat down a table, so all that is slow about them is done once for each entry.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

_BLOCK = 1 << 15  # rows whose arithmetic stays in the processor's cache


@dataclass(frozen=True)
class Coded:
    """Row i holds `distinct[codes[i]]`, and each entry of `distinct` is in some row."""

    distinct: pl.Series
    codes: NDArray[np.integer]


def encode(column: pl.Series) -> Coded:
    if column.null_count():
        present = column.is_not_null()
        coded = encode(column.filter(present))
        codes: np.ndarray = np.full(len(column), len(coded.distinct), np.uint32)
        codes[present.to_numpy()] = coded.codes
        return Coded(coded.distinct.extend_constant(None, 1), codes)
    if column.is_empty():
        return Coded(column, np.empty(0, np.uint16))
    if column.dtype == pl.String:
        distinct, codes = _text(column)
    else:
        distinct, codes = _regular(column) or _any(column)
    return Coded(distinct, codes.astype(_code_type(len(distinct)), copy=False))


def _code_type(entries: int) -> type[np.unsignedinteger]:
    return np.uint16 if entries <= 1 << 16 else np.uint32


def _text(column: pl.Series) -> tuple[pl.Series, NDArray[np.integer]]:
    lengths = None
    if len(column) > 1000 and column[0] == column[7] and column[-1] == column[-8]:
        column, lengths = (runs := column.rle().struct).field("value"), runs.field("len")
    coded = column.cast(pl.Categorical(pl.Categories.random()))  # its own, so numbered from 0
    codes = coded.to_physical().to_numpy()
    row = np.empty(codes.max() + 1, np.uint32)
    row[codes] = np.arange(len(codes), dtype=np.uint32)
    distinct = coded.gather(row).cast(pl.String)
    codes = codes.astype(_code_type(len(distinct)), copy=False)
    return distinct, codes if lengths is None else np.repeat(codes, lengths.to_numpy())


def _regular(column: pl.Series) -> tuple[pl.Series, NDArray[np.integer]] | None:
    """Whole numbers and times on a short regular scale, by arithmetic alone."""
    physical = column.to_physical()
    if not physical.dtype.is_integer() or column.dtype in (pl.UInt64, pl.Int128, pl.Decimal):
        return None
    numbers = physical.to_numpy()
    least, most = int(numbers.min()), int(numbers.max())
    if most - least >= 1 << 62:
        return None
    sample = np.concatenate([numbers[:64], numbers[:: len(numbers) // 61 + 1]]).astype(np.int64)
    step = int(np.gcd.reduce(sample - least, initial=most - least)) or 1
    size = (most - least) // step + 1
    if size > 4 * len(numbers) + 1000:
        return None
    codes = np.empty(len(numbers), _code_type(size))
    row = np.full(size, -1, np.int32)
    for first in range(0, len(numbers), _BLOCK):
        since = np.subtract(numbers[first : first + _BLOCK], least, dtype=np.int64)
        steps = since // step
        if (steps * step != since).any():
            return None
        codes[first : first + _BLOCK] = steps
        row[steps] = np.arange(first, first + len(steps), dtype=np.int32)
    used = row >= 0
    return column.gather(row[used]), codes if used.all() else (np.cumsum(used) - 1)[codes]


def _any(column: pl.Series) -> tuple[pl.Series, NDArray[np.integer]]:
    physical = column.to_physical()
    rows = physical.arg_unique()
    codes = physical.replace_strict(physical.gather(rows), pl.int_range(len(rows), eager=True))
    return column.gather(rows), codes.to_numpy().astype(np.uint32)


def merge(parts: list[pl.Series]) -> tuple[pl.Series, list[NDArray[np.integer]]]:
    """The sorted distinct entries of all `parts`, and where each part's entries are among them."""
    ends = np.cumsum([len(part) for part in parts])
    joined = pl.concat(parts) if len(parts) > 1 else parts[0]
    if joined.dtype != pl.Categorical and joined.is_sorted() and joined.n_unique() == len(joined):
        return joined, np.split(np.arange(len(joined)), ends[:-1])
    coded = encode(joined)
    keys = coded.distinct
    order = (keys.cast(pl.String) if keys.dtype == pl.Categorical else keys).arg_sort()
    rank = np.empty(len(order), np.int64)
    rank[order.to_numpy()] = np.arange(len(order))
    return keys.gather(order), np.split(rank[coded.codes], ends[:-1])
