"""Train the autoencoder codec on the updates of small networks that learn generated traffic."""

import argparse
from datetime import timedelta
from itertools import pairwise
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import save_file

from celltide.codecs.autoencoder import CHUNK, HIDDEN, LATENT, WEIGHTS, forward
from celltide.core.arrays import Floats
from celltide.data.generator import traffic
from celltide.models.architecture import Layout, Params
from celltide.models.descent import descend

# The small forecasting networks whose updates are the training data.
LAGS = 48
WIDTHS = (LAGS, 64, 64, 1)
NETWORKS = 24
HELD_OUT_NETWORKS = 4
ROUNDS = 8  # each on a new cell, with 28 days of hourly traffic
LOCAL_STEPS, LOCAL_BATCH = 30, 20
OPTIMISERS = (optax.sgd(0.01, momentum=0.9), optax.adam(1e-3))  # networks take them in turn

# The autoencoder.
BATCH = 256
LATENT_NOISE = 0.1  # stands in for the quantiser, in units of the update's RMS


def random_layer(rng: np.random.Generator, inputs: int, outputs: int) -> Floats:
    return rng.normal(0, inputs**-0.5, (inputs, outputs)).astype(np.float32)


def forecast_loss(params: Params, windows: jax.Array) -> jax.Array:
    lags, target = windows[:, :-1], windows[:, -1]
    hidden = jax.nn.relu(lags @ params["0"])
    hidden = jnp.tanh(hidden @ params["1"])
    return jnp.abs((hidden @ params["2"])[:, 0] - target).mean()


def forecaster_updates(rng: np.random.Generator) -> Floats:
    """Updates of unit RMS, of shape (networks, rounds, parameters)."""
    updates = []
    for network in range(NETWORKS):
        params = {str(i): random_layer(rng, *shape) for i, shape in enumerate(pairwise(WIDTHS))}
        layout = Layout(params)
        optimiser = OPTIMISERS[network % len(OPTIMISERS)]
        for load in traffic(rng, ROUNDS, 28, timedelta(hours=1)):
            z_scores = ((load - load.mean()) / (load.std() + 1e-6)).astype(np.float32)
            windows = sliding_window_view(z_scores, LAGS + 1)
            batches = windows[rng.integers(len(windows), size=(LOCAL_STEPS, LOCAL_BATCH))]
            trained = descend(forecast_loss, optimiser, params, batches)
            update = layout.flatten(trained) - layout.flatten(params)
            updates.append(update / (np.sqrt(np.mean(update**2)) + 1e-12))
            params = trained
    return np.reshape(updates, (NETWORKS, ROUNDS, -1))


def random_chunks(rng: np.random.Generator, updates: Floats, shape: tuple[int, ...]) -> Floats:
    chunks = sliding_window_view(updates.ravel(), CHUNK)
    return chunks[rng.integers(len(chunks), size=shape)]


def initial_weights(rng: np.random.Generator) -> Params:
    weights = {}
    for half, inputs, outputs in (("encoder", CHUNK, LATENT), ("decoder", LATENT, CHUNK)):
        weights[f"{half}_in"] = random_layer(rng, inputs, HIDDEN)
        weights[f"{half}_out"] = 0.1 * random_layer(rng, HIDDEN, outputs)
        weights[f"{half}_skip"] = 0.5 * random_layer(rng, inputs, outputs)
    return weights


def codec_loss(weights: Params, batch: tuple[jax.Array, jax.Array]) -> jax.Array:
    chunks, noise = batch
    latents = forward(jnp, weights, "encoder", chunks)
    # The penalty stops the latents from growing to drown the noise.
    penalty = 0.01 * jnp.square(latents).mean()
    rebuilt = forward(jnp, weights, "decoder", latents + noise)
    return jnp.square(rebuilt - chunks).mean() + penalty


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=6000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)

    held_out, training = np.split(forecaster_updates(rng), [HELD_OUT_NETWORKS])
    weights = initial_weights(rng)
    noise = LATENT_NOISE * rng.standard_normal((options.steps, BATCH, LATENT), np.float32)
    batches = (random_chunks(rng, training, (options.steps, BATCH)), noise)
    optimiser = optax.adam(optax.cosine_decay_schedule(3e-3, options.steps))
    weights = descend(codec_loss, optimiser, weights, batches)

    chunks = random_chunks(rng, held_out, (20_000,))
    rebuilt = forward(np, weights, "decoder", forward(np, weights, "encoder", chunks))
    error = np.mean((rebuilt - chunks) ** 2) / np.mean(chunks**2)
    print(f"Squared error on held-out networks: {error:.3f}")
    stored = {name: array.astype(np.float16) for name, array in weights.items()}
    save_file(stored, options.out, metadata={"format": "1", "data": "generated"})


if __name__ == "__main__":
    main()
