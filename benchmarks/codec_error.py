"""Each codec's error and speed on the default model's first updates, from generated traffic."""

import argparse
import time

import numpy as np

from celltide.codecs import CODECS, distortion, make_codec
from celltide.data.generator import generate
from celltide.models.architecture import Layout
from celltide.models.history import History
from celltide.models.tide.model import Tide


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, default=20)
    parser.add_argument("--rates", type=float, nargs="+", default=[0.1, 0.3, 3.5])
    options = parser.parse_args()
    rng, model = np.random.default_rng(0), Tide()
    start, history = model.initial(0), History.of(generate(options.sites, 28))
    layout = Layout(start)
    trained = [model.train(start, history.take(slice(i, i + 1)), rng) for i in range(options.sites)]
    sent = np.array([layout.flatten(params) for params in trained]) - layout.flatten(start)
    power = np.square(sent, dtype=np.float64).mean()
    print(f"{options.sites} updates of {layout.size:,} parameters; errors over their mean square")
    print("codec        rate   bytes  per device  independent     shared  encode ms  decode ms")
    for rate in options.rates:
        for name in CODECS[1:]:
            codec, received, costs = make_codec(name, rate, layout.shapes.values()), [], []
            for update in sent:
                began = time.perf_counter()
                payload = codec.encode(update, rng)
                encoded = time.perf_counter()
                received.append(codec.decode(payload, layout.size))
                costs.append((len(payload), encoded - began, time.perf_counter() - encoded))
            size, encode_s, decode_s = np.median(costs, axis=0)
            parts = distortion(sent, np.array(received))
            print(
                f"{name:<12}{rate:>5}{size:>8.0f}{parts.per_device / power:>12.3g}"
                f"{parts.independent / power:>13.3g}{parts.shared / power:>11.2g}"
                f"{1e3 * encode_s:>11.2f}{1e3 * decode_s:>11.2f}"
            )


if __name__ == "__main__":
    main()
