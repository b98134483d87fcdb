"""One round's sub-channel assignment problem (Eq. 15), and what an assignment costs."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from celltide.core.errors import CelltideError
from celltide.radio.scenario import MAX_SUBCHANNELS, read_object

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

MAX_DEVICES = 100_000
_SMALLEST, _LARGEST = 1e-30, 1e30  # so that the square of any time is a finite float


def _numbers(name: str, given: ArrayLike, form: str) -> Floats:
    try:
        values = np.asarray(given)
    except ValueError:
        raise CelltideError(f"{name} should be {form}, but its rows differ in length.") from None
    if values.dtype.kind not in "iuf":
        raise CelltideError(f"{name} should be {form}, but holds something other than numbers.")
    values = values.astype(np.float64)
    bad = ~((values == 0) | ((values >= _SMALLEST) & (values <= _LARGEST)))
    if bad.any():
        place = "".join(f"[{i}]" for i in np.argwhere(bad)[0])
        raise CelltideError(
            f"{name}{place} is {values[bad][0]:g}; it must be finite and not negative "
            f"(0, or {_SMALLEST:g} to {_LARGEST:g})."
        )
    return values


def checked_rates(rates_bps: ArrayLike) -> Floats:
    form = "a table with a row for each device and a column for each sub-channel"
    rates = _numbers("rates_bps", rates_bps, form)
    if rates.ndim != 2 or not rates.size:
        raise CelltideError(f"rates_bps should be {form}.")
    if len(rates) > MAX_DEVICES or rates.shape[1] > MAX_SUBCHANNELS:
        raise CelltideError(
            f"rates_bps is {len(rates)} by {rates.shape[1]}; the limit is "
            f"{MAX_DEVICES} devices by {MAX_SUBCHANNELS} sub-channels."
        )
    return rates


def split_rates(rates: Floats, shares: Any, bandwidth_hz: float) -> Floats:
    """What full-power `rates` become at one part in `shares` of the power, by Shannon's formula."""
    nats = rates * (np.log(2) / bandwidth_hz)
    # Past 50 nats the 1 in log(1 + snr) is lost in rounding, and exp would go on to overflow.
    low = np.minimum(nats, 50.0)
    return (np.log1p(np.expm1(low) / shares) + (nats - low)) * (bandwidth_hz / np.log(2))


def inverse(speeds: Floats) -> Floats:
    """Seconds from uploads a second; infinite where there is no speed."""
    with np.errstate(divide="ignore"):
        return 1 / np.maximum(speeds, 0.0)


def cost(seconds: Floats, objective: str) -> Any:
    """The objective over the last axis: airtime (Eq. 11), or the slowest upload."""
    return seconds.sum(axis=-1) if objective == "sum" else seconds.max(axis=-1)


class Problem:
    """Devices with `payload_bits` to send (one number, or one each) over shared sub-channels.

    `rates_bps` holds at full power. Given `split_bandwidth_hz`, the bandwidth of a sub-channel, a
    device divides its power equally among the sub-channels that it holds.
    """

    def __init__(
        self, rates_bps: ArrayLike, payload_bits: ArrayLike, split_bandwidth_hz: float | None = None
    ) -> None:
        self.rates = checked_rates(rates_bps)
        self.devices, self.subchannels = self.rates.shape
        form = f"one positive number, or one for each of the {self.devices} devices"
        payloads = _numbers("payload_bits", payload_bits, form)
        if payloads.shape not in ((), (self.devices,)) or not payloads.all():
            raise CelltideError(f"payload_bits should be {form}.")
        if split_bandwidth_hz is not None and not 1 <= split_bandwidth_hz <= 1e10:
            raise CelltideError(f"A bandwidth is from 1 to 1e10 Hz, not {split_bandwidth_hz:g}.")
        self.payloads = np.broadcast_to(payloads, self.devices)
        self.split_bandwidth_hz = split_bandwidth_hz
        self._speeds = self.rates / self.payloads[:, None]

    def subset(self, devices: Indices) -> "Problem":
        return Problem(self.rates[devices], self.payloads[devices], self.split_bandwidth_hz)

    def speeds(self, counts: Any, devices: Any = slice(None)) -> Floats:
        """Uploads a second that each sub-channel adds for `devices` that hold `counts` in all."""
        if self.split_bandwidth_hz is None:
            return self._speeds[devices]
        shares = np.maximum(counts, 1)[..., None]
        rates = split_rates(self.rates[devices], shares, self.split_bandwidth_hz)
        return rates / self.payloads[devices, None]

    def seconds(self, owners: Indices) -> Floats:
        """Each device's upload time when sub-channel s belongs to device `owners[s]`."""
        rates = self.rates[owners, np.arange(self.subchannels)]
        if self.split_bandwidth_hz is not None:
            rates = split_rates(rates, np.bincount(owners)[owners], self.split_bandwidth_hz)
        return inverse(np.bincount(owners, rates, self.devices) / self.payloads)

    @cached_property
    def alone(self) -> Floats:
        """`alone[k, n - 1]`: device k's time on its n best sub-channels, for n it could hold."""
        most = self.subchannels - self.devices + 1
        best = np.sort(self.rates)[:, ::-1][:, :most]
        if self.split_bandwidth_hz is None:
            totals = best.cumsum(axis=1)
        else:
            columns = [
                split_rates(best[:, :n], n, self.split_bandwidth_hz).sum(axis=1)
                for n in range(1, most + 1)
            ]
            totals = np.stack(columns, axis=1)
        return inverse(totals / self.payloads[:, None])

    @cached_property
    def matching(self) -> Indices:
        """A usable sub-channel of its own for as many devices as can have one; -1 for the rest."""
        from scipy.optimize import linear_sum_assignment

        devices, channels = linear_sum_assignment(self.rates == 0)
        matched = np.full(self.devices, -1)
        matched[devices] = np.where(self.rates[devices, channels] > 0, channels, -1)
        return matched

    def check_reachable(self) -> None:
        if (silent := np.flatnonzero(~self.rates.any(axis=1))).size:
            raise CelltideError(
                f"No upload is possible from {_named('device', silent)}: "
                "the rate is zero on every sub-channel."
            )

    def check_feasible(self) -> None:
        """Say why, if the devices cannot all upload at once."""
        self.check_reachable()
        advice = "Each needs a sub-channel of its own; schedule them in waves (--waves)."
        if self.devices > self.subchannels:
            raise CelltideError(
                f"There are more devices ({self.devices}) than sub-channels "
                f"({self.subchannels}). {advice}"
            )
        if self.matching.min() >= 0:
            return
        # Hall's theorem: those that a left-out device could displace have too few between them.
        rivals = np.flatnonzero(self.matching < 0)[:1]
        while True:
            usable = np.flatnonzero(self.rates[rivals].any(axis=0))
            if usable.size < rivals.size:
                raise CelltideError(
                    f"Between them, {_named('device', rivals)} have a rate above zero only on "
                    f"{_named('sub-channel', usable)}. {advice}"
                )
            rivals = np.union1d(rivals, np.flatnonzero(np.isin(self.matching, usable)))


def _named(noun: str, numbers: Iterable[int]) -> str:
    names = [str(number) for number in numbers]
    more = f" and {len(names) - 10} more" if len(names) > 10 else ""
    return f"{noun}{'s' * (len(names) > 1)} {', '.join(names[:10])}{more}"


def load_problem(path: str | Path, split_bandwidth_hz: float | None = None) -> Problem:
    """The problem in a JSON object with `rates_bps` and `payload_bits`. Other keys are ignored."""
    given = read_object(Path(path))
    if missing := [key for key in ("rates_bps", "payload_bits") if key not in given]:
        raise CelltideError(f"{path} has no {' and no '.join(missing)}.")
    return Problem(given["rates_bps"], given["payload_bits"], split_bandwidth_hz)
