"""One run on the coordinator, from gathering the sites to handing each of them the model."""

import math
import threading
import time
import traceback
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

from celltide.core.errors import CelltideError
from celltide.core.spans import format_span
from celltide.core.wording import listed
from celltide.federation.checkpoint import Checkpoint, save_checkpoint
from celltide.federation.messages import Stage
from celltide.federation.methods import Method
from celltide.federation.rounds import NoQuorumError, rounds
from celltide.federation.site import Coverage
from celltide.federation.state import State, begin
from celltide.federation.steps import requests
from celltide.flare.kits import identity
from celltide.flare.roster import TICK, Line, Roster
from celltide.flare.terms import Note, check_initial, check_version, federated, say
from celltide.settings import Settings


class _ReplacedError(Exception):
    """Another run has taken this one's place."""


def method_for(plan: Note) -> Method:
    check_version(plan, "the coordinator")
    method = federated(Settings(**plan["settings"]))
    check_initial(plan, method, "the coordinator")
    return method


def _reasons(away: Mapping[str, str]) -> str:
    return "; ".join(f"site {site}: {why}" for site, why in list(away.items())[:10])


class Run:
    """`plan` is what the admin submitted, and then also gets `problem`, `served` and `fetched`.

    The checkpoint is written before the next round goes out. A restart thus repeats one round at
    most, which is as far as a site can take back its error feedback.
    """

    def __init__(self, plan: Note, state: State | None, checkpoint: Path, line: Line) -> None:
        self.plan, self.state, self.checkpoint = plan, state, checkpoint
        terms = {key: plan[key] for key in ("run", "version", "initial")}
        self.roster = Roster(line, plan["sites"], terms, plan["settings"], plan["deadline"])
        self.away: dict[str, str] = {}
        self.lock, self.replaced = threading.Lock(), threading.Event()

    def start(self) -> None:
        if not self.plan.get("problem"):
            threading.Thread(target=self._work, daemon=True).start()

    def cancel(self) -> None:
        """After this it writes nothing more."""
        with self.lock:
            self.replaced.set()

    def save(self, state: State | None = None, **news: object) -> None:
        """What `status` reports is on disk already."""
        with self.lock:
            if not self.replaced.is_set():
                plan, state = self.plan | news, state or self.state
                save_checkpoint(self.checkpoint, Checkpoint(plan, state, {}, {}))
                self.plan, self.state = plan, state

    def status(self) -> Note:
        with self.lock:
            plan, state = self.plan, self.state
        members = {identity(site) for site in plan["sites"]}
        return {
            "run": plan["run"],
            "trained": state.trained if state else 0,
            "finished": bool(state and state.finished),
            "problem": plan.get("problem"),
            "away": self.away,
            "others": sorted(self.roster.line.sessions().keys() - members),
        }

    def _look(self, urgent: bool = False) -> dict[str, str]:
        if self.replaced.is_set():
            raise _ReplacedError
        self.away = self.roster.away(urgent)
        return self.away

    def _quorum(self, method: Method, until: float) -> dict[str, str]:
        """The sites that are away, once enough of all the run's sites are there."""
        count, share = len(self.roster.seats), method.settings.quorum
        needed, away = max(math.ceil(round(share * count, 9)), 1), self._look()
        while count - len(away) < needed:
            if time.monotonic() > until:
                raise NoQuorumError(
                    f"no quorum for {self.plan['wait']:g} s: {count - len(away)} of {count} sites "
                    f"are ready and --quorum asks for {share:.0%} ({_reasons(away)})"
                    + (f"; {self.state.trained} of {self.state.rounds} " if self.state else "; no ")
                    + "training rounds are done"
                )
            time.sleep(TICK)
            away = self._look(urgent=True)
        return away

    def _gather(self, method: Method) -> State:
        """Wait for every site, then settle for a quorum. A new run must suit all that came."""
        seats, until = self.roster.seats, time.monotonic() + self.plan["wait"]
        while any(not seats[site].refused for site in self._look()) and time.monotonic() < until:
            time.sleep(TICK)
        refused = {site: why for site, why in self.away.items() if seats[site].refused}
        if refused and not self.state:
            raise CelltideError(f"{_reasons(refused)}. Mend that, or choose others with --sites")
        away = self._quorum(method, until)
        if self.state:
            return self.state
        periods: dict[timedelta, list[str]] = {}
        for site in sorted(seats.keys() - away.keys()):
            periods.setdefault(timedelta(seconds=seats[site].period), []).append(site)
        if len(periods) > 1:
            each = "; ".join(f"{format_span(p)} at {listed(names)}" for p, names in periods.items())
            raise CelltideError(
                f"the sites' periods differ: {each}. Start them with the same --freq"
            )
        years = datetime(2000, 1, 1), datetime.now()
        return begin(method, tuple(seats), Coverage(next(iter(periods)), *years))

    def _train(self, method: Method) -> None:
        self.save(state := self._gather(method))

        def absent() -> dict[str, str]:
            if state.stage is Stage.DONE:  # a finished model needs no quorum
                return self._look()
            return self._quorum(method, time.monotonic() + self.plan["wait"])

        for after in rounds(method, state, self.roster.exchange, absent):
            entry = after.ledger[-1].with_(absent=list(self.away) or None)
            state = replace(after, ledger=(*state.ledger, entry))
            record = entry.as_dict()
            self.save(state, served=list(record["uploads"]) if state.finished else [])
            say(
                f"Round {record['round']} ({record['stage']}): uploads from "
                f"{listed(list(record['uploads']), 8) or 'no site'}"
                + (f"; none from {listed(record['missing'])}" if record["missing"] else "")
            )

    def _serve_latecomers(self, method: Method, state: State) -> None:
        while waiting := set(state.sites) - set(self.plan["served"]):
            self.roster.seats = {site: self.roster.seats[site] for site in waiting}
            time.sleep(10 * TICK)
            if ready := waiting - self._look().keys():
                asked = requests(method, state, set(state.sites) - ready)
                if served := list(self.roster.exchange(asked)):
                    self.save(served=self.plan["served"] + served)
                    say(f"Sent the model to {listed(served)}")

    def _work(self) -> None:
        try:
            method = method_for(self.plan)
            if not (self.state and self.state.finished):
                self._train(method)
            assert self.state
            self._serve_latecomers(method, self.state)
        except _ReplacedError:
            pass
        except Exception as error:
            problem = str(error)
            if isinstance(error, NoQuorumError):
                problem += ". The coordinator keeps the checkpoint, and --resume goes on from it"
            elif not isinstance(error, CelltideError):
                say(traceback.format_exc())
                problem = f"the coordinator failed: {error}"
            say(f"The run has stopped: {problem}")
            try:
                self.save(problem=problem)
            except OSError:  # the disk may be the problem, and the admin must still hear of it
                self.plan = self.plan | {"problem": problem}
