"""From a cell's volume to its load in percent, which rises ever more slowly as it nears 100.

The curve is load = CEILING * (1 - exp(-a * volume ** b)), a straight line between the logarithms
of the volume and of the "pressure" -log(1 - load / CEILING).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from celltide.capacity.loads import weekly_loads
from celltide.core.arrays import Flags, Floats
from celltide.core.gaps import mean_of
from celltide.models.daily.series import correlation, filled, median, slope
from celltide.models.tide.network import KNOTS, MEDIAN

CEILING = 102.0  # a little above 100, so that a full cell has a finite pressure
FIT_DAYS, ANCHOR_WEEKS = 182, 4
LEAST_CORRELATION = 0.6  # under this, the volume does not explain the load
POWERS = (0.3, 2.0)  # the range of b
DRIFT_WEEKS = 13  # in this time, a cell's curve drifts by about its scatter


@dataclass(frozen=True, eq=False)
class Saturation:
    """Each cell's line through (`log_volume`, `log_pressure`), with its slope and its scatter."""

    log_volume: Floats
    log_pressure: Floats
    power: Floats
    scatter: Floats
    fits: Flags
    full: float  # the load of a full cell, in the counter's unit

    @classmethod
    def of(cls, volume: Floats, load: Floats) -> "Saturation":
        """From the daily busy hours of both counters."""
        full = 1.0 if is_fraction(load) else 100.0
        volume, load = volume[:, -FIT_DAYS:], load[:, -FIT_DAYS:] * (100 / full)
        both = (volume > 0) & (load > 0)
        volume, load = np.where(both, volume, np.nan), np.where(both, np.minimum(load, 100), np.nan)
        by_day = _centred(np.log(volume)), _centred(_log_pressure(load))
        x, y = np.log(weekly_loads(volume)), _log_pressure(weekly_loads(load))
        # Where the volume has hardly moved, pressure is taken to be in proportion to it.
        power = np.clip(1 + slope(_centred(y - x), _centred(x), ridge=0.02), *POWERS)
        misses = _centred(y - power[:, None] * x)
        anchors = median(x[:, -ANCHOR_WEEKS:]), median((y - power[:, None] * x)[:, -ANCHOR_WEEKS:])
        return cls(
            log_volume=anchors[0],
            log_pressure=anchors[1] + power * anchors[0],
            power=power,
            scatter=np.sqrt(filled(mean_of(misses**2, 1))),
            fits=(correlation(*by_day) > LEAST_CORRELATION) & ~np.isnan(anchors[0]),
            full=full,
        )

    def loads(self, volume_knots: Floats, cells: Flags) -> Floats:
        """The `KNOTS` of the load of `cells`, from those of the volume of all cells."""
        log_volume, log_pressure, power, scatter = (
            each[cells, None, None]
            for each in (self.log_volume, self.log_pressure, self.power, self.scatter)
        )
        growth = np.maximum(np.log(np.maximum(volume_knots[cells], 1e-30)) - log_volume, -20)
        middle = growth[..., [MEDIAN]]
        drift = np.sqrt(1 + np.arange(growth.shape[1]) / DRIFT_WEEKS)[:, None]
        scores = ndtri(KNOTS)
        spread = np.sign(scores) * np.hypot(power * (growth - middle), scatter * drift * scores)
        percent = -CEILING * np.expm1(-np.exp(log_pressure + power * middle + spread))
        return np.minimum(percent, 100) * (self.full / 100)


def is_fraction(load: Floats) -> bool:
    """Whether a counter of the kind percent is reported from 0 to 1."""
    return not (load > 1).any()


def _log_pressure(load: Floats) -> Floats:
    return np.log(-np.log1p(-load / CEILING))


def _centred(values: Floats) -> Floats:
    return values - mean_of(values, 1)[:, None]
