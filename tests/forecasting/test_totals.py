"""Means and totals, over groups of cells and over longer periods."""

from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from typer.testing import CliRunner

from celltide import CelltideError, Forecaster, evaluate
from celltide.cli import app
from celltide.core.counters import Counter, Kind
from celltide.core.grid import HOUR, Grid
from celltide.core.panel import Panel
from celltide.data.generator import generate
from celltide.forecasting.means import NODES, mean_from

MEAN, LOW, HIGH = (pl.col(f"celltide-{name}") for name in ("mean", "lo-80", "hi-80"))
PANEL = generate(6, 16)
CELLS = pl.DataFrame({"unique_id": PANEL.ids, "Region": ["north"] * 4 + ["south"] * 2})
BY_REGION = {"group_by": "region", "cells": CELLS}


def panel_of(values, kind=Kind.VOLUME, start=datetime(2026, 1, 5), zone=None):
    ids = pl.Series("unique_id", [f"{cell:03}" for cell in range(len(values))])
    return Panel(ids, ids, Grid(start, HOUR, zone), (Counter("y", np.array(values, float), kind),))


def forecast(panel, **options):
    return Forecaster(rounds=0).fit(panel).predict(**options)


def backtest(panel, **options):
    return Forecaster(rounds=0).cross_validation(panel, **options)


@pytest.mark.parametrize("law", [stats.norm(3), stats.expon(), stats.lognorm(0.8), stats.uniform()])
def test_the_mean_of_a_known_distribution(law):
    assert mean_from(law.ppf(NODES)) == pytest.approx(law.mean(), rel=0.01)


@pytest.mark.parametrize("kind", [Kind.VOLUME, Kind.LEVEL, Kind.PERCENT])
def test_means_and_truths_combine_by_their_kind(kind):
    panel = panel_of(PANEL.values / PANEL.values.max() * 100, kind)
    cells = CELLS.with_columns(panel.ids)
    options = {"windows": 2, "step": "1d", "mean": True}
    hours = backtest(panel, **options).join(cells, on="unique_id")
    both = pl.col("y", "celltide-mean")
    by_region = hours.group_by("ds", unique_id="Region").agg(
        both.sum() if kind.adds_over_cells else both.mean()
    )
    by_day = by_region.group_by(pl.col("ds").dt.truncate("1d"), "unique_id").agg(
        both.sum() if kind.adds_over_periods else both.mean()
    )
    for per, expected in ((None, by_region), ("1d", by_day)):
        totals = backtest(panel, group_by="region", cells=cells, per=per, level=80, **options)
        assert_frame_equal(totals.select(expected.columns), expected, check_row_order=False)
        assert totals.select(pl.col("celltide").is_between(LOW, HIGH).all()).item()
        assert (
            0 <= totals["celltide-lo-80"].min() <= totals["celltide-hi-80"].max() <= kind.bounds[1]
        )


def noisy(cells, shared):
    """A flat load, of whose noise each hour this share is common to all cells."""
    rng, hours = np.random.default_rng(0), 24 * 30
    noise = shared * rng.normal(size=hours) + (1 - shared) * rng.normal(size=(cells, hours))
    return panel_of(100 + 10 * noise)


def test_a_group_s_band_allows_for_how_its_cells_move_together():
    apart, together = (
        backtest(noisy(25, shared), windows=5, level=80, group_by="all").select(HIGH - LOW).mean()
        for shared in (0, 1)
    )
    # Every cell has the same noise in both, and the total's is five times as large in the second.
    assert together.item() == pytest.approx(2 * stats.norm.ppf(0.9) * 250, rel=0.25)
    assert apart.item() < together.item() / 3


def test_a_day_s_band_holds_where_the_sum_of_its_hours_bands_is_far_too_wide():
    table = backtest(noisy(30, 0), windows=5, level=80, per="1d")
    assert 0.7 < table.select(pl.col("y").is_between(LOW, HIGH).mean()).item() < 0.92


@pytest.mark.parametrize("options", [BY_REGION, {"per": "1d"}, BY_REGION | {"per": "6h"}])
def test_nothing_after_a_cutoff_changes_its_totals(options):
    gappy = PANEL.values.copy()
    gappy[0, 100:130] = gappy[4, :200] = gappy[1, -60:] = np.nan
    changed = gappy.copy()
    changed[:, -48:] = 1e6
    first, second = (
        backtest(PANEL.with_values(values), windows=2, level=80, **options)
        .filter(pl.col("cutoff") == pl.col("cutoff").min())
        .drop("y")
        for values in (gappy, changed)
    )
    assert_frame_equal(first, second, check_exact=True)


def test_gaps_and_new_cells_do_not_lower_a_total_and_cells_that_are_gone_do_not_raise_it():
    values = np.full((4, 24 * 20), 10.0)
    values[0, -30:] = values[1, :-72] = values[2, -24 * 8 :] = np.nan
    total = forecast(panel_of(values), group_by="all", mean=True)
    np.testing.assert_allclose(total.select("celltide", MEAN), 30, rtol=0.02)
    assert backtest(panel_of(values), group_by="all")["y"].null_count() == 24


def test_days_are_those_of_the_local_clock():
    start = datetime(2026, 3, 10, 7, tzinfo=ZoneInfo("Europe/Rome"))  # 29 March has 23 hours
    panel = panel_of(np.ones((1, 17 * 24)), start=start, zone="Europe/Rome")
    table = forecast(panel, horizon="3d", per="1d")
    assert table["ds"].dt.strftime("%d %H").to_list() == ["28 00", "29 00", "30 00"]
    assert table["celltide"].to_list() == pytest.approx([24, 23, 24])


def test_no_cell_is_left_out_of_the_groups():
    table = forecast(PANEL, group_by="Region", cells=CELLS.head(5), mean=True, horizon=1)
    assert table["unique_id"].to_list() == ["(no Region)", "north", "south"]
    whole = forecast(PANEL, group_by="all", mean=True, horizon=1)
    assert table["celltide-mean"].sum() == pytest.approx(whole["celltide-mean"].item())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group_by": "region"}, "needs `cells`"),
        ({"cells": CELLS}, "`group_by`"),
        ({"group_by": "city", "cells": CELLS}, "no column 'city'"),
        (BY_REGION | {"cells": pl.concat([CELLS, CELLS.with_columns(Region=pl.lit("x"))])}, "keep"),
        ({"per": "5h"}, "must divide a day"),
        ({"per": "1d", "horizon": "36h"}, "whole number"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(CelltideError, match=message):
        forecast(PANEL, **options)


def test_the_command_totals_several_counters_by_site_with_a_saved_model(tmp_path):
    frame = PANEL.to_frame().join(CELLS, on="unique_id").with_columns(users=pl.col("y").sqrt())
    frame.write_parquet(tmp_path / "in.parquet")
    fitted = Forecaster(rounds=0).fit(frame, value_col=["y", "users"], site_col="Region")
    fitted.save(tmp_path / "model")
    words = f"forecast {tmp_path}/in.parquet --model {tmp_path}/model --group-by site --per 1d"
    done = CliRunner().invoke(app, [*words.split(), "--mean", "--out", "-"])
    written = pl.read_csv(done.stdout_bytes, try_parse_dates=True)
    expected = fitted.predict(per="1d", mean=True, **BY_REGION)
    assert_frame_equal(written, expected, check_dtypes=False)
    assert written["counter"].to_list() == ["y", "y", "users", "users"] and "Wrote" in done.stderr


def test_totals_are_scored_beside_the_naive_forecasts_of_the_total():
    total = replace(panel_of(PANEL.values.sum(axis=0, keepdims=True)), grid=PANEL.grid)
    grouped = evaluate(PANEL, Forecaster(rounds=0), group_by="all").accuracy["mase"]
    summed = evaluate(total, Forecaster(rounds=0)).accuracy["mase"]
    assert grouped["seasonal_naive"] == pytest.approx(summed["seasonal_naive"], rel=1e-4)
