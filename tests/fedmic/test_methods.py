"""The windowed models and the methods of Table 1, as a user meets them."""

import re
import warnings
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.svm import SVR

from celltide import CelltideError, Forecaster
from celltide.data.generator import generate
from celltide.data.locations import read_locations
from celltide.models.history import History
from celltide.models.lags import Window, examples, fill_gaps
from celltide.models.lstm import training
from celltide.models.lstm.gradient import gradient
from celltide.models.lstm.network import DualLSTM
from celltide.models.stand_in import stand_in
from celltide.models.windowed import Windowed

PANEL = generate(4, 14)
RNG = np.random.default_rng(0)
QUICK = {"rounds": 2, "participants": 2}


def history(values):
    return History(np.atleast_2d(values), datetime(2026, 1, 5), timedelta(hours=1))


def medians(table):
    return table["celltide"].to_numpy().reshape(table["unique_id"].n_unique(), -1)


def untidy():
    """Gaps, one observation, a constant, a late start, an early end, and all zeros."""
    panel = generate(7, 14)
    values = panel.values.copy()
    values[0, np.random.default_rng(0).random(336) < 0.4] = np.nan
    values[1, np.arange(336) != 200], values[2], values[3, :-5] = np.nan, 7, np.nan
    values[4, 100:], values[5] = np.nan, 0
    return panel.with_values(values)


def test_windows_are_the_papers():
    values = np.arange(200.0)
    x, y = examples(Window(), history(values), RNG)
    x, y = (a * values.std() + values.mean() for a in (x, y))
    np.testing.assert_allclose(y, values[72:], atol=1e-4)
    np.testing.assert_allclose(x[0], [71, 70, 69, 48, 24, 0], atol=1e-4)
    assert Window(2, 2, 168).lags(history(values)).tolist() == [1, 2, 168, 336]


@pytest.mark.parametrize("hold_out", [True, False])
def test_validation_uses_values_that_no_training_saw_even_a_day_earlier(hold_out):
    """Each value is its position, so the targets that a model is given tell where they lie."""
    values, given = np.arange(400.0), []

    class Listener:
        def fit(self, params, x, y, rng):
            given.append(y)
            return params

        def predict(self, params, x):
            given.append(x[:, 0])
            return x[:, 0]

    def positions(z, span):
        return set(np.round(z * span.std() + span.mean()).astype(int).tolist())

    model, earlier, later = Windowed(Listener(), hold_out=hold_out), values[:-24], values[24:]
    moved = replace(history(later), start=datetime(2026, 1, 6))
    model.train({}, history(earlier), RNG), model.train({}, moved, RNG), model.validate([{}], moved)
    trained = positions(given[0], earlier) | positions(given[1], later)
    scored = {lag + 1 for lag in positions(given[2], later)}
    assert min(scored) >= 400 - 168 and len({position % 24 for position in scored}) == 24
    assert scored.isdisjoint(trained) == hold_out


@given(arrays(float, st.integers(1, 14), elements=st.sampled_from([np.nan, 1, 2, 3])))
def test_gaps_are_filled_from_the_past_only(row):
    expected = []
    for at in range(len(row)):
        earlier = [value for value in row[at::-3] if value == value]
        expected.append(earlier[0] if earlier else expected[-1] if expected else 0)
    assert fill_gaps(row[None], 3)[0].tolist() == expected


def test_naive_methods_repeat_what_they_should():
    last, seasonal = (Forecaster(method=m).fit(PANEL) for m in ("last-value", "seasonal-naive"))
    expected = np.repeat(PANEL.values[:, -1:], 30, axis=1)
    np.testing.assert_allclose(medians(last.predict(horizon=30)), expected, rtol=1e-6)
    expected = np.tile(PANEL.values[:, -24:], 40)
    np.testing.assert_allclose(medians(seasonal.predict(horizon="40d")), expected, rtol=1e-6)
    values = PANEL.values.copy()
    values[:, -29:] = np.nan  # the last day and five hours are missing
    expected = np.c_[PANEL.values[:, -48:-29], PANEL.values[:, -53:-48]]
    found = seasonal.predict(PANEL.with_values(values))
    np.testing.assert_allclose(medians(found), expected, rtol=1e-6)


def test_svr_is_scikit_learns_at_each_site():
    forecaster, sizes = Forecaster(method="svr").fit(PANEL), []
    for row, found in zip(PANEL.values, medians(forecaster.predict(horizon=1)), strict=True):
        reference = SVR().fit(*examples(Window(), history(row), RNG))
        lags = (row[[-1, -2, -3, -24, -48, -72]] - row.mean()) / row.std()
        assert found == pytest.approx(reference.predict([lags]) * row.std() + row.mean(), rel=1e-4)
        sizes.append(7 * len(reference.support_) + 2)
    assert forecaster.summary["parameters"] == max(sizes)


@pytest.mark.parametrize(
    ("options", "parameters"),
    [
        ({"method": "last-value"}, 0),
        ({"method": "seasonal-naive"}, 0),
        ({"method": "svr"}, None),
        ({"method": "fedda"}, None),
        ({"architecture": "dual-lstm"}, 100_929),
        *(
            ({"preset": "paper", "method": m}, 100_929)
            for m in ("fedmic", "fedda", "local", "pooled")
        ),
    ],
)
def test_untidy_cells_are_forecast_before_and_after_saving(options, parameters, tmp_path):
    panel = untidy()
    with warnings.catch_warnings(action="error"):
        forecaster = Forecaster(**QUICK, **options).fit(panel.take(np.arange(6)))
        table = forecaster.predict(panel, horizon=30, level=[80, 99.9])  # the last cell is new
    forecaster.save(tmp_path)
    assert Forecaster.load(tmp_path).predict(panel, horizon=30, level=[80, 99.9]).equals(table)
    assert parameters in (None, forecaster.summary["parameters"])
    assert np.isfinite(table.drop("unique_id", "ds").to_numpy()).all()
    assert medians(table).shape == (7, 30)
    np.testing.assert_allclose(medians(table)[[2, 5]], [[7] * 30, [0] * 30], atol=0.01)
    uncertain = table.filter(pl.col("unique_id").is_in(panel.ids.gather([0, 1, 3, 4, 6]).implode()))
    assert (uncertain["celltide-hi-99.9"] > uncertain["celltide-hi-80"]).all()


def test_sites_of_any_size_share_one_compiled_loop(monkeypatch):
    Forecaster(preset="paper", **QUICK).fit(PANEL)
    traced = []
    monkeypatch.setattr(training, "gradient", lambda *given: traced.append(1) or gradient(*given))
    Forecaster(preset="paper", method="pooled", rounds=1).fit(generate(5, 20))
    Forecaster(preset="paper", **QUICK).fit(untidy())
    assert not traced
    options = {"adjacent": 1, "periodic": 100, "cycle": 100_000}  # far longer than the data
    table = (
        Forecaster(preset="paper", method="pooled", rounds=1, **options)
        .fit(PANEL.until(30))
        .predict(horizon=2)
    )
    assert traced and table["celltide"].is_finite().all()


@pytest.mark.parametrize("known", [[0, 1, 2, 3], [0]])
def test_a_forecast_sees_nothing_after_its_cutoff(known):
    model = Forecaster(preset="paper", **QUICK).fit(PANEL.take(np.array(known)).until(250)).model
    changed = PANEL.with_values(np.where(np.arange(336) < 300, PANEL.values, 1e6))
    ends, levels = np.array([260, 300]), np.array([0.1, 0.5, 0.9])
    first, second = (model.forecast(p, ends, 30, levels)[2] for p in (PANEL, changed))
    assert np.array_equal(first, second)


def test_intervals_hold_their_level():
    forecaster = Forecaster(preset="paper", method="fedavg", rounds=6, participants=3)
    table = forecaster.cross_validation(generate(24, 35), windows=7, step=23, level=[80, 95])
    for level, slack in ((80, 5), (95, 3)):
        held = table["y"].is_between(table[f"celltide-lo-{level}"], table[f"celltide-hi-{level}"])
        assert 100 * held.mean() == pytest.approx(level, abs=slack)


def test_fedda_pays_for_its_profiles():
    ledger = Forecaster(preset="paper", method="fedda", **QUICK).fit(PANEL).ledger
    assert all(size > 4 * 2 * 24 for size in ledger[0]["uploads"].values())


def test_locations_are_read_and_must_cover_every_site(tmp_path):
    path = tmp_path / "sites.csv"
    path.write_text(f"Site;Latitude;Longitude\n{PANEL.ids[0]};45,5;9,25\n")
    assert read_locations(path) == {PANEL.ids[0]: (9.25, 45.5)}
    with pytest.raises(CelltideError, match=r"lack these sites.*000001"):
        Forecaster(method="fedda", locations=read_locations(path)).fit(PANEL)
    path.write_text("site,lon,lat\na,9,45\nb,514000,5034000\n")
    with pytest.raises(CelltideError, match="line 3"):
        read_locations(path)


def test_the_manuals_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs" / "extending.md").read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), names)
    forecaster, table, panel = names["forecaster"], names["table"], names["traffic"]
    assert forecaster.summary["parameters"] == 6
    assert set(forecaster.clusters.values()) == {0, 1}
    assert "attention" not in forecaster.ledger[1]  # the median gives no shares
    naive = Forecaster(method="last-value").cross_validation(panel, windows=48, horizon=1)
    assert (table["y"] - table["celltide"]).abs().mean() < (
        naive["y"] - naive["celltide"]
    ).abs().mean()
    assert names["again"].predict(panel).equals(forecaster.predict(panel))
    assert names["scores"]["r2_z"] > 0.7


def test_the_stand_in_of_a_straight_line_is_that_line():
    rng = np.random.default_rng(0)
    windows, slopes = rng.normal(size=(3, 24, 6)), rng.uniform(0, 0.2, 6)
    cells = np.array([2, 0, 2, 1])
    x = rng.normal(0, 0.5, (len(cells), 6))
    line = stand_in(lambda x: x @ slopes + 0.1, windows, cells)
    np.testing.assert_allclose(line(x), x @ slopes + 0.1, atol=1e-3)
    assert line(x + 100).tolist() == windows.max(axis=(1, 2))[cells].tolist()


def test_quick_bands_of_unseen_cells_are_about_the_lstm_s_own(monkeypatch):
    panel = generate(8, 21)
    known, unseen = panel.take(np.arange(3)), panel.take(np.arange(3, 8))
    rows, predict = [], DualLSTM.predict

    def counting(self, params, x):
        rows[-1] += len(x)
        return predict(self, params, x)

    forecasters = [
        Forecaster(architecture="dual-lstm", rounds=3, quick_bands=quick).fit(known)
        for quick in (False, True)
    ]
    monkeypatch.setattr(DualLSTM, "predict", counting)
    forecasts = []
    for forecaster in forecasters:
        rows.append(0)
        forecasts.append(forecaster.predict(unseen, level=80))
    own, quick = (each["celltide-hi-80"] - each["celltide"] for each in forecasts)
    assert forecasts[0]["celltide"].equals(forecasts[1]["celltide"])
    assert abs((quick / own).mean() - 1) < 0.1
    assert rows == [5 * 24 * 29, 5 * 24 * 2]
