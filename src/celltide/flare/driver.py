"""Drives one run on the coordinator, from gathering the sites to handing each of them the model."""

import threading
import time
import traceback
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from celltide.core.errors import CelltideError
from celltide.core.wording import listed
from celltide.federation.ledger import Entry
from celltide.federation.messages import Stage
from celltide.federation.methods import Method
from celltide.federation.rounds import NoQuorumError, rounds, sites_needed
from celltide.federation.site import Coverage
from celltide.federation.state import State, begin, go_on, update_outcome
from celltide.federation.steps import requests
from celltide.flare.agreement import data_kind
from celltide.flare.log import printable, say
from celltide.flare.protocol import Greeting, Ready, Task
from celltide.flare.record import StoredRun
from celltide.flare.revocations import RevocationList
from celltide.flare.roster import TICK, Connections, Roster

LATECOMER_TICK = 0.5  # seconds between looks for sites that still lack the model


class _CancelledError(Exception):
    """Another run has taken this one's place."""


class RunDriver:
    """Takes `run` to its end, and keeps it in the file `checkpoint`.

    An update goes on from the finished run `earlier`. The checkpoint is written before the next
    round goes out. A restart thus repeats one round at most, which is as far as a site can take
    back its error feedback.
    """

    def __init__(
        self,
        run: StoredRun,
        checkpoint: Path,
        connections: Connections,
        earlier: StoredRun | None = None,
        revocations: Callable[[], RevocationList] = RevocationList,
    ) -> None:
        self.run = run  # what it says is on disk already
        self.away: dict[str, str] = {}  # why each of these sites cannot be asked
        self._checkpoint = checkpoint
        self._earlier = earlier
        self._revocations = revocations
        self._roster = Roster(connections, run.record.sites, self._greeting, run.record.deadline)
        self._lock = threading.Lock()
        self._cancelled = False

    def start(self) -> None:
        """Work in the background, unless the run has stopped with a problem."""
        if not self.run.record.problem:
            threading.Thread(target=self._work, daemon=True).start()

    def cancel(self) -> None:
        """After this it writes nothing more."""
        with self._lock:
            self._cancelled = True

    def save(self, state: State | None = None, **news: Any) -> None:
        """Store a new `state`, and `news` as fields of the record."""
        with self._lock:
            if not self._cancelled:
                run = StoredRun(self.run.record.changed(**news), state or self.run.state)
                run.save(self._checkpoint)
                self.run = run

    def train(self) -> None:
        """Do what is left, up to the round that sends the final model to the sites at hand."""
        method = self.run.record.method()
        ready = self._gather(method)
        if self.run.state is None:
            self._begin(method, ready)
        state = self.run.state
        assert state
        for after in rounds(method, state, self._exchange, lambda: self._absent(method)):
            entry = after.ledger[-1].with_(absent=list(self.away) or None)
            state = replace(after, ledger=(*state.ledger, entry))
            self.save(state, **self._final_news(state))
            say(_describe_round(entry))

    def _work(self) -> None:
        try:
            if not self.run.finished:
                self.train()
            self._serve_latecomers()
        except _CancelledError:
            pass
        except NoQuorumError as error:
            kept = ". The coordinator keeps the checkpoint, and `resume` goes on from it"
            self._stop(str(error) + ("" if self.run.record.is_update else kept))
        except (CelltideError, OSError) as error:
            self._stop(str(error))
        except Exception as error:
            say(traceback.format_exc())
            self._stop(f"the coordinator failed: {error}")

    def _stop(self, problem: str) -> None:
        say(f"The run has stopped: {problem}")
        try:
            self.save(problem=problem)
        except OSError:  # the disk may be the problem, and the admin must still hear of it
            self.run = self.run._replace(record=self.run.record.changed(problem=problem))

    # Who takes part

    def _greeting(self) -> Greeting:
        record = self.run.record
        return Greeting(
            record.run,
            record.initial,
            record.settings,
            len(record.sites),
            record.is_update,
            self._revocations(),
        )

    def _exchange(self, asked: Mapping[str, bytes]) -> dict[str, bytes]:
        record = self.run.record
        tasks = {site: Task(record.run, record.initial, request) for site, request in asked.items()}
        return self._roster.exchange(tasks)

    def _look(self, urgent: bool = False) -> dict[str, Ready]:
        """The sites that can be asked now. The others are in `away`."""
        if self._cancelled:
            raise _CancelledError
        self._roster.refresh(urgent)
        ready, away = self._roster.ready, self._roster.away
        known = self.run.state or (self._earlier.state if self._earlier else None)
        if known and known.coverage:
            wanted = data_kind(known.coverage)
            for site, reply in ready.items():
                if (kind := data_kind(reply.coverage)) != wanted:
                    away[site] = f"it has {printable(kind)}, but the run has {wanted}"
        self.away = dict(sorted(away.items()))
        return {site: reply for site, reply in ready.items() if site not in away}

    def _gather(self, method: Method) -> dict[str, Ready]:
        """Wait for every site, then settle for a quorum. A new training must suit all that came."""
        record = self.run.record
        until = time.monotonic() + record.wait
        self._look()
        while self._roster.away.keys() - self._roster.refusing:
            if time.monotonic() > until and not self._roster.getting_ready:
                break
            time.sleep(TICK)
            self._look()
        refusals = {site: self.away[site] for site in sorted(self._roster.refusing)}
        if refusals and self.run.state is None and not record.is_update:
            raise CelltideError(f"{_reasons(refusals)}. Mend that, or choose others with `sites`")
        return self._wait_for_quorum(method, until)

    def _wait_for_quorum(self, method: Method, until: float) -> dict[str, Ready]:
        record, state = self.run
        count = len(record.sites)
        needed = sites_needed(method.settings, count)
        ready = self._look()
        while len(ready) < needed:
            if time.monotonic() > until:
                done = f"{state.trained} of {state.rounds}" if state else "no"
                raise NoQuorumError(
                    f"no quorum for {record.wait:g} s: {len(ready)} of {count} sites are ready, "
                    f"and {needed} must be ({_reasons(self.away)}); {done} training rounds are done"
                )
            time.sleep(TICK)
            ready = self._look(urgent=True)
        return ready

    def _absent(self, method: Method) -> dict[str, str]:
        """Called before each round. A finished model needs no quorum."""
        if self.run.state and self.run.state.stage is Stage.DONE:
            self._look()
        else:
            self._wait_for_quorum(method, time.monotonic() + self.run.record.wait)
        return self.away

    # The start and the end

    def _begin(self, method: Method, ready: dict[str, Ready]) -> None:
        record = self.run.record
        coverage = _joint_coverage(ready)
        if self._earlier is None:
            self.save(begin(method, record.sites, coverage))
            return
        before, ended = self._earlier
        assert ended and ended.coverage
        coverage = msgspec.structs.replace(coverage, counters=ended.coverage.counters)
        if any(reply.has_new_data for reply in ready.values()):
            self.save(go_on(method, ended, record.sites, coverage, record.update_rounds))
        else:
            self.save(ended, served=before.served)
            say("No site has new data, so the model stays as it is")

    def _final_news(self, state: State) -> dict[str, Any]:
        """What the record gains when the run ends."""
        if not state.finished:
            return {}
        before = self._earlier.state if self._earlier else None
        outcome = update_outcome(before, state) if before else None
        return {"served": tuple(state.ledger[-1].uploads), "outcome": outcome}

    def _serve_latecomers(self) -> None:
        state = self.run.state
        assert state
        while waiting := set(state.sites) - set(self.run.record.served):
            method = self.run.record.method()
            self._roster.keep_only(waiting)
            time.sleep(LATECOMER_TICK)
            if ready := self._look():
                asked = requests(method, state, absent=set(state.sites) - set(ready))
                if served := list(self._exchange(asked)):
                    self.save(served=(*self.run.record.served, *served))
                    say(f"Sent the model to {listed(served)}")


def _joint_coverage(ready: Mapping[str, Ready]) -> Coverage:
    sites_of_kind = defaultdict(list)
    for site, reply in ready.items():
        sites_of_kind[data_kind(reply.coverage)].append(site)
    if len(sites_of_kind) > 1:
        kinds = [f"{printable(kind)} at {listed(sites)}" for kind, sites in sites_of_kind.items()]
        raise CelltideError(
            f"the sites' data differs: {'; '.join(kinds)}. "
            "Start them with the same `freq` and `value_col`"
        )
    coverages = [reply.coverage for reply in ready.values()]
    # A lone counter may have another name at each site, and goes by the most common one.
    [(counters, _)] = Counter(each.counters for each in coverages).most_common(1)
    return msgspec.structs.replace(Coverage.joined(coverages), counters=counters)


def _reasons(away: Mapping[str, str]) -> str:
    return "; ".join(f"site {site}: {why}" for site, why in list(away.items())[:10])


def _describe_round(entry: Entry) -> str:
    senders = listed(list(entry.uploads), 8) or "no site"
    missing = f"; none from {listed(entry.missing)}" if entry.missing else ""
    return f"Round {entry.round} ({entry.stage}): uploads from {senders}{missing}"
