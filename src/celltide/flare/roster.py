"""Which of a run's sites can be asked, and one round's exchange with them."""

import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Protocol

from celltide.flare.kits import identity
from celltide.flare.terms import Note, shown

TICK = 0.05  # seconds between looks at who is connected
RETRY = 1.0  # seconds before a site that was busy is greeted again
RETRY_REFUSED = 30.0
LONGEST_REST = 31  # in deadlines


class Line(Protocol):
    """The coordinator's connections, by the names in the sites' certificates."""

    def sessions(self) -> Mapping[str, object]:
        """Who is logged in. A site's object changes whenever it connects anew."""

    def ask(self, site: str, note: Note, seconds: float) -> Future[Note]:
        """The site's answer, which is empty if none came in time."""


@dataclass
class Seat:
    """A site on one connection. It is asked for work only after it has answered a greeting."""

    session: object = None
    trouble: str | None = "it is not connected"
    refused: bool = False
    period: float = 0.0
    greeting: Future[Note] | None = None
    misses: int = 0
    greet_after: float = 0.0
    rest_until: float = 0.0

    def missed(self, answer: Note) -> None:
        self.refused = "refused" in answer or "failed" in answer
        self.greet_after = time.monotonic() + (RETRY_REFUSED if "refused" in answer else RETRY)
        if "refused" in answer:
            self.trouble = shown(answer["refused"])
        elif "failed" in answer:
            self.trouble = "it failed, and its own log says why"
        else:
            self.trouble = "it is busy" if "busy" in answer else "it did not answer in time"


class Roster:
    """`terms` go with every note, and `settings` with a greeting."""

    def __init__(
        self, line: Line, sites: Sequence[str], terms: Note, settings: Note, deadline: float
    ) -> None:
        self.line, self.terms, self.settings, self.deadline = line, terms, settings, deadline
        self.seats = {site: Seat() for site in sites}

    def away(self, urgent: bool = False) -> dict[str, str]:
        """The sites that cannot be asked now, and why. Greets them, without waiting for any.

        A site that keeps missing the deadline sits out ever longer, unless it is `urgent`.
        """
        sessions, now = self.line.sessions(), time.monotonic()
        for site, seat in self.seats.items():
            if (session := sessions.get(identity(site))) is not seat.session:
                self.seats[site] = seat = (
                    Seat(session, "it is getting ready") if session else Seat()
                )
            if seat.greeting and seat.greeting.done():
                answer, seat.greeting = seat.greeting.result(), None
                if isinstance(period := answer.get("period"), float) and 0 < period < 1e9:
                    seat.period, seat.trouble, seat.refused = period, None, False
                else:
                    seat.missed(answer)
            due = now >= max(seat.greet_after, 0 if urgent else seat.rest_until)
            if session and seat.trouble and due and not seat.greeting:
                note = self.terms | {"settings": self.settings}
                seat.greeting = self.line.ask(identity(site), note, self.deadline)
        return {site: seat.trouble for site, seat in self.seats.items() if seat.trouble}

    def exchange(self, asked: Mapping[str, bytes]) -> dict[str, bytes]:
        """The uploads that came in time. A site whose connection closes is not waited for."""
        answers = {
            site: self.line.ask(identity(site), self.terms | {"request": request}, self.deadline)
            for site, request in asked.items()
        }
        seats, pending = dict(self.seats), dict(answers)
        while pending:
            wait(pending.values(), TICK)
            self.away()  # others get ready meanwhile, and a lost connection empties its seat
            pending = {
                site: answer
                for site, answer in pending.items()
                if not answer.done() and self.seats[site] is seats[site]
            }
        uploads = {}
        for site, future in answers.items():
            seat, answer = seats[site], future.result() if future.done() else {}
            if isinstance(upload := answer.get("upload"), bytes):
                uploads[site], seat.misses = upload, 0
            else:
                seat.missed(answer)
                rest = min(2**seat.misses - 1, LONGEST_REST) * self.deadline
                seat.misses, seat.rest_until = seat.misses + 1, time.monotonic() + rest
        return uploads
