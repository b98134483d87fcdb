"""Reading a `Past` at the times that are being forecast."""

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.models.history import History
from celltide.models.tide.days import slots_per_day
from celltide.models.tide.past import Past


class Targets:
    """Where each (row, lead) lies in the day and the week.

    A period shorter than a slot lies between two slots, and is read by interpolation.
    """

    def __init__(self, history: History, past: Past, leads: Ints) -> None:
        self.leads = leads
        self.slots = slots_per_day(history)
        self.periods_in_slot = history.per_day / self.slots
        self.rows = np.arange(len(leads))[:, None]

        ahead = (leads + 0.5) / self.periods_in_slot - 0.5
        self._slots_ahead = np.floor(ahead + 1e-6).astype(int)
        self._share_of_next = (ahead - self._slots_ahead).astype(np.float32)

        # Places in the flattened profiles, of the slot before the target and the one after it.
        self._in_day, self._in_week = [], []
        for side in (0, 1):
            since_midnight = past.days.slot[:, None] + self._slots_ahead + side
            days_on, slot = np.divmod(since_midnight, self.slots)
            weekday = history.weekday(past.days.day[:, None] + days_on)
            self._in_day.append(self.rows * self.slots + slot)
            self._in_week.append((self.rows * 7 + weekday) * self.slots + slot)

    def profile(self, profile: Floats) -> Floats:
        """A profile at the target's time of day, and on its weekday if it has one for each."""
        return self._between(profile, self._in_day if profile.ndim == 2 else self._in_week)

    def days_ago(self, recent: Floats, days: int) -> Floats:
        """A recent series at the target's time of day: 1 is the last time that it was seen."""
        return self._cycles_ago(recent, self.slots, days)

    def weeks_ago(self, recent: Floats, weeks: int) -> Floats:
        """A recent series at the target's time of the week."""
        return self._cycles_ago(recent, 7 * self.slots, weeks)

    def _cycles_ago(self, recent: Floats, cycle: int, count: int) -> Floats:
        first = (self.rows + 1) * recent.shape[1] - count * cycle
        sides = [first + (self._slots_ahead + side) % cycle for side in (0, 1)]
        return self._between(recent, sides)

    def _between(self, values: Floats, sides: list[Ints]) -> Floats:
        before = values.take(sides[0])
        if self.periods_in_slot == 1:
            return before
        return before + (values.take(sides[1]) - before) * self._share_of_next
