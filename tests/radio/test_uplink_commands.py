"""`celltide uplink allocate` and `celltide reproduce uplink`, as a user runs them."""

import json
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

from celltide.cli import app
from celltide.radio import Scenario
from celltide.radio.channel import draw_rates


def run(tmp_path, problem, *options):
    path = tmp_path / "problem.json"
    path.write_text(problem if isinstance(problem, str) else json.dumps(problem))
    return CliRunner().invoke(app, ["uplink", "allocate", str(path), *options])


def test_allocate_by_hand(tmp_path):
    problem = {"rates_bps": [[4, 1, 1], [1, 2, 3]], "payload_bits": 20, "note": "ignored"}
    facts = json.loads(run(tmp_path, problem, "--json").stdout)
    assert (facts["assignment"], facts["seconds"]) == ([0, 1, 1], 9)
    assert facts["lower_bound_seconds"] == pytest.approx(9)
    assert "makespan: 5 s, optimal" in run(tmp_path, problem, "--objective", "makespan").stdout


def test_waves_on_request(tmp_path):
    problem = {"rates_bps": [[4], [1], [2]], "payload_bits": [4, 4, 4]}
    facts = json.loads(run(tmp_path, problem, "--waves", "--json").stdout)
    assert facts["waves"] == [[1], [2], [0]]
    assert (facts["seconds"], facts["device_seconds"]) == (7, [1, 4, 2])


@pytest.mark.parametrize(
    ("rates", "payload", "options", "said"),
    [
        ([[1], [1]], 1, [], "more devices (2) than sub-channels (1)"),
        ([[1, 1], [0, 0]], 1, [], "device 1: the rate is zero"),
        ([[1, 1], [0, 0]], 1, ["--waves"], "device 1: the rate is zero"),
        ([[1, 0, 0], [1, 1, 1], [2, 0, 0]], 1, [], "devices 0, 2 have a rate above zero only on"),
        ([[0, 1], [1, 0]], 1, ["--allocator", "fair"], "never finish"),
        ([[1] * 30] * 10, 1, ["--allocator", "exhaustive"], "10^30"),
        ([[1, 2], [1]], 1, [], "differ in length"),
        ([[1, -2]], 1, [], "rates_bps[0][1] is -2"),
        ([[1, float("nan")]], 1, [], "rates_bps[0][1] is nan"),
        ([[1, "2"]], 1, [], "other than numbers"),
        ([[1, None]], 1, [], "other than numbers"),
        ([], 1, [], "a row for each device"),
        ([[1] * 1001], 1, [], "the limit is"),
        ([[1]], 0, [], "positive"),
        ([[1]], [1, 2], [], "one for each"),
        ([[1]], 1, ["--objective", "max"], "Choose from sum, makespan"),
        ([[1]], 1, ["--allocator", "best"], "Choose from fast"),
        ([[1]], 1, ["--seed", "-1"], "seed"),
        ([[1]], 1, ["--split-power", "--bandwidth-hz", "0"], "bandwidth"),
    ],
)
def test_an_impossible_problem_says_why(tmp_path, rates, payload, options, said):
    result = run(tmp_path, {"rates_bps": rates, "payload_bits": payload}, *options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert said in result.stderr


@pytest.mark.parametrize(
    ("text", "said"), [("{", "not JSON"), ("[]", "one JSON object"), ("{}", "no rates_bps")]
)
def test_a_wrong_file_says_why(tmp_path, text, said):
    result = run(tmp_path, text)
    assert result.exit_code == 2
    assert said in result.stderr


def test_the_solver_keeps_out_of_the_json(tmp_path):
    scenario, path = Scenario(subchannels=9, extra_loss_db=60), tmp_path / "problem.json"
    rates = draw_rates(scenario, (4,), np.random.default_rng(65))  # makes HiGHS print
    path.write_text(json.dumps({"rates_bps": rates.tolist(), "payload_bits": 1e6}))
    command = [sys.executable, "-c", "from celltide.cli import main; main()", "uplink", "allocate"]
    options = [path, "--allocator", "exact", "--objective", "makespan", "--json"]
    done = subprocess.run(command + options, capture_output=True, check=True)
    assert json.loads(done.stdout)["optimal"]


def test_reproduce_draws_four_figures(tmp_path):
    options = ["--out", str(tmp_path), "--draws", "20", "--json"]
    facts = json.loads(CliRunner().invoke(app, ["reproduce", "uplink", *options]).stdout)
    assert facts == json.loads((tmp_path / "uplink.json").read_text())
    assert [path.read_bytes()[1:4] for path in tmp_path.glob("*.png")] == [b"PNG"] * 4
    fewest, most = facts["figure_1"][0], facts["figure_1"][-1]
    assert fewest["rounds"] is None
    assert fewest["last_distance"] > 1.2 * fewest["least_distance"]
    assert most["rounds"] is not None
    for row in facts["figure_2a"] + facts["figure_2b"]:
        assert row["bound_median_s"] <= row["coalition_median_s"] <= row["fair_median_s"]
