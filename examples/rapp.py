"""An rApp-style client that puts cells to sleep by celltide's schedule.

    python examples/rapp.py http://127.0.0.1:8080/v1/schedule
    python examples/rapp.py advice/schedule.json

As it stands it only prints what it would do. To act, give `Network` your SMO's or SON's calls.
It needs nothing but the standard library. When in doubt, it wakes a cell.
"""

import json
import os
import signal
import sys
import time
from datetime import UTC, datetime
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

POLL_SECONDS = 60


class Network:
    """The two things that the client needs of a network."""

    def loads(self, cell: str) -> dict[str, float] | None:
        """The cell's load in its last period, by counter. None if it is down or does not report."""
        return {}

    def set_asleep(self, cell: str, asleep: bool) -> None:
        print("sleep" if asleep else "wake", cell, flush=True)


class Client:
    def __init__(self, source: str, network: Network) -> None:
        self.source, self.network = source, network
        self.schedule: dict[str, Any] | None = None
        self.asleep: set[str] = set()
        self.awake_until: dict[str, datetime] = {}  # of cells that were woken early

    def fetch(self) -> None:
        """Take the latest schedule. If there is none, the last one holds until it expires."""
        try:
            if self.source.startswith(("http://", "https://")):
                token = {"Authorization": f"Bearer {os.environ.get('CELLTIDE_TOKEN', '')}"}
                with urlopen(Request(self.source, headers=token), timeout=10) as answer:
                    schedule = json.load(answer)
            else:
                schedule = json.loads(Path(self.source).read_bytes())
        except (OSError, HTTPException, ValueError) as error:
            print(f"no new schedule: {error}", file=sys.stderr)
            return
        self.schedule = schedule if schedule.get("version") == 1 else None

    def act(self, now: datetime) -> None:
        """Bring the network to the state that it should have `now`."""
        wanted = set()
        for window in self.open_windows(now):
            cell = window["cell"]
            if not self.cover_has_room(window):
                self.awake_until[cell] = datetime.fromisoformat(window["end"])
            elif self.awake_until.get(cell, now) <= now:
                wanted.add(cell)
        self.switch_to(wanted)

    def open_windows(self, now: datetime) -> list[dict[str, Any]]:
        if not self.schedule or now >= datetime.fromisoformat(self.schedule["expires_at"]):
            return []
        return [
            window
            for window in self.schedule["windows"]
            if datetime.fromisoformat(window["start"])
            <= now
            < datetime.fromisoformat(window["end"])
        ]

    def cover_has_room(self, window: dict[str, Any]) -> bool:
        loads = self.network.loads(window["cover"])
        if loads is None:
            return False
        return all(loads.get(name, 0) <= limit for name, limit in window["wake_above"].items())

    def switch_to(self, wanted: set[str]) -> None:
        """Cells wake first, since one of them may be about to cover another."""
        for cell in sorted(self.asleep - wanted):
            self.network.set_asleep(cell, False)
            self.asleep.remove(cell)
        for cell in sorted(wanted - self.asleep):
            self.asleep.add(cell)
            self.network.set_asleep(cell, True)


def main(source: str) -> None:
    client = Client(source, Network())
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that a stop wakes the cells too
    try:
        while True:
            client.fetch()
            client.act(datetime.now(UTC))
            time.sleep(POLL_SECONDS)
    finally:
        client.switch_to(set())


if __name__ == "__main__":
    main(sys.argv[1])
