"""From noisy curves of error to the quickest choice. It knows nothing of forecasting."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression

from celltide.codecs import MAX_RATE, MIN_RATE

CONFIRMING = 3  # later scores that must bear a crossing out
NEAR = 1.15  # a pilot this close to the best time is finished, and its neighbours are tried
TIE = 1.05  # of the pilots this close to the best time, the one with the fewest bytes wins
MOST_PILOTS = 14
PATIENCE = 16  # rounds before a pilot may be given up for its pace
SLACK, SLACK_OF_GAIN = 0.01, 0.2  # of the default target
_RUNGS = np.arange(-14, 15)
_STEPS = ((-1, 0), (0, -1), (0, 1), (1, 0), (-1, 1), (1, -1))


class Choice(NamedTuple):
    """Sites in a round, and bits for each parameter of an upload."""

    participants: int
    rate: float


class Point(NamedTuple):
    """A run after `rounds` rounds. Latency and bytes are those of all its rounds so far."""

    rounds: int
    error: float
    latency_s: float = 0.0
    uplink_bytes: int = 0


def levels(points: Sequence[Point]) -> NDArray[np.float64]:
    """The error to count on at each point: the best falling fit, plus the scatter around it.

    One lucky round thus proves nothing. The start is exact, and stays out of the fit.
    """
    errors = np.array([point.error for point in points], float)
    if len(errors) > 1:
        fit = isotonic_regression(errors[1:], increasing=False).x
        errors[1:] = fit + np.sqrt(np.mean(np.square(errors[1:] - fit)))
    return errors


def default_target(points: Sequence[Point]) -> float:
    """Just above where a whole run ends, or its start if training gains nothing."""
    start, end = points[0].error, float(levels(points)[1:][-CONFIRMING:].mean())
    return min(end + min(SLACK * end, SLACK_OF_GAIN * (start - end)), start)


@dataclass(frozen=True)
class Pilot:
    """A simulated run. `rounds` reach the target. If they are None, the run was given up, as
    `slower` than another or as likely to miss."""

    choice: Choice
    points: tuple[Point, ...]
    overhead_s: float
    rounds: int | None = None
    slower: bool = False

    @property
    def round_s(self) -> float:
        last = self.points[-1]
        return self.overhead_s + last.latency_s / max(last.rounds, 1)

    @property
    def seconds(self) -> float:
        return math.inf if self.rounds is None else self.rounds * self.round_s

    @property
    def uplink_bytes(self) -> int:
        """Up to the target, or of the whole pilot if it did not get there."""
        return next(
            (p for p in self.points if p.rounds == self.rounds), self.points[-1]
        ).uplink_bytes

    @property
    def error(self) -> float:
        """To count on after `rounds`, or at the pilot's end if it did not get there."""
        at = next((i for i, p in enumerate(self.points) if p.rounds == self.rounds), -1)
        return float(levels(self.points)[at])


def _hopeless(points: Sequence[Point], target: float, max_rounds: int) -> bool:
    """Whether it would miss even if each doubling of its rounds gained twice what the last two
    did on average."""
    now, level = points[-1].rounds, levels(points)
    if now < PATIENCE:
        return False
    earlier = np.interp(now / 4, [point.rounds for point in points], level)
    return bool(level[-1] - (earlier - level[-1]) * math.log2(max_rounds / now) > target)


@dataclass(frozen=True)
class Search:
    """`run` yields a choice's points, from round 0 to `max_rounds`, for as long as it is asked."""

    run: Callable[[Choice], Iterator[Point]]
    target: float
    overhead_s: float
    max_rounds: int
    sites: int
    rated: bool = True  # whether the codec heeds its rate

    def pilot(
        self,
        choice: Choice,
        run: Iterator[Point],
        limit_s: float = math.inf,
        seen: Sequence[Point] = (),
        patient: bool = False,
    ) -> Pilot:
        """Follow `run` until it has met the target, taken `limit_s`, or shown that it will miss.

        `seen` are the points that it has yielded already. A `patient` pilot ignores its pace.
        """
        points = tuple(seen) or (next(run),)
        while True:
            pilot = Pilot(choice, points, self.overhead_s)
            if (met := np.flatnonzero(levels(points) <= self.target)).size:
                pilot = replace(pilot, rounds=points[met[0]].rounds)
                if not met[0] or len(points) - met[0] > CONFIRMING:
                    return pilot
            elif points[-1].rounds * pilot.round_s >= limit_s:
                return replace(pilot, slower=True)
            elif not patient and _hopeless(points, self.target, self.max_rounds):
                return pilot
            if (point := next(run, None)) is None:
                return pilot
            points = (*points, point)

    def _next(self, pilots: list[Pilot]) -> Choice | None:
        """An untried neighbour of the quickest pilot that has one. Cheap ones come first.

        Choices lie on two ladders from the first pilot's: participants double, rates quadruple.
        """
        first, ranked = pilots[0].choice, sorted(pilots, key=lambda pilot: pilot.seconds)
        counts = np.clip(first.participants * 2.0**_RUNGS, 1, self.sites).astype(int)
        rates = np.clip(first.rate * 4.0 ** (_RUNGS * self.rated), MIN_RATE, MAX_RATE)
        moves = [(first, (2, 2))]  # if nothing has met the target, far more of both may
        if ranked[0].rounds is not None:
            near = [p.choice for p in ranked if p.seconds < NEAR * ranked[0].seconds]
            moves = list(product(near, _STEPS))
        neighbours = (
            Choice(_climb(counts, start.participants, more), _climb(rates, start.rate, finer))
            for start, (more, finer) in moves
        )
        tried = {pilot.choice for pilot in pilots}
        return next((choice for choice in neighbours if choice not in tried), None)

    def explore(self, first: Pilot) -> list[Pilot]:
        """Walk downhill in total time from `first`. Returns every pilot, in the order run."""
        pilots = [first]
        while len(pilots) < MOST_PILOTS and (choice := self._next(pilots)):
            limit_s = NEAR * min(pilot.seconds for pilot in pilots)
            pilots.append(
                self.pilot(choice, self.run(choice), limit_s, patient=limit_s == math.inf)
            )
        return pilots


def _climb(ladder: NDArray[Any], start: float, steps: int) -> Any:
    rungs = np.unique(ladder).tolist()
    return rungs[min(max(rungs.index(start) + steps, 0), len(rungs) - 1)]


def quickest(pilots: Sequence[Pilot]) -> Pilot | None:
    """The pilot to follow, if any met the target."""
    least = min(pilot.seconds for pilot in pilots)
    ties = [p for p in pilots if p.rounds is not None and p.seconds <= TIE * least]
    return min(ties, key=lambda pilot: pilot.uplink_bytes, default=None)
