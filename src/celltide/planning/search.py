"""From noisy curves of error to the quickest choice. It knows nothing of forecasting.

A trial is a short simulated training with one choice of participants and rate.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from celltide.codecs import MAX_RATE, MIN_RATE
from celltide.core.arrays import Floats

MOST_TRIALS = 14
_CONFIRMING = 3  # later scores that must bear out that the target is met
_NEAR = 1.15  # a trial this close to the best time is finished, and its neighbours are tried
_TIE = 1.05  # of the trials this close to the best time, the one with the fewest bytes wins
_PATIENCE = 16  # rounds before a trial may be given up for its pace
_SLACK, _SLACK_OF_GAIN = 0.01, 0.2  # of the default target

# Choices lie on two ladders from the first trial's: participants double, and rates quadruple.
_RUNGS = np.arange(-14, 15)
_MOVES = ((-1, 0), (0, -1), (0, 1), (1, 0), (-1, 1), (1, -1))  # in rungs; the cheap ones first
_FAR_MORE_OF_BOTH = (2, 2)


class Choice(NamedTuple):
    """Sites in a round, and bits for each parameter of an upload."""

    participants: int
    rate: float


class Point(NamedTuple):
    """A trial after `rounds` rounds. Latency and bytes are those of all its rounds so far."""

    rounds: int
    error: float
    latency_s: float = 0.0
    uplink_bytes: int = 0


class Outcome(StrEnum):
    REACHED = "reached"
    SLOWER = "slower"  # given up, since another trial had reached the target by then
    BEHIND = "behind"  # it missed the target, or its pace said that it would


@dataclass(frozen=True)
class Trial:
    """`rounds` reach the target, and are None unless that is the `outcome`."""

    choice: Choice
    points: tuple[Point, ...]
    overhead_s: float
    rounds: int | None = None
    outcome: Outcome = Outcome.BEHIND

    @property
    def round_s(self) -> float:
        last = self.points[-1]
        return self.overhead_s + last.latency_s / max(last.rounds, 1)

    @property
    def seconds(self) -> float:
        """To the target."""
        return math.inf if self.rounds is None else self.rounds * self.round_s

    @property
    def seconds_spent(self) -> float:
        return self.points[-1].rounds * self.round_s

    @property
    def uplink_bytes(self) -> int:
        """Up to the target, or of the whole trial if it did not get there."""
        return self.points[self._deciding_point].uplink_bytes

    @property
    def error(self) -> float:
        """To count on at the target, or at the trial's end if it did not get there."""
        return float(dependable_errors(self.points)[self._deciding_point])

    @property
    def _deciding_point(self) -> int:
        if self.rounds is None:
            return -1
        return [point.rounds for point in self.points].index(self.rounds)


def dependable_errors(points: Sequence[Point]) -> Floats:
    """The error to count on at each point: the best falling fit, plus the scatter around it.

    One lucky round thus proves nothing. The start is exact, and stays out of the fit.
    """
    errors = np.array([point.error for point in points], float)
    if len(errors) > 1:
        fit = isotonic_regression(errors[1:], increasing=False).x
        scatter = np.sqrt(np.mean(np.square(errors[1:] - fit)))
        errors[1:] = fit + scatter
    return errors


def default_target(points: Sequence[Point]) -> float:
    """Just above where a whole trial ends, or its start if training gains nothing."""
    start = points[0].error
    end = float(dependable_errors(points)[1:][-_CONFIRMING:].mean())
    slack = min(_SLACK * end, _SLACK_OF_GAIN * (start - end))
    return min(end + slack, start)


def quickest(trials: Sequence[Trial]) -> Trial | None:
    """The trial to follow, if any reached the target."""
    least = min(trial.seconds for trial in trials)
    reached = [trial for trial in trials if trial.outcome is Outcome.REACHED]
    ties = [trial for trial in reached if trial.seconds <= _TIE * least]
    return min(ties, key=lambda trial: trial.uplink_bytes, default=None)


@dataclass(frozen=True)
class Search:
    """`simulate` yields a choice's points, from round 0 to `max_rounds`, while it is asked to."""

    simulate: Callable[[Choice], Iterator[Point]]
    target: float
    overhead_s: float
    max_rounds: int
    sites: int
    codec_has_rate: bool = True

    def explore(self, first: Trial) -> list[Trial]:
        """Walk downhill in total time from `first`. Returns every trial, in the order made."""
        trials = [first]
        while len(trials) < MOST_TRIALS and (choice := self._next_choice(trials)):
            limit_s = _NEAR * min(trial.seconds for trial in trials)
            # Until some trial has reached the target, this one is the last hope.
            patient = limit_s == math.inf
            trials.append(self.follow(choice, self.simulate(choice), limit_s, patient=patient))
        return trials

    def follow(
        self,
        choice: Choice,
        points: Iterator[Point],
        limit_s: float = math.inf,
        seen: Sequence[Point] = (),
        patient: bool = False,
    ) -> Trial:
        """Take `points` until they have reached the target, taken `limit_s`, or show no hope.

        `seen` are the points that were taken already. A `patient` trial ignores its pace.
        """
        taken = tuple(seen) or (next(points),)
        while True:
            trial = Trial(choice, taken, self.overhead_s)
            within_target = np.flatnonzero(dependable_errors(taken) <= self.target)
            if within_target.size:
                first = within_target[0]
                trial = replace(trial, rounds=taken[first].rounds, outcome=Outcome.REACHED)
                if first == 0 or len(taken) - first > _CONFIRMING:
                    return trial
            elif trial.seconds_spent >= limit_s:
                return replace(trial, outcome=Outcome.SLOWER)
            elif not patient and self._is_hopeless(taken):
                return trial
            point = next(points, None)
            if point is None:
                return trial
            taken = (*taken, point)

    def _is_hopeless(self, points: Sequence[Point]) -> bool:
        """Whether it would miss even if every doubling of rounds gained as much as the last two."""
        rounds = [point.rounds for point in points]
        if rounds[-1] < _PATIENCE:
            return False
        errors = dependable_errors(points)
        recent_gain = np.interp(rounds[-1] / 4, rounds, errors) - errors[-1]
        doublings_left = math.log2(self.max_rounds / rounds[-1])
        return bool(errors[-1] - recent_gain * doublings_left > self.target)

    def _next_choice(self, trials: list[Trial]) -> Choice | None:
        """An untried neighbour of the quickest trial that has one."""
        first = trials[0].choice
        counts = np.clip(first.participants * 2.0**_RUNGS, 1, self.sites).astype(int)
        rate_rungs = _RUNGS if self.codec_has_rate else np.zeros(1)
        rates = np.clip(first.rate * 4.0**rate_rungs, MIN_RATE, MAX_RATE)

        ranked = sorted(trials, key=lambda trial: trial.seconds)
        if ranked[0].outcome is Outcome.REACHED:
            near = [trial for trial in ranked if trial.seconds < _NEAR * ranked[0].seconds]
            moves = [(trial.choice, move) for trial in near for move in _MOVES]
        else:
            moves = [(first, _FAR_MORE_OF_BOTH)]

        tried = {trial.choice for trial in trials}
        for start, (count_steps, rate_steps) in moves:
            participants = _climb(counts, start.participants, count_steps)
            choice = Choice(participants, _climb(rates, start.rate, rate_steps))
            if choice not in tried:
                return choice
        return None


def _climb(ladder: np.ndarray, start: float, steps: int) -> Any:
    """The value `steps` above `start` on the ladder, or at its end."""
    rungs = np.unique(ladder).tolist()
    return rungs[min(max(rungs.index(start) + steps, 0), len(rungs) - 1)]
