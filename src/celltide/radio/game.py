"""The paper's allocators: the fair split, and the coalition game of Algorithm 2."""

from typing import Any

import numpy as np

from celltide.core.arrays import Flags, Floats, Ints
from celltide.radio.problem import Problem, cost, seconds_at, split_rates

_GAIN = 1 - 1e-12  # a smaller gain is a tie. Line 12 accepts ties, and so would never end
_NOTHING = -1


def fair_split(devices: int, subchannels: int) -> Ints:
    """Deal the sub-channels out in turn, blind to their rates."""
    return np.arange(subchannels) % devices


def coalition(problem: Problem, objective: str, seed: int) -> Ints:
    """Algorithm 2 from the fair split, mended first if that leaves a device with no rate."""
    start = fair_split(problem.devices, problem.subchannels)
    if np.isinf(problem.seconds(start)).any():
        start[problem.matching] = np.arange(problem.devices)
    rng = np.random.default_rng(seed)
    one_draw = problem.rates[None]
    return play(one_draw, problem.payloads, start, objective, rng, problem.split_bandwidth_hz)[0]


def play(
    rates: Floats,
    payloads: Floats,
    start: Ints,
    objective: str,
    rng: np.random.Generator,
    split_bandwidth_hz: float | None = None,
) -> Ints:
    """Algorithm 2 on many draws at once: `rates` is draws by devices by sub-channels.

    Returns an assignment for each draw. A draw is played until a whole pass gains nothing.
    """
    draws, devices, subchannels = rates.shape
    owners = np.tile(start, (draws, 1))
    costs = np.full(draws, np.inf)
    playing = np.arange(draws)
    while True:
        games = _Games(rates[playing], payloads, owners[playing], split_bandwidth_hz)
        now = cost(games.seconds, objective)
        gained = now < costs[playing] * _GAIN
        costs[playing] = now
        playing = playing[gained]
        if not playing.size:
            return owners
        games = _Games(rates[playing], payloads, owners[playing], split_bandwidth_hz)
        for channel in range(subchannels):  # line 4
            for taker in range(devices):  # line 5
                games.offer(channel, taker, objective, rng)
        owners[playing] = games.owners


class _Games:
    """The state of one game for each draw. The draws are the first axis of every array."""

    def __init__(
        self, rates: Floats, payloads: Floats, owners: Ints, split_bandwidth_hz: float | None
    ) -> None:
        self.rates = rates
        self.payloads = payloads
        self.owners = owners
        self.split_bandwidth_hz = split_bandwidth_hz
        self.draws = np.arange(len(rates))
        self.held = owners[:, None] == np.arange(len(payloads))[:, None]  # ψ of Eq. 10
        self.counts = self.held.sum(axis=-1)
        self.total_rates = self._total_rate(rates, self.held)
        self.seconds = payloads * seconds_at(self.total_rates)

    def offer(self, channel: int, taker: int, objective: str, rng: np.random.Generator) -> None:
        """Lines 6-12: pass `channel` to `taker` in the draws where that lowers the objective."""
        givers = self.owners[:, channel].copy()
        # A giver's last sub-channel is not moved, but exchanged for a random one of the taker's.
        swaps = np.flatnonzero(self.counts[self.draws, givers] == 1)
        picks = rng.integers(self.counts[swaps, taker])[:, None]
        returned = np.full(self.draws.size, _NOTHING)
        returned[swaps] = (self.held[swaps, taker].cumsum(axis=1) > picks).argmax(axis=1)

        giver_rate, taker_rate = self._rates_after(channel, givers, taker, swaps, returned)
        giver_after = self.payloads[givers] * seconds_at(giver_rate)
        taker_after = self.payloads[taker] * seconds_at(taker_rate)
        giver_before, taker_before = self.seconds[self.draws, givers], self.seconds[:, taker]
        if objective == "sum":
            better = giver_after + taker_after < (giver_before + taker_before) * _GAIN
        else:
            slower = np.maximum(giver_before, taker_before)
            is_slowest = slower >= self.seconds.max(axis=1)
            better = is_slowest & (np.maximum(giver_after, taker_after) < slower * _GAIN)

        won = np.flatnonzero(better & (givers != taker))
        if not won.size:
            return
        self.total_rates[won, givers[won]] = giver_rate[won]
        self.total_rates[won, taker] = taker_rate[won]
        self.seconds[won, givers[won]] = giver_after[won]
        self.seconds[won, taker] = taker_after[won]
        self._move(won, channel, givers[won], taker)
        swapped = won[returned[won] != _NOTHING]
        self._move(swapped, returned[swapped], taker, givers[swapped])

    def _rates_after(
        self, channel: int, givers: Ints, taker: int, swaps: Ints, returned: Ints
    ) -> tuple[Floats, Floats]:
        """The total rates that the giver and the taker would have."""
        draws, rates = self.draws, self.rates
        if self.split_bandwidth_hz is None:
            giver_rate = self.total_rates[draws, givers] - rates[draws, givers, channel]
            taker_rate = self.total_rates[:, taker] + rates[:, taker, channel]
            giver_rate[swaps] = rates[swaps, givers[swaps], returned[swaps]]
            taker_rate[swaps] -= rates[swaps, taker, returned[swaps]]
            return giver_rate, taker_rate
        changed = np.arange(rates.shape[2]) == returned[:, None]
        changed[:, channel] = True
        changed[givers == taker] = False
        return (
            self._total_rate(rates[draws, givers], self.held[draws, givers] ^ changed),
            self._total_rate(rates[:, taker], self.held[:, taker] ^ changed),
        )

    def _total_rate(self, rates: Floats, held: Flags) -> Floats:
        """Eq. 10: the sum of the rates of the sub-channels held."""
        if self.split_bandwidth_hz is not None:
            rates = split_rates(rates, held.sum(axis=-1, keepdims=True), self.split_bandwidth_hz)
        return np.einsum("...s,...s->...", rates, held)

    def _move(self, draws: Ints, channels: Any, givers: Any, takers: Any) -> None:
        self.owners[draws, channels] = takers
        self.held[draws, givers, channels] = False
        self.held[draws, takers, channels] = True
        self.counts[draws, givers] -= 1
        self.counts[draws, takers] += 1
