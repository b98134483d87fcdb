"""What FLARE adds to a round: time, memory and bytes, on generated traffic.

Runs in a network namespace of its own, so it needs `unshare`, `ip` and `ss`. A round's cost is the
difference between a long and a short run on the same warm processes, which leaves out logging in.
"""

import argparse
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import psutil

import celltide
from celltide.core.panel import Panel
from celltide.data.generator import generate
from celltide.federation.state import State
from celltide.flare.admin import training
from celltide.flare.local import parties
from celltide.flare.options import Timeouts
from celltide.settings import Settings

SHORT = 2  # rounds

Train = Callable[[int], State]


def wire(pids: list[int]) -> np.ndarray:
    """The TCP payload that these processes have sent and received, TLS included."""
    sockets = subprocess.check_output(["ss", "-HtinpO"], text=True).splitlines()
    own = [line for line in sockets if any(f"pid={pid}," in line for pid in pids)]
    counts = (re.findall(rf"bytes_{way}:(\d+)", " ".join(own)) for way in ("acked", "received"))
    return np.array([sum(map(int, found)) for found in counts])


def ledger(state: State) -> np.ndarray:
    return np.array(
        [sum(getattr(r, f"{way}link_bytes") for r in state.ledger) for way in ("up", "down")]
    )


def each_round(run: Callable[[int], np.ndarray], rounds: int) -> np.ndarray:
    """The seconds of one round, and then what `run` counts."""
    totals = []
    for count in (SHORT, SHORT, SHORT + rounds):  # the first warms up
        began = time.perf_counter()
        counted = run(count)
        totals.append(np.r_[time.perf_counter() - began, counted])
    return (totals[2] - totals[1]) / rounds


@contextmanager
def federation(sites: int, cells: int, days: int) -> Iterator[tuple[Panel, Train, list[int]]]:
    """The traffic, a function that trains for some rounds, and the process ids of the coordinator
    and then the sites."""
    panel, names = generate(sites * cells, days), [f"s{site}" for site in range(sites)]
    panel = replace(panel, sites=pl.Series(np.repeat(names, cells)))
    with TemporaryDirectory() as scratch:
        work = Path(scratch)
        for site, name in enumerate(names):
            own = panel.take(np.arange(cells) + site * cells)
            own.to_frame().write_parquet(work / f"{name}.parquet")
        arguments = {name: [str(work / f"{name}.parquet"), "--no-require-secure"] for name in names}
        with parties(work, arguments) as running:

            def train(rounds: int) -> State:
                settings = Settings(rounds=rounds, secure=sites > 1)
                timeouts = Timeouts(600, 600)
                return running.admin.run(training(settings, names, timeouts, overwrite=True)).state

            yield panel, train, [process.pid for process in running.processes.values()]


def print_memory(pids: list[int]) -> None:
    coordinator, *sites = (psutil.Process(pid).memory_full_info() for pid in pids)
    print(
        f"  resident memory: {max(m.rss for m in sites) / 1e6:.0f} MB a site "
        f"({max(m.uss for m in sites) / 1e6:.0f} MB not shared), "
        f"{coordinator.rss / 1e6:.0f} MB the coordinator"
    )


def overhead(sites: int, days: int, rounds: int) -> None:
    """Sites of one cell, so that training hides as little of the overhead as it can."""
    print(f"{sites} sites of one cell")
    ends = {}
    with federation(sites, 1, days) as (panel, train, pids):

        def on_flare(count: int) -> np.ndarray:
            before, ends["flare"] = wire(pids[1:]), train(count)
            return np.r_[wire(pids[1:]) - before, ledger(ends["flare"])]

        seconds, *sizes = each_round(on_flare, rounds)
        print_memory(pids)

    def in_one_process(count: int) -> np.ndarray:
        ends["one"] = celltide.Forecaster(rounds=count).fit(panel).state
        return np.zeros(0)

    (alone,) = each_round(in_one_process, rounds)
    print(
        f"  a round: {seconds:.3f} s on FLARE, {alone:.3f} s in one process, "
        f"overhead {seconds - alone:.3f} s"
    )
    for way, sent, counted in zip(("up", "down"), sizes[:2], sizes[2:], strict=True):
        print(
            f"  {way}, for each site and round: {sent / sites:,.0f} B on the wire, "
            f"{counted / sites:,.0f} B in the ledger ({sent / counted:.2f} times)"
        )
    print(f"  weights equal: {np.array_equal(ends['one'].changes, ends['flare'].changes)}")


def large_site(cells: int, days: int) -> None:
    print(f"One site of {cells:,} cells and {days} days")
    with federation(1, cells, days) as (_, train, pids):
        began = time.perf_counter()
        train(SHORT)
        print(f"  starting, {SHORT} rounds and calibrating: {time.perf_counter() - began:.1f} s")
        print_memory(pids)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, nargs="*", default=[3, 8])
    parser.add_argument("--cells", type=int, default=3000, help="at the large site; 0 for none")
    parser.add_argument("--days", type=int, default=28)
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if not given.isolated:
        user = ["--map-root-user"] if os.geteuid() else []
        os.execvp("unshare", ["unshare", *user, "--net", sys.executable, *sys.argv, "--isolated"])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    for sites in given.sites:
        overhead(sites, given.days, given.rounds)
    if given.cells:
        large_site(given.cells, given.days)


if __name__ == "__main__":
    main()
