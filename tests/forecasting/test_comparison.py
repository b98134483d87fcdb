"""Whether federating pays."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import stats
from typer.testing import CliRunner

from celltide import CelltideError, Forecaster, evaluate
from celltide.cli import app
from celltide.data.generator import generate
from celltide.forecasting.comparison import Trial, comparison_of, other_ways, verdict_sentence
from celltide.forecasting.scores import Scores

PANEL = replace(generate(4, 12), sites=pl.Series(["a", "a", "b", "b"]))


def test_each_way_is_the_backtest_with_its_own_settings(tmp_path):
    sites = dict(zip(PANEL.ids, PANEL.sites, strict=True))
    frame = PANEL.to_frame().with_columns(site=pl.col("unique_id").replace(sites))
    frame.write_parquet(tmp_path / "in.parquet")
    words = f"backtest {tmp_path}/in.parquet --site-col site --rounds 1 --compare --json"
    done = CliRunner().invoke(app, [*words.split(), "--out", str(tmp_path / "out.csv")])
    facts = json.loads(done.stdout)
    ways = facts["comparison"]["ways"]
    assert ways["federation"]["sql"] == facts["accuracy"]["sql"]
    for name, method in (("site", "local"), ("pooled", "pooled")):
        alone = evaluate(PANEL, Forecaster(rounds=1, method=method))
        assert ways[name]["sql"] == pytest.approx(alone.accuracy["sql"])
    assert ways["cell"]["sql"] == pytest.approx(
        evaluate(PANEL, Forecaster(rounds=0)).accuracy["sql"]
    )
    assert ways["cell"]["uplink_bytes"] == 0 < ways["federation"]["uplink_bytes"]


def test_a_private_federation_can_be_compared():
    ways = other_ways(Forecaster(rounds=0, epsilon=2, seed=3).fit(PANEL).model, PANEL)
    assert {(settings.epsilon, settings.seed) for settings, _ in ways.values()} == {(None, 3)}


def compared(cell, federation, sites):
    def trial(loss):
        return Trial(Scores({"celltide": loss}, {}, loss, {"80": loss}), 0)

    losses = {"cell": cell, "site": cell * 2, "federation": federation, "pooled": federation}
    return comparison_of({name: trial(loss) for name, loss in losses.items()}, pl.Series(sites))


@pytest.mark.parametrize(
    ("change", "noise", "verdict"),
    [(-0.05, 0.01, "pays"), (0.05, 0.01, "costs"), (-0.01, 0.2, "unclear"), (-0.002, 0, "unclear")],
)
def test_a_verdict_needs_a_difference_that_is_sure_and_worth_having(change, noise, verdict):
    federation = 1 + change + noise * np.tile([-1, 1], 10)
    found = compared(np.ones(20), federation, [str(site) for site in range(20)])
    assert (found["verdict"], found["best_alone"]) == (verdict, "cell")
    assert (found["gain"], found["margin"]) == pytest.approx((-change, 2 * stats.sem(federation)))
    assert f"{abs(change):.1%} {'below' if change < 0 else 'above'}" in verdict_sentence(found)


def test_one_site_gives_no_verdict():
    found = compared(np.ones(3), np.array([0.5, 0.5, np.nan]), ["a", "a", "b"])
    assert (found["gain"], found["margin"], found["verdict"]) == (0.5, None, "unclear")


def test_there_must_be_a_federation_to_compare():
    for forecaster in (Forecaster(rounds=0), Forecaster(method="pooled")):
        with pytest.raises(CelltideError, match="federated"):
            evaluate(PANEL, forecaster, compare=True)
