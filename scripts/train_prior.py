"""Train the shipped weights for periods under a day, on generated traffic only: `make prior`.

The cell network comes first, since the peer network reads its hidden state.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from prior.cell_examples import batch_of_cells
from prior.fitting import collected, fitted
from prior.peer_examples import PeerExamples, generated_queries, peer_examples, peer_input_names
from safetensors.numpy import load_file, save_file

from celltide.core.arrays import Floats
from celltide.core.threads import one_blas_thread
from celltide.models.architecture import Params
from celltide.models.named import parameter_count
from celltide.models.tide.examples import Examples, loss
from celltide.models.tide.features import InputNames
from celltide.models.tide.network import pinball, random_weights, trunk
from celltide.models.tide.peers import corrected

FOLDER = Path(__file__).parent.parent / "src/celltide/models/tide"
CELL_BATCHES, CELL_STEPS = 320, 50_000
PEER_BATCHES, PEER_STEPS = 900, 16_000


def whitener(samples: Floats) -> Floats:
    """A basis in which the rows of `samples` are about uncorrelated, and of unit length."""
    variances, axes = np.linalg.eigh(samples.T @ samples / len(samples))
    basis = axes / np.sqrt(variances + 0.03 * variances.mean())
    length = np.sqrt(np.square(samples @ basis).sum(axis=1).mean())
    return np.ascontiguousarray(basis / length, np.float32)


def adapter_bases(params: Params, data: Examples) -> Params:
    """Coordinates for the adapter in which plain SGD moves at one speed in every direction."""
    apart = max(len(data.origin) // 8000, 1)
    sample = Examples(*(array[::apart].astype(np.float32) for array in data))
    hidden = trunk(np, params, sample.origin, sample.target).reshape(sample.truth.size, -1)
    return {
        "hidden_basis": whitener(np.column_stack([hidden, np.ones(len(hidden))])),
        "offset_basis": whitener(sample.offsets.reshape(len(hidden), -1).astype(np.float64)),
    }


def cell_network(seed: int, effort: float) -> Params:
    names = InputNames.of({})
    batches = range(round(effort * CELL_BATCHES))
    data = collected(part for index in batches for part in batch_of_cells(seed, index, names))
    start = random_weights(seed, *names.widths)
    params = fitted(loss, start, data, round(effort * CELL_STEPS), seed)
    return params | adapter_bases(params, data) | names.as_weights()


def peer_loss(params: Any, batch: PeerExamples) -> Any:
    knots = corrected(jnp, params, batch, batch.knots)
    return (pinball(jnp, knots, batch.truth) * batch.weight).mean()


def peer_network(base: Params, seed: int, effort: float) -> Params:
    names = peer_input_names(base)
    batches = range(round(effort * PEER_BATCHES))
    queries = (query for index in batches for query in generated_queries(seed, index))
    data = collected(peer_examples(base, names, *query) for query in queries)
    start = random_weights(seed, *(array.shape[-1] for array in data[:3]))
    params = fitted(peer_loss, start, data, round(effort * PEER_STEPS), seed)
    return params | names.as_weights()


def save(weights: Params, path: Path) -> None:
    save_file(weights, path, metadata={"format": "2", "data": "generated"})
    print(f"{path.name}: {parameter_count(weights):,} parameters, {time.process_time():.0f} CPU s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers-only", action="store_true", help="keep the cell network")
    parser.add_argument("--effort", type=float, default=1, help="scales the data and the steps")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=FOLDER, help="the folder of the weights")
    options = parser.parse_args()
    with one_blas_thread():
        if not options.peers_only:
            save(cell_network(options.seed, options.effort), options.out / "prior.safetensors")
        base = load_file(options.out / "prior.safetensors")
        save(peer_network(base, options.seed, options.effort), options.out / "peers.safetensors")


if __name__ == "__main__":
    main()
