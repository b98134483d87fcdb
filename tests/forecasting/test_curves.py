"""What a site contributes to the network's curves."""

from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest

from celltide.core.grid import HOUR
from celltide.models.curves import as_load, contribution
from celltide.models.history import History

DAY_SHAPE = np.tile([1.0] * 12 + [3.0] * 12, 4)
SITE = History(np.stack([DAY_SHAPE, 1000 * DAY_SHAPE]), datetime(2026, 1, 5), HOUR)


def test_a_curve_is_the_load_over_its_mean_whatever_the_size_of_the_cells():
    np.testing.assert_allclose(as_load(contribution(SITE, 96, 96)), DAY_SHAPE / 2, rtol=1e-5)


def test_periods_outside_a_site_s_data_are_unknown():
    found = as_load(contribution(SITE, 108, 120))
    assert np.isnan(found[:12]).all() and np.isnan(found[-12:]).all()
    np.testing.assert_allclose(found[12:-12], DAY_SHAPE / 2, rtol=1e-5)


def test_young_dead_and_overflowing_cells_do_not_bend_the_curve():
    young, dead, overflowing = np.full(96, np.nan), np.zeros(96), DAY_SHAPE.copy()
    young[-6:], overflowing[40] = 5, 2**63
    site = replace(SITE, values=np.stack([DAY_SHAPE, young, dead, overflowing]))
    np.testing.assert_allclose(as_load(contribution(site, 96, 96)), DAY_SHAPE / 2, rtol=0.01)


@pytest.mark.parametrize("factor", [1000, 0.001])
def test_a_counter_that_changes_its_unit_puts_no_step_into_the_curve(factor):
    changed = DAY_SHAPE * np.repeat([1, factor], [72, 24])
    site = replace(SITE, values=np.stack([DAY_SHAPE, changed]))
    np.testing.assert_allclose(as_load(contribution(site, 96, 96)), DAY_SHAPE / 2, rtol=1e-5)
