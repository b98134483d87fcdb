"""Doing something again and again at fixed times of the local clock."""

import time
from collections.abc import Callable, Iterator
from datetime import date, datetime, timedelta
from datetime import time as time_of_day
from typing import TypeVar

from celltide.core.errors import CelltideError
from celltide.core.spans import parse_span
from celltide.flare.log import say

MONDAY = date(2024, 1, 1)  # times are counted from here, so a restart keeps the schedule
LONGEST_SLEEP = 30.0  # seconds; the clock may be set, or the machine suspended, meanwhile

Result = TypeVar("Result")


class Schedule:
    """The times a multiple of `every`, such as 1d, after a Monday at `at`, such as 03:30."""

    def __init__(self, every: str | timedelta, at: str | None = None) -> None:
        self.every = parse_span(every, "`every`")
        try:
            start = time_of_day.fromisoformat(at.zfill(5)) if at else time_of_day()
        except ValueError:
            start = None
        if start is None or start.tzinfo:
            raise CelltideError(f"`at` must be a local time of day such as 03:30, not {at!r}")
        self.origin = datetime.combine(MONDAY, start)

    def next_after(self, moment: datetime) -> datetime:
        passed = (moment - self.origin) // self.every
        return self.origin + (passed + 1) * self.every

    def repeat(self, work: Callable[[], Result]) -> Iterator[Result]:
        """Yield what `work` gives at each time. A failure is reported, and the schedule goes on."""
        while True:
            due = self.next_after(datetime.now())
            say(f"The next update is at {due:%F %T}")
            while (left := (due - datetime.now()).total_seconds()) > 0:
                time.sleep(min(left, LONGEST_SLEEP))
            try:
                yield work()
            except (CelltideError, OSError) as error:
                say(f"The update has failed: {error}")
