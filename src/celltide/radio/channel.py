"""The rate of each device on each sub-channel (Eq. 10)."""

from collections.abc import Sequence

import numpy as np

from celltide.core.errors import CelltideError
from celltide.radio.problem import Floats
from celltide.radio.scenario import Scenario

_NEAREST_M = 10.0  # the path-loss formula fails at the mast
_PLACE, _FADE = 0x706C6163, 0x66616465  # keep these random streams apart from all others


def mean_snr(scenario: Scenario, distance_m: Floats) -> Floats:
    """The signal-to-noise ratio at full power on one sub-channel, before shadowing and fading."""
    loss_db = 128.1 + 37.6 * np.log10(np.maximum(distance_m, _NEAREST_M) / 1000)
    noise_dbm = scenario.noise_dbm_hz + 10 * np.log10(scenario.bandwidth_hz)
    return 10 ** ((scenario.power_dbm - loss_db - scenario.extra_loss_db - noise_dbm) / 10)


def draw_rates(
    scenario: Scenario,
    shape: tuple[int, ...],
    rng: np.random.Generator,
    fading_rng: np.random.Generator | None = None,
) -> Floats:
    """Bits a second at full power for devices placed at random: `shape` by sub-channels.

    The power gain enters once; Eq. 10 prints its square.
    """
    snr = mean_snr(scenario, scenario.radius_m * np.sqrt(rng.random((*shape, 1))))
    snr *= 10 ** (scenario.shadowing_db * rng.standard_normal(snr.shape) / 10)
    full = (*shape, scenario.subchannels)
    gains = (fading_rng or rng).standard_exponential(full) if scenario.fading else np.ones(full)
    return scenario.bandwidth_hz / np.log(2) * np.log1p(snr * gains)


def round_rates(scenario: Scenario, devices: Sequence[int], seed: int, round: int) -> Floats:
    """The rates of `devices` in one round. A device stays in its place, whoever else takes part."""
    if min(seed, round, *devices) < 0:
        raise CelltideError("Seeds, rounds and device numbers start at 0.")
    if scenario.rates_bps is not None:
        if max(devices) >= len(scenario.rates_bps):
            raise CelltideError(
                f"The measured rates have rows for {len(scenario.rates_bps)} devices, "
                f"and none for device {max(devices)} (counting from 0)."
            )
        return np.array([scenario.rates_bps[device] for device in devices])
    rng = np.random.default_rng
    return np.array(
        [
            draw_rates(scenario, (), rng([_PLACE, seed, device]), rng([_FADE, seed, device, round]))
            for device in devices
        ]
    )
