"""A codec for updates whose matrices are near low rank, as a few steps of descent leave them."""

from dataclasses import dataclass
from math import prod

import numpy as np

from celltide.codecs.base import MIN_BUDGET_BYTES, Vector, budget_bytes, checked, finite
from celltide.codecs.scalar import DeadZone
from celltide.core.errors import CelltideError, DamagedMessageError

_PLAIN, _FACTORED = b"\0", b"\1"
_NARROWEST = 8  # a narrower matrix is sent as it is
_MAX_RANK = 32
_WORTH = 12.0  # a component is sent if its variance is this many times the expected error's
_UNIT_GAIN = 128


def _leading(matrix: Vector, rank: int, rng: np.random.Generator) -> tuple[Vector, Vector, Vector]:
    """The first singular vectors and values, by randomised subspace iteration."""
    basis = matrix @ rng.standard_normal((matrix.shape[1], rank + 3), np.float32)
    basis = np.linalg.qr(matrix @ (matrix.T @ np.linalg.qr(basis)[0]))[0]
    left, values, right = np.linalg.svd(basis.T @ matrix, full_matrices=False)
    return (basis @ left).T[:rank], values[:rank], right[:rank]


def _ranks(shapes: list[tuple[int, int]], values: list[Vector], bits: float) -> list[int]:
    """How many components of each matrix deserve bits, by reverse water-filling."""
    owner = np.repeat(np.arange(len(values)), [v.size for v in values])
    numbers = np.array([sum(shape) for shape in shapes])[owner]
    levels = np.log2(np.concatenate(values).astype(np.float64) ** 2 / numbers + 1e-60)
    order = np.argsort(-levels, kind="stable")
    levels, numbers = levels[order], numbers[order]
    errors = ((numbers * levels).cumsum() - 2 * bits) / numbers.cumsum()
    sent = np.count_nonzero(levels > np.maximum(errors + np.log2(_WORTH), levels[0] - 40))
    return np.bincount(owner[order[: max(sent, 1)]], minlength=len(values)).tolist()


def _unit_factors(factors: Vector, rank: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """From rows of (σu, σv), two matrices whose product sums the components σuv'."""
    pairs = factors.astype(np.float64).reshape(rank, -1)
    left, right = pairs[:, :rows], pairs[:, rows:]
    sigma = np.sqrt(np.linalg.norm(left, axis=1) * np.linalg.norm(right, axis=1))
    return left / np.maximum(sigma, 1e-300)[:, None] * (sigma > 0)[:, None], right


@dataclass(frozen=True)
class LowRank:
    """Send each matrix as its leading singular vectors, through the dead-zone quantiser.

    Both vectors of a component are scaled by its singular value, so one step size spreads the bits
    over all of them as they deserve. An update that does better unfactored is sent that way.
    """

    rate: float
    shapes: tuple[tuple[int, ...], ...]

    def _split(self, size: int) -> tuple[list[slice], list[tuple[int, int]], np.ndarray]:
        """Where the matrices lie in an update, their shapes, and a mask of everything else."""
        if size != sum(map(prod, self.shapes)):
            raise CelltideError(f"The codec's shapes do not add up to {size} parameters.")
        parts, shapes, rest, start = [], [], np.ones(size, bool), 0
        for shape in self.shapes:
            rows, columns = prod(shape[:-1]), prod(shape[-1:])
            if min(rows, columns) >= _NARROWEST:
                parts.append(slice(start, start + rows * columns))
                shapes.append((rows, columns))
                rest[parts[-1]] = False
            start += rows * columns
        return parts, shapes, rest

    def encode(self, update: Vector, rng: np.random.Generator) -> bytes:
        update = checked(update)
        room = budget_bytes(self.rate, update.size) - 1
        payloads = [_PLAIN + DeadZone(8 * room / update.size).encode(update, rng)]
        if factored := self._factored(update, room, rng):
            payloads.append(_FACTORED + factored)
        wide = update.astype(np.float64)
        return min(payloads, key=lambda p: np.square(self.decode(p, update.size) - wide).sum())

    def _factored(self, update: Vector, room: int, rng: np.random.Generator) -> bytes | None:
        """A rank for each matrix, a gain for each component, and the quantised factors."""
        parts, shapes, rest = self._split(update.size)
        peak = np.abs(update).max()
        if not parts or not 1e-30 < peak < 1e30:
            return None
        most = min(3 + 8 * room // sum(map(sum, shapes)), _MAX_RANK)
        matrices = [update[part].reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
        found = [_leading(m / peak, min(most, min(m.shape) // 2), rng) for m in matrices]
        ranks = _ranks(shapes, [values for _, values, _ in found], 8 * room)
        room -= len(ranks) + sum(ranks)
        if room < MIN_BUDGET_BYTES:
            return None
        pieces = [
            (np.hstack([left[:rank], right[:rank]]) * (peak * values[:rank, None])).ravel()
            for (left, values, right), rank in zip(found, ranks, strict=True)
        ]
        factors = np.concatenate([*pieces, update[rest]])
        inner = DeadZone(8 * room / factors.size)
        payload = inner.encode(factors, rng)
        received = np.split(
            inner.decode(payload, factors.size), np.cumsum([p.size for p in pieces])
        )
        gains: list[int] = []
        for matrix, piece, rank in zip(matrices, received, ranks, strict=False):
            if rank:
                left, right = _unit_factors(piece, rank, len(matrix))
                overlaps = (left @ left.T) * (right @ right.T)
                best = np.linalg.lstsq(overlaps, (left @ matrix * right).sum(axis=1))[0]
                gains += np.clip(np.rint(best * _UNIT_GAIN), 0, 255).astype(int).tolist()
        return bytes(ranks + gains) + payload

    def decode(self, payload: bytes, size: int) -> Vector:
        parts, shapes, rest = self._split(size)
        inner, kind, body = DeadZone(self.rate), payload[:1], payload[1:]
        if kind == _PLAIN:
            return inner.decode(body, size)
        ranks = list(body[: len(parts)])
        if kind != _FACTORED or len(ranks) < len(parts):
            raise DamagedMessageError("The payload has no valid header.")
        if any(rank > min(shape) // 2 for rank, shape in zip(ranks, shapes, strict=True)):
            raise DamagedMessageError("The payload's ranks do not fit the model.")
        ends = np.cumsum([0, *(r * sum(shape) for r, shape in zip(ranks, shapes, strict=True))])
        header = len(ranks) + sum(ranks)
        factors = inner.decode(body[header:], int(ends[-1] + np.count_nonzero(rest)))
        gains = np.frombuffer(body[len(ranks) : header], np.uint8) / _UNIT_GAIN
        update = np.zeros(size, np.float32)
        update[rest] = factors[ends[-1] :]
        for i, rank in enumerate(ranks):
            if rank:
                left, right = _unit_factors(factors[ends[i] : ends[i + 1]], rank, shapes[i][0])
                update[parts[i]] = finite((left.T * gains[:rank]) @ right).ravel()
                gains = gains[rank:]
        return update
