"""One round's sub-channel assignment problem (Eq. 15), and what an assignment costs.

An assignment is an array `owners`, in which sub-channel s belongs to device `owners[s]`. A speed is
a rate over a payload, in uploads a second, so a device's speeds add up and its time is 1 / speed.
"""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from celltide.core.arrays import Floats, Ints
from celltide.core.errors import CelltideError
from celltide.core.wording import listed
from celltide.radio.scenario import MAX_SUBCHANNELS, read_json_object

MAX_DEVICES = 100_000
_SMALLEST, _LARGEST = 1e-30, 1e30  # so that the square of any time is a finite float


def split_rates(rates: Floats, shares: Any, bandwidth_hz: float) -> Floats:
    """What full-power `rates` become at one part in `shares` of the power, by Shannon's formula."""
    nats = rates * (np.log(2) / bandwidth_hz)
    # Past 50 nats the 1 in log(1 + snr) is lost in rounding, and exp would go on to overflow.
    capped = np.minimum(nats, 50.0)
    snr = np.expm1(capped)
    return (np.log1p(snr / shares) + (nats - capped)) * (bandwidth_hz / np.log(2))


def seconds_at(speeds: Floats) -> Floats:
    """The time of an upload at each speed: infinite where there is none."""
    with np.errstate(divide="ignore"):
        return 1 / np.maximum(speeds, 0.0)


def cost(seconds: Floats, objective: str) -> Any:
    """The objective over the last axis: airtime (Eq. 11), or the slowest upload."""
    return seconds.sum(axis=-1) if objective == "sum" else seconds.max(axis=-1)


class Problem:
    """Devices that each have something to send over shared sub-channels.

    Args:
        rates_bps: Rates at full power: a row for each device, a column for each sub-channel.
        payload_bits: One number for all devices, or one for each.
        split_bandwidth_hz: If given, the bandwidth of a sub-channel. A device then divides its
            power equally among the sub-channels that it holds.

    Example:
        >>> Problem([[4e5, 1e5, 1e5], [1e5, 2e5, 3e5]], 2e6).seconds(np.array([0, 1, 1]))
        array([5., 4.])
    """

    def __init__(
        self, rates_bps: ArrayLike, payload_bits: ArrayLike, split_bandwidth_hz: float | None = None
    ) -> None:
        self.rates = checked_rates(rates_bps)
        self.devices, self.subchannels = self.rates.shape
        form = f"one positive number, or one for each of the {self.devices} devices"
        payloads = _checked_numbers("payload_bits", payload_bits, form)
        if payloads.shape not in ((), (self.devices,)) or not payloads.all():
            raise CelltideError(f"payload_bits should be {form}.")
        if split_bandwidth_hz is not None and not 1 <= split_bandwidth_hz <= 1e10:
            raise CelltideError(f"A bandwidth is from 1 to 1e10 Hz, not {split_bandwidth_hz:g}.")
        self.payloads = np.broadcast_to(payloads, self.devices)
        self.split_bandwidth_hz = split_bandwidth_hz
        self._full_power_speeds = self.rates / self.payloads[:, None]

    def subset(self, devices: Ints) -> "Problem":
        return Problem(self.rates[devices], self.payloads[devices], self.split_bandwidth_hz)

    def speeds(self, counts: Any, devices: Any = slice(None)) -> Floats:
        """The speed that each sub-channel adds for `devices` that hold `counts` in all."""
        if self.split_bandwidth_hz is None:
            return self._full_power_speeds[devices]
        shares = np.maximum(counts, 1)[..., None]
        rates = split_rates(self.rates[devices], shares, self.split_bandwidth_hz)
        return rates / self.payloads[devices, None]

    def seconds(self, owners: Ints) -> Floats:
        """Each device's upload time under an assignment: one term of Eq. 15a."""
        rates = self.rates[owners, np.arange(self.subchannels)]
        if self.split_bandwidth_hz is not None:
            rates = split_rates(rates, np.bincount(owners)[owners], self.split_bandwidth_hz)
        return seconds_at(np.bincount(owners, rates, self.devices) / self.payloads)

    @cached_property
    def best_seconds(self) -> Floats:
        """`[k, n - 1]` is device k's time on its n best sub-channels, for each n it could hold."""
        most = self.subchannels - self.devices + 1
        best_first = np.sort(self.rates)[:, ::-1][:, :most]
        if self.split_bandwidth_hz is None:
            total_rates = best_first.cumsum(axis=1)
        else:
            columns = [
                split_rates(best_first[:, :n], n, self.split_bandwidth_hz).sum(axis=1)
                for n in range(1, most + 1)
            ]
            total_rates = np.stack(columns, axis=1)
        return seconds_at(total_rates / self.payloads[:, None])

    @cached_property
    def matching(self) -> Ints:
        """A usable sub-channel of its own for as many devices as can have one; -1 for the rest."""
        from scipy.optimize import linear_sum_assignment

        devices, channels = linear_sum_assignment(self.rates == 0)
        matched = np.full(self.devices, -1)
        matched[devices] = np.where(self.rates[devices, channels] > 0, channels, -1)
        return matched

    def check_reachable(self) -> None:
        """Say which devices could not upload even alone."""
        unreachable = np.flatnonzero(~self.rates.any(axis=1))
        if unreachable.size:
            raise CelltideError(
                f"No upload is possible from {_named('device', unreachable)}: "
                "the rate is zero on every sub-channel."
            )

    def check_feasible(self) -> None:
        """Say why, if the devices cannot all upload at once (Eq. 12d and 12e)."""
        self.check_reachable()
        advice = "Each needs a sub-channel of its own; schedule them in waves (`waves`)."
        if self.devices > self.subchannels:
            raise CelltideError(
                f"There are more devices ({self.devices}) than sub-channels "
                f"({self.subchannels}). {advice}"
            )
        if self.matching.min() < 0:
            rivals, usable = self._rivals_for_too_few()
            raise CelltideError(
                f"Between them, {_named('device', rivals)} have a rate above zero only on "
                f"{_named('sub-channel', usable)}. {advice}"
            )

    def _rivals_for_too_few(self) -> tuple[Ints, Ints]:
        """Devices, and the fewer sub-channels that they can use.

        By Hall's theorem, an unmatched device and those that it could displace are such a set.
        """
        rivals = np.flatnonzero(self.matching < 0)[:1]
        while True:
            usable = np.flatnonzero(self.rates[rivals].any(axis=0))
            if usable.size < rivals.size:
                return rivals, usable
            holders = np.flatnonzero(np.isin(self.matching, usable))
            rivals = np.union1d(rivals, holders)


def load_problem(path: str | Path, split_bandwidth_hz: float | None = None) -> Problem:
    """Read a problem from a file.

    Args:
        path: A JSON object with `rates_bps` and `payload_bits`. Other keys are ignored.
        split_bandwidth_hz: As for `Problem`.

    Example:
        `allocate(load_problem("problem.json"))` is what `celltide uplink allocate` does.
    """
    given = read_json_object(Path(path))
    if missing := [key for key in ("rates_bps", "payload_bits") if key not in given]:
        raise CelltideError(f"{path} has no {' and no '.join(missing)}.")
    return Problem(given["rates_bps"], given["payload_bits"], split_bandwidth_hz)


def checked_rates(rates_bps: ArrayLike) -> Floats:
    form = "a table with a row for each device and a column for each sub-channel"
    rates = _checked_numbers("rates_bps", rates_bps, form)
    if rates.ndim != 2 or not rates.size:
        raise CelltideError(f"rates_bps should be {form}.")
    devices, subchannels = rates.shape
    if devices > MAX_DEVICES or subchannels > MAX_SUBCHANNELS:
        raise CelltideError(
            f"rates_bps is {devices} by {subchannels}; the limit is "
            f"{MAX_DEVICES} devices by {MAX_SUBCHANNELS} sub-channels."
        )
    return rates


def _checked_numbers(name: str, given: ArrayLike, form: str) -> Floats:
    """`given` as an array that is nowhere negative. `form` describes it in a message."""
    try:
        values = np.asarray(given)
    except ValueError:
        raise CelltideError(f"{name} should be {form}, but its rows differ in length.") from None
    if values.dtype.kind not in "iuf":
        raise CelltideError(f"{name} should be {form}, but holds something other than numbers.")
    values = values.astype(np.float64)
    allowed = (values == 0) | ((values >= _SMALLEST) & (values <= _LARGEST))
    if not allowed.all():
        place = "".join(f"[{i}]" for i in np.argwhere(~allowed)[0])
        raise CelltideError(
            f"{name}{place} is {values[~allowed][0]:g}; it must be finite and not negative "
            f"(0, or {_SMALLEST:g} to {_LARGEST:g})."
        )
    return values


def _named(noun: str, numbers: Ints) -> str:
    plural = "s" if numbers.size > 1 else ""
    return f"{noun}{plural} {listed(numbers.tolist(), most=10)}"
