"""Which of a run's sites can be asked, and one exchange of messages with them."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Protocol

from celltide.flare.log import printable
from celltide.flare.protocol import (
    Greeting,
    Ready,
    Refusal,
    SiteReply,
    Task,
    Unavailable,
    Uploaded,
    decode_site_reply,
    encode,
)

TICK = 0.05  # seconds between looks at who is connected
RETRY = 1.0  # seconds before a site that was not ready is greeted again
RETRY_REFUSED = 30.0
LONGEST_BACKOFF = 31  # in deadlines

_GETTING_READY = Unavailable("it is getting ready")


class Connections(Protocol):
    """The coordinator's connections to the sites."""

    def connection(self, site: str) -> object | None:
        """None unless the site is logged in. It changes whenever the site connects anew."""

    def send(self, site: str, message: bytes, seconds: float) -> Future[bytes | None]:
        """The site's reply, or None if none comes within `seconds`."""


@dataclass
class SiteStatus:
    """A site on one connection. It is given tasks only while its last word is `Ready`."""

    connection: object | None = None
    last_word: Ready | Refusal | Unavailable = Unavailable("it is not connected")
    greeting: Future[bytes | None] | None = None  # one that it has not yet answered
    greet_at: float = 0.0
    misses: int = 0  # tasks in a row that brought no upload
    backoff_until: float = 0.0

    def hear(self, reply: SiteReply) -> None:
        """Take note of any reply but the upload that a task asked for."""
        self.last_word = Unavailable("it answered late") if isinstance(reply, Uploaded) else reply
        self.greet_at = time.monotonic() + (RETRY_REFUSED if isinstance(reply, Refusal) else RETRY)


class Roster:
    """The `sites` of one run. `greeting` gives the message that makes a site ready for it."""

    def __init__(
        self,
        connections: Connections,
        sites: Sequence[str],
        greeting: Callable[[], Greeting],
        deadline: float,
    ) -> None:
        self._connections = connections
        self._greeting = greeting
        self._deadline = deadline
        self._statuses = {site: SiteStatus() for site in sites}

    @property
    def ready(self) -> dict[str, Ready]:
        """What each site that can be asked said when it was greeted."""
        words = self._last_words()
        return {site: word for site, word in words.items() if isinstance(word, Ready)}

    @property
    def away(self) -> dict[str, str]:
        """The sites that cannot be asked now, and why."""
        words = self._last_words()
        return {
            site: printable(word.reason)
            for site, word in words.items()
            if not isinstance(word, Ready)
        }

    @property
    def refusing(self) -> set[str]:
        """Those of `away` that will not join this run."""
        return {site for site, word in self._last_words().items() if isinstance(word, Refusal)}

    @property
    def getting_ready(self) -> bool:
        """Whether a site has yet to answer its first greeting, which takes a deadline at most."""
        return any(word is _GETTING_READY for word in self._last_words().values())

    def keep_only(self, sites: set[str]) -> None:
        """Greet no other site from now on."""
        self._statuses = {site: each for site, each in self._statuses.items() if site in sites}

    def refresh(self, urgent: bool = False) -> None:
        """Note who is connected, and greet those that are away, without waiting for any.

        A site that keeps missing the deadline is left out ever longer, unless it is `urgent`.
        """
        now = time.monotonic()
        for site in self._statuses:
            status = self._current_status(site)
            if status.greeting and status.greeting.done():
                status.hear(_reply_in(status.greeting))
                status.greeting = None
            if status.connection is None or status.greeting or isinstance(status.last_word, Ready):
                continue
            if now >= status.greet_at and (urgent or now >= status.backoff_until):
                message = encode(self._greeting())
                status.greeting = self._connections.send(site, message, self._deadline)

    def exchange(self, tasks: Mapping[str, Task]) -> dict[str, bytes]:
        """The uploads that came in time. A site whose connection closes is not waited for."""
        asked = {site: self._statuses[site] for site in tasks}
        futures = {
            site: self._connections.send(site, encode(task), self._deadline)
            for site, task in tasks.items()
        }
        waiting = list(tasks)
        while waiting:
            wait([futures[site] for site in waiting], TICK)
            self.refresh()  # others get ready meanwhile
            still_connected = [site for site in waiting if self._statuses[site] is asked[site]]
            waiting = [site for site in still_connected if not futures[site].done()]

        uploads = {}
        for site, status in asked.items():
            reply = _reply_in(futures[site])
            if isinstance(reply, Uploaded):
                uploads[site] = reply.message
                status.misses = 0
            else:
                status.hear(reply)
                backoff = min(2**status.misses - 1, LONGEST_BACKOFF) * self._deadline
                status.backoff_until = time.monotonic() + backoff
                status.misses += 1
        return uploads

    def _current_status(self, site: str) -> SiteStatus:
        """A new connection starts afresh, since the site may have been restarted."""
        connection = self._connections.connection(site)
        if connection is not self._statuses[site].connection:
            greeted = SiteStatus(connection, _GETTING_READY)
            self._statuses[site] = SiteStatus() if connection is None else greeted
        return self._statuses[site]

    def _last_words(self) -> dict[str, Ready | Refusal | Unavailable]:
        return {site: status.last_word for site, status in self._statuses.items()}


def _reply_in(future: Future[bytes | None]) -> SiteReply:
    reply = future.result() if future.done() else None
    return Unavailable("it did not answer in time") if reply is None else decode_site_reply(reply)
