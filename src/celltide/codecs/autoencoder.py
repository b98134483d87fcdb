"""The high-distortion codec: an autoencoder over chunks of weights, trained beforehand."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from celltide.codecs.base import Vector, budget_bytes, checked, finite
from celltide.codecs.scalar import DeadZone
from celltide.core.errors import DamagedMessageError

CHUNK, HIDDEN, LATENT = 32, 64, 8
WEIGHTS = Path(__file__).with_name("autoencoder.safetensors")


def apply(xp: Any, weights: Any, half: str, rows: Any) -> Any:
    """The `encoder` or the `decoder`, on NumPy or JAX. With no biases, it works at any scale."""
    hidden = xp.maximum(rows @ weights[f"{half}_in"], 0)
    return rows @ weights[f"{half}_skip"] + hidden @ weights[f"{half}_out"]


@cache
def _weights() -> dict[str, np.ndarray]:
    return {name: array.astype(np.float64) for name, array in load_file(WEIGHTS).items()}


@dataclass(frozen=True)
class Autoencoder:
    """Squeeze each chunk of 32 weights into 8 numbers, and quantise those to meet the rate.

    The chunks start at a random offset, so that what one round cannot carry another can.
    """

    rate: float

    def encode(self, update: Vector, rng: np.random.Generator) -> bytes:
        update, offset = checked(update), int(rng.integers(CHUNK))
        chunks = np.zeros(((offset + update.size - 1) // CHUNK + 1, CHUNK))
        chunks.ravel()[offset : offset + update.size] = update
        # The limit keeps the decoder's output within float32.
        latents = np.clip(apply(np, _weights(), "encoder", chunks).ravel(), -1e35, 1e35)
        inner = DeadZone(8 * (budget_bytes(self.rate, update.size) - 1) / latents.size)
        return bytes([offset]) + inner.encode(latents, rng)

    def decode(self, payload: bytes, size: int) -> Vector:
        if not payload or (offset := payload[0]) >= CHUNK:
            raise DamagedMessageError("The payload has no valid header.")
        count = ((offset + size - 1) // CHUNK + 1) * LATENT
        latents = DeadZone(self.rate).decode(payload[1:], count).reshape(-1, LATENT)
        return finite(apply(np, _weights(), "decoder", latents).ravel()[offset : offset + size])
