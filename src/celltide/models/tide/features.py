"""The network's inputs for each (cell, origin, lead): the paper's two channels, widened.

No input changes when a cell's values are multiplied by a positive number.
"""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.models.architecture import Params, Query
from celltide.models.history import History
from celltide.models.named import Named, pack_names, stacked, unpack_names
from celltide.models.tide import context
from celltide.models.tide.adjacent import Adjacent, adjacent
from celltide.models.tide.detail import within_slots
from celltide.models.tide.offsets import offsets
from celltide.models.tide.origin import origin_inputs
from celltide.models.tide.past import Past, look_back
from celltide.models.tide.targets import Targets

LARGEST_OFFSET = 40  # in units of the scale


@cache
def _first_inputs() -> dict[str, list[str]]:
    return json.loads((files(__package__) / "first_inputs.json").read_bytes())


class InputNames(NamedTuple):
    """Which inputs a network reads, in the order of its weights."""

    origin: list[str]
    offsets: list[str]
    context: list[str]

    @classmethod
    def of(cls, weights: Params) -> "InputNames":
        """Weights that carry no names, as in format 1, read the first release's inputs."""
        if "origin_names" not in weights:
            return cls(**_first_inputs())
        return cls(*(unpack_names(weights[f"{group}_names"]) for group in cls._fields))

    @property
    def widths(self) -> tuple[int, int, int]:
        """Of the three arrays of `Inputs`."""
        return len(self.origin), len(self.offsets) + len(self.context), len(self.offsets)

    def as_weights(self) -> dict[str, np.ndarray]:
        return {f"{group}_names": pack_names(names) for group, names in self._asdict().items()}


class Inputs(NamedTuple):
    """What a network reads. `origin` is (rows, inputs), and the others (rows, leads, inputs)."""

    origin: Floats
    target: Floats  # the offsets, softened, and then the context
    offsets: Floats  # in units of the scale


@dataclass(frozen=True)
class Features:
    """Every input that there is, by name, with offsets in the units of `scale`."""

    origin: Named
    offsets: Named
    context: Named
    scale: Floats  # (rows, leads): the expected size of the error

    @property
    def names(self) -> InputNames:
        return InputNames(list(self.origin), list(self.offsets), list(self.context))

    def inputs(self, names: InputNames) -> Inputs:
        origin = stacked(self.origin, names.origin, (len(self.scale), 1))
        target = stacked(
            self.offsets | self.context, names.offsets + names.context, self.scale.shape
        )
        count = len(names.offsets)
        scaled = target[:count] / self.scale
        scaled.clip(-LARGEST_OFFSET, LARGEST_OFFSET, out=scaled)
        _soften(scaled, out=target[:count])
        return Inputs(origin[..., 0].T, np.moveaxis(target, 0, -1), np.moveaxis(scaled, 0, -1))


def _soften(offsets: Floats, out: Floats) -> None:
    """Write their arcsinh to `out`. NumPy's own takes ten times as long without AVX-512."""
    np.square(offsets, out=out)
    out += 1
    np.sqrt(out, out=out)
    out += offsets
    np.log(out, out=out)


@dataclass(frozen=True)
class Outlook:
    """A cell's features, and what they were built from. Loads are in the units of `past.days`."""

    features: Features
    past: Past
    at: Targets
    now: Adjacent
    centre: Floats  # (rows, leads): the profile of the target's kind of day
    silent: Ints  # periods from the last value to the origin

    @property
    def data_centre(self) -> Floats:
        """A forecast is `data_centre + data_scale * output`, in the data's own unit."""
        return self.past.days.low + self.past.days.span * self.centre

    @property
    def data_scale(self) -> Floats:
        return self.past.unit * self.features.scale

    @property
    def loss_weight(self) -> Floats:
        """The scale over the cell's typical error, with which losses add up across cells."""
        return self.features.scale / self.now.typical


def outlook(history: History, query: Query) -> Outlook:
    """A cell that has fallen silent is forecast from its last value, at longer leads."""
    ends = history.last_seen(query.cells, query.ends) + 1
    silent = query.ends - ends
    leads = query.leads + silent[:, None]
    past = look_back(history, query.cells, ends)
    at = Targets(history, past, leads)
    now = adjacent(past)
    detail = within_slots(past, at)
    centre = at.of_kind(past.kind.mean)
    scale, scale_inputs = context.spread(past, at, now, detail.noise)
    features = Features(
        origin=origin_inputs(history, ends, past, now, detail.repeats),
        offsets=offsets(past, at, now, detail, centre),
        context={
            **context.time_of_targets(history, past, ends, leads),
            **scale_inputs,
            **context.evidence(past, at, now, centre, scale),
        },
        scale=scale,
    )
    return Outlook(features, past, at, now, centre, silent)
