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
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import psutil

import celltide
from celltide.data.generator import generate
from celltide.federation.state import State
from celltide.flare.admin import Session, run_to_end
from celltide.flare.kits import ADMIN, COORDINATOR, identity, load_kit
from celltide.flare.local import parties, watcher
from celltide.flare.options import Patience
from celltide.settings import Settings
from celltide.trained.model import silent

SHORT = 2  # rounds


def wire(pids: list[int]) -> np.ndarray:
    """The TCP payload that these processes have sent and received, TLS included."""
    sockets = subprocess.check_output(["ss", "-HtinpO"], text=True).splitlines()
    own = [line for line in sockets if any(f"pid={pid}," in line for pid in pids)]
    counts = (re.findall(rf"bytes_{way}:(\d+)", " ".join(own)) for way in ("acked", "received"))
    return np.array([sum(map(int, found)) for found in counts])


def ledger(state: State) -> np.ndarray:
    return np.array([sum(r[f"{way}link_bytes"] for r in state.ledger) for way in ("up", "down")])


def each_round(run: Callable[[int], np.ndarray], rounds: int) -> np.ndarray:
    """The seconds of one round, and then what `run` counts."""
    totals = []
    for count in (SHORT, SHORT, SHORT + rounds):  # the first warms up
        began = time.perf_counter()
        counted = run(count)
        totals.append(np.r_[time.perf_counter() - began, counted])
    return (totals[2] - totals[1]) / rounds


def measure(work: Path, sites: int, cells: int, days: int, rounds: int) -> None:
    names = [f"s{site}" for site in range(sites)]
    site = pl.format("s{}", pl.col("unique_id").str.head(6).cast(int) // cells)
    frame = generate(sites * cells, days).to_frame().with_columns(site=site)
    for name in names:
        frame.filter(site=name).drop("site").write_parquet(work / f"{name}.parquet")
    panel, ends = celltide.read(frame, site_col="site"), {}

    def in_one_process(count: int) -> np.ndarray:
        ends["one"] = celltide.Forecaster(rounds=count).fit(panel).model.state
        return np.zeros(0)

    began = time.perf_counter()
    with parties(work, {name: [str(work / f"{name}.parquet")] for name in names}) as processes:
        kit, pids = (
            load_kit(work / "kits" / ADMIN, ADMIN),
            [processes[identity(n)].pid for n in names],
        )
        ready = []

        def on_flare(count: int) -> np.ndarray:
            before, settings = wire(pids), Settings.of(rounds=count)
            _, ends["flare"] = run_to_end(
                session, settings, names, Patience(600, 600), False, True, silent
            )
            ready.append(time.perf_counter() - began)
            return np.r_[wire(pids) - before, ledger(ends["flare"])]

        with closing(Session(kit, 600, watcher(work, processes), tell=False)) as session:
            seconds, *sizes = each_round(on_flare, rounds)
        memory = [psutil.Process(pid).memory_full_info() for pid in pids]
        coordinator = psutil.Process(processes[COORDINATOR].pid).memory_info().rss
    (alone,) = each_round(in_one_process, rounds)
    up, down, ledger_up, ledger_down = np.array(sizes) / sites
    equal = np.array_equal(ends["one"].changes, ends["flare"].changes)
    print(f"{sites} sites of {cells:,} cells and {days} days; weights equal: {equal}")
    print(f"  start to the end of a first run of {SHORT} rounds: {ready[0]:.1f} s")
    print(
        f"  a round: {seconds:.3f} s on FLARE, {alone:.3f} s in one process, "
        f"overhead {seconds - alone:.3f} s"
    )
    print(f"  up, a site and round:   {up:8,.0f} B on the wire, {ledger_up:8,.0f} B in the ledger")
    print(
        f"  down, a site and round: {down:8,.0f} B on the wire, {ledger_down:8,.0f} B in the ledger"
    )
    print(
        f"  resident memory: {max(m.rss for m in memory) / 1e6:.0f} MB a site "
        f"({max(m.uss for m in memory) / 1e6:.0f} MB not shared), "
        f"{coordinator / 1e6:.0f} MB the coordinator"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, nargs="+", default=[2, 8])
    parser.add_argument("--cells", type=int, default=100, help="at each site")
    parser.add_argument("--days", type=int, default=28)
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if not given.isolated:
        user = ["--map-root-user"] if os.geteuid() else []
        os.execvp("unshare", ["unshare", *user, "--net", sys.executable, *sys.argv, "--isolated"])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    for sites in given.sites:
        with TemporaryDirectory() as work:
            measure(Path(work), sites, given.cells, given.days, given.rounds)


if __name__ == "__main__":
    main()
