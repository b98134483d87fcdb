"""Train the autoencoder codec on the updates of small networks that learn generated traffic."""

import argparse
from datetime import timedelta
from itertools import pairwise
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from safetensors.numpy import save_file

from celltide.codecs.autoencoder import CHUNK, HIDDEN, LATENT, WEIGHTS, apply
from celltide.data.generator import traffic
from celltide.models.architecture import Layout, Params
from celltide.models.descent import descend

LAGS, NETWORKS, ROUNDS = 48, 24, 8
OPTIMISERS = (optax.sgd(0.01, momentum=0.9), optax.adam(1e-3))
LATENT_NOISE = 0.1  # stands in for the quantiser, in units of the update's RMS


def dense(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    return rng.normal(0, rows**-0.5, (rows, columns)).astype(np.float32)


def forecast_loss(params: Params, windows: jax.Array) -> jax.Array:
    hidden = jnp.tanh(jax.nn.relu(windows[:, :-1] @ params["0"]) @ params["1"])
    return jnp.abs((hidden @ params["2"])[:, 0] - windows[:, -1]).mean()


def snapshots(rng: np.random.Generator) -> np.ndarray:
    """Updates of unit RMS, networks by rounds by parameters. Each round is a new cell's."""
    updates = []
    for network in range(NETWORKS):
        params = {str(i): dense(rng, *shape) for i, shape in enumerate(pairwise((LAGS, 64, 64, 1)))}
        layout = Layout(params)
        for load in traffic(rng, ROUNDS, 28, timedelta(hours=1)):
            scaled = ((load - load.mean()) / (load.std() + 1e-6)).astype(np.float32)
            windows = np.lib.stride_tricks.sliding_window_view(scaled, LAGS + 1)
            batches = windows[rng.integers(len(windows), size=(30, 20))]
            trained = descend(forecast_loss, OPTIMISERS[network % 2], params, batches)
            update, params = layout.flatten(trained) - layout.flatten(params), trained
            updates.append(update / (np.sqrt(np.mean(update**2)) + 1e-12))
    return np.reshape(updates, (NETWORKS, ROUNDS, -1))


def chunks(rng: np.random.Generator, updates: np.ndarray, *shape: int) -> np.ndarray:
    windows = np.lib.stride_tricks.sliding_window_view(updates.ravel(), CHUNK)
    return windows[rng.integers(len(windows), size=shape)]


def codec_loss(weights: Params, batch: Any) -> jax.Array:
    rows, noise = batch
    latents = apply(jnp, weights, "encoder", rows)
    # The penalty stops the latents from growing to drown the noise.
    penalty = 0.01 * jnp.square(latents).mean()
    return jnp.square(apply(jnp, weights, "decoder", latents + noise) - rows).mean() + penalty


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=6000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    held_out, training = np.split(snapshots(rng), [4])
    weights = {}
    for half, before, after in (("encoder", CHUNK, LATENT), ("decoder", LATENT, CHUNK)):
        weights[f"{half}_in"] = dense(rng, before, HIDDEN)
        weights[f"{half}_out"] = 0.1 * dense(rng, HIDDEN, after)
        weights[f"{half}_skip"] = 0.5 * dense(rng, before, after)
    noise = LATENT_NOISE * rng.standard_normal((options.steps, 256, LATENT), np.float32)
    optimiser = optax.adam(optax.cosine_decay_schedule(3e-3, options.steps))
    weights = descend(
        codec_loss, optimiser, weights, (chunks(rng, training, options.steps, 256), noise)
    )
    rows = chunks(rng, held_out, 20_000)
    error = apply(np, weights, "decoder", apply(np, weights, "encoder", rows)) - rows
    print(f"Squared error on held-out networks: {np.mean(error**2) / np.mean(rows**2):.3f}")
    halves = {name: array.astype(np.float16) for name, array in weights.items()}
    save_file(halves, options.out, metadata={"format": "1", "data": "generated"})


if __name__ == "__main__":
    main()
