"""An entropy code for sequences of positive integers whose scale drifts along the sequence.

An integer is a token (its three leading bits and its length) and the raw bits that remain. Each
block of tokens is coded under whichever of a fixed set of tables suits it. The tables are built by
+, * and / alone, which IEEE 754 fixes to the bit, so all machines agree on them.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from constriction import stream
from numpy.typing import NDArray

from celltide.core.errors import DamagedMessageError

Integers = NDArray[np.integer]

_BLOCK = 24
_SCALES = 32  # an octave apart, from 2**-10
# (power of the tail, bend towards a Gaussian, width of the first bin). The first three suit gaps;
# the others suit magnitudes, whose zero has no sign and so is only about half as wide.
_SHAPES = ((1, 0.0, 1.0), (2, 0.0, 1.0), (8, 0.0, 1.0), (4, 0.2, 0.57), (32, 0.7, 0.57))
_FAMILIES = 2 * len(_SHAPES)  # each shape on two ladders of scales, half an octave apart

_FIRST = np.array([*range(1, 8), *(lead << n for n in range(1, 22) for lead in range(4, 8)), 2**24])
_SPAN = np.diff(_FIRST)
_RAW_BITS = np.log2(_SPAN)


def _tables() -> NDArray[np.float64]:
    """Token probabilities: the ladders of each family, then Elias's gamma code."""
    rows = []
    for power, curve, first in _SHAPES:
        for offset in (1.0, 1.4142):
            edges = np.maximum(_FIRST - 2 + first, 0)
            x = edges / np.ldexp(offset, np.arange(_SCALES) - 10)[:, None]
            survival = 1 / (1 + (x + curve * x * x) / power)
            for _ in range(power.bit_length() - 1):
                survival = survival * survival
            rows.append(survival[:, :-1] - survival[:, 1:])
    gamma = np.ldexp(_SPAN.astype(np.float64), 1 - 2 * np.frexp(_FIRST[:-1])[1])
    return np.vstack([*rows, gamma]) + 2.0**-22


_TABLES = _tables()
_MODELS = [stream.model.Categorical(row, perfect=False) for row in _TABLES]
_GAMMA = len(_TABLES) - 1
_JUMP = 2 * 2 * _SCALES + 11  # the table for changes of scale between blocks: geometric, mean 2
_UNIFORM = stream.model.Uniform()
# Whole numbers of 1/64 bit, so that their sums are exact in whatever order BLAS takes them.
_COSTS = np.ascontiguousarray(np.round(64 * (_RAW_BITS - np.log2(_TABLES))).T)


def _tokens(values: Integers) -> Integers:
    """The exponent and two leading mantissa bits of each value, read from its float32."""
    return np.maximum(
        (values.astype(np.float32).view(np.int32) >> 21) - 513, np.minimum(values - 1, 3)
    )


def _zigzag(jumps: Integers) -> Integers:
    return np.abs(2 * jumps) + (jumps <= 0)


@dataclass(frozen=True)
class Plan:
    """How to code `values`, and what that will cost. `tables` has one entry, or one a block."""

    values: Integers
    tokens: Integers
    tables: Integers
    bits: float


def plan(values: Integers, adaptive: bool = True) -> Plan:
    """Choose tables for `values`, from 1 to 2**24 - 1. Unless `adaptive`, use Elias's code."""
    tokens = _tokens(values)
    counts = np.bincount(tokens)
    costs = _COSTS[: counts.size]
    whole = counts @ costs
    table = int(whole.argmin()) if adaptive else _GAMMA
    single = Plan(values, tokens, np.array([table]), whole[table] / 64 + 9.01)
    if not adaptive or values.size < 4 * _BLOCK or single.bits < 0.5 * values.size:
        return single
    blocks = -(-values.size // _BLOCK)
    cells = np.arange(values.size) // _BLOCK * counts.size + tokens
    by_block = np.bincount(cells, minlength=blocks * counts.size).reshape(blocks, -1)
    ladders = (by_block @ costs[:, :_GAMMA]).reshape(blocks, _FAMILIES, _SCALES)
    scales = ladders.argmin(axis=2)
    spent = ladders.reshape(-1, _SCALES)[np.arange(scales.size), scales.ravel()]
    totals = spent.reshape(scales.shape).sum(axis=0)
    totals += _JUMP_COSTS[scales[1:] - scales[:-1]].sum(axis=0)
    family = int(totals.argmin())
    bits = totals[family] / 64 + 9.01
    if bits >= single.bits:
        return single
    return Plan(values, tokens, family * _SCALES + scales[:, family], bits)


# Indexed by the jump itself, so the negative ones come last.
_JUMP_COSTS = _COSTS[_tokens(_zigzag(np.r_[0:_SCALES, -_SCALES:0])), _JUMP]


def _groups(tables: Integers, count: int) -> list[tuple[Any, Any, int]]:
    """For each table in use: its model, the places of the tokens under it, and their number."""
    if tables.size == 1:
        return [(_MODELS[tables[0]], slice(None), count)]
    of_token = np.repeat(tables.astype(np.int16), _BLOCK)[:count]
    order, sizes = np.argsort(of_token, kind="stable"), np.bincount(of_token)
    groups, start = [], 0
    for table in np.flatnonzero(sizes).tolist():
        size = int(sizes[table])
        groups.append((_MODELS[table], order[start : start + size], size))
        start += size
    return groups


def _mark(size: int) -> list[int]:
    """The coder's first state. A reader must end in it, which exposes a cut or a wrong size."""
    return [2**24 + size]


class Writer:
    """Collects the parts of a message about `size` parameters, in the order they will be read."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._parts: list[tuple[Any, ...]] = []

    def uniform(self, values: Any, limit: int) -> None:
        """Integers from 0 to `limit` - 1, all equally likely."""
        self._parts.append((np.asarray(values, np.int32), stream.model.Uniform(limit)))

    def integers(self, planned: Plan) -> None:
        tables = planned.tables
        self.uniform([2 * tables[0] + (tables.size > 1)], 2 * len(_TABLES))
        if tables.size > 1:
            jumps = _zigzag(tables[1:] - tables[:-1])
            self._under(np.array([_JUMP]), jumps, _tokens(jumps))
        self._under(tables, planned.values, planned.tokens)

    def _under(self, tables: Integers, values: Integers, tokens: Integers) -> None:
        for model, places, _ in _groups(tables, values.size):
            self._parts.append((tokens[places].astype(np.int32), model))
        long = np.flatnonzero(values > 7)
        raw = values[long] - _FIRST[tokens[long]]
        self._parts.append((raw.astype(np.int32), _UNIFORM, _SPAN[tokens[long]].astype(np.int32)))

    def finish(self) -> bytes:
        coder = stream.stack.AnsCoder(np.array(_mark(self._size), np.uint32))
        for part in reversed(self._parts):
            coder.encode_reverse(*part)
        return bytes(coder.get_compressed().astype("<u4").tobytes().rstrip(b"\0"))


class Reader:
    """Reads what a `Writer` wrote. Any bytes decode to something: `finish` gives the verdict."""

    def __init__(self, payload: bytes, size: int) -> None:
        if not 0 < len(payload) <= 4 * size + 64 or payload[-1] == 0:
            raise DamagedMessageError(f"{len(payload)} bytes are no payload for {size} values.")
        words = np.frombuffer(bytes(payload) + bytes(-len(payload) % 4), "<u4")
        self._size = size
        self._coder = stream.stack.AnsCoder(words.astype(np.uint32))

    def uniform(self, count: int, limit: int) -> Integers:
        return self._coder.decode(stream.model.Uniform(limit), count)

    def integers(self, count: int) -> Integers:
        first, by_block = divmod(int(self.uniform(1, 2 * len(_TABLES))[0]), 2)
        tables = np.array([first])
        if by_block:
            codes = self._under(np.array([_JUMP]), max(count - 1, 0) // _BLOCK)
            tables = np.concatenate([tables, np.where(codes & 1, -(codes // 2), codes // 2)])
            tables = tables.cumsum()
            if tables.min() < 0 or tables.max() >= _GAMMA:
                raise DamagedMessageError("The payload names a table that does not exist.")
        return self._under(tables, count)

    def _under(self, tables: Integers, count: int) -> Integers:
        tokens = np.empty(count, np.intp)
        for model, places, size in _groups(tables, count):
            tokens[places] = self._coder.decode(model, size)
        values = _FIRST[tokens]
        long = np.flatnonzero(values > 7)
        values[long] += self._coder.decode(_UNIFORM, _SPAN[tokens[long]].astype(np.int32))
        return values

    def finish(self) -> None:
        if self._coder.get_compressed().tolist() != _mark(self._size):
            raise DamagedMessageError("The payload is cut short, too long, or for another model.")
