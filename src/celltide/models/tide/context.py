"""The inputs that describe each target: when it is, and how much is known about that time."""

from typing import NamedTuple

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.core.calendar import FRIDAY, SATURDAY, SUNDAY
from celltide.models.history import History
from celltide.models.named import Named
from celltide.models.tide.adjacent import Adjacent
from celltide.models.tide.days import smoothed
from celltide.models.tide.origin import soft_log
from celltide.models.tide.past import ErrorSize, Past
from celltide.models.tide.targets import Targets

DAWN = 4.5 / 24  # where one day of traffic ends and the next begins
LONGEST_LEAD_DAYS = 14  # further leads are told to the network as this one


class Spread(NamedTuple):
    """The expected size of each target's error, and the inputs that say what it rests on."""

    scale: Floats
    inputs: Named


def time_of_targets(history: History, past: Past, ends: Ints, leads: Ints) -> Named:
    lead_days = np.minimum((leads + 1) / history.per_day, LONGEST_LEAD_DAYS).astype(np.float32)
    when = history.days(ends[:, None] + leads + 0.5)
    day = np.floor(when).astype(int)
    angle = ((when - day) * 2 * np.pi).astype(np.float32)
    weekday = history.weekday(day)
    origin_rests = history.weekday(past.days.day)[:, None] >= SATURDAY
    return {
        "log_lead": np.log(lead_days * 24) / 2 - 1,
        "within_2h": np.exp(-lead_days * 12),
        "within_8h": np.exp(-lead_days * 3),
        "first_periods": 1 / (leads + 1).astype(np.float32),
        "same_time_of_day": np.cos(lead_days * np.float32(2 * np.pi)),
        "day_sin": np.sin(angle),
        "day_cos": np.cos(angle),
        "half_day_sin": np.sin(2 * angle),
        "half_day_cos": np.cos(2 * angle),
        "monday": weekday == 0,
        "friday": weekday == FRIDAY,
        "saturday": weekday == SATURDAY,
        "sunday": weekday == SUNDAY,
        "holiday": history.is_holiday(day),
        "kind_of_day_changes": (weekday >= SATURDAY) != origin_rests,
        "before_next_dawn": np.floor(when - DAWN) == np.floor(history.days(ends) - DAWN)[:, None],
    }


def spread(past: Past, at: Targets, now: Adjacent, noise: Floats) -> Spread:
    """From the residuals near the target's time of day, and the `noise` inside its slot."""

    def mean_error(errors: ErrorSize, hours: float) -> Floats:
        total, weight = smoothed(errors.total, hours), smoothed(errors.weight, hours)
        return at.profile((total + now.typical) / (weight + 1))

    usual = mean_error(past.errors, 1.0)
    lately = mean_error(past.last_days_errors, 2.0)
    scale = 0.4 * usual + 0.4 * lately + 0.2 * now.typical + 0.3 * noise
    inputs = {
        "scale_over_typical": np.log(scale / now.typical),
        "errors_lately": np.log(lately / usual),
        "errors_in_this_slot": np.log(mean_error(past.errors, 0.1) / usual),
        "noise_in_slot": noise / scale,
    }
    return Spread(scale, inputs)


def evidence(past: Past, at: Targets, now: Adjacent, centre: Floats, scale: Floats) -> Named:
    """How high the centre is, and how many days stand behind it."""
    return {
        "centre_over_scale": soft_log(centre / scale) / 2,
        "centre_over_level": soft_log(centre / (now.level + 1e-6)),
        "days_behind_slot": np.log1p(at.profile(past.days_seen)) / 2,
        "days_behind_kind": np.log(at.of_kind(past.kind.weight)) / 2,
        "days_behind_weekday": np.log(at.of_weekday(past.extra.weight)),
        "seen_day_ago": at.days_ago(past.recent.seen, 1),
        "seen_week_ago": at.weeks_ago(past.recent.seen, 1),
    }
