"""Codecs that quantise each parameter on its own, as finely as their rate allows."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from celltide.codecs.base import Vector, budget_bytes, checked, finite
from celltide.codecs.entropy import Reader, Writer
from celltide.codecs.levels import (
    DENSE_RATE,
    Levels,
    fill,
    normalised,
    plan_levels,
    read_levels,
    read_scale,
    tie_breaker,
    write_floats,
    write_levels,
)

_LARGEST = float(np.finfo(np.float32).max)


def _scattered(places: np.ndarray, values: np.ndarray, size: int) -> Vector:
    update = np.zeros(size, np.float32)
    update[places] = finite(values)
    return update


@dataclass(frozen=True)
class Rounding:
    """Round up or down at random, so that the mean is right, and entropy-code the levels."""

    rate: float
    adaptive: ClassVar[bool] = True
    dense_rate: ClassVar[float] = DENSE_RATE

    def encode(self, update: Vector, rng: np.random.Generator) -> bytes:
        update = checked(update)
        shares, peak = normalised(update)
        dither = rng.random(update.size, np.float32)
        keys = shares / (1 - dither)

        def at(step: float) -> Levels:
            places = np.flatnonzero(keys >= step)
            magnitudes = np.maximum(shares[places] / step + dither[places], 1).astype(np.int32)
            dense = self.rate >= self.dense_rate
            return plan_levels(
                step, places, magnitudes, update.size, dense=dense, adaptive=self.adaptive
            )

        levels = fill(at, keys, 8 * budget_bytes(self.rate, update.size) - 32)
        writer = Writer(update.size)
        ceiling = 0.999 * _LARGEST / int(levels.magnitudes.max(initial=1))
        write_floats(writer, [min(levels.step * peak, ceiling)])
        write_levels(writer, levels, update)
        return writer.finish()

    def decode(self, payload: bytes, size: int) -> Vector:
        reader = Reader(payload, size)
        step = read_scale(reader)
        places, magnitudes, signs = read_levels(reader, size)
        reader.finish()
        return _scattered(places, signs * magnitudes * step, size)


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
        update = checked(update)
        shares, peak = normalised(update)
        dense = self.rate >= DENSE_RATE
        threshold = 0.57 if dense else 0.68  # in steps; plain rounding has 0.5
        keys = shares * tie_breaker(update.size)
        keys /= np.float32(threshold)

        def at(step: float) -> Levels:
            places = np.flatnonzero(keys >= step)
            magnitudes = (shares[places] / step + (1.001 - threshold)).astype(np.int32)
            return plan_levels(step, places, magnitudes, update.size, dense=dense, adaptive=True)

        levels = fill(at, keys, 8 * budget_bytes(self.rate, update.size) - 48)
        # How far the values of level 1, and of all higher levels, lie from their level on average.
        higher = levels.magnitudes > 1
        offsets = shares[levels.places] / levels.step - levels.magnitudes
        means = np.bincount(higher, offsets, 2) / np.maximum(np.bincount(higher, minlength=2), 1)
        writer = Writer(update.size)
        ceiling = 0.999 * _LARGEST / (int(levels.magnitudes.max(initial=1)) + 1)
        write_floats(writer, [min(levels.step * peak, ceiling)])
        writer.uniform(np.clip(np.rint(means * 200 + 128), 0, 255), 256)
        write_levels(writer, levels, update)
        return writer.finish()

    def decode(self, payload: bytes, size: int) -> Vector:
        reader = Reader(payload, size)
        step = read_scale(reader)
        first, higher = (reader.uniform(2, 256) - 128) / 200
        places, magnitudes, signs = read_levels(reader, size)
        reader.finish()
        centres = magnitudes + np.where(magnitudes > 1, higher, first)
        return _scattered(places, signs * centres * step, size)


@dataclass(frozen=True)
class TopK:
    """Send the k largest values to float16's precision, for the largest k that meets the rate."""

    rate: float

    def encode(self, update: Vector, rng: np.random.Generator) -> bytes:
        update = checked(update)
        shares, peak = normalised(update)
        keys = shares * tie_breaker(update.size)

        def at(step: float) -> Levels:
            places = np.flatnonzero(keys >= step)
            ones = np.ones_like(places)
            levels = plan_levels(step, places, ones, update.size, dense=False, adaptive=True)
            return Levels(step, places, ones, levels.plans, levels.bits + 14 * places.size)

        levels = fill(at, keys, 8 * budget_bytes(self.rate, update.size) - 32, bits_each=13)
        writer = Writer(update.size)
        write_floats(writer, [peak])
        write_levels(writer, levels, update)
        # A float16 from 0 to 1 has its two highest bits clear.
        writer.uniform(shares[levels.places].astype(np.float16).view(np.uint16), 2**14)
        return writer.finish()

    def decode(self, payload: bytes, size: int) -> Vector:
        reader = Reader(payload, size)
        peak = read_scale(reader)
        places, _, signs = read_levels(reader, size)
        shares = reader.uniform(places.size, 2**14).astype(np.uint16).view(np.float16)
        reader.finish()
        return _scattered(places, signs * shares.astype(np.float64) * peak, size)
