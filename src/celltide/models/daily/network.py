"""A network that reads named inputs and gives quantiles. NumPy forecasts, and JAX trains.

An encoder digests what is known at the origin, once for all leads. The trunk and the head are
those of the hourly model.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from celltide.core.arrays import Floats
from celltide.core.stored import grouped, prefixed
from celltide.models.architecture import Params
from celltide.models.daily.series import LogScale, filled
from celltide.models.named import Named, pack_names, stacked, unpack_names
from celltide.models.tide import network as tide

ENCODER_WIDTH = 40
FARTHEST_RIVAL = 40  # in units of the noise


class Names(NamedTuple):
    """Which inputs a network reads, in its order. See `Inputs`."""

    traits: list[str]
    levels: list[str]
    lead_traits: list[str]
    rivals: list[str]


class Arrays(NamedTuple):
    """The inputs side by side, with levels and rivals in units of the noise."""

    traits: Any
    levels: Any
    lead_traits: Any
    rivals: Any


@dataclass(frozen=True)
class Inputs:
    """The median forecast, in logarithms, is `centre` plus a mix of the levels and the rivals.

    `traits` and `levels` have a value for each row, the others for each row and lead. NaN stands
    for what cannot be known, and reaches the network as zero.
    """

    log_scale: LogScale
    centre: Floats
    noise: Floats
    traits: Named
    levels: Named
    lead_traits: Named
    rivals: Named

    @property
    def names(self) -> Names:
        return Names(*(sorted(getattr(self, group)) for group in Names._fields))

    def arrays(self, names: Names) -> Arrays:
        def side_by_side(group: Named, order: list[str], shape: tuple[int, ...]) -> Floats:
            return np.moveaxis(filled(stacked(group, order, shape)), 0, -1)

        levels = side_by_side(self.levels, names.levels, self.noise.shape) / self.noise[:, None]
        rivals = side_by_side(self.rivals, names.rivals, self.centre.shape)
        return Arrays(
            side_by_side(self.traits, names.traits, self.noise.shape),
            np.clip(levels, -FARTHEST_RIVAL, FARTHEST_RIVAL),
            side_by_side(self.lead_traits, names.lead_traits, self.centre.shape),
            np.clip(rivals / self.noise[:, None, None], -FARTHEST_RIVAL, FARTHEST_RIVAL),
        )


def random_weights(seed: int, names: Names) -> Params:
    """Untrained weights. Each group of inputs has a matrix with one row for each name."""
    rng = np.random.default_rng(seed)

    def dense(rows: int, columns: int, gain: float) -> np.ndarray:
        return rng.normal(0, gain / rows**0.5, (rows, columns)).astype(np.float32)

    for_lead = len(names.lead_traits) + len(names.rivals)
    mixed = len(names.levels) + len(names.rivals)
    return tide.random_weights(seed, ENCODER_WIDTH, for_lead, mixed) | {
        "traits": dense(len(names.traits), ENCODER_WIDTH, 0.6),
        "levels": dense(len(names.levels), ENCODER_WIDTH, 0.6),
        "encoder_bias": np.zeros(ENCODER_WIDTH, np.float32),
        "encoder_gate": dense(ENCODER_WIDTH, ENCODER_WIDTH, 1),
        "encoder_value": dense(ENCODER_WIDTH, ENCODER_WIDTH, 1),
        "encoder_out": dense(ENCODER_WIDTH, ENCODER_WIDTH, 0.3),
    }


def _squashed(xp: Any, offsets: Any) -> Any:
    return offsets / xp.sqrt(1 + xp.abs(offsets))


class Features(NamedTuple):
    """What the layers read at the origin and for each lead, and the offsets that the head mixes."""

    traits: Any
    levels: Any
    target: Any
    offsets: Any

    @classmethod
    def of(cls, xp: Any, given: Arrays) -> "Features":
        target = xp.concatenate([given.lead_traits, _squashed(xp, given.rivals)], axis=2)
        rows, leads, _ = target.shape
        levels = xp.broadcast_to(given.levels[:, None], (rows, leads, given.levels.shape[1]))
        offsets = xp.concatenate([levels, given.rivals], axis=2)
        return cls(given.traits, _squashed(xp, given.levels), target, offsets)


def knots(xp: Any, params: Any, given: Features) -> Any:
    """The `KNOTS` quantiles of each row and lead, as offsets from the centre in units of noise."""
    origin = given.traits @ params["traits"] + given.levels @ params["levels"]
    origin = origin + params["encoder_bias"]
    gate = xp.maximum(origin @ params["encoder_gate"], 0)
    origin = origin + (gate * xp.tanh(origin @ params["encoder_value"])) @ params["encoder_out"]
    return tide.head(xp, params, tide.trunk(xp, params, origin, given.target), given.offsets)


@dataclass(frozen=True, eq=False)
class Network:
    """The mean of `members`, which were trained from different starts on the inputs `names`.

    They agree on generated traffic and differ on real traffic, where their mean is better.
    """

    members: list[Params]
    names: Names

    def stored(self) -> Params:
        """As one flat dict of arrays."""
        names = {group: pack_names(each) for group, each in self.names._asdict().items()}
        stored = prefixed("names", names)
        for number, member in enumerate(self.members):
            stored |= prefixed(f"member{number}", member)
        return stored

    @classmethod
    def from_stored(cls, stored: Params) -> "Network":
        parts = grouped(stored)
        names = parts.pop("names")
        members = [parts[name] for name in sorted(parts)]
        return cls(members, Names(*(unpack_names(names[group]) for group in Names._fields)))

    def logs(self, given: Inputs, quantiles: Floats) -> Floats:
        """Forecasts of shape (rows, leads, quantiles), on the inputs' `log_scale`."""
        features = Features.of(np, given.arrays(self.names))
        total = np.sum([knots(np, member, features) for member in self.members], axis=0)
        offsets = total @ tide.interpolation(quantiles) / len(self.members)
        return given.centre[..., None] + given.noise[:, None, None] * offsets
