"""Plans from real trials on generated traffic, through Python and the command line."""

import json
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest
from typer.testing import CliRunner

from celltide import CelltideError, Forecaster, evaluate, plan_uplink
from celltide.cli import app
from celltide.core.counters import Counter
from celltide.data.generator import generate
from celltide.models.windowed import Windowed
from celltide.planning.picture import draw_plan
from celltide.planning.plan import UplinkPlan
from celltide.planning.search import Choice, Outcome, Point, Trial
from celltide.planning.simulation import Simulation
from celltide.radio import Scenario
from celltide.settings import Settings

PANEL = generate(6, 16)
CUTOFF = 12 * 24


class Linear:
    """A user's own model, which remembers the weights that it was asked to improve."""

    def __init__(self):
        self.seen = []

    def initial(self, seed):
        return {"w": np.zeros(6, np.float32)}

    def fit(self, params, x, y, rng):
        self.seen.append(params["w"].tolist())
        return {"w": params["w"] + 0.05 * x.T @ (y - x @ params["w"]) / np.float32(len(y))}

    def predict(self, params, x):
        return x @ params["w"]


def linear(regressor=None, **options):
    options = {"rounds": 8, "participants": 4, "radio": Scenario()} | options
    return Forecaster(architecture=Windowed(regressor or Linear()), **options)


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    path = tmp_path_factory.mktemp("planning") / "traffic.csv"
    PANEL.to_frame().write_csv(path)
    return path


def celltide(*words):
    return CliRunner().invoke(app, list(map(str, words)))


@pytest.mark.parametrize("method", ["fedmic", "fedmic-clusters", "fedavg"])
def test_a_trial_is_a_training_run_scored_as_a_backtest(method):
    choice = Choice(3, 2.0)
    *_, last = Simulation.of(linear(method=method, clusters=2), PANEL, 96).run(choice, 7)
    forecaster = linear(method=method, clusters=2, rounds=7, **choice._asdict())
    backtest = evaluate(PANEL, forecaster, horizon=96)
    training = [entry for entry in backtest.model.ledger if entry["stage"] == "train"]
    assert last.error == pytest.approx(backtest.accuracy["mase"]["celltide"], rel=1e-5)
    assert last.latency_s == pytest.approx(sum(entry["latency_s"] for entry in training))
    assert last.uplink_bytes == sum(entry["uplink_bytes"] for entry in training)


def test_trials_never_train_on_what_judges_them():
    changed = PANEL.with_values(PANEL.values.copy())
    changed.values[:, CUTOFF:] *= 3
    regressors = Linear(), Linear()
    ends = [
        list(Simulation.of(linear(regressor), panel, 1).run(Choice(6, 1.0), 4))[-1]
        for regressor, panel in zip(regressors, (PANEL, changed), strict=True)
    ]
    assert sorted(regressors[0].seen) == sorted(regressors[1].seen)
    assert ends[1].error > 1.5 * ends[0].error


def test_following_the_plan_reaches_the_target(tmp_path):
    plan = plan_uplink(PANEL, linear(), horizon=96)
    assert 0 < plan.best.seconds <= 1.05 * plan.trials[0].seconds
    backtest = evaluate(
        PANEL, Forecaster(plan.settings, architecture=Windowed(Linear())), horizon=96
    )
    assert backtest.accuracy["mase"]["celltide"] <= plan.target < plan.start_error
    draw_plan(plan, tmp_path / "plan.svg")
    assert plan.verdict()[0] in (tmp_path / "plan.svg").read_text()


def test_gaps_and_late_cells_are_no_obstacle():
    values = PANEL.values.copy()
    values[0, :CUTOFF] = values[1, CUTOFF:] = values[2, ::3] = np.nan
    values[3] = 7
    plan = plan_uplink(PANEL.with_values(values), linear(), horizon=6)
    assert plan.best.error <= plan.target < plan.start_error


def test_several_counters_are_all_trained_on():
    both = replace(PANEL, counters=(*PANEL.counters, Counter("users", PANEL.values**0.5)))
    plan = plan_uplink(both, linear(rounds=3), horizon=6)
    assert plan.start_error == plan_uplink(PANEL, linear(rounds=1), horizon=6).start_error
    assert plan.best.error < plan.start_error


def test_the_command_plans_the_default_model(export, tmp_path):
    options = "--no-prior", "--rounds", 3, "--max-rounds", 3, "--participants", 2
    done = celltide(
        "uplink", "plan", export, *options, "--target", 0.01, "--out", tmp_path / "a.png"
    )
    assert done.exit_code == 0
    assert "The target is out of reach within 3 rounds" in done.stdout
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")

    done = celltide("uplink", "plan", export, "--target", 50, "--json", "--out", tmp_path / "b.png")
    facts = json.loads(done.stdout)
    assert (facts["reachable"], facts["options"]) == (True, ["--rounds", "0"])
    assert facts["best"]["seconds"] == 0


@pytest.mark.parametrize(
    ("given", "options"),
    [
        ({}, ""),
        ({"prior": False, "seed": 3}, "--seed 3 --no-prior"),
        ({"architecture": "dual-lstm"}, "--architecture dual-lstm"),
        (
            {"preset": "paper", "codec": "topk"},
            "--preset paper --architecture dual-lstm --codec topk",
        ),
    ],
)
def test_the_options_repeat_what_the_user_chose(given, options):
    trial = Trial(Choice(7, 0.5), (Point(0, 2.0), Point(9, 1.0)), 1.0, 9, Outcome.REACHED)
    plan = UplinkPlan(Settings.of(**given), (trial,), 1.0, 9, 1, datetime(2026, 1, 1))
    assert plan.options == f"{options} --participants 7 --rate 0.5 --rounds 9".split()
    assert plan.settings == Settings.of(**given, participants=7, rate=0.5, rounds=9)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--target", "nan"], "--target must be"),
        (["--target", "-1"], "--target must be"),
        (["--overhead", "-1"], "overhead must be"),
        (["--max-rounds", "0"], "--max-rounds must be"),
        (["--rounds", "0"], "nothing to plan"),
        (["--method", "local"], "nothing to plan"),
        (["--horizon", "10d"], "needs at least 480"),
        (["--out", "plan.csv"], "name a file that ends in .png"),
    ],
)
def test_mistakes_get_a_message(export, options, said):
    done = celltide("uplink", "plan", export, *options)
    assert (done.exit_code, done.stdout) == (2, "")
    assert said in done.stderr


def test_constant_traffic_cannot_judge_a_plan():
    with pytest.raises(CelltideError, match="nothing to judge"):
        plan_uplink(PANEL.with_values(np.ones_like(PANEL.values)))


def test_the_country_settles_the_zone_of_times_with_an_offset(tmp_path):
    frame = PANEL.to_frame()
    frame.with_columns(frame["ds"].dt.to_string("%FT%T+01:00")).write_csv(
        path := tmp_path / "a.csv"
    )
    plan = plan_uplink(path, linear(country="IT"), target=50)
    assert str(plan.held_out_from.tzinfo) == "Europe/Rome"
    done = celltide("uplink", "plan", path, "--country", "IT", "--target", 50, "--json")
    assert json.loads(done.stdout)["timezone"] == "Europe/Rome"
