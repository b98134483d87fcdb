"""Update -> bytes -> update. Every codec has one dial: its budget in bits per parameter."""

from collections.abc import Callable

from celltide.codecs.base import Codec, Distortion, Float32, distortion, with_feedback
from celltide.codecs.scalar import QSGD, DeadZone, Rounding, TopK
from celltide.errors import CelltideError

__all__ = ["CODECS", "Codec", "Distortion", "distortion", "make_codec", "with_feedback"]

MIN_RATE, MAX_RATE = 0.001, 16.0

CODECS: dict[str, Callable[[float], Codec]] = {
    "none": lambda rate: Float32(),
    "topk": TopK,
    "qsgd": QSGD,
    "rounding": Rounding,
    "deadzone": DeadZone,
}


def make_codec(name: str, rate: float) -> Codec:
    """The codec `name`, whose payloads take at most `rate` bits a parameter (`none` takes 32)."""
    if name not in CODECS:
        raise CelltideError(f"There is no codec {name!r}. Choose from {', '.join(CODECS)}.")
    if name != "none" and not MIN_RATE <= rate <= MAX_RATE:
        raise CelltideError(
            f"A codec's rate is from {MIN_RATE:g} to {MAX_RATE:g} bits a parameter, not {rate:g}."
        )
    return CODECS[name](rate)
