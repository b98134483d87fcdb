"""A codec for updates whose matrices are near low rank, as a few steps of descent leave them.

A component of a matrix is one term σuv' of its singular value decomposition. A factored payload
holds a byte for each matrix's rank, a byte for each component's gain, and then one dead-zone
payload: every component's σu and σv, followed by all parameters that lie in no matrix.
"""

from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

from celltide.codecs.base import (
    MIN_BUDGET_BYTES,
    Vector,
    budget_bytes,
    checked_update,
    finite_float32,
)
from celltide.codecs.scalar import DeadZone
from celltide.core.arrays import Flags, Floats
from celltide.core.errors import CelltideError, DamagedMessageError

_PLAIN, _FACTORED = b"\0", b"\1"  # the payload's first byte
_NARROWEST = 8  # a narrower matrix is sent as it is
_MAX_RANK = 32
_WORTH = 12.0  # a component is sent if its variance is this many times the expected error's
_UNIT_GAIN = 128


class _Matrix(NamedTuple):
    """Where a matrix lies in an update, and its shape."""

    place: slice
    rows: int
    columns: int

    @property
    def component_size(self) -> int:
        return self.rows + self.columns

    @property
    def max_rank(self) -> int:
        """Past this, the factors of a square matrix outnumber its entries."""
        return min(self.rows, self.columns) // 2

    def within(self, update: Vector) -> Vector:
        return update[self.place].reshape(self.rows, self.columns)


class _Components(NamedTuple):
    """One row of `left` and `right`, and one of `sigmas`, for each component, the largest first."""

    left: Vector
    sigmas: Vector
    right: Vector


@dataclass(frozen=True)
class LowRank:
    """Send each matrix as its leading singular vectors, through the dead-zone quantiser.

    Both vectors of a component are scaled by its singular value, so one step size spreads the bits
    over all of them as they deserve. An update that does better unfactored is sent that way.
    """

    rate: float
    shapes: tuple[tuple[int, ...], ...]

    def encode(self, update: Vector, rng: np.random.Generator) -> bytes:
        update = checked_update(update)
        room = budget_bytes(self.rate, update.size) - len(_PLAIN)
        payloads = [_PLAIN + DeadZone(8 * room / update.size).encode(update, rng)]
        if factored := self._encode_factored(update, room, rng):
            payloads.append(_FACTORED + factored)
        exact = update.astype(np.float64)

        def squared_error(payload: bytes) -> float:
            return np.square(self.decode(payload, update.size) - exact).sum()

        return min(payloads, key=squared_error)

    def decode(self, payload: bytes, size: int) -> Vector:
        matrices, outside = self._layout(size)
        form, body = payload[:1], payload[1:]
        if form == _PLAIN:
            return DeadZone(self.rate).decode(body, size)
        ranks = list(body[: len(matrices)])
        if form != _FACTORED or len(ranks) < len(matrices):
            raise DamagedMessageError("The payload has no valid header.")
        if any(rank > matrix.max_rank for matrix, rank in zip(matrices, ranks, strict=True)):
            raise DamagedMessageError("The payload's ranks do not fit the model.")

        header_size = len(ranks) + sum(ranks)
        ends = _factor_ends(matrices, ranks)
        count = (ends[-1] if ends else 0) + np.count_nonzero(outside)
        numbers = DeadZone(self.rate).decode(body[header_size:], int(count))
        *all_factors, rest = np.split(numbers, ends)
        all_gains = np.frombuffer(body[len(ranks) : header_size], np.uint8) / _UNIT_GAIN
        gains_by_matrix = np.split(all_gains, np.cumsum(ranks, dtype=int))[:-1]

        update = np.zeros(size, np.float32)
        update[outside] = rest
        for matrix, factors, gains in zip(matrices, all_factors, gains_by_matrix, strict=True):
            if gains.size:
                left, right = _unit_left(matrix, factors)
                update[matrix.place] = finite_float32((left.T * gains) @ right).ravel()
        return update

    def _layout(self, size: int) -> tuple[list[_Matrix], Flags]:
        """The matrices that are worth factoring, and a mask of the parameters outside them."""
        if size != sum(map(prod, self.shapes)):
            raise CelltideError(f"The codec's shapes do not add up to {size} parameters.")
        matrices = []
        outside = np.ones(size, bool)
        start = 0
        for shape in self.shapes:
            rows, columns = prod(shape[:-1]), prod(shape[-1:])
            place = slice(start, start + rows * columns)
            if min(rows, columns) >= _NARROWEST:
                matrices.append(_Matrix(place, rows, columns))
                outside[place] = False
            start = place.stop
        return matrices, outside

    def _encode_factored(self, update: Vector, room: int, rng: np.random.Generator) -> bytes | None:
        """At most `room` bytes, or None if there is nothing to factor or no room for it."""
        matrices, outside = self._layout(update.size)
        peak = np.abs(update).max()
        if not matrices or not 1e-30 < peak < 1e30:
            return None
        # Find a few more components than one bit for each of their numbers would pay for.
        affordable = 8 * room // sum(matrix.component_size for matrix in matrices)
        most = min(affordable + 3, _MAX_RANK)
        found = [
            _leading_components(matrix.within(update) / peak, min(most, matrix.max_rank), rng)
            for matrix in matrices
        ]
        ranks = _choose_ranks(matrices, found, bits=8 * room)
        room -= len(ranks) + sum(ranks)
        if room < MIN_BUDGET_BYTES:
            return None

        all_factors = [
            (np.hstack([left[:rank], right[:rank]]) * (peak * sigmas[:rank, None])).ravel()
            for (left, sigmas, right), rank in zip(found, ranks, strict=True)
        ]
        numbers = np.concatenate([*all_factors, update[outside]])
        quantiser = DeadZone(8 * room / numbers.size)
        payload = quantiser.encode(numbers, rng)

        received = np.split(quantiser.decode(payload, numbers.size), _factor_ends(matrices, ranks))
        gains: list[int] = []
        for matrix, factors in zip(matrices, received[:-1], strict=True):
            if factors.size:
                gains += _best_gains(matrix, factors, update)
        return bytes(ranks + gains) + payload


def _leading_components(entries: Vector, rank: int, rng: np.random.Generator) -> _Components:
    """By randomised subspace iteration, with three spare directions."""
    directions = rng.standard_normal((entries.shape[1], rank + 3), np.float32)
    basis = np.linalg.qr(entries @ directions).Q
    basis = np.linalg.qr(entries @ (entries.T @ basis)).Q
    left, sigmas, right = np.linalg.svd(basis.T @ entries, full_matrices=False)
    return _Components((basis @ left).T[:rank], sigmas[:rank], right[:rank])


def _choose_ranks(matrices: list[_Matrix], found: list[_Components], bits: float) -> list[int]:
    """How many components of each matrix deserve bits, by reverse water-filling."""
    matrix_of = np.repeat(np.arange(len(matrices)), [each.sigmas.size for each in found])
    sizes = np.array([matrix.component_size for matrix in matrices])[matrix_of]
    sigmas = np.concatenate([each.sigmas for each in found]).astype(np.float64)
    log_variances = np.log2(sigmas**2 / sizes + 1e-60)  # of one number in each component
    order = np.argsort(-log_variances, kind="stable")
    log_variances, sizes = log_variances[order], sizes[order]
    # A number takes half of log2(variance / error) bits. This is the error at which the first
    # n components use all of `bits`.
    log_errors = ((sizes * log_variances).cumsum() - 2 * bits) / sizes.cumsum()
    lost_in_rounding = log_variances[0] - 40
    sent = log_variances > np.maximum(log_errors + np.log2(_WORTH), lost_in_rounding)
    chosen = order[: max(np.count_nonzero(sent), 1)]
    return np.bincount(matrix_of[chosen], minlength=len(matrices)).tolist()


def _factor_ends(matrices: list[_Matrix], ranks: list[int]) -> list[int]:
    """Where each matrix's factors end among the quantised numbers."""
    sizes = [rank * matrix.component_size for matrix, rank in zip(matrices, ranks, strict=True)]
    return np.cumsum(sizes, dtype=int).tolist()


def _unit_left(matrix: _Matrix, factors: Vector) -> tuple[Floats, Floats]:
    """From each component's σu and σv, the rows u and the rows σv."""
    components = factors.astype(np.float64).reshape(-1, matrix.component_size)
    left, right = components[:, : matrix.rows], components[:, matrix.rows :]
    sigmas = np.sqrt(np.linalg.norm(left, axis=1) * np.linalg.norm(right, axis=1))[:, None]
    return left / np.maximum(sigmas, 1e-300) * (sigmas > 0), right


def _best_gains(matrix: _Matrix, factors: Vector, update: Vector) -> list[int]:
    """The multiples of the quantised components that rebuild the matrix best, as bytes."""
    left, right = _unit_left(matrix, factors)
    overlaps = (left @ left.T) * (right @ right.T)
    projections = (left @ matrix.within(update) * right).sum(axis=1)
    gains = np.linalg.lstsq(overlaps, projections)[0]
    return np.clip(np.rint(gains * _UNIT_GAIN), 0, 255).astype(int).tolist()
