"""How well and how fast sites are clustered. Real cells are mixed when CELLTIDE_DATA is set.

python benchmarks/clustering.py [--model-pilots]
"""

import argparse
import os
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score

import celltide
from celltide.core.arrays import Floats, Ints
from celltide.data.generator import KINDS, generate
from celltide.federation.clustering import cluster
from celltide.federation.methods import method_of
from celltide.models.history import History
from celltide.models.probe import probe
from celltide.settings import Settings

SEEDS, HOURS = range(5), 28 * 24
Network = tuple[list[History], Ints]


def one_cell_sites(history: History) -> list[History]:
    return [history.take(slice(cell, cell + 1)) for cell in range(len(history.values))]


def planted(seed: int, cells: int = 90) -> Network:
    sites = one_cell_sites(History.of(generate(cells, 28, seed=seed)))
    return sites, np.arange(cells) % len(KINDS)


def mixed(folder: Path, seed: int) -> Network:
    """Up to 25 cells and four weeks of each of three networks, drawn by `seed`."""
    rng, sites, sizes = np.random.default_rng(seed), [], []
    for name in ("milan", "jinan", "lte_year"):
        whole = History.of(celltide.read(folder / f"{name}.parquet"))
        first = int(rng.integers(whole.values.shape[1] - HOURS + 1))
        values = rng.permutation(whole.values)[:25, first : first + HOURS]
        sites += one_cell_sites(History(values, whole.start + first * whole.period, whole.period))
        sizes.append(len(values))
    return sites, np.repeat(np.arange(3), sizes)


def probes(sites: list[History]) -> Floats:
    return np.stack([probe(site) for site in sites]).astype(np.float16).astype(np.float32)


def models(sites: list[History]) -> tuple[Floats, Floats]:
    """The paper's pilots, and the same less the weights that all started from."""
    method, rng = method_of(Settings.of(preset="paper")), np.random.default_rng(0)
    trained = [method.architecture.train(method.initial, site, rng) for site in sites]
    weights = np.stack([method.layout.flatten(params) for params in trained])
    return weights, weights - method.start


def report(label: str, pilots: list[Floats], kinds: list[Ints], **options: str | int) -> None:
    found = [cluster(v, Settings.of(seed=seed, **options)) for seed, v in enumerate(pilots)]
    scores = [adjusted_rand_score(*pair) for pair in zip(kinds, found, strict=True)]
    print(
        f"  {label:<42} adjusted Rand {np.mean(scores):.2f} (least {min(scores):.2f}), "
        f"clusters {[int(labels.max()) + 1 for labels in found]}"
    )


def quality(title: str, networks: list[Network], model_pilots: bool) -> None:
    print(title)
    pilots, kinds = [probes(sites) for sites, _ in networks], [kinds for _, kinds in networks]
    report("default", pilots, kinds)
    for clustering in ("mi", "spectral", "kmeans", "gmm"):
        report(f"probe, {clustering}, 3 clusters", pilots, kinds, clustering=clustering, clusters=3)
    report("probe, mi, 3 clusters, plain", pilots, kinds, laplacian="plain", clusters=3)
    if model_pilots:
        weights, updates = map(list, zip(*(models(sites) for sites, _ in networks), strict=True))
        report("LSTM weights, mi, 3 clusters, plain", weights, kinds, laplacian="plain", clusters=3)
        report("LSTM weights, mi, 3 clusters", weights, kinds, clusters=3)
        report("LSTM updates, mi, 3 clusters", updates, kinds, clusters=3)


def speed() -> None:
    sites, kinds = planted(0, 10_000)
    began = time.perf_counter()
    pilots = probes(sites)
    each = (time.perf_counter() - began) / len(sites)
    print(f"A probe: {1e3 * each:.2f} ms and {2 * pilots.shape[1]} bytes a site")
    noise = np.random.default_rng(0).normal(0, 0.01, (10 * len(pilots), pilots.shape[1]))
    for vectors in (pilots, (np.tile(pilots, (10, 1)) + noise).astype(np.float32)):
        tracemalloc.start()
        began = time.perf_counter()
        labels = cluster(vectors, Settings())
        seconds, peak = time.perf_counter() - began, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        score = adjusted_rand_score(np.resize(kinds, len(labels)), labels)
        print(
            f"{len(labels):,} generated sites: {seconds:.2f} s, {peak / 1e6:.0f} MB, "
            f"adjusted Rand {score:.2f}"
        )


def against_scikit_learn() -> None:
    """K-means as a training needs it: once, in a fresh process, on 400 points."""
    setup = "import numpy as np, time; x = np.random.default_rng(0).random((400, 4)); "
    programs = {
        "celltide": "from celltide.federation.kmeans import kmeans; "
        "kmeans(x, 4, np.random.default_rng(0))",
        "scikit-learn": "from sklearn.cluster import KMeans; KMeans(4, n_init=8).fit(x)",
    }
    for name, program in programs.items():
        timed = f"t = time.perf_counter(); {program}; print(time.perf_counter() - t)"
        seconds = float(subprocess.check_output([sys.executable, "-c", setup + timed]))
        print(f"K-means by {name}, with its import: {seconds:.3f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model-pilots", action="store_true", help="also the paper's pilots")
    model_pilots = parser.parse_args().model_pilots
    quality("Three planted kinds, generated", [planted(seed) for seed in SEEDS], model_pilots)
    if folder := os.environ.get("CELLTIDE_DATA"):
        networks = [mixed(Path(folder), seed) for seed in SEEDS]
        quality("Cells of milan, jinan and lte_year", networks, model_pilots)
    speed()
    against_scikit_learn()


if __name__ == "__main__":
    main()
