"""Figure 2: the airtime of a round under the fair split and the coalition game, over many draws."""

import msgspec
import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.radio.allocation import allocate
from celltide.radio.bounds import counting_bound
from celltide.radio.channel import draw_rates
from celltide.radio.game import fair_split, play
from celltide.radio.problem import Problem
from celltide.radio.scenario import Scenario

PAYLOAD_BITS = 1e6
SOLVED_DRAWS = 50
"""This many draws of each point are also solved one by one, to place the game near the optimum."""
_BATCH = 2500


class Airtime(msgspec.Struct, frozen=True):
    """One point of Figure 2: Eq. 11 over all draws of one size and channel."""

    extra_loss_db: float
    devices: int
    subchannels: int
    fair_median_s: float
    coalition_median_s: float
    bound_median_s: float
    fair_mean_s: float
    coalition_mean_s: float
    bound_mean_s: float
    # At least and at most: the optimum lies between the fast allocator's answer and its bound.
    coalition_over_optimum: tuple[float, float]


def measure_airtime(
    devices: int, subchannels: int, loss_db: float, draws: int, seed: int
) -> Airtime:
    scenario = Scenario(subchannels=subchannels, extra_loss_db=loss_db)
    rng = np.random.default_rng([seed, devices, subchannels])
    fair_owners = fair_split(devices, subchannels)
    batches = []
    for done in range(0, draws, _BATCH):
        rates = draw_rates(scenario, (min(_BATCH, draws - done), devices), rng)
        game_owners = play(rates, np.full(devices, PAYLOAD_BITS), fair_owners, "sum", rng)
        batches.append([_airtime(rates, fair_owners), _airtime(rates, game_owners), _bound(rates)])
        if done == 0:
            solved = [allocate(Problem(draw, PAYLOAD_BITS)) for draw in rates[:SOLVED_DRAWS]]
    fair, game, bound = np.hstack(batches)
    game_on_solved = game[: len(solved)]
    return Airtime(
        extra_loss_db=loss_db,
        devices=devices,
        subchannels=subchannels,
        fair_median_s=float(np.median(fair)),
        coalition_median_s=float(np.median(game)),
        bound_median_s=float(np.median(bound)),
        fair_mean_s=float(fair.mean()),
        coalition_mean_s=float(game.mean()),
        bound_mean_s=float(bound.mean()),
        coalition_over_optimum=(
            float(np.mean(game_on_solved / [each.seconds for each in solved])),
            float(np.mean(game_on_solved / [each.lower_bound_seconds for each in solved])),
        ),
    )


def _airtime(rates: Floats, owners: Ints) -> Floats:
    """Eq. 11 for each draw."""
    held = owners[..., None, :] == np.arange(rates.shape[1])[:, None]
    return (PAYLOAD_BITS / (rates * held).sum(axis=2)).sum(axis=1)


def _bound(rates: Floats) -> Floats:
    """The airtime that no assignment beats, for each draw."""
    _, devices, subchannels = rates.shape
    best_first = np.sort(rates)[..., ::-1][..., : subchannels - devices + 1]
    return counting_bound(PAYLOAD_BITS / best_first.cumsum(axis=2), "sum")
