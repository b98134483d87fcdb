"""The network. It runs on NumPy to forecast and on JAX to train."""

from typing import Any

import numpy as np

from celltide.models.architecture import Params

KNOTS = np.array(
    [0.005, 0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.975, 0.995],
    np.float32,
)
MEDIAN = len(KNOTS) // 2
WIDTH, GATES, BLOCKS = 64, 64, 2
MIX_SLOPE, STRETCH_SLOPE, LOG_STRETCH_LIMITS = 0.25, 0.5, (-8, 5)

# Row k adds the k-th gap to every knot on its far side from the median, so knots never cross.
_gap, _knot = np.ogrid[: len(KNOTS) - 1, : len(KNOTS)]
FROM_MEDIAN = (_knot > _gap).astype(np.float32) - (_gap < MEDIAN)
# Untrained, the gaps are those of a logistic distribution.
_LOGITS = np.log(KNOTS / (1 - KNOTS))
LOGISTIC_LADDER = (FROM_MEDIAN * np.diff(_LOGITS)[:, None] * 0.6).astype(np.float32)


def random_weights(seed: int, origin: int, target: int, offsets: int) -> Params:
    """Untrained weights for inputs of these widths. They forecast the centre."""
    rng = np.random.default_rng(seed)

    def dense(rows: int, columns: int, gain: float) -> np.ndarray:
        return rng.normal(0, gain / rows**0.5, (rows, columns)).astype(np.float32)

    params = {
        "origin": dense(origin, WIDTH, 0.7),
        "target": dense(target, WIDTH, 0.7),
        "bias": np.zeros(WIDTH, np.float32),
        "mix": dense(WIDTH, offsets, 0.02),
        "mix_bias": np.zeros(offsets, np.float32),
        "spread": dense(WIDTH, len(KNOTS) - 1, 0.02),
        "spread_bias": np.zeros(len(KNOTS) - 1, np.float32),
    }
    for block in range(BLOCKS):
        params[f"gate{block}"] = dense(WIDTH, GATES, 1)
        params[f"gate{block}_bias"] = np.zeros(GATES, np.float32)
        params[f"value{block}"] = dense(WIDTH, GATES, 1)
        params[f"out{block}"] = dense(GATES, WIDTH, 0.3)
    return params


def _layer(inputs: Any, weights: Any) -> Any:
    """`inputs @ weights`, with each output in one run of memory, as the stacked inputs are."""
    return (weights.T @ inputs.T).T


def trunk(xp: Any, params: Any, origin: Any, target: Any) -> Any:
    """The hidden state of each (row, lead). `xp` is NumPy, which then works in place, or JAX."""
    rows, leads, _ = target.shape
    hidden = _layer(target.reshape(rows * leads, -1), params["target"]).reshape(rows, leads, -1)
    hidden += (_layer(origin, params["origin"]) + params["bias"])[:, None]
    hidden = hidden.reshape(rows * leads, -1)
    for block in range(BLOCKS):
        gate = _layer(hidden, params[f"gate{block}"])
        gate += params[f"gate{block}_bias"]
        gated = gate.clip(0, np.inf)  # in NumPy, quicker than `maximum`
        gated *= xp.tanh(_layer(hidden, params[f"value{block}"]))
        hidden += _layer(gated, params[f"out{block}"])
    return hidden.reshape(rows, leads, -1)


def weights_and_stretch(xp: Any, params: Any, hidden: Any) -> tuple[Any, Any]:
    """The last layer: a weight from -1 to 1 for each offset, and a factor for each gap."""

    def output(name: str, slope: float) -> Any:
        values = _layer(hidden, slope * params[name])
        values += slope * params[f"{name}_bias"]
        return values

    log_stretch = output("spread", STRETCH_SLOPE).clip(*LOG_STRETCH_LIMITS)
    return xp.tanh(output("mix", MIX_SLOPE)), xp.exp(log_stretch)


def mix_and_stretch(xp: Any, params: Any, hidden: Any, offsets: Any) -> tuple[Any, Any]:
    """For each (row, lead): a mix of the offsets, and a positive factor for each gap.

    The median moves by that mix and by nothing else: a head that could shift it outright would
    learn the network's passing good and bad days.
    """
    rows, leads, _ = hidden.shape
    hidden, offsets = hidden.reshape(rows * leads, -1), offsets.reshape(rows * leads, -1)
    weights, stretch = weights_and_stretch(xp, params, hidden)
    mix = xp.einsum("nk,nk->n", weights, offsets)
    return mix.reshape(rows, leads, 1), stretch.reshape(rows, leads, -1)


def head(xp: Any, params: Any, hidden: Any, offsets: Any) -> Any:
    """The `KNOTS` quantiles of each (row, lead), in units of the scale."""
    median, stretch = mix_and_stretch(xp, params, hidden, offsets)
    return median + along_knots(stretch, LOGISTIC_LADDER)


def along_knots(values: Any, matrix: Any) -> Any:
    """`values[row, lead] @ matrix`, as one product."""
    rows, leads, _ = values.shape
    return _layer(values.reshape(rows * leads, -1), matrix).reshape(rows, leads, -1)


def pinball(xp: Any, forecast: Any, truth: Any) -> Any:
    """Twice the mean pinball loss over the knots."""
    error = truth[..., None] - forecast
    return 2 * xp.maximum(KNOTS * error, (KNOTS - 1) * error).mean(axis=-1)


def interpolation(quantiles: np.ndarray) -> np.ndarray:
    """The matrix from knots to `quantiles`: linear in the logit, so that tails are exponential."""
    logits = np.log(quantiles) - np.log1p(-quantiles)
    left = np.clip(np.searchsorted(_LOGITS, logits) - 1, 0, len(KNOTS) - 2)
    share = (logits - _LOGITS[left]) / np.diff(_LOGITS)[left]
    matrix = np.zeros((len(KNOTS), len(quantiles)), np.float32)
    matrix[left, np.arange(len(quantiles))] = 1 - share
    matrix[left + 1, np.arange(len(quantiles))] = share
    return matrix
