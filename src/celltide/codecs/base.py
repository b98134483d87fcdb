"""What a codec is, the codec that does nothing, and what can be said of any codec."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from celltide.core.arrays import Floats
from celltide.core.errors import CelltideError, DamagedMessageError

Vector = NDArray[np.float32]

MAX_SIZE = 2**24 - 2
"""The most parameters in one update: the entropy coder's integers have 24 bits."""

MIN_BUDGET_BYTES = 32
"""A short vector may use this much whatever the rate, or a header would leave room for nothing."""


class Codec(Protocol):
    """Turns an update into bytes and back. A codec keeps no state, so threads can share one."""

    def encode(self, update: Vector, rng: np.random.Generator) -> bytes:
        """The payload for a flat, finite `update`. Any randomness comes from `rng`."""

    def decode(self, payload: bytes, size: int) -> Vector:
        """The `size` values in `payload`, or `DamagedMessageError`."""


def checked_update(update: Vector) -> Vector:
    """`update` as float32, if it can be sent."""
    update = np.asarray(update, np.float32)
    if update.ndim != 1 or not 0 < update.size <= MAX_SIZE:
        raise CelltideError(
            f"An update is a flat array of 1 to {MAX_SIZE:,} values, not of shape {update.shape}."
        )
    if not np.isfinite(update).all():
        raise CelltideError("The update holds NaN or infinity, so training has diverged.")
    return update


def finite_float32(values: Floats) -> Vector:
    """Decoded `values` as float32, if they fit."""
    if not np.abs(values).max(initial=0) <= np.finfo(np.float32).max:
        raise DamagedMessageError("The payload holds values that are not finite.")
    return values.astype(np.float32)


def budget_bytes(rate: float, size: int) -> int:
    """The longest payload for `size` parameters at `rate` bits each."""
    return max(int(rate * size / 8), MIN_BUDGET_BYTES)


@dataclass(frozen=True)
class Float32:
    """Four little-endian bytes for each parameter."""

    def encode(self, update: Vector, rng: np.random.Generator) -> bytes:
        return checked_update(update).astype("<f4").tobytes()

    def decode(self, payload: bytes, size: int) -> Vector:
        if len(payload) != 4 * size:
            raise DamagedMessageError(f"The payload has {len(payload)} bytes, not {4 * size}.")
        return finite_float32(np.frombuffer(payload, "<f4"))


def with_feedback(
    codec: Codec, update: Vector, residual: Vector, rng: np.random.Generator
) -> tuple[bytes, Vector, float]:
    """Encode an update with error feedback: what this round cannot carry is sent in later ones.

    The coding error is kept in proportion to <wanted, received> / <received, received>. That is 1
    for a codec that sends a part of its input, and 1 / (1 + relative variance) for an unbiased one,
    whose noise would otherwise compound.

    Args:
        codec: Any codec.
        update: This round's flat update.
        residual: What earlier rounds left unsent, at first zeros.
        rng: The source of the codec's randomness.

    Returns:
        The payload, the new residual, and the share of the coding error that this holds. The new
        residual is never longer than `update + residual`.

    Example:
        >>> update, rng = np.float32([1, 2]), np.random.default_rng(0)
        >>> payload, residual, _ = with_feedback(Float32(), update, np.zeros_like(update), rng)
    """
    wanted = np.asarray(update + residual, np.float32)
    payload = codec.encode(wanted, rng)
    received = codec.decode(payload, wanted.size)
    if np.array_equal(received, wanted):
        return payload, np.zeros_like(wanted), 1.0
    share_kept = 1.0
    sent = np.flatnonzero(received != 0)
    if sent.size:
        values = received[sent].astype(np.float64)
        projection = (values * wanted[sent]).sum() / (values * values).sum()
        share_kept = float(np.clip(projection, 0, 1))
    return payload, (wanted - received) * np.float32(share_kept), share_kept


@dataclass(frozen=True)
class Distortion:
    """Mean squared errors per parameter. `total = shared + independent / K` for K devices."""

    per_device: float
    """Of one upload, on average: the variance in Eq. 3, and the L(w) of Eq. 4."""
    total: float
    """Of the mean of the uploads: the left side of Eq. 4."""
    independent: float
    """The part of `per_device` that differs between devices, which averaging divides by K."""
    shared: float
    """The part of `per_device` that devices have in common, which averaging leaves."""


def distortion(sent: Floats, received: Floats) -> Distortion:
    """Split the error of K uploads into what averaging removes and what it leaves.

    `shared` is the mean product of two devices' errors: unbiased, so it can fall just below zero.
    A lone upload's error counts as independent.

    Args:
        sent: The updates before encoding, one to a row.
        received: The same updates after decoding.

    Example:
        >>> distortion(np.zeros((2, 2)), np.array([[1.0, 3.0], [1.0, -1.0]]))
        Distortion(per_device=3.0, total=1.0, independent=4.0, shared=-1.0)
    """
    if np.shape(sent) != np.shape(received) or np.ndim(sent) != 2 or not np.size(sent):
        raise CelltideError("Distortion needs two arrays of one shape, devices by parameters.")
    errors = np.subtract(received, sent, dtype=np.float64)
    devices = len(errors)
    per_device = float(np.einsum("ki,ki->", errors, errors) / errors.size)
    total = float(np.square(errors.mean(axis=0)).mean())
    shared = (devices * total - per_device) / (devices - 1) if devices > 1 else 0.0
    return Distortion(per_device, total, per_device - shared, shared)
