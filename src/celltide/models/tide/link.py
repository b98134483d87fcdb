"""How a cell has moved with a curve, and the rival forecasts that follow from the curve's."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.models.history import History
from celltide.models.named import Named
from celltide.models.tide.days import fading, row_products, slots_per_day, smoothed
from celltide.models.tide.features import Features, Outlook
from celltide.models.tide.origin import soft_log
from celltide.models.tide.past import RECENT_DAYS
from celltide.models.tide.reference import CURVE_FLOOR, Reference, Series

HALF_LIVES = (1, 4, 16, 64, 256)  # hours, of the means that end at the origin
YOUNG_DAYS = 4  # after about this long, a cell's own shape is a better guide than a curve's


class Axis:
    """The recent slots and the targets, which all rows of a query with peers share."""

    def __init__(self, history: History, end: int, leads: Ints) -> None:
        self.slots = slots_per_day(history)
        periods_in_slot = history.per_day / self.slots
        length = RECENT_DAYS * self.slots
        self.fading = np.stack([fading(h * self.slots / 24, length) for h in HALF_LIVES], axis=1)
        self.fading[self.fading < 1e-20] = 0  # subnormal numbers are slow
        self.slowest_fading = self.fading[:, -1].copy()

        past_rests = history.on_rest_day(end + (np.arange(-length, 0) + 0.5) * periods_in_slot)
        target_rests = history.on_rest_day(end + leads + 0.5)
        target_slots = ((leads + 0.5) // periods_in_slot).astype(int) % self.slots

        # Places in a pair of profiles, for working days and for days of rest.
        days, past_slots = np.divmod(np.arange(length), self.slots)
        self._past_places = past_rests * self.slots + past_slots
        self._target_places = target_rests * self.slots + target_slots
        self._into_places = np.zeros((length, 2 * self.slots), np.float32)
        self._into_places[np.arange(length), self._past_places] = fading(10, RECENT_DAYS)[days]

    def by_kind_of_day(self, recent: Floats) -> Floats:
        """Sums over the days, fading over ten, as (rows, working or resting, slots)."""
        return (recent @ self._into_places).reshape(len(recent), 2, self.slots)

    def at_targets(self, by_kind: Floats) -> Floats:
        return by_kind.reshape(len(by_kind), -1).take(self._target_places, axis=1)

    def in_the_past(self, by_kind: Floats) -> Floats:
        return by_kind.reshape(len(by_kind), -1).take(self._past_places, axis=1)


@dataclass(frozen=True)
class _Pair:
    """A cell and its curve where both were seen. Sums have a column for each of `HALF_LIVES`."""

    seen: Floats
    cell: Floats
    curve: Floats
    weight: Floats
    cell_sums: Floats
    curve_sums: Floats

    @classmethod
    def of(cls, cell: Series, curve: Series, axis: Axis) -> "_Pair":
        seen = cell.seen * curve.seen
        cell_load = cell.load * seen
        curve_load = (curve.load + CURVE_FLOOR / 5) * seen
        sums = (values @ axis.fading for values in (seen, cell_load, curve_load))
        return cls(seen, cell_load, curve_load, *sums)

    @cached_property
    def ratios(self) -> Floats:
        """The cell's load over the curve's. Where a short mean has no data, the longest serves."""
        overall = self.cell_sums[:, -1:] / (self.curve_sums[:, -1:] + 1e-9)
        return (self.cell_sums + 0.02 * overall) / (self.curve_sums + 0.02)


def link(ahead: Outlook, cell: Series, reference: Reference, axis: Axis) -> Features:
    """All inputs are 0 for a row that has no curve, or has never been seen beside it."""
    pair = _Pair.of(cell, reference.series, axis)
    parts = [
        _by_level(ahead, cell, reference, axis, pair),
        _by_time_of_day(ahead, cell, reference, axis, pair),
        _by_residuals(ahead, cell, reference, axis, pair),
    ]
    present = (pair.weight[:, -1:] > 1e-3).astype(np.float32)
    origin = {"present": present, **reference.inputs}
    origin |= {name: values for part in parts for name, values in part.origin.items()}
    offsets = {name: values for part in parts for name, values in part.offsets.items()}
    context = {name: values for part in parts for name, values in part.context.items()}

    def if_present(inputs: Named) -> Named:
        return inputs if present.all() else {name: each * present for name, each in inputs.items()}

    return Features(
        if_present(origin), if_present(offsets), if_present(context), ahead.features.scale
    )


def _by_level(
    ahead: Outlook, cell: Series, reference: Reference, axis: Axis, pair: _Pair
) -> Features:
    """For a young cell: the curve's forecast, scaled to the cell's level."""
    forecast = reference.series.forecast + CURVE_FLOOR / 5
    days_seen = ahead.past.slots_seen / axis.slots
    youth = 1 / (1 + np.square(days_seen / YOUNG_DAYS))
    ratios = pair.ratios
    overall = ratios[:, -1:]
    offsets = {"scaled": youth * (overall * forecast - cell.forecast)}
    origin = {}
    for column, hours in enumerate(HALF_LIVES[:3]):
        offsets[f"scaled_{hours}h"] = youth * (ratios[:, [column]] - overall) * forecast
        origin[f"ratio_{hours}h"] = np.arcsinh(2 * (ratios[:, [column]] / (overall + 1e-3) - 1))

    # A cell's nights may be deeper or shallower than the network's.
    weight = pair.weight[:, -1:] + 1e-6
    curve_mean = pair.curve_sums[:, -1:] / weight
    swing = pair.curve - curve_mean
    swing *= pair.seen
    misfit = pair.cell - overall * pair.curve
    weighted_swing = swing * axis.slowest_fading
    swing_size = row_products(swing, weighted_swing)
    extra_slope = row_products(misfit, weighted_swing) / (swing_size + 0.3)
    offsets["deeper_swing"] = youth * extra_slope * (forecast - curve_mean)
    offsets["flatter"] = youth * overall * (curve_mean - forecast)

    mean_misfit = np.abs(misfit, out=misfit) @ axis.slowest_fading[:, None] / weight
    origin["misfit"] = soft_log(mean_misfit / ahead.now.typical) / 2
    origin["relative_misfit"] = soft_log(mean_misfit / (overall * curve_mean + 1e-3)) / 2
    origin["extra_slope"] = np.arcsinh(2 * extra_slope / (overall + 1e-3))
    origin["curve_while_seen"] = soft_log(curve_mean)
    origin["swing_while_seen"] = np.log1p(swing_size) / 2
    scale = ahead.features.scale
    context = {
        "curve": soft_log(forecast),
        "scaled_over_scale": soft_log(overall * forecast / scale) / 2,
        "curve_width": soft_log(reference.width * overall * forecast / scale) / 2,
    }
    return Features(origin, offsets, context, scale)


def _by_time_of_day(
    ahead: Outlook, cell: Series, reference: Reference, axis: Axis, pair: _Pair
) -> Features:
    """The cell's ratio to the curve at each time of day, times the curve's forecast.

    Days that were odd everywhere drop out of that ratio.
    """
    forecast = reference.series.forecast + CURVE_FLOOR / 5
    overall = pair.ratios[:, -1:, None]
    cell_sums, curve_sums = axis.by_kind_of_day(pair.cell), axis.by_kind_of_day(pair.curve)

    def ratio_profiles(hours: float) -> tuple[Floats, Floats]:
        """Over all days, and for each kind of day. Each leans on the coarser one."""
        above, below = smoothed(cell_sums, hours), smoothed(curve_sums, hours)
        all_days = above[:, :1] + above[:, 1:] + 0.05 * overall
        all_days /= below[:, :1] + below[:, 1:] + 0.05
        return np.repeat(all_days, 2, axis=1), (above + 0.3 * all_days) / (below + 0.3)

    _, sharp = ratio_profiles(0.5)
    all_days, by_kind = ratio_profiles(1.5)
    _, broad = ratio_profiles(4.0)
    expected = axis.at_targets(by_kind) * forecast
    offsets = {
        "by_slot": expected - cell.forecast,
        "by_slot_sharp": axis.at_targets(sharp - by_kind) * forecast,
        "by_slot_broad": axis.at_targets(broad - by_kind) * forecast,
        "by_slot_any_day": axis.at_targets(all_days - by_kind) * forecast,
    }

    # What is left is the cell's own doing, which need not last as long as the network's.
    own_residual = pair.cell - axis.in_the_past(sharp) * pair.curve
    residual_sums = own_residual @ axis.fading
    fitted_sums = pair.cell_sums - residual_sums
    floor = ahead.now.floor
    shares = residual_sums / (fitted_sums + floor * (pair.weight + 0.1))
    origin = {}
    for column, hours in enumerate(HALF_LIVES[:4]):
        offsets[f"own_share_{hours}h"] = shares[:, [column]] * (expected + floor)
        origin[f"own_share_{hours}h"] = np.arcsinh(3 * shares[:, [column]])
    own_error = np.abs(own_residual, out=own_residual) @ axis.fading / (pair.weight + 1e-3)
    origin["own_error"] = soft_log(own_error[:, -1:] / ahead.now.typical)
    origin["own_error_lately"] = soft_log(own_error[:, [2]] / ahead.now.typical)
    return Features(origin, offsets, {}, ahead.features.scale)


def _by_residuals(
    ahead: Outlook, cell: Series, reference: Reference, axis: Axis, pair: _Pair
) -> Features:
    """The curve's departures from its own profile, as far as the cell has followed them."""
    overall = pair.ratios[:, -1:]
    root_weight = pair.seen * np.sqrt(axis.slowest_fading)  # for both sides of a product
    own, curve = cell.residual * root_weight, reference.series.residual * root_weight
    together = overall * row_products(own, curve)
    own_size, lent_size = row_products(own, own), overall**2 * row_products(curve, curve)
    # The slope starts from 1, with the weight of the noise in one slot of four.
    doubt = 4 * np.square(ahead.now.typical)
    slope = np.clip((together + doubt) / (lent_size + doubt), 0, 3)

    load = slope * (cell.centre + overall * CURVE_FLOOR)
    offsets = {f"lent_{name}": share * load for name, share in reference.offsets.items()}
    origin = {
        "slope": slope,
        "correlation": 2 * together / np.sqrt(own_size * lent_size + 1e-12),
        "shared_size": np.log((lent_size + 0.01 * doubt) / (own_size + doubt)) / 3,
    }
    return Features(origin, offsets, {}, ahead.features.scale)
