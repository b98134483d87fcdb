from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from advice.networks import at, panel_of
from scipy.stats import norm

from celltide.advice.peaks import QUANTILES, busy_hours, chance_above, congestion, day_edges, ranked
from celltide.core.grid import HOUR, Grid
from celltide.forecasting.forecasts import Forecasts

LEVELS = np.array(QUANTILES)


def test_chances_match_a_normal_distribution():
    level = np.linspace(-2.3, 2.3, 47)
    values = np.broadcast_to(norm.ppf(LEVELS), (len(level), 1, len(LEVELS)))
    assert chance_above(values, LEVELS, level)[:, 0] == pytest.approx(norm.sf(level), abs=0.002)


def test_a_certain_load_passes_only_a_lower_level():
    chance = chance_above(np.full((3, 1, len(LEVELS)), 5.0), LEVELS, np.array([4, 5, 6]))
    assert chance[:, 0] == pytest.approx([0.99, 0.01, 0.01])


def test_congestion_is_ranked_by_chance_with_stale_cells_last():
    means = {"calm": [5, 5, 5], "gone": [20] * 3, "later": [5, 9, 11], "soon": [9.5, 5, 5]}
    panel = panel_of({name: np.ones(48) for name in means})
    values = np.array(list(means.values()))[:, None, :, None] + norm.ppf(LEVELS)
    ahead, stale = Forecasts(np.array([48]), LEVELS, values), np.arange(4) == 1
    table = ranked(congestion(panel, ahead, np.full(4, 10), stale, 0.1))
    assert table.select("rank", "unique_id", "start", "peak", "hours_at_risk", "stale").rows() == [
        (1, "later", at(2, 1), at(2, 2), 2, False),
        (2, "soon", at(2, 0), at(2, 0), 1, False),
        (3, "gone", at(2, 0), at(2, 0), 3, True),
    ]
    assert table["probability"][:2].to_list() == pytest.approx(norm.sf([1, 0.5]), abs=0.003)
    assert table["peak_probability"][0] == pytest.approx(norm.sf(-1), abs=0.003)


def test_the_busy_hour_is_sixty_minutes_on_end_and_may_be_past():
    load = np.ones(3 * 96)
    load[96 + 33 : 96 + 37] = 5  # 08:15 on the day on which the data end, at noon
    load[2 * 96 + 10] = 9  # the highest period of the next day is not in its busy hour
    load[2 * 96 + 82 : 2 * 96 + 86] = 4  # which lies after the horizon's end
    panel = panel_of({"a": load[:144]}, timedelta(minutes=15))
    table = busy_hours(panel, load[None, 144:], day_edges(panel.grid, 144, 96))
    assert table.drop("unique_id").rows() == [
        (date(2026, 1, 6), at(1, 8.25), at(1, 9.25), 5, True),
        (date(2026, 1, 7), at(2, 20.5), at(2, 21.5), 4, False),
    ]


def test_days_end_at_local_midnight():
    grid = Grid(datetime(2026, 3, 28, tzinfo=ZoneInfo("Europe/Rome")), HOUR, "Europe/Rome")
    assert day_edges(grid, 24, 24).tolist() == [24, 47, 71]
    assert day_edges(grid, 24, 23).tolist() == [24, 47]
