"""A round of the paper's LSTM with the written-out gradient, and with `jax.grad` in its place.

python benchmarks/lstm_gradient.py

Both run in the same compiled loop, on the same forward pass, for 1,104 examples and two passes.
"""

import time
from unittest.mock import patch

import jax
import numpy as np
from jax import Array

from celltide.models.lstm import gradient as written_out
from celltide.models.lstm import training
from celltide.models.lstm.network import DualLSTM, Layer, channel_lags

EXAMPLES, REPEATS = 1104, 30


def loss(
    weights: dict[str, Array], x: Array, y: Array, share: Array, keep: Array, adjacent: int
) -> Array:
    last_outputs = []
    for channel, lags in channel_lags(adjacent).items():
        lower = written_out._forward(Layer.of(weights, channel, 0), x[lags, :, None])
        upper = written_out._forward(Layer.of(weights, channel, 1), lower.outputs * keep[lags])
        last_outputs.append(upper.outputs[-1])
    forecast = sum(last_outputs) @ weights["head.weight"][:, 0] + weights["head.bias"]
    return (share * (forecast - y) ** 2).sum()


def main() -> None:
    model = DualLSTM()
    x = np.random.default_rng(0).standard_normal((EXAMPLES, 6), np.float32)
    y = x[:, 0] + x[:, 3] / 2
    start = model.initial(0)
    best, heads = {}, {}
    for name, gradient in (("written out", written_out.gradient), ("jax.grad", jax.grad(loss))):
        jax.clear_caches()
        seconds = []
        with patch.object(training, "gradient", gradient):
            for _ in range(1 + REPEATS):
                began = time.perf_counter()
                heads[name] = model.fit(start, x, y, np.random.default_rng(0))["head.weight"]
                seconds.append(time.perf_counter() - began)
        best[name] = min(seconds)
        print(f"{name}: {1e3 * best[name]:.1f} ms a round, after {seconds[0]:.2f} s to compile")
    difference = np.abs(heads["written out"] - heads["jax.grad"]).max()
    ratio = best["jax.grad"] / best["written out"]
    print(f"jax.grad takes {ratio:.2f} times as long; the heads differ by {difference:.1g}")


if __name__ == "__main__":
    main()
