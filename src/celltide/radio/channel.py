"""The rate of each device on each sub-channel (Eq. 10)."""

from collections.abc import Sequence

import numpy as np

from celltide.core.arrays import Floats
from celltide.core.errors import CelltideError
from celltide.radio.scenario import Scenario

_NEAREST_M = 10.0  # the path-loss formula fails at the mast
_PLACE_STREAM, _FADING_STREAM = (
    0x706C6163,
    0x66616465,
)  # keep these random streams apart from all others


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
    """Bits a second at full power, of shape (*shape, sub-channels), for devices placed at random.

    Fading is drawn from `fading_rng` if that is given, and all else from `rng`.
    """
    distance_m = scenario.radius_m * np.sqrt(rng.random((*shape, 1)))  # uniform over the disc
    shadowing_db = scenario.shadowing_db * rng.standard_normal(distance_m.shape)
    snr = mean_snr(scenario, distance_m) * 10 ** (shadowing_db / 10)
    power_gains = np.ones((*shape, scenario.subchannels))
    if scenario.fading:
        power_gains = (fading_rng or rng).standard_exponential(power_gains.shape)
    # Eq. 10, with the power gain entering once: the paper prints its square.
    return scenario.bandwidth_hz / np.log(2) * np.log1p(snr * power_gains)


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
    rates = []
    for device in devices:
        place_rng = np.random.default_rng([_PLACE_STREAM, seed, device])
        fading_rng = np.random.default_rng([_FADING_STREAM, seed, device, round])
        rates.append(draw_rates(scenario, (), place_rng, fading_rng))
    return np.array(rates)
