"""Each counter's kind, and the differences of running totals."""

import numpy as np

from celltide.core.arrays import Floats
from celltide.core.counters import Counter, Kind
from celltide.core.errors import CelltideError
from celltide.core.wording import quoted
from celltide.io.assemble.values import Measure
from celltide.io.options import ReadOptions
from celltide.io.parse.measures import UNNAMED, kind_of
from celltide.io.parse.names import UnknownNameError, matching, suggestion

_SAMPLED_CELLS = 32
_RISING_STEPS = 40  # traffic that rises for this many periods on end is no traffic
_WRAPS = (2.0**32, 2.0**64)


def given_kinds(names: list[str], options: ReadOptions) -> list[Kind | None]:
    """The kind that `options` give to each of the counters `names`, if any."""
    given = options.kinds()
    kinds = [given.get("")] * len(names)
    for typed in filter(None, given):
        found = matching(typed, [[name] for name in names])
        if not found:
            message = f"`kind` names {typed!r}{suggestion(typed, names)}, but the counters are"
            raise UnknownNameError("kind", f"{message} {quoted(names)}")
        for index in found:
            kinds[index] = given[typed]
    return [Kind(kind) if kind else None for kind in kinds]


def as_counter(measure: Measure, values: Floats, given: Kind | None, ends: bool) -> Counter:
    """The counter of kind `given`, or of the kind that its name and its values suggest.

    With `ends`, a running total was read at the end of each period and not at its start.
    """
    kind = given or _suggested_kind(measure, values)
    if kind is Kind.CUMULATIVE:
        steps = _sampled_steps(values)
        if (steps < 0).sum() > max(5, (steps > 0).sum() / 2):
            raise CelltideError(
                f"{measure.name!r} falls too often to be a running total; if its differences have "
                "been taken already, give `kind=volume`"
            )
        gap = np.full((len(values), 1), np.nan, values.dtype)
        values = np.hstack([gap, _increases(values)] if ends else [_increases(values), gap])
    return Counter(measure.name, values, kind)


def _suggested_kind(measure: Measure, values: Floats) -> Kind:
    kind = kind_of(measure.description)
    if kind is Kind.PERCENT:
        # PRBs that are counted and not shared out, or data that was standardised.
        lowest, highest = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
        is_stated = "%" in measure.description
        return Kind.LEVEL if lowest < 0 or highest > (105 if is_stated else 100) else kind
    if kind is Kind.LEVEL or measure.name == UNNAMED:
        return kind
    steps = _sampled_steps(values)
    rises, falls = int((steps > 0).sum()), int((steps < 0).sum())
    if kind is Kind.CUMULATIVE:  # a collector may have taken the differences, and kept the name
        return kind if rises >= 4 * falls else Kind.VOLUME
    rises_unevenly = (np.abs(np.diff(steps, axis=1)) > 0.01 * steps[:, 1:]).sum() > rises / 2
    is_long = (steps > 0).sum(axis=1).max(initial=0) >= _RISING_STEPS
    if is_long and rises >= 20 * falls and rises_unevenly:
        raise CelltideError(
            f"{measure.name!r} hardly ever falls, like a running total; give `kind=cumulative` to "
            "take its differences, or `kind=volume` if each value is one period's"
        )
    return kind


def _sampled_steps(values: Floats) -> Floats:
    return np.diff(values[:: len(values) // _SAMPLED_CELLS + 1], axis=1)


def _increases(totals: Floats) -> Floats:
    """From each reading to the next. After a reset it is a gap, unless little was lost."""
    steps = np.diff(totals, axis=1)
    cells, positions = np.nonzero(steps < 0)
    if not len(cells):
        return steps
    steps[cells, positions] = np.nan
    padded = np.pad(steps, ((0, 0), (2, 2)), constant_values=np.nan)
    nearby = np.array([padded[cells, positions + 2 + shift] for shift in (-2, -1, 1, 2)])
    least, most = np.fmin.reduce(nearby), np.fmax.reduce(nearby)
    before, after = totals[cells, positions], totals[cells, positions + 1]
    # A total that restarted from 0 has counted at least its new reading.
    increases = np.where((after >= least / 2) & (after <= 2 * most), after, np.nan)
    for size in _WRAPS:
        wrapped = (size - before) + after
        increases = np.where((before <= size) & (wrapped <= 4 * most), wrapped, increases)
    steps[cells, positions] = increases
    return steps
