"""Update -> bytes -> update. Every codec has one dial: its budget in bits per parameter."""

from collections.abc import Callable, Iterable

from celltide.codecs.autoencoder import Autoencoder
from celltide.codecs.base import Codec, Distortion, Float32, distortion, with_feedback
from celltide.codecs.lowrank import LowRank
from celltide.codecs.scalar import QSGD, DeadZone, Rounding, TopK
from celltide.core.errors import CelltideError

__all__ = ["CODECS", "Codec", "Distortion", "distortion", "make_codec", "with_feedback"]

MIN_RATE, MAX_RATE = 0.001, 16.0

_WITHOUT_SHAPES: dict[str, Callable[[float], Codec]] = {
    "topk": TopK,
    "qsgd": QSGD,
    "rounding": Rounding,
    "autoencoder": Autoencoder,
    "deadzone": DeadZone,
}
CODECS = ("none", *_WITHOUT_SHAPES, "lowrank")


def make_codec(name: str, rate: float, shapes: Iterable[Iterable[int]] | None = None) -> Codec:
    """Build a codec, which has `encode(update, rng)` and `decode(payload, size)`.

    Args:
        name: One of `CODECS`.
        rate: The most bits that a payload takes for each parameter. `none` always takes 32.
        shapes: Those of the tensors in an update, in order. Only `lowrank` needs them.

    Example:
        >>> import numpy as np
        >>> codec = make_codec("deadzone", 0.25)
        >>> payload = codec.encode(np.ones(8000, np.float32), np.random.default_rng(0))
        >>> received = codec.decode(payload, 8000)
    """
    if name not in CODECS:
        raise CelltideError(f"There is no codec {name!r}. Choose from {', '.join(CODECS)}.")
    if name == "none":
        return Float32()
    if not MIN_RATE <= rate <= MAX_RATE:
        raise CelltideError(
            f"A codec's rate is from {MIN_RATE:g} to {MAX_RATE:g} bits a parameter, not {rate:g}."
        )
    if name in _WITHOUT_SHAPES:
        return _WITHOUT_SHAPES[name](rate)
    if shapes is None:
        raise CelltideError("The codec 'lowrank' needs the shapes of the model's tensors.")
    return LowRank(rate, tuple(map(tuple, shapes)))
