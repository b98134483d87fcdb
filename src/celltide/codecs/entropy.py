"""An entropy code for sequences of positive integers whose scale drifts along the sequence.

Each block of integers is coded under whichever of the fixed tables of `tokens` suits it best.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from constriction import stream
from numpy.typing import ArrayLike

from celltide.codecs.tokens import (
    COST_PER_BIT,
    COSTS,
    FIRST_VALUE,
    GAMMA_TABLE,
    LADDERS,
    LARGEST_EXACT,
    SCALES,
    TABLES,
    VALUES_PER_TOKEN,
    tokens_of,
)
from celltide.core.arrays import Ints
from celltide.core.errors import DamagedMessageError

_BLOCK = 24  # integers that share a table
_MODELS = [stream.model.Categorical(row, perfect=False) for row in TABLES]
_RAW_BITS_MODEL = stream.model.Uniform()
_HEADERS = 2 * len(TABLES)  # a header names the first table, and whether further ones follow
_HEADER_BITS = 9.01
# For the jumps in scale from one block to the next: near geometric, with a mean of 2.
_JUMP_TABLE = np.array([4 * SCALES + 11])


def _zigzag(jumps: Ints) -> Ints:
    """0, 1, -1, 2, -2... as 1, 2, 3, 4, 5..."""
    return np.abs(2 * jumps) + (jumps <= 0)


def _unzigzag(codes: Ints) -> Ints:
    return np.where(codes % 2 == 1, -(codes // 2), codes // 2)


# Indexed by the jump itself, so the negative ones come last.
_JUMP_COSTS = COSTS[tokens_of(_zigzag(np.r_[0:SCALES, -SCALES:0])), _JUMP_TABLE[0]]


@dataclass(frozen=True)
class Coding:
    """How to code `values`, and what that will cost. `tables` has one entry, or one a block."""

    values: Ints
    tokens: Ints
    tables: Ints
    bits: float


def choose_coding(values: Ints, adaptive: bool = True) -> Coding:
    """The cheapest tables for `values`, from 1 to 2**24 - 1. Unless `adaptive`, Elias's code."""
    tokens = tokens_of(values)
    counts = np.bincount(tokens)
    table_costs = counts @ COSTS[: counts.size]
    table = int(table_costs.argmin()) if adaptive else GAMMA_TABLE
    bits = table_costs[table] / COST_PER_BIT + _HEADER_BITS
    one_table = Coding(values, tokens, np.array([table]), bits)
    little_to_gain = values.size < 4 * _BLOCK or bits < 0.5 * values.size
    if not adaptive or little_to_gain:
        return one_table
    by_block = _coding_by_block(values, tokens, counts.size)
    return by_block if by_block.bits < one_table.bits else one_table


def _coding_by_block(values: Ints, tokens: Ints, token_count: int) -> Coding:
    """One ladder for all blocks, and on it the best scale for each block."""
    blocks = math.ceil(values.size / _BLOCK)
    block_of = np.arange(values.size) // _BLOCK
    counts = np.bincount(block_of * token_count + tokens, minlength=blocks * token_count)
    costs = counts.reshape(blocks, token_count) @ COSTS[:token_count, :GAMMA_TABLE]
    costs = costs.reshape(blocks * LADDERS, SCALES)
    scales = costs.argmin(axis=1)
    least = costs[np.arange(len(costs)), scales].reshape(blocks, LADDERS)
    scales = scales.reshape(blocks, LADDERS)
    ladder_costs = least.sum(axis=0) + _JUMP_COSTS[scales[1:] - scales[:-1]].sum(axis=0)
    ladder = int(ladder_costs.argmin())
    bits = ladder_costs[ladder] / COST_PER_BIT + _HEADER_BITS
    return Coding(values, tokens, ladder * SCALES + scales[:, ladder], bits)


class _Group(NamedTuple):
    """The tokens under one table, which the coder takes in one call."""

    model: Any
    places: Ints | slice
    size: int


def _groups(tables: Ints, count: int) -> list[_Group]:
    if tables.size == 1:
        return [_Group(_MODELS[tables[0]], slice(None), count)]
    table_of_token = np.repeat(tables.astype(np.int16), _BLOCK)[:count]
    order = np.argsort(table_of_token, kind="stable")
    sizes = np.bincount(table_of_token)
    groups = []
    start = 0
    for table in np.flatnonzero(sizes).tolist():
        size = int(sizes[table])
        groups.append(_Group(_MODELS[table], order[start : start + size], size))
        start += size
    return groups


def _first_state(size: int) -> list[int]:
    """The writer's first state. A reader must end in it, which exposes a cut or a wrong size."""
    return [2**24 + size]


class Writer:
    """Collects the parts of a message about `size` parameters, in the order they will be read."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._parts: list[tuple[Any, ...]] = []  # each holds the arguments of one `encode_reverse`

    def uniform(self, values: ArrayLike, limit: int) -> None:
        """Integers from 0 to `limit` - 1, all equally likely."""
        self._parts.append((np.asarray(values, np.int32), stream.model.Uniform(limit)))

    def integers(self, coding: Coding) -> None:
        """Positive integers, after the tables that they are coded under."""
        tables = coding.tables
        by_block = tables.size > 1
        self.uniform([2 * tables[0] + by_block], _HEADERS)
        if by_block:
            jumps = _zigzag(np.diff(tables))
            self._under_tables(_JUMP_TABLE, jumps, tokens_of(jumps))
        self._under_tables(tables, coding.values, coding.tokens)

    def _under_tables(self, tables: Ints, values: Ints, tokens: Ints) -> None:
        for group in _groups(tables, values.size):
            self._parts.append((tokens[group.places].astype(np.int32), group.model))
        large = np.flatnonzero(values > LARGEST_EXACT)
        raw = values[large] - FIRST_VALUE[tokens[large]]
        limits = VALUES_PER_TOKEN[tokens[large]]
        self._parts.append((raw.astype(np.int32), _RAW_BITS_MODEL, limits.astype(np.int32)))

    def finish(self) -> bytes:
        # The coder (ANS) is a stack: what is written last is read first.
        coder = stream.stack.AnsCoder(np.array(_first_state(self._size), np.uint32))
        for part in reversed(self._parts):
            coder.encode_reverse(*part)
        return bytes(coder.get_compressed().astype("<u4").tobytes().rstrip(b"\0"))


class Reader:
    """Reads what a `Writer` wrote. Any bytes decode to something: `finish` gives the verdict."""

    def __init__(self, payload: bytes, size: int) -> None:
        if not 0 < len(payload) <= 4 * size + 64 or payload[-1] == 0:
            raise DamagedMessageError(f"{len(payload)} bytes are no payload for {size} values.")
        stripped_zeros = bytes(-len(payload) % 4)
        words = np.frombuffer(bytes(payload) + stripped_zeros, "<u4")
        self._size = size
        self._coder = stream.stack.AnsCoder(words.astype(np.uint32))

    def uniform(self, count: int, limit: int) -> Ints:
        return self._coder.decode(stream.model.Uniform(limit), count)

    def integers(self, count: int) -> Ints:
        first_table, by_block = divmod(int(self.uniform(1, _HEADERS)[0]), 2)
        tables = np.array([first_table])
        if by_block:
            further_blocks = max(count - 1, 0) // _BLOCK
            jumps = _unzigzag(self._under_tables(_JUMP_TABLE, further_blocks))
            tables = np.concatenate([tables, jumps]).cumsum()
            if tables.min() < 0 or tables.max() >= GAMMA_TABLE:
                raise DamagedMessageError("The payload names a table that does not exist.")
        return self._under_tables(tables, count)

    def _under_tables(self, tables: Ints, count: int) -> Ints:
        tokens = np.empty(count, np.intp)
        for group in _groups(tables, count):
            tokens[group.places] = self._coder.decode(group.model, group.size)
        values = FIRST_VALUE[tokens]
        large = np.flatnonzero(values > LARGEST_EXACT)
        limits = VALUES_PER_TOKEN[tokens[large]]
        values[large] += self._coder.decode(_RAW_BITS_MODEL, limits.astype(np.int32))
        return values

    def finish(self) -> None:
        if self._coder.get_compressed().tolist() != _first_state(self._size):
            raise DamagedMessageError("The payload is cut short, too long, or for another model.")
