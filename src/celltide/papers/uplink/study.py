"""`celltide reproduce uplink`: run the experiments of Figures 1 and 2, and write their results."""

import json
from collections.abc import Callable
from itertools import product
from pathlib import Path

import msgspec
import numpy as np

from celltide.core.arrays import Floats
from celltide.core.errors import CelltideError
from celltide.core.files import replacing
from celltide.papers.uplink import figures
from celltide.papers.uplink.airtime import PAYLOAD_BITS, SOLVED_DRAWS, Airtime, measure_airtime
from celltide.papers.uplink.convergence import (
    TARGET_DISTANCE,
    Convergence,
    Quadratics,
    first_round_within,
)
from celltide.radio.rounds import certified_rounds, printed_rounds
from celltide.radio.scenario import Scenario
from celltide.radio.schedule import round_time

VERSION = 1
MAX_DRAWS = 1_000_000

_PARTICIPANTS = (5, 10, 15, 20, 25, 30, 40, 50, 60, 80, 100)
_DRAWN_PARTICIPANTS = (5, 10, 20, 50, 100)  # in Figure 1(a)
_ROUNDS = 800
_RUNS = 12
_LOSSES_DB = (0.0, 40.0)
# The paper gives neither the K of Figure 2(a) nor the S of Figure 2(b).
_DEVICES_2A, _SUBCHANNELS_2B = 10, 15
_SIZES_2A = [(_DEVICES_2A, subchannels) for subchannels in range(10, 31, 5)]
_SIZES_2B = [(devices, _SUBCHANNELS_2B) for devices in range(3, 16, 3)]

Progress = Callable[[str, int, int], None]
Curves = dict[str, dict[int, Floats]]  # by the kind of noise and the number of participants


class Results(msgspec.Struct, frozen=True):
    """What `uplink.json` holds."""

    version: int
    seed: int
    draws: int
    figure_1: list[Convergence]
    figure_2a: list[Airtime]
    figure_2b: list[Airtime]
    files: list[str]


def reproduce(
    out: Path, *, draws: int = 10_000, seed: int = 0, progress: Progress = lambda *_: None
) -> Results:
    """Write the four figures and `uplink.json` into `out`."""
    if not 1 <= draws <= MAX_DRAWS or seed < 0:
        raise CelltideError(f"`draws` is from 1 to {MAX_DRAWS:,}, and `seed` is not negative.")
    out.mkdir(parents=True, exist_ok=True)
    curves, figure_1 = _figure_1(seed, progress)
    figure_2a = _figure_2("Figure 2(a)", _SIZES_2A, draws, seed, progress)
    figure_2b = _figure_2("Figure 2(b)", _SIZES_2B, draws, seed, progress)
    pictures = {
        "figure_1a.png": figures.convergence(curves, TARGET_DISTANCE),
        "figure_1b.png": figures.rounds_needed(figure_1, TARGET_DISTANCE, _ROUNDS),
        "figure_2a.png": figures.airtime(
            figure_2a,
            title=f"Figure 2(a): {_DEVICES_2A} devices, {draws:,} generated draws",
            along="subchannels",
            label="Sub-channels, S",
        ),
        "figure_2b.png": figures.airtime(
            figure_2b,
            title=f"Figure 2(b): {_SUBCHANNELS_2B} sub-channels, {draws:,} generated draws",
            along="devices",
            label="Participants in a round, K",
        ),
    }
    files = [*pictures, "uplink.json"]
    results = Results(VERSION, seed, draws, figure_1, figure_2a, figure_2b, files)
    for name, figure in pictures.items():
        with replacing(out / name) as scratch:
            figure.savefig(scratch)
    with replacing(out / "uplink.json") as scratch:
        scratch.write_text(json.dumps(msgspec.to_builtins(results), indent=1) + "\n")
    return results


def _figure_1(seed: int, progress: Progress) -> tuple[Curves, list[Convergence]]:
    rng = np.random.default_rng(seed)
    problem = Quadratics.draw(rng)
    given = problem.assumptions
    gap = given.smoothness / 2 * TARGET_DISTANCE**2  # the theorem bounds the gap by way of distance
    curves: Curves = {"fixed": {}, "relative": {}}
    points = []
    for done, participants in enumerate(_PARTICIPANTS):
        progress("Figure 1", done, len(_PARTICIPANTS))
        distances = problem.distances(participants, _ROUNDS, _RUNS, relative=False, rng=rng)
        if participants in _DRAWN_PARTICIPANTS:
            curves["fixed"][participants] = distances
            curves["relative"][participants] = problem.distances(
                participants, _ROUNDS, _RUNS, relative=True, rng=rng
            )
        rounds = first_round_within(distances)
        latency = None if rounds is None else rounds * _round_latency(participants, seed)
        point = Convergence(
            participants=participants,
            rounds=rounds,
            total_latency_s=latency,
            least_distance=float(distances.min()),
            last_distance=float(distances[-1]),
            printed_rounds=printed_rounds(given, participants, gap),
            certified_rounds=certified_rounds(given, participants, gap),
        )
        points.append(point)
    progress("Figure 1", len(_PARTICIPANTS), len(_PARTICIPANTS))
    return curves, points


def _round_latency(participants: int, seed: int) -> float:
    """The mean over ten sets of devices."""
    times = [
        round_time(Scenario(), range(first, first + participants), PAYLOAD_BITS, seed, round=0)
        for first in range(0, 1000, 100)
    ]
    return float(np.mean([time.latency_s for time in times]))


def _figure_2(
    name: str, sizes: list[tuple[int, int]], draws: int, seed: int, progress: Progress
) -> list[Airtime]:
    points = []
    for loss_db, (devices, subchannels) in product(_LOSSES_DB, sizes):
        points.append(measure_airtime(devices, subchannels, loss_db, draws, seed))
        progress(name, len(points), len(sizes) * len(_LOSSES_DB))
    return points


def summary(results: Results) -> list[str]:
    """The results as two tables."""

    def shown(value: float | None) -> str:
        return "none" if value is None else f"{value:,.0f}"

    lines = [
        f"Figure 1: rounds to a distance of {TARGET_DISTANCE:g}, on a generated problem",
        "    K  measured  latency (s)  Eq. 9 as printed  corrected bound",
    ]
    lines += [
        f"{row.participants:>5}{shown(row.rounds):>10}{shown(row.total_latency_s):>13}"
        f"{shown(row.printed_rounds):>18}{shown(row.certified_rounds):>17}"
        for row in results.figure_1
    ]
    lines += [
        "",
        f"Figure 2: median airtime (s) over {results.draws:,} generated draws; "
        f"the last column is a mean over {min(SOLVED_DRAWS, results.draws)}",
        " loss    K    S    fair    game   bound  fair/game  of means  game/optimum",
    ]
    for point in results.figure_2a + results.figure_2b:
        fair, game = point.fair_median_s, point.coalition_median_s
        at_least, at_most = point.coalition_over_optimum
        lines.append(
            f"{point.extra_loss_db:>2.0f} dB{point.devices:>5}{point.subchannels:>5}"
            f"{fair:>8.2f}{game:>8.2f}{point.bound_median_s:>8.2f}{fair / game:>11.2f}"
            f"{point.fair_mean_s / point.coalition_mean_s:>10.2f}{at_least:>8.3f}-{at_most:.3f}"
        )
    return lines
