"""Cells learn from their network's curves, and from nothing that they should not see."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from celltide import Forecaster
from celltide.core.counters import Counter
from celltide.core.grid import HOUR, Grid
from celltide.core.panel import Panel
from celltide.data.generator import START
from celltide.data.networks import networks

CELLS, DAYS = 30, 24


def network(seed):
    rng = np.random.default_rng(seed)
    load = networks(rng, np.array([CELLS]), DAYS, HOUR, np.zeros(DAYS, bool)).load
    ids = pl.Series("unique_id", [f"{cell:02}" for cell in range(CELLS)])
    return Panel(ids, ids, Grid(START, HOUR), (Counter("y", load),))


PANEL = network(0)


@pytest.fixture(scope="module")
def trained():
    return Forecaster(rounds=1).fit(PANEL.until(24 * 18))


def medians(forecaster, panel):
    return forecaster.predict(panel)["celltide"].to_numpy().reshape(-1, 24)


def test_new_cells_take_their_shape_from_the_network():
    errors = {0: 0.0, 1: 0.0}
    for seed in range(4):
        panel = network(seed)
        known = panel.values[:, :-24].copy()
        known[:8, :-6] = np.nan
        for rounds in errors:
            young = panel.with_values(known)
            found = medians(Forecaster(rounds=rounds).fit(young), young)
            errors[rounds] += np.abs(found - panel.values[:, -24:])[:8].mean()
    assert errors[1] < 0.85 * errors[0]


def test_a_new_counter_takes_its_shape_from_the_cell_s_others():
    hours = np.arange(24 * 15)
    nightly = 1.2 + np.cos(2 * np.pi * (hours - 3) / 24)  # unlike most cells, it is busy at night
    loads = nightly * np.random.default_rng(0).lognormal(0, 0.03, (3, 1, len(hours)))
    loads[0, :, :-30] = np.nan
    counters = tuple(Counter(name, load[:, :-24]) for name, load in zip("abc", loads, strict=True))
    cell = replace(PANEL.take(np.array([0])), counters=counters)
    alone, together = (
        np.abs(medians(Forecaster(rounds=1).fit(panel), panel)[0] - nightly[-24:]).mean()
        for panel in (cell.only("a"), cell)
    )
    assert together < 0.6 * alone


def test_with_stale_curves_a_lone_cell_is_forecast_as_without_any(trained):
    lone = PANEL.take(np.array([3]))
    without = Forecaster(rounds=1, curves=False).fit(PANEL.until(24 * 18))
    assert np.array_equal(medians(trained, lone), medians(without, lone))
    fresh = lone.until(24 * 18 + 5)
    assert not np.allclose(medians(trained, fresh), medians(without, fresh), rtol=1e-3)


def test_without_rounds_no_cell_reads_another():
    alone = Forecaster(rounds=0).fit(PANEL)
    np.testing.assert_allclose(
        medians(alone, PANEL.take(np.array([3]))), medians(alone, PANEL)[[3]], rtol=1e-4
    )


@settings(max_examples=8)
@given(st.integers(24 * 18, 24 * 23), st.sampled_from([0, 1e9, np.nan]))
def test_nothing_after_a_cutoff_changes_the_forecast_from_it(trained, cutoff, later):
    values = PANEL.values.copy()
    values[:2, :cutoff] = np.nan  # these two have not begun at the cutoff
    values[2:5, cutoff - 7 : cutoff] = 0
    changed = values.copy()
    changed[5:, cutoff:] = changed[0, cutoff:] = later
    ends, quantiles = np.array([cutoff]), np.array([0.1, 0.5, 0.9])
    panels = (
        PANEL.with_values(values),
        PANEL.with_values(changed),
        PANEL.with_values(values).until(cutoff),
    )
    first, *others = (trained.model.forecast(each, ends, 24, quantiles)[2] for each in panels)
    for other in others:
        np.testing.assert_allclose(other, first, rtol=1e-4)


def test_no_cell_s_unit_reaches_another(trained):
    sizes = 10.0 ** np.linspace(-6, 12, CELLS)[:, None]
    resized = medians(trained, PANEL.with_values(PANEL.values * sizes)) / sizes
    np.testing.assert_allclose(resized, medians(trained, PANEL), rtol=2e-3)


def test_a_saved_model_reads_the_same_curves_and_sites(tmp_path):
    frame = PANEL.to_frame().with_columns(mast=pl.col("unique_id").cast(int) // 3)
    forecaster = Forecaster(rounds=1).fit(frame, site_col="mast", value_col="y")
    forecaster.save(tmp_path / "model")
    for given_again in (frame, frame.drop("mast")):
        again = Forecaster.load(tmp_path / "model").predict(given_again)
        assert_frame_equal(again, forecaster.predict())
