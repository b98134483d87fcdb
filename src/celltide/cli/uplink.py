"""`celltide uplink allocate` and `celltide reproduce uplink`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from celltide.cli.common import Outcome, progress_bars
from celltide.radio.scenario import ALLOCATORS, Scenario

if TYPE_CHECKING:
    from celltide.core.arrays import Ints
    from celltide.radio import Allocation


def _device_lines(devices: "Ints", allocation: "Allocation") -> list[str]:
    lines = []
    for place, device in enumerate(devices):
        (channels,) = (allocation.assignment == place).nonzero()
        seconds = allocation.device_seconds[place]
        lines.append(f"{device:>6}  {seconds:>10.4g}  {' '.join(map(str, channels))}")
    return lines


def allocate(
    problem: Annotated[
        Path,
        typer.Argument(
            metavar="PROBLEM.json",
            help="An object with rates_bps (devices by sub-channels) and payload_bits.",
        ),
    ],
    objective: Annotated[
        str, typer.Option(help="sum (airtime, as in the paper) or makespan (the slowest upload).")
    ] = "sum",
    allocator: Annotated[str, typer.Option(help=f"One of {', '.join(ALLOCATORS)}.")] = "fast",
    split_power: Annotated[
        bool, typer.Option(help="Divide a device's power equally among its sub-channels.")
    ] = False,
    bandwidth_hz: Annotated[
        float, typer.Option(help="Bandwidth of one sub-channel, for --split-power.")
    ] = Scenario.bandwidth_hz,
    waves: Annotated[
        bool, typer.Option(help="Take turns if the devices cannot all upload at once.")
    ] = False,
    time_limit: Annotated[float, typer.Option(help="Seconds that exact may search.")] = 60.0,
    seed: Annotated[int, typer.Option(help="Seed of the coalition game.")] = 0,
) -> Outcome:
    """Assign OFDMA sub-channels to devices, and say how far from the optimum that can be."""
    import numpy as np

    from celltide import radio

    given = radio.load_problem(problem, bandwidth_hz if split_power else None)
    if waves:
        turns = radio.allocate_waves(
            given, objective, allocator, seed=seed, time_limit_s=time_limit
        )
    else:
        allocation = radio.allocate(given, objective, allocator, seed=seed, time_limit_s=time_limit)
        turns = [(np.arange(given.devices), allocation)]

    device_seconds = np.empty(given.devices)
    assignments = []
    lines = ["device     seconds  sub-channels"]
    for number, (devices, allocation) in enumerate(turns, start=1):
        device_seconds[devices] = allocation.device_seconds
        assignments.append(devices[allocation.assignment].tolist())
        if waves:
            lines.append(f"wave {number}")
        lines += _device_lines(devices, allocation)

    seconds = sum(allocation.seconds for _, allocation in turns)
    bound = sum(allocation.lower_bound_seconds for _, allocation in turns)
    optimal = all(allocation.optimal for _, allocation in turns)
    verdict = "optimal" if optimal else f"at most {100 * (seconds / bound - 1):.3g}% above optimal"
    if len(turns) > 1:
        verdict += " for these waves"
    lines.append(f"{objective}: {seconds:.6g} s, {verdict} (lower bound {bound:.6g} s)")
    assigned = {"waves": assignments} if waves else {"assignment": assignments[0]}
    facts = {
        "objective": objective,
        "allocator": allocator,
        **assigned,
        "seconds": seconds,
        "lower_bound_seconds": bound,
        "optimal": optimal,
        "device_seconds": device_seconds.tolist(),
    }
    return Outcome(facts, lines)


def reproduce_uplink(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Folder for the figures and numbers.")],
    draws: Annotated[int, typer.Option(help="Channel draws for each point of Figure 2.")] = 10_000,
    seed: Annotated[int, typer.Option(help="Seed of all random draws.")] = 0,
) -> Outcome:
    """Redraw Figures 1 and 2 of the paper on compression-aided federated learning."""
    from celltide.papers.uplink.study import reproduce, summary

    with progress_bars() as show:
        results = reproduce(out, draws=draws, seed=seed, progress=show)
    lines = [*summary(results), "", f"Wrote {', '.join(results.files)} to {out}"]
    return Outcome(msgspec.to_builtins(results), lines)
