"""Figures 1 and 2 of "Resource Allocation for Compression-aided Federated Learning with High
Distortion Rate", and the numbers behind them."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from celltide.core.errors import CelltideError
from celltide.core.files import replacing
from celltide.papers import uplink_figures as figures
from celltide.papers.uplink_allocation import PAYLOAD_BITS, SOLVED_DRAWS, point
from celltide.papers.uplink_convergence import TARGET_DISTANCE, Quadratics, first_round_within
from celltide.radio.rounds import certified_rounds, printed_rounds
from celltide.radio.scenario import Scenario
from celltide.radio.schedule import round_time

VERSION = 1
MAX_DRAWS = 1_000_000
_PARTICIPANTS = (5, 10, 15, 20, 25, 30, 40, 50, 60, 80, 100)
_CURVES = (5, 10, 20, 50, 100)
_ROUNDS, _RUNS = 800, 12
_LOSSES_DB = (0.0, 40.0)
# The paper gives neither the K of Figure 2(a) nor the S of Figure 2(b).
_DEVICES_2A, _SUBCHANNELS_2B = 10, 15
_SIZES = {
    "figure_2a": [(_DEVICES_2A, subchannels) for subchannels in range(10, 31, 5)],
    "figure_2b": [(devices, _SUBCHANNELS_2B) for devices in range(3, 16, 3)],
}

Progress = Callable[[str, int, int], None]


def _round_latency(participants: int, seed: int) -> float:
    """The mean over a few cells."""
    times = [
        round_time(Scenario(), range(cell * 100, cell * 100 + participants), PAYLOAD_BITS, seed, 0)
        for cell in range(10)
    ]
    return float(np.mean([time.latency_s for time in times]))


def _figure_1(seed: int, progress: Progress) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    rng = np.random.default_rng(seed)
    problem, rows = Quadratics.draw(rng), []
    given = problem.assumptions
    gap = given.smoothness / 2 * TARGET_DISTANCE**2  # the theorem bounds the gap by way of distance
    curves: dict[str, dict[int, np.ndarray]] = {"fixed": {}, "relative": {}}
    for done, participants in enumerate(_PARTICIPANTS):
        progress("Figure 1", done, len(_PARTICIPANTS))
        curve = problem.distances(participants, _ROUNDS, _RUNS, False, rng)
        if participants in _CURVES:
            curves["fixed"][participants] = curve
            curves["relative"][participants] = problem.distances(
                participants, _ROUNDS, _RUNS, True, rng
            )
        rounds = first_round_within(curve)
        rows.append(
            {
                "participants": participants,
                "rounds": rounds,
                "total_latency_s": rounds and rounds * _round_latency(participants, seed),
                "least_distance": float(curve.min()),
                "last_distance": float(curve[-1]),
                "printed_rounds": printed_rounds(given, participants, gap),
                "certified_rounds": certified_rounds(given, participants, gap),
            }
        )
    progress("Figure 1", len(_PARTICIPANTS), len(_PARTICIPANTS))
    return curves, rows


def reproduce(
    out: Path, *, draws: int = 10_000, seed: int = 0, progress: Progress = lambda *_: None
) -> dict[str, Any]:
    """Write the four figures and `uplink.json` into `out`, and return what that file holds."""
    if not 1 <= draws <= MAX_DRAWS or seed < 0:
        raise CelltideError(f"Draws are from 1 to {MAX_DRAWS:,}, and the seed is not negative.")
    out.mkdir(parents=True, exist_ok=True)
    curves, rows = _figure_1(seed, progress)
    results: dict[str, Any] = {"version": VERSION, "seed": seed, "draws": draws, "figure_1": rows}
    for name, sizes in _SIZES.items():
        results[name], label = [], f"Figure 2({name[-1]})"
        for loss in _LOSSES_DB:
            for size in sizes:
                results[name].append(point(*size, loss, draws, seed))
                progress(label, len(results[name]), len(sizes) * len(_LOSSES_DB))
    drawn = {
        "figure_1a.png": figures.convergence(curves, TARGET_DISTANCE),
        "figure_1b.png": figures.rounds_needed(rows, TARGET_DISTANCE, _ROUNDS),
        "figure_2a.png": figures.airtime(
            results["figure_2a"],
            f"Figure 2(a): {_DEVICES_2A} devices, {draws:,} generated draws",
            "subchannels",
            "Sub-channels, S",
        ),
        "figure_2b.png": figures.airtime(
            results["figure_2b"],
            f"Figure 2(b): {_SUBCHANNELS_2B} sub-channels, {draws:,} generated draws",
            "devices",
            "Participants in a round, K",
        ),
    }
    results["files"] = [*drawn, "uplink.json"]
    for name, figure in drawn.items():
        with replacing(out / name) as scratch:
            figure.savefig(scratch)
    with replacing(out / "uplink.json") as scratch:
        scratch.write_text(json.dumps(results, indent=1) + "\n")
    return results


def summary(results: dict[str, Any]) -> list[str]:
    """The results as two tables."""

    def shown(value: float | None) -> str:
        return "none" if value is None else f"{value:,.0f}"

    lines = [
        f"Figure 1: rounds to a distance of {TARGET_DISTANCE:g}, on a generated problem",
        "    K  measured  latency (s)  Eq. 9 as printed  corrected bound",
    ]
    lines += [
        f"{row['participants']:>5}{shown(row['rounds']):>10}{shown(row['total_latency_s']):>13}"
        f"{shown(row['printed_rounds']):>18}{shown(row['certified_rounds']):>17}"
        for row in results["figure_1"]
    ]
    lines += [
        "",
        f"Figure 2: median airtime (s) over {results['draws']:,} generated draws; "
        f"the last column is a mean over {min(SOLVED_DRAWS, results['draws'])}",
        " loss    K    S    fair    game   bound  fair/game  of means  game/optimum",
    ]
    for row in results["figure_2a"] + results["figure_2b"]:
        fair, game, bound = (row[f"{name}_median_s"] for name in ("fair", "coalition", "bound"))
        low, high = row["coalition_over_optimum"]
        lines.append(
            f"{row['extra_loss_db']:>2.0f} dB{row['devices']:>5}{row['subchannels']:>5}"
            f"{fair:>8.2f}{game:>8.2f}{bound:>8.2f}{fair / game:>11.2f}"
            f"{row['fair_mean_s'] / row['coalition_mean_s']:>10.2f}{low:>8.3f}-{high:.3f}"
        )
    return lines
