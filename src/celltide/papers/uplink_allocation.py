"""Figure 2: the airtime of a round under the fair split and the coalition game, over many draws."""

from typing import Any

import numpy as np

from celltide.radio.allocation import allocate
from celltide.radio.bounds import uncontended
from celltide.radio.channel import draw_rates
from celltide.radio.game import fair_split, play
from celltide.radio.problem import Floats, Indices, Problem
from celltide.radio.scenario import Scenario

PAYLOAD_BITS = 1e6
SOLVED_DRAWS = 50
"""This many draws of each point are also solved one by one, to place the game near the optimum."""
_BATCH = 2500


def _airtime(rates: Floats, owners: Indices) -> Floats:
    held = owners[..., None, :] == np.arange(rates.shape[1])[:, None]
    return (PAYLOAD_BITS / (rates * held).sum(axis=2)).sum(axis=1)


def point(devices: int, subchannels: int, loss_db: float, draws: int, seed: int) -> dict[str, Any]:
    """Medians and means of Eq. 11 for one size and channel."""
    scenario = Scenario(subchannels=subchannels, extra_loss_db=loss_db)
    rng, fair = (
        np.random.default_rng([seed, devices, subchannels]),
        fair_split(devices, subchannels),
    )
    batches = []
    for done in range(0, draws, _BATCH):
        rates = draw_rates(scenario, (min(_BATCH, draws - done), devices), rng)
        game = play(rates, np.full(devices, PAYLOAD_BITS), fair, "sum", rng)
        best = np.sort(rates)[..., ::-1][..., : subchannels - devices + 1]
        bound = uncontended(PAYLOAD_BITS / best.cumsum(axis=2), "sum")
        batches.append([_airtime(rates, fair), _airtime(rates, game), bound])
        if not done:
            solved = [allocate(Problem(r, PAYLOAD_BITS)) for r in rates[:SOLVED_DRAWS]]
    times = dict(zip(("fair", "coalition", "bound"), np.hstack(batches), strict=True))
    played = times["coalition"][: len(solved)]
    return {
        "extra_loss_db": loss_db,
        "devices": devices,
        "subchannels": subchannels,
        **{f"{name}_median_s": float(np.median(t)) for name, t in times.items()},
        **{f"{name}_mean_s": float(t.mean()) for name, t in times.items()},
        # The optimum lies between the fast allocator's answer and its bound.
        "coalition_over_optimum": [
            float(np.mean(played / [a.seconds for a in solved])),
            float(np.mean(played / [a.lower_bound_seconds for a in solved])),
        ],
    }
