"""Codecs that quantise each parameter on its own, as finely as their rate allows."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import ClassVar

import numpy as np

from celltide.codecs.base import Vector, budget_bytes, checked_update, finite_float32
from celltide.codecs.entropy import Reader, Writer
from celltide.codecs.levels import (
    DENSE_RATE,
    SCALE_BITS,
    Levels,
    code_levels,
    read_levels,
    read_scale,
    write_levels,
    write_scale,
)
from celltide.codecs.rate_control import fill_budget
from celltide.core.arrays import Floats, Ints

_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
_OFFSET_BITS = 16  # `DeadZone` sends two offsets of a byte each,
_OFFSET_UNITS = 200  # in this many parts of a step,
_OFFSET_ZERO = 128  # counted from here
_SHARE_BITS = 14  # a float16 from 0 to 1 has its two highest bits clear


def _shares_of_peak(update: Vector) -> tuple[Vector, float]:
    """The magnitudes as shares of the largest, and that largest (1 if all are zero)."""
    shares = np.abs(update)
    peak = float(shares.max()) or 1.0
    shares /= np.float32(peak)
    return shares, peak


@lru_cache(maxsize=8)
def _tie_breaker(size: int) -> Vector:
    """Factors just under 1 that differ, so a threshold can pass some of many equal magnitudes."""
    factors = np.linspace(1, 0.98, size, dtype=np.float32)
    factors.flags.writeable = False
    return factors


def _step_within_float32(step: float, highest_level: int) -> float:
    """`step`, or less if a decoded value would overflow."""
    return min(step, 0.999 * _LARGEST_FLOAT32 / highest_level)


def _update_of(places: Ints, values: Floats, size: int) -> Vector:
    update = np.zeros(size, np.float32)
    update[places] = finite_float32(values)
    return update


@dataclass(frozen=True)
class Rounding:
    """Round up or down at random, so that the mean is right, and entropy-code the levels."""

    rate: float
    adaptive: ClassVar[bool] = True
    dense_rate: ClassVar[float] = DENSE_RATE

    def encode(self, update: Vector, rng: np.random.Generator) -> bytes:
        update = checked_update(update)
        shares, peak = _shares_of_peak(update)
        dense = self.rate >= self.dense_rate
        # A level is the floor of share / step + dither.
        dither = rng.random(update.size, np.float32)
        cutoffs = shares / (1 - dither)

        def quantise(step: float) -> Levels:
            places = np.flatnonzero(cutoffs >= step)
            magnitudes = np.maximum(shares[places] / step + dither[places], 1).astype(np.int32)
            return code_levels(
                step, places, magnitudes, update.size, dense=dense, adaptive=self.adaptive
            )

        budget = 8 * budget_bytes(self.rate, update.size) - SCALE_BITS
        levels = fill_budget(quantise, cutoffs, budget)
        highest_level = int(levels.magnitudes.max(initial=1))
        writer = Writer(update.size)
        write_scale(writer, _step_within_float32(levels.step * peak, highest_level))
        write_levels(writer, levels, update)
        return writer.finish()

    def decode(self, payload: bytes, size: int) -> Vector:
        reader = Reader(payload, size)
        step = read_scale(reader)
        places, magnitudes, signs = read_levels(reader, size)
        reader.finish()
        return _update_of(places, signs * magnitudes * step, size)


@dataclass(frozen=True)
class QSGD(Rounding):
    """QSGD (Alistarh et al., 2017): the same rounding, under Elias's fixed code.

    Its step is the norm over a number of levels s; here s is any real number that meets the rate.
    """

    adaptive: ClassVar[bool] = False
    dense_rate: ClassVar[float] = 4.0  # Elias's code spends a whole bit on each zero


@dataclass(frozen=True)
class DeadZone:
    """Round with a bias towards zero, and rebuild each level at the mean of what it stands for.

    The error is never longer than the update, which is what error feedback needs.
    """

    rate: float

    def encode(self, update: Vector, rng: np.random.Generator) -> bytes:
        update = checked_update(update)
        shares, peak = _shares_of_peak(update)
        dense = self.rate >= DENSE_RATE
        round_up_from = 0.57 if dense else 0.68  # in steps; plain rounding has 0.5
        cutoffs = shares * _tie_breaker(update.size)
        cutoffs /= np.float32(round_up_from)

        def quantise(step: float) -> Levels:
            places = np.flatnonzero(cutoffs >= step)
            # The extra 0.001 keeps a value on the threshold from falling to level 0.
            magnitudes = (shares[places] / step + (1.001 - round_up_from)).astype(np.int32)
            return code_levels(step, places, magnitudes, update.size, dense=dense)

        budget = 8 * budget_bytes(self.rate, update.size) - SCALE_BITS - _OFFSET_BITS
        levels = fill_budget(quantise, cutoffs, budget)
        highest_level = int(levels.magnitudes.max(initial=1)) + 1  # with room for its offset
        offsets = np.rint(_mean_offsets(shares, levels) * _OFFSET_UNITS + _OFFSET_ZERO)
        writer = Writer(update.size)
        write_scale(writer, _step_within_float32(levels.step * peak, highest_level))
        writer.uniform(np.clip(offsets, 0, 255), 256)
        write_levels(writer, levels, update)
        return writer.finish()

    def decode(self, payload: bytes, size: int) -> Vector:
        reader = Reader(payload, size)
        step = read_scale(reader)
        first_offset, higher_offset = (reader.uniform(2, 256) - _OFFSET_ZERO) / _OFFSET_UNITS
        places, magnitudes, signs = read_levels(reader, size)
        reader.finish()
        centres = magnitudes + np.where(magnitudes > 1, higher_offset, first_offset)
        return _update_of(places, signs * centres * step, size)


def _mean_offsets(shares: Vector, levels: Levels) -> Floats:
    """How many steps the values lie above their level on average: at level 1, and at all higher."""
    is_higher = levels.magnitudes > 1
    offsets = shares[levels.places] / levels.step - levels.magnitudes
    sums = np.bincount(is_higher, offsets, minlength=2)
    counts = np.bincount(is_higher, minlength=2)
    return sums / np.maximum(counts, 1)


@dataclass(frozen=True)
class TopK:
    """Send the k largest values to float16's precision, for the largest k that meets the rate."""

    rate: float

    def encode(self, update: Vector, rng: np.random.Generator) -> bytes:
        update = checked_update(update)
        shares, peak = _shares_of_peak(update)
        cutoffs = shares * _tie_breaker(update.size)

        def select(threshold: float) -> Levels:
            # Levels of 1 carry the places and signs. The values themselves follow.
            places = np.flatnonzero(cutoffs >= threshold)
            levels = code_levels(threshold, places, np.ones_like(places), update.size, dense=False)
            return replace(levels, bits=levels.bits + _SHARE_BITS * places.size)

        budget = 8 * budget_bytes(self.rate, update.size) - SCALE_BITS
        levels = fill_budget(select, cutoffs, budget, value_bits=_SHARE_BITS - 1)
        writer = Writer(update.size)
        write_scale(writer, peak)
        write_levels(writer, levels, update)
        writer.uniform(shares[levels.places].astype(np.float16).view(np.uint16), 2**_SHARE_BITS)
        return writer.finish()

    def decode(self, payload: bytes, size: int) -> Vector:
        reader = Reader(payload, size)
        peak = read_scale(reader)
        places, _, signs = read_levels(reader, size)
        shares = reader.uniform(places.size, 2**_SHARE_BITS).astype(np.uint16).view(np.float16)
        reader.finish()
        return _update_of(places, signs * shares.astype(np.float64) * peak, size)
