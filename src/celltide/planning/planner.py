"""`plan_uplink`."""

import math
from collections.abc import Generator, Iterator
from itertools import count
from numbers import Real
from typing import Any

from celltide.core.errors import CelltideError
from celltide.data.reading import read, read_in
from celltide.forecasting.forecaster import Forecaster, as_forecaster
from celltide.forecasting.keywords import checked_keywords
from celltide.forecasting.request import horizon_in
from celltide.planning.plan import UplinkPlan
from celltide.planning.search import MOST_TRIALS, Choice, Point, Search, default_target
from celltide.planning.simulation import Simulation
from celltide.settings import RANGES

_ROUNDS_FACTOR = 4  # a plan may take this many times the rounds of the settings, by default
_MOST_ROUNDS = int(RANGES["rounds"][1])
_MOST_PARTICIPANTS = int(RANGES["participants"][1])


@checked_keywords
def plan_uplink(
    data: Any,
    forecaster: Forecaster | None = None,
    *,
    target: float | None = None,
    overhead_s: float = 1.0,
    max_rounds: int | None = None,
    horizon: int | str | None = None,
    **reading: Any,
) -> UplinkPlan:
    """Find the participants, codec rate and rounds that reach a held-out error soonest.

    Args:
        data: A path, a list of paths, a pandas or Polars frame, or a Panel.
        forecaster: Gives the method, the settings to start from and the radio. It is not trained.
        target: The MASE to reach. By default just above where the forecaster's settings end.
        overhead_s: Seconds of a round besides the radio's latency: computing and the broadcast.
        max_rounds: The most rounds of a plan. By default four times those of the settings.
        horizon: How far ahead the error is measured: periods, or a span. By default one day.
        **reading: Options of `celltide.read`.

    Example:
        plan = celltide.plan_uplink("traffic.csv", Forecaster(radio=Scenario(subchannels=4)))
        if plan.settings:  # None if the target is out of reach
            Forecaster(plan.settings).fit("traffic.csv")
    """
    forecaster = Forecaster() if forecaster is None else as_forecaster(forecaster)
    _check(forecaster, target, overhead_s, max_rounds)
    settings = forecaster.settings
    max_rounds = max_rounds or min(_ROUNDS_FACTOR * settings.rounds, _MOST_ROUNDS)
    panel = read_in(settings.country, read, data, reading)
    periods = horizon_in(horizon, panel)
    simulation = Simulation.of(forecaster, panel, periods)
    sites = min(len(simulation.sites), _MOST_PARTICIPANTS)
    trial_numbers = count(1)

    def simulate(choice: Choice) -> Generator[Point, None, None]:
        label = f"Trial {next(trial_numbers)} of at most {MOST_TRIALS}"
        # One seed understates how much a small round's error varies, and so favours few sites.
        one = simulation.run(choice, max_rounds)
        other = simulation.with_other_seed().run(choice, max_rounds)
        for point, again in zip(one, other, strict=True):
            forecaster.progress(label, point.rounds, max_rounds)
            yield point._replace(error=(point.error + again.error) / 2)

    given = Choice(settings.participants_among(sites), settings.rate)
    points = simulate(given)
    seen = []
    if target is None:
        seen = _up_to(settings.rounds, points)
        target = default_target(seen)
    has_rate = settings.codec != "none"
    search = Search(simulate, float(target), float(overhead_s), max_rounds, sites, has_rate)
    first = search.follow(given, points, seen=seen)
    points.close()
    trials = tuple(search.explore(first))
    held_out_from = panel.grid.times([simulation.held_out.cutoff])[0]
    return UplinkPlan(settings, trials, search.target, max_rounds, periods, held_out_from)


def _up_to(rounds: int, points: Iterator[Point]) -> list[Point]:
    taken = []
    for point in points:
        taken.append(point)
        if point.rounds >= rounds:
            break
    return taken


def _check(forecaster: Forecaster, target: Any, overhead_s: Any, max_rounds: Any) -> None:
    if not forecaster.method.topology.federated:
        raise CelltideError(
            f"`method={forecaster.settings.method}` uploads no updates, so there is nothing to plan"
        )
    if not forecaster.settings.rounds:
        raise CelltideError("`rounds=0` uploads nothing, so there is nothing to plan")
    if target is not None and not (isinstance(target, Real) and 0 < float(target) < math.inf):
        raise CelltideError(f"`target` must be a MASE above 0, such as 0.8, not {target!r}")
    if not (isinstance(overhead_s, Real) and 0 <= float(overhead_s) <= 1e6):
        raise CelltideError(f"the overhead must be from 0 to 1,000,000 seconds, not {overhead_s!r}")
    if max_rounds is not None and not (
        isinstance(max_rounds, int) and 0 < max_rounds <= _MOST_ROUNDS
    ):
        raise CelltideError(
            f"`max_rounds` must be a whole number from 1 to {_MOST_ROUNDS}, not {max_rounds!r}"
        )
