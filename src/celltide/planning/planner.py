"""`plan_uplink`, and the plan as figures and as text."""

import math
import shlex
from collections.abc import Generator
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import count
from numbers import Real
from typing import Any

from celltide.core.errors import CelltideError
from celltide.core.options import flag
from celltide.core.wording import counted
from celltide.data.reading import read
from celltide.forecasting.forecaster import Forecaster
from celltide.forecasting.request import horizon_in
from celltide.planning.search import (
    MOST_PILOTS,
    Choice,
    Pilot,
    Point,
    Search,
    default_target,
    quickest,
)
from celltide.planning.simulation import Simulation
from celltide.settings import RANGES, Settings

ROUNDS_FACTOR = 4  # a plan may take this many times the rounds of the settings, by default


@dataclass(frozen=True)
class Plan:
    """`pilots[0]` ran with the `given` settings. Errors are MASE from `held_out_from` on."""

    given: Settings
    pilots: tuple[Pilot, ...]
    target: float
    max_rounds: int
    horizon: int
    held_out_from: datetime

    @property
    def best(self) -> Pilot | None:
        """None if the target is out of reach."""
        return quickest(self.pilots)

    @property
    def start_error(self) -> float:
        return self.pilots[0].points[0].error

    @property
    def settings(self) -> Settings | None:
        """What to train with, as in `Forecaster(plan.settings)`."""
        if (best := self.best) is None:
            return None
        dials = best.choice._asdict() if best.rounds else {}
        return replace(self.given, rounds=best.rounds or 0, **dials)

    @property
    def options(self) -> list[str] | None:
        """`settings` as options of `celltide train`."""
        if not (settings := self.settings):
            return None
        wanted, planned = settings.as_dict(), ["participants", "rate", "rounds"]
        usual = Settings.of(preset=settings.preset, architecture=settings.architecture).as_dict()
        names = ["preset", "architecture"] if settings.preset else []
        names += ["architecture"] * (settings.architecture != Settings.architecture)
        names += [n for n in wanted if wanted[n] != usual[n] and n not in (*planned, "holidays")]
        if settings.codec == "none":
            planned.remove("rate")
        words = []
        for name in dict.fromkeys(names + (planned if settings.rounds else ["rounds"])):
            if isinstance(value := wanted[name], bool):
                words.append(flag(name if value else f"no_{name}"))
            else:
                words += [flag(name), str(value)]
        return words

    def summary(self) -> dict[str, Any]:
        """The plan in figures, ready for JSON."""
        return {
            "reachable": self.best is not None,
            "target": self.target,
            "start_error": self.start_error,
            "best": _figures(self.best) if self.best else None,
            "options": self.options,
            "overhead_s": self.pilots[0].overhead_s,
            "max_rounds": self.max_rounds,
            "horizon": self.horizon,
            "held_out_from": self.held_out_from.isoformat(" "),
            "pilots": [_figures(pilot) for pilot in self.pilots],
        }

    def lines(self) -> list[str]:
        """The trade-off as a table, and what to do."""
        lines = [
            f"Target: a MASE of {self.target:.4g}, from {self.start_error:.4g} before training "
            f"({counted(self.horizon, 'period')} ahead, held out from "
            f"{self.held_out_from:%Y-%m-%d %H:%M})",
            f"A round takes {self.pilots[0].overhead_s:g} s plus the radio's latency",
            "",
            "participants      rate  round (s)   rounds  total (s)  uplink (kB)    MASE",
        ]
        lines += [self._row(pilot) for pilot in sorted(self.pilots, key=lambda p: p.choice)]
        return [*lines, "", *self.verdict()]

    def _row(self, pilot: Pilot) -> str:
        (participants, rate), ran = pilot.choice, pilot.points[-1].rounds
        rounds, more = (ran, ">") if pilot.rounds is None else (pilot.rounds, "")
        notes = ["best"] * (pilot is self.best) + ["as given"] * (pilot is self.pilots[0])
        if pilot.rounds is None:
            notes.append("stopped: slower" if pilot.slower else "stopped: behind")
        return (
            f"{participants:>12}{32 if self.given.codec == 'none' else rate:>10.3g}"
            f"{pilot.round_s:>11.3f}{more + str(rounds):>9}"
            f"{f'{more}{rounds * pilot.round_s:.1f}':>11}"
            f"{f'{more}{pilot.uplink_bytes / 1000:,.1f}':>13}"
            f"{pilot.error:>8.4f}  {', '.join(notes)}"
        ).rstrip()

    def verdict(self) -> list[str]:
        if (best := self.best) is None:
            lowest = min(self.start_error, *(pilot.error for pilot in self.pilots))
            return [
                f"The target is out of reach within {counted(self.max_rounds, 'round')}; "
                f"the pilots got to {lowest:.4g}"
            ]
        said = "The model meets the target before any training"
        if self.target == self.start_error:
            said = f"{counted(best.points[-1].rounds, 'round')} did no better than no training"
        if best.rounds:
            said = (
                f"Quickest: {counted(best.rounds, 'round')} of "
                f"{counted(best.choice.participants, 'participant')}, in {best.seconds:,.1f} s"
            )
        return [said, f"Train with: {shlex.join(self.options or ())}"]


def _figures(pilot: Pilot) -> dict[str, Any]:
    return pilot.choice._asdict() | {
        "outcome": "reached"
        if pilot.rounds is not None
        else "slower"
        if pilot.slower
        else "behind",
        "rounds": pilot.rounds,
        "round_s": pilot.round_s,
        "seconds": None if pilot.rounds is None else pilot.seconds,
        "uplink_bytes": pilot.uplink_bytes,
        "error": pilot.error,
        "curve": [[point.rounds, point.error] for point in pilot.points],
    }


def _check(forecaster: Forecaster, target: Any, overhead_s: Any, max_rounds: Any) -> None:
    if not forecaster.method.topology.federated:
        raise CelltideError(
            f"--method {forecaster.settings.method} uploads no updates, so there is nothing to plan"
        )
    if target is not None and not (isinstance(target, Real) and 0 < float(target) < math.inf):
        raise CelltideError(f"--target must be a MASE above 0, such as 0.8, not {target!r}")
    if not (isinstance(overhead_s, Real) and 0 <= float(overhead_s) <= 1e6):
        raise CelltideError(f"--overhead must be from 0 to 1,000,000 seconds, not {overhead_s!r}")
    most = RANGES["rounds"][1]
    if max_rounds is not None and not (isinstance(max_rounds, int) and 1 <= max_rounds <= most):
        raise CelltideError(
            f"--max-rounds must be a whole number from 1 to {most}, not {max_rounds!r}"
        )
    if not forecaster.settings.rounds:
        raise CelltideError("--rounds 0 uploads nothing, so there is nothing to plan")


def plan_uplink(
    data: Any,
    forecaster: Forecaster | None = None,
    *,
    target: float | None = None,
    overhead_s: float = 1.0,
    max_rounds: int | None = None,
    horizon: int | str | None = None,
    **reading: Any,
) -> Plan:
    """The participants, rate and rounds that bring the held-out MASE to `target` soonest.

    `forecaster` gives the method, the settings to start from and the radio; it is not trained. A
    round takes the radio's latency plus `overhead_s`. The default target is just above the error
    that the forecaster's own settings end at.
    """
    forecaster = forecaster or Forecaster()
    _check(forecaster, target, overhead_s, max_rounds)
    settings, panel = forecaster.settings, read(data, **reading)
    limit = max_rounds or min(ROUNDS_FACTOR * settings.rounds, int(RANGES["rounds"][1]))
    periods = horizon_in(horizon, panel)
    simulation = Simulation.of(forecaster, panel, periods)
    sites, numbers = min(len(simulation.sites), int(RANGES["participants"][1])), count(1)

    def run(choice: Choice) -> Generator[Point, None, None]:
        label = f"Pilot {next(numbers)} of at most {MOST_PILOTS}"
        # One run understates how much a small round's error varies, and so favours few sites.
        runs = (each.run(choice, limit) for each in (simulation, simulation.twin()))
        for point, again in zip(*runs, strict=True):
            forecaster.progress(label, point.rounds, limit)
            yield point._replace(error=(point.error + again.error) / 2)

    given = Choice(min(settings.participants, sites), settings.rate)
    points, seen = run(given), []
    if target is None:
        for point in points:
            seen.append(point)
            if point.rounds >= settings.rounds:
                break
        target = default_target(seen)
    search = Search(run, float(target), float(overhead_s), limit, sites, settings.codec != "none")
    first = search.pilot(given, points, seen=seen)
    points.close()
    pilots = search.explore(first)
    held_out_from = panel.grid.times([simulation.held_out.cutoff])[0]
    return Plan(settings, tuple(pilots), search.target, limit, periods, held_out_from)
