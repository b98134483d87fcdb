"""Rival forecasts, each as its offset from the centre. The network's median is a mix of them.

The centre is the profile of the target's kind of day. All are of shape (rows, leads), or a column
where every lead has the same.
"""

import numpy as np

from celltide.core.arrays import Floats
from celltide.models.named import Named
from celltide.models.tide.adjacent import Adjacent
from celltide.models.tide.days import smoothed, sum_over_slots
from celltide.models.tide.detail import Detail
from celltide.models.tide.past import Past
from celltide.models.tide.targets import Targets


def offsets(past: Past, at: Targets, now: Adjacent, detail: Detail, centre: Floats) -> Named:
    residual = past.recent.residual
    smooth_residual = smoothed(residual.reshape(-1, at.slots), 2.0).reshape(residual.shape)
    return {
        **_from_other_profiles(past, at, now, centre),
        **_from_the_profile_itself(past, at, centre),
        **_from_earlier_days(past, at, smooth_residual, centre),
        **_from_the_last_hours(past, at, now, smooth_residual, centre),
        "last_period": detail.last_period,
        "last_half_slot": detail.last_half_slot,
        "pattern_in_slot": detail.pattern,
    }


def _from_other_profiles(past: Past, at: Targets, now: Adjacent, centre: Floats) -> Named:
    """Slower, faster and sturdier profiles. Their shapes and their levels count separately."""
    usual, median = at.profile(past.usual), past.percentiles[50]

    def level_and_shape(profile: Floats) -> tuple[Floats, Floats]:
        level = (sum_over_slots(profile)[:, None] / at.slots + now.floor) / (now.level + now.floor)
        shape = (profile + now.floor) / level - now.floor - past.usual
        return (level - 1) * (centre + now.floor), shape

    long_level, long_shape = level_and_shape(past.long)
    fast_level, fast_shape = level_and_shape(past.fast)
    week_level, week_shape = level_and_shape(past.week_median)
    _, median_shape = level_and_shape(median)
    found: Named = {
        "usual_day": usual - centre,
        "long_shape": at.profile(long_shape),
        "long_shape_smooth": at.profile(smoothed(long_shape, 1.0)),
        "fast_shape": at.profile(fast_shape),
        "fast_shape_smooth": at.profile(smoothed(fast_shape, 1.0)),
        "week_median_shape": at.profile(week_shape),
        "long_level": long_level,
        "fast_level": fast_level,
        "week_level": week_level,
        "with_bursts": at.profile(past.usual_with_bursts) - usual,
        "week_lowest": at.profile(past.week_lowest) - usual,
        "week_highest": at.profile(past.week_highest) - usual,
    }
    for percent in (10, 30, 70, 90):
        found[f"percentile_{percent}"] = at.profile(past.percentiles[percent] - median)
    found["median_shape"] = at.profile(median_shape)
    found["median_smooth"] = at.profile(smoothed(median - past.usual, 1.0))
    return found


def _from_the_profile_itself(past: Past, at: Targets, centre: Floats) -> Named:
    """The centre smoothed or shifted in time, and with what the last days or the weekday add."""
    kind, extra = past.kind.mean, past.extra.mean
    return {
        "last_days": at.profile(past.last_days_residual),
        "last_days_smooth": at.profile(smoothed(past.last_days_residual, 2.0)),
        "kind_smooth": at.of_kind(smoothed(kind - past.usual[:, None], 2.0)),
        "usual_smooth": at.profile(smoothed(past.usual, 1.0) - past.usual),
        "later_in_the_day": at.of_kind(np.roll(kind, 1, axis=2) - np.roll(kind, -1, axis=2)) / 2,
        "weekday": at.of_weekday(extra),
        "weekday_smooth": at.of_weekday(smoothed(extra, 2.0)),
        "weekday_level": at.of_weekday(smoothed(extra, 6.0)),
        "other_kind_of_day": at.of_kind(kind[:, ::-1]) - centre,
    }


def _from_earlier_days(past: Past, at: Targets, smooth_residual: Floats, centre: Floats) -> Named:
    """The residuals at the target's time on earlier days."""

    def median_of_three_days(recent: Floats) -> Floats:
        """It follows a lasting change and ignores one odd day."""
        a, b, c = (at.days_ago(recent, days) for days in (1, 2, 3))
        return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))

    recent = past.recent
    return {
        "day_ago": at.days_ago(recent.residual, 1),
        "two_days_ago": at.days_ago(recent.residual, 2),
        "week_ago": at.weeks_ago(recent.residual, 1),
        "day_ago_smooth": at.days_ago(smooth_residual, 1),
        "two_days_ago_smooth": at.days_ago(smooth_residual, 2),
        "week_ago_smooth": at.weeks_ago(smooth_residual, 1),
        "two_weeks_ago_smooth": at.weeks_ago(smooth_residual, 2),
        "three_days_median": median_of_three_days(recent.residual),
        "three_days_median_smooth": median_of_three_days(smooth_residual),
        "seasonal_naive": at.days_ago(recent.load, 1) - centre * at.days_ago(recent.seen, 1),
    }


def _from_the_last_hours(
    past: Past, at: Targets, now: Adjacent, smooth_residual: Floats, centre: Floats
) -> Named:
    """What the last hours showed, carried forward as an amount, a share or a trend."""
    found = {f"carry_residual_{hours}h": now.residual[hours] for hours in (1, 2, 6, 24)}
    like_usual = centre + now.floor
    for hours in (1, 3, 6, 12, 24, 48, 96, 168, 336):
        found[f"carry_share_{hours}h"] = now.share[hours] * like_usual
    like_yesterday = np.maximum(centre + at.days_ago(smooth_residual, 1), 0) + now.floor
    for hours in (3, 12, 24):
        found[f"carry_rise_{hours}h"] = now.rise[hours] * like_yesterday
    found["carry_growth"] = now.growth * like_usual

    load, seen = past.recent.load, past.recent.seen
    last = load[:, -1:]
    found["last_value"] = last - centre
    found["flat_level"] = now.level - centre
    for name, slots_back in {"step_in_a_slot": 1, "step_in_a_day": at.slots}.items():
        found[name] = (last - load[:, -1 - slots_back, None]) * seen[:, -1 - slots_back, None]
    return found
