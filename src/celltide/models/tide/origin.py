"""The inputs that all leads of one forecast share. Each is a column, scaled to about 1."""

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.core.calendar import SATURDAY
from celltide.models.history import History
from celltide.models.named import Named, by_column
from celltide.models.tide.adjacent import WINDOW_HOURS, Adjacent
from celltide.models.tide.days import fading, sum_over_slots
from celltide.models.tide.past import Past

MEMORY_HOURS = (1, 2, 4, 8, 12, 21, 24, 48, 96, 168)


def soft_log(values: Floats) -> Floats:
    """A logarithm that stays finite at 0."""
    return np.log(values + 0.02)


def origin_inputs(
    history: History, ends: Ints, past: Past, now: Adjacent, repeats: Floats
) -> Named:
    """`repeats` says how well the pattern inside the slots repeats from day to day."""
    return {
        **_recent_course(past, now),
        **_recent_errors(past, now),
        **_residual_memory(past),
        **{name: np.arcsinh(3 * skill) for name, skill in past.skills.items()},
        **_kind_of_series(history, past, now),
        "pattern_repeats": 2 * repeats,
        **_time_of_origin(history, ends, past),
    }


def _recent_course(past: Past, now: Adjacent) -> Named:
    """Which way the load has gone lately."""
    residual = np.arcsinh(now.calm_residual.columns / now.typical)
    inputs = by_column("residual_{}h", WINDOW_HOURS, residual)
    inputs |= by_column("share_{}h", WINDOW_HOURS, np.arcsinh(2 * now.share.columns))
    hours: tuple[int, ...] = (3, 6, 12, 24)
    inputs |= by_column("rise_{}h", hours, np.arcsinh(3 * now.rise.of(hours)))
    hours = (6, 12, 24)
    towards = np.arcsinh(2 * now.towards_other_kind.of(hours))
    inputs |= by_column("towards_other_kind_{}h", hours, towards)
    hours = (6, 24, 96)
    inputs |= by_column("change_{}h", hours, soft_log(now.change.of(hours) / now.typical))

    # Nights show a lasting change in level sooner than busy hours do.
    slots = past.usual.shape[1]
    last_days = np.s_[:, -3 * slots :]
    load = np.where(past.recent.seen[last_days] > 0, past.recent.load[last_days], np.inf)
    troughs = load.reshape(-1, 3, slots).min(axis=2) - past.usual.min(axis=1, keepdims=True)
    troughs[troughs == np.inf] = 0
    return inputs | by_column(
        "trough_{}_days_ago", (3, 2, 1), np.arcsinh(2 * troughs / now.typical)
    )


def _recent_errors(past: Past, now: Adjacent) -> Named:
    """How far the profile has been off lately, and on how much data that rests."""
    hours: tuple[int, ...] = (2, 6, 24, 48, 168)
    inputs = by_column("error_{}h", hours, soft_log(now.error.of(hours) / now.typical) / 2)
    last_slots = np.arcsinh(past.recent.residual[:, -3:-1] / now.typical)
    inputs |= by_column("residual_{}_slots_ago", (3, 2), last_slots)
    last_days = np.arcsinh(now.daily_residual / now.typical)
    inputs |= by_column("residual_{}_days_ago", (4, 3, 2, 1), last_days)
    hours = (1, 3, 12)
    expected = soft_log(now.expected.of(hours) / (now.level + 1e-6))
    inputs |= by_column("expected_{}h", hours, expected)
    return inputs | {f"coverage_{h}h": now.coverage[h] for h in (3, 24, 168)}


def _residual_memory(past: Past) -> Named:
    """How long residuals last, from an hour to a week, and the shape of their distribution."""
    recent, slots = past.recent, past.usual.shape[1]
    calm = recent.calm_residual * fading(20 * slots, recent.seen.shape[1])
    energy = np.vecdot(calm, calm) + 1e-12
    inputs = {}
    for hours in MEMORY_HOURS:
        lag = max(round(hours * slots / 24), 1)
        inputs[f"autocorrelation_{hours}h"] = 2 * np.vecdot(calm[:, lag:], calm[:, :-lag]) / energy

    residual, count = recent.residual, sum_over_slots(recent.seen)
    size = sum_over_slots(np.abs(residual)) + 1e-6
    inputs["heavy_tails"] = np.log(np.vecdot(residual, residual) * count / size**2 + 1)
    inputs["skew"] = 4 * (np.vecdot(residual > 0, recent.seen) / count - 0.5)
    inputs["roughness"] = sum_over_slots(np.abs(residual[:, 1:] - residual[:, :-1])) / size
    inputs["time_at_lowest"] = 2 * np.vecdot(recent.load < 1e-4, recent.seen) / count
    return {name: values[:, None] for name, values in inputs.items()}


def _kind_of_series(history: History, past: Past, now: Adjacent) -> Named:
    """How clear its daily shape is, how far it stands above zero, and how much of it there is."""
    days_seen = past.slots_seen / past.usual.shape[1]
    above_zero = past.lowest / (now.level + now.typical)
    return {
        "level_over_error": soft_log(now.level / now.typical) / 2,
        "swing_over_error": soft_log(past.usual.std(axis=1, keepdims=True) / now.typical) / 2,
        "above_zero": np.arcsinh(np.clip(above_zero, -30, 30)),
        "never_negative": past.days.low >= 0,
        "log_days_seen": np.log(days_seen) / 2,
        "first_two_days": np.minimum(days_seen, 2),
        "log_period": np.array(np.log(24 / history.per_day) / 2),
    }


def _time_of_origin(history: History, ends: Ints, past: Past) -> Named:
    angle = (history.days(ends) % 1 * 2 * np.pi)[:, None]
    day = past.days.day[:, None]
    return {
        "origin_sin": np.sin(angle),
        "origin_cos": np.cos(angle),
        "origin_on_rest_day": history.weekday(day) >= SATURDAY,
        "origin_on_holiday": history.is_holiday(day),
    }
