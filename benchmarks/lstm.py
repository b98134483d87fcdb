"""FedAvg on the paper's model at the paper's size, on generated traffic, against three peers.

python benchmarks/lstm.py --python PEERS/bin/python [--peer-rounds 100] [--no-avx512]

celltide always runs all 100 rounds, and its time includes loading JAX, compiling and calibrating.
The peers run `--peer-rounds`, and later rounds are taken to last as long as their quickest. They
need Linux: they run in a network namespace of their own, with telemetry off.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import timeit
from dataclasses import replace
from pathlib import Path

import numpy as np

from celltide import Forecaster
from celltide.core.panel import Panel
from celltide.core.threads import cores, parallel_map
from celltide.data.generator import generate
from celltide.models.history import History
from celltide.models.lags import Window, examples
from celltide.models.lstm.network import BATCH, HIDDEN, forward

CELLS, DAYS, ROUNDS, PARTICIPANTS, PASSES = 100, 49, 100, 10, 2  # the eighth week is the test
# Two channels, each with 7 products by a 64 x 256 matrix, once forwards and twice backwards.
FLOPS_PER_EXAMPLE = 2 * 7 * 3 * 2 * HIDDEN * 4 * HIDDEN
ISOLATED = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
QUIET = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "GLOO_SOCKET_IFNAME": "lo",
}
WITHOUT_AVX512 = {  # for JAX, NumPy and PyTorch
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
PEERS = {  # the function in lstm_peers.py, and PyTorch's threads in each process
    "torch": ("plain", cores()),
    "torch-1-thread": ("plain", 1),
    "pfl": ("pfl", 1),
    "flower": ("flower", 1),
}


def matrix_peak() -> float:
    """FLOP/s of large float32 products on all cores at once: the best of several tries."""
    matrix, best = np.ones((1024, 1024), np.float32), np.inf
    for _ in range(8):
        began = time.perf_counter()
        parallel_map(lambda _: [matrix @ matrix for _ in range(8)], range(cores()))
        best = min(best, time.perf_counter() - began)
    return 8 * cores() * 2 * 1024**3 / best


def run_peer(python: str, name: str, folder: str, rounds: int) -> tuple[float, float]:
    """Seconds for all 100 rounds, and the MSE that the rounds really run reached."""
    function, threads = PEERS[name]
    launcher = ["-m", "torch.distributed.run", f"--nproc-per-node={cores()}"]
    launcher += ["--master-addr=127.0.0.1", "--master-port=29500"]
    script = [Path(__file__).with_name("lstm_peers.py"), function, folder, rounds, threads]
    done = subprocess.run(
        [*ISOLATED, python, *launcher * (name == "pfl"), *map(str, script)],
        env=os.environ | QUIET | {"FLWR_HOME": folder, "RAY_TMPDIR": folder},
        capture_output=True,
        text=True,
    )
    if not (found := re.search("RESULT ({.*?})", done.stdout)):
        sys.exit(f"{name} failed:\n{done.stderr[-3000:]}")
    result = json.loads(found[1])
    ends = result["ends"]
    return ends[-1] + (ROUNDS - len(ends)) * np.diff(ends).min(), result["mse"]


def compare_unseen_cells(forecaster: Forecaster, panel: Panel) -> None:
    def seconds(cells: Panel) -> float:
        return min(timeit.repeat(lambda: forecaster.predict(cells, level=80), number=1, repeat=5))

    unseen = replace(panel, ids="new-" + panel.ids)
    print(f"  with bands, unseen cells take {seconds(unseen) / seconds(panel):.1f} times as long")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="one with torch, pfl and flwr")
    parser.add_argument("--peers", nargs="*", default=list(PEERS), choices=list(PEERS))
    parser.add_argument("--peer-rounds", type=int, default=4, choices=range(2, ROUNDS + 1))
    parser.add_argument("--no-avx512", action="store_true", help="tell all libraries to use AVX2")
    given = parser.parse_args()
    if given.no_avx512 and not WITHOUT_AVX512.items() <= os.environ.items():  # read at import
        os.execve(sys.executable, sys.orig_argv, os.environ | WITHOUT_AVX512)

    panel, rng = generate(CELLS, DAYS), np.random.default_rng(0)
    history = History.of(panel)
    pairs = [examples(Window(), history.take(slice(i, i + 1)), rng) for i in range(CELLS)]
    x, y = map(np.stack, zip(*pairs, strict=True))

    began, busy = time.perf_counter(), time.process_time()
    forecaster = Forecaster(preset="paper", method="fedavg").fit(panel)
    seconds, busy = time.perf_counter() - began, time.process_time() - busy
    weights = forecaster.model.members[0]
    mse = np.mean((forward(weights, np.concatenate(x[:10]), 3) - y[:10].ravel()) ** 2)
    steps = ROUNDS * PARTICIPANTS * PASSES * -(-y.shape[1] // BATCH)
    rate, peak = (
        ROUNDS * PARTICIPANTS * PASSES * y.shape[1] * FLOPS_PER_EXAMPLE / seconds,
        matrix_peak(),
    )
    print(
        f"celltide: {seconds:.1f} s on {cores()} cores ({busy:.1f} s of CPU), "
        f"{1e3 * seconds / steps:.3f} ms a step, MSE {mse:.3f} after {ROUNDS} rounds\n"
        f"  {rate / 1e9:.0f} GFLOP/s, {rate / peak:.0%} of the matrix peak of {peak / 1e9:.0f}",
        flush=True,
    )
    compare_unseen_cells(forecaster, panel)
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/x.npy", x)
        np.save(f"{folder}/y.npy", y)
        for name in given.peers:
            theirs, mse = run_peer(given.python, name, folder, given.peer_rounds)
            how = "" if given.peer_rounds == ROUNDS else f" (from {given.peer_rounds} rounds)"
            print(
                f"{name}: {theirs:.0f} s{how}, {theirs / seconds:.1f} times celltide's; "
                f"MSE {mse:.3f} after {given.peer_rounds} rounds",
                flush=True,
            )


if __name__ == "__main__":
    main()
