"""Test error against uplink bytes on the paper's LSTM, for every codec and for NNCodec.

By default it compares the LSTM's own codec and `lowrank` with float32. With --curve it runs every
codec at several rates, which takes minutes. Data come from the folder in CELLTIDE_DATA. NNCodec
is left out unless it is installed: `pip install --no-deps nncodec==2.1.3`.
"""

import argparse
import os
import sys
from collections import deque
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from celltide import read
from celltide.codecs import Codec
from celltide.core.panel import Panel
from celltide.federation.broadcast import final_weights
from celltide.federation.local import LocalRunner, local_sites
from celltide.federation.methods import method_of
from celltide.models.architecture import Params, Vector
from celltide.models.history import History
from celltide.models.lags import Window, scaler, z_scores
from celltide.models.lstm.network import HIDDEN, DualLSTM
from celltide.settings import Settings

WEEK = 168
RATES = {
    "lowrank": (0.005, 0.015, 0.05, 0.14),
    "deadzone": (0.015, 0.05, 0.14),
    "topk": (0.05, 0.6),
    "autoencoder": (0.05, 0.6),
    "rounding": (0.005, 0.015, 0.05, 0.14, 0.6),
    "qsgd": (0.14, 0.6),
}
QPS = (-22, -26, -30, -36)

Result = dict[str, float]


@dataclass(frozen=True)
class NNCodec:
    """ISO/IEC 15938-17 at the quantisation parameter `qp`, with row skipping and trellis coding.

    All tensors go as one matrix, which spares it some 350 bytes of headers in every upload.
    """

    qp: int

    def __post_init__(self) -> None:
        # Arrays need none of its adapters, which import PyTorch, torchvision and OpenCV.
        unused = dict.fromkeys(("tensorflow_model", "pytorch_model", "use_case_init"))
        sys.modules.setdefault("nncodec.framework", SimpleNamespace(**unused))

    def encode(self, update: Vector, rng: np.random.Generator) -> bytes:
        from nncodec import nnc

        matrix = np.pad(update, (0, -update.size % HIDDEN)).reshape(-1, HIDDEN)
        return bytes(
            nnc.compress({"w": matrix}, None, self.qp, row_skipping=True, return_bitstream=True)
        )

    def decode(self, payload: bytes, size: int) -> Vector:
        from nncodec import nnc

        return nnc.decompress(bytearray(payload))["w"].ravel()[:size]


def one_step_mse(params: Params, panel: Panel) -> float:
    """The paper's score: over the last week, in z units of the weeks before."""
    z = z_scores(panel.values, *scaler(panel.values[:, :-WEEK]))
    times = np.arange(panel.periods - WEEK, panel.periods)
    x, y = z[:, times[:, None] - Window().lags(History.of(panel))], z[:, times]
    whole = np.isfinite(x).all(axis=2) & np.isfinite(y)
    return float(np.mean((DualLSTM().predict(params, x[whole]) - y[whole]) ** 2))


def run(panel: Panel, peer: Codec | None = None, **options: Any) -> Result:
    """Train on all but the last week. Bytes are those of every message, as the ledger has them."""
    method = method_of(Settings.of(architecture="dual-lstm", **options))
    if peer:
        vars(method)["codec"] = peer
    runner = LocalRunner(method, local_sites(method, panel.until(panel.periods - WEEK)))
    (state,) = deque(runner.run(runner.begin()), 1)
    parts = [entry.as_dict()["distortion"] for entry in state.ledger if entry.distortion]
    return {
        "mse": one_step_mse(final_weights(method, state)[0], panel),
        "up": sum(entry.uplink_bytes for entry in state.ledger),
        "down": sum(entry.downlink_bytes for entry in state.ledger),
        "independent": sum(part["independent"] for part in parts) / max(len(parts), 1),
        "shared": sum(part["shared"] for part in parts) / max(len(parts), 1),
    }


def show(label: str, result: Result) -> Result:
    print(
        f"{label:22} MSE {result['mse']:.5f}  up {result['up']:>11,}  down {result['down']:>11,}"
        f"  distortion: independent {result['independent']:.2e}, shared {result['shared']:.2e}",
        flush=True,
    )
    return result


def compare(panel: Panel, seeds: list[int], **shared: int) -> None:
    def totals(name: str, **options: Any) -> Result:
        runs = [show(f"{name}, seed {s}", run(panel, seed=s, **shared, **options)) for s in seeds]
        return {key: sum(each[key] for each in runs) for key in runs[0]}

    plain = totals("float32", codec="none")
    for name, options in (("default", {}), ("lowrank", {"codec": "lowrank"})):
        coded = totals(name, **options)
        up, down, mse = (plain[key] / coded[key] for key in ("up", "down", "mse"))
        print(f"{up:.0f} times fewer bytes up and {down:.1f} down, for {1 / mse - 1:+.2%} MSE")


def bytes_for(error: float, results: list[Result]) -> float:
    """Where the line through `results`, cheapest first, first comes down to `error`."""
    for a, b in pairwise(results):
        if a["mse"] > error >= b["mse"]:
            return a["up"] * (b["up"] / a["up"]) ** ((a["mse"] - error) / (a["mse"] - b["mse"]))
    return np.nan


def draw(curves: dict[str, list[Result]], plain: Result, title: str, out: Path) -> None:
    figure = Figure(figsize=(8, 4.6), dpi=110, layout="constrained")
    axes = figure.subplots()
    for (name, results), marker in zip(curves.items(), "osv^DPX", strict=False):
        excess = [100 * (r["mse"] / plain["mse"] - 1) for r in results]
        style = {"color": "black", "linestyle": "--"} if name == "NNCodec" else {}
        axes.plot([r["up"] / 1000 for r in results], excess, marker=marker, label=name, **style)
    axes.axhline(0, color="grey", label=f"float32 ({plain['up'] / 1e6:.0f} MB)")
    axes.set(xscale="log", xlabel="All uploads together (kB)", title=title)
    axes.set(ylabel="Test MSE above float32's (%)")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.grid(alpha=0.25, which="both")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(out)


def curve(panel: Panel, name: str, seed: int, rounds: int, out: Path) -> None:
    shared = {"seed": seed, "rounds": rounds}
    plain = show("float32", run(panel, codec="none", **shared))
    curves = {
        codec: [show(f"{codec} {r}", run(panel, codec=codec, rate=r, **shared)) for r in rates]
        for codec, rates in RATES.items()
    }
    if find_spec("nncodec"):
        curves["NNCodec"] = [show(f"NNCodec {q}", run(panel, NNCodec(q), **shared)) for q in QPS]
    for peer in curves.get("NNCodec", ()):
        for codec in ("rounding", "lowrank"):
            share = bytes_for(peer["mse"], curves[codec]) / peer["up"]
            print(f"At MSE {peer['mse']:.5f}, {codec} takes {share:.2f} of NNCodec's bytes")
    draw(curves, plain, f"The dual LSTM on {name}: {rounds} rounds, one seed", out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="jinan", help="an hourly set in CELLTIDE_DATA")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--participants", type=int, default=10, help="without --curve")
    parser.add_argument("--curve", type=Path, metavar="OUT.png")
    options = parser.parse_args()
    panel = read(Path(os.environ["CELLTIDE_DATA"]) / f"{options.data}.parquet")
    if options.curve:
        curve(panel, options.data, options.seeds[0], options.rounds, options.curve)
    else:
        compare(panel, options.seeds, rounds=options.rounds, participants=options.participants)


if __name__ == "__main__":
    main()
