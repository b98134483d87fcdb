"""What `plan_uplink` returns: the trials that it made, as settings, figures and text."""

import shlex
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec

from celltide.core.options import flag
from celltide.core.wording import counted
from celltide.planning.search import Outcome, Trial, quickest
from celltide.settings import Settings

_FLOAT32_RATE = 32


class TrialSummary(msgspec.Struct, frozen=True):
    """`rounds` and `seconds` are those to the target. `curve` has pairs of rounds and error."""

    participants: int
    rate: float
    outcome: Outcome
    rounds: int | None
    round_s: float
    seconds: float | None
    uplink_bytes: int
    error: float
    curve: list[list[float]]

    @classmethod
    def of(cls, trial: Trial) -> "TrialSummary":
        return cls(
            participants=trial.choice.participants,
            rate=trial.choice.rate,
            outcome=trial.outcome,
            rounds=trial.rounds,
            round_s=trial.round_s,
            seconds=trial.seconds if trial.outcome is Outcome.REACHED else None,
            uplink_bytes=trial.uplink_bytes,
            error=trial.error,
            curve=[[point.rounds, point.error] for point in trial.points],
        )


@dataclass(frozen=True)
class UplinkPlan:
    """`trials[0]` ran with the `given` settings. Errors are MASE from `held_out_from` on."""

    given: Settings
    trials: tuple[Trial, ...]
    target: float
    max_rounds: int
    horizon: int
    held_out_from: datetime

    @property
    def best(self) -> Trial | None:
        """None if the target is out of reach."""
        return quickest(self.trials)

    @property
    def start_error(self) -> float:
        return self.trials[0].points[0].error

    @property
    def settings(self) -> Settings | None:
        """What to train with, as in `Forecaster(plan.settings)`."""
        best = self.best
        if best is None:
            return None
        if best.rounds == 0:
            return self.given.changed(rounds=0)
        return self.given.changed(rounds=best.rounds, **best.choice._asdict())

    @property
    def options(self) -> list[str] | None:
        """`settings` as options of `celltide train`: what the user chose, then what is planned."""
        settings = self.settings
        if settings is None:
            return None
        values = settings.as_dict()
        planned = ["participants", "rate", "rounds"]
        # These two set the defaults of all others.
        names = ["preset"] if settings.preset else []
        if settings.preset or settings.architecture != Settings.architecture:
            names.append("architecture")
        chosen = settings.keywords().keys() - set(names)
        left_out = {*planned, "holidays"}  # the command line takes holidays as a file
        names += [name for name in values if name in chosen and name not in left_out]
        if settings.codec == "none":
            planned.remove("rate")
        names += planned if settings.rounds else ["rounds"]
        return [word for name in names for word in _as_option(name, values[name])]

    def bits_per_parameter(self, rate: float) -> float:
        """What an upload at `rate` takes, which the codec "none" ignores."""
        return _FLOAT32_RATE if self.given.codec == "none" else rate

    def summary(self) -> dict[str, Any]:
        """The plan in figures, ready for JSON."""
        best = self.best
        figures = {
            "reachable": best is not None,
            "target": self.target,
            "start_error": self.start_error,
            "best": TrialSummary.of(best) if best else None,
            "options": self.options,
            "overhead_s": self.trials[0].overhead_s,
            "max_rounds": self.max_rounds,
            "horizon": self.horizon,
            "held_out_from": self.held_out_from.isoformat(" "),
            "pilots": [TrialSummary.of(trial) for trial in self.trials],  # the key that users know
        }
        return dict(msgspec.to_builtins(figures))

    def lines(self) -> list[str]:
        """The trade-off as a table, and what to do."""
        return [
            f"Target: a MASE of {self.target:.4g}, from {self.start_error:.4g} before training "
            f"({counted(self.horizon, 'period')} ahead, held out from "
            f"{self.held_out_from:%Y-%m-%d %H:%M})",
            f"A round takes {self.trials[0].overhead_s:g} s plus the radio's latency",
            "",
            "participants      rate  round (s)   rounds  total (s)  uplink (kB)    MASE",
            *(self._row(trial) for trial in sorted(self.trials, key=lambda trial: trial.choice)),
            "",
            *self.verdict(),
        ]

    def _row(self, trial: Trial) -> str:
        notes = []
        if trial is self.best:
            notes.append("best")
        if trial is self.trials[0]:
            notes.append("as given")
        rounds, over = trial.rounds, ""
        if rounds is None:
            notes.append(f"stopped: {trial.outcome}")
            rounds, over = trial.points[-1].rounds, ">"
        columns = [
            f"{trial.choice.participants}".rjust(12),
            f"{self.bits_per_parameter(trial.choice.rate):.3g}".rjust(10),
            f"{trial.round_s:.3f}".rjust(11),
            f"{over}{rounds}".rjust(9),
            f"{over}{rounds * trial.round_s:.1f}".rjust(11),
            f"{over}{trial.uplink_bytes / 1000:,.1f}".rjust(13),
            f"{trial.error:.4f}".rjust(8),
        ]
        return f"{''.join(columns)}  {', '.join(notes)}".rstrip()

    def verdict(self) -> list[str]:
        best = self.best
        if best is None:
            lowest = min(self.start_error, *(trial.error for trial in self.trials))
            return [
                f"The target is out of reach within {counted(self.max_rounds, 'round')}; "
                f"the trials got to {lowest:.4g}"
            ]
        if best.rounds:
            said = (
                f"Quickest: {counted(best.rounds, 'round')} of "
                f"{counted(best.choice.participants, 'participant')}, in {best.seconds:,.1f} s"
            )
        elif self.target == self.start_error:
            said = f"{counted(best.points[-1].rounds, 'round')} did no better than no training"
        else:
            said = "The model meets the target before any training"
        return [said, f"Train with: {shlex.join(self.options or ())}"]


def _as_option(name: str, value: Any) -> list[str]:
    if isinstance(value, bool):
        return [flag(name if value else f"no_{name}")]
    return [flag(name), str(value)]
