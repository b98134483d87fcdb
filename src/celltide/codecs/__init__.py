"""Update -> bytes -> update. Every codec has one dial: its budget in bits per parameter."""

from collections.abc import Callable, Iterable

from celltide.codecs.autoencoder import Autoencoder
from celltide.codecs.base import Codec, Distortion, Float32, distortion, with_feedback
from celltide.codecs.lowrank import LowRank
from celltide.codecs.scalar import QSGD, DeadZone, Rounding, TopK
from celltide.core.errors import CelltideError

__all__ = ["CODECS", "Codec", "Distortion", "distortion", "make_codec", "with_feedback"]

MIN_RATE, MAX_RATE = 0.001, 16.0

_FLAT: dict[str, Callable[[float], Codec]] = {
    "topk": TopK,
    "qsgd": QSGD,
    "rounding": Rounding,
    "autoencoder": Autoencoder,
    "deadzone": DeadZone,
}
CODECS = ("none", *_FLAT, "lowrank")


def make_codec(name: str, rate: float, shapes: Iterable[Iterable[int]] | None = None) -> Codec:
    """The codec `name`, whose payloads take at most `rate` bits a parameter (`none` takes 32).

    `shapes` are those of the tensors in an update, in order. Only `lowrank` needs them.
    """
    if name not in CODECS:
        raise CelltideError(f"There is no codec {name!r}. Choose from {', '.join(CODECS)}.")
    if name == "none":
        return Float32()
    if not MIN_RATE <= rate <= MAX_RATE:
        raise CelltideError(
            f"A codec's rate is from {MIN_RATE:g} to {MAX_RATE:g} bits a parameter, not {rate:g}."
        )
    if name in _FLAT:
        return _FLAT[name](rate)
    if shapes is None:
        raise CelltideError("The codec 'lowrank' needs the shapes of the model's tensors.")
    return LowRank(rate, tuple(map(tuple, shapes)))
