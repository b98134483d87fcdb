"""The high-distortion codec: an autoencoder over chunks of weights, trained beforehand."""

import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

import numpy as np
from safetensors.numpy import load_file

from celltide.codecs.base import Vector, budget_bytes, checked_update, finite_float32
from celltide.codecs.scalar import DeadZone
from celltide.core.arrays import Floats
from celltide.core.errors import DamagedMessageError

CHUNK = 32  # weights that are encoded together
HIDDEN = 64
LATENT = 8  # numbers that stand for a chunk
WEIGHTS = Path(__file__).with_name("autoencoder.safetensors")
_LARGEST_LATENT = 1e35  # keeps the decoder's output within float32


def forward(xp: ModuleType, weights: Any, half: Literal["encoder", "decoder"], rows: Any) -> Any:
    """One half of the network, where `xp` is `numpy` or `jax.numpy`.

    It has no biases, so it works at any scale.
    """
    hidden = xp.maximum(rows @ weights[f"{half}_in"], 0)
    return rows @ weights[f"{half}_skip"] + hidden @ weights[f"{half}_out"]


@cache
def _trained_weights() -> dict[str, Floats]:
    return {name: array.astype(np.float64) for name, array in load_file(WEIGHTS).items()}


@dataclass(frozen=True)
class Autoencoder:
    """Squeeze each chunk of 32 weights into 8 numbers, and quantise those to meet the rate.

    The chunks start at a random offset, the payload's first byte, so that what one round cannot
    carry another can.
    """

    rate: float

    def encode(self, update: Vector, rng: np.random.Generator) -> bytes:
        update = checked_update(update)
        offset = int(rng.integers(CHUNK))
        chunks = np.zeros((math.ceil((offset + update.size) / CHUNK), CHUNK))
        chunks.ravel()[offset : offset + update.size] = update
        latents = forward(np, _trained_weights(), "encoder", chunks).ravel()
        latents = np.clip(latents, -_LARGEST_LATENT, _LARGEST_LATENT)
        room = budget_bytes(self.rate, update.size) - 1
        return bytes([offset]) + DeadZone(8 * room / latents.size).encode(latents, rng)

    def decode(self, payload: bytes, size: int) -> Vector:
        if not payload or payload[0] >= CHUNK:
            raise DamagedMessageError("The payload has no valid header.")
        offset = payload[0]
        chunk_count = math.ceil((offset + size) / CHUNK)
        latents = DeadZone(self.rate).decode(payload[1:], chunk_count * LATENT)
        chunks = forward(np, _trained_weights(), "decoder", latents.reshape(chunk_count, LATENT))
        return finite_float32(chunks.ravel()[offset : offset + size])
