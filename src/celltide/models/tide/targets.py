"""Reading a `Past` at the times that are being forecast."""

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.models.history import History
from celltide.models.tide.days import kind_of, slots_per_day
from celltide.models.tide.past import RECENT_DAYS, Past


class Targets:
    """Where each (row, lead) lies in the day and the week.

    A period shorter than a slot lies between two slots, and is read by interpolation. Places are
    therefore in flattened arrays, with a first axis for the slot before it and the one after.
    """

    def __init__(self, history: History, past: Past, leads: Ints) -> None:
        self.leads = leads
        self.slots = slots = slots_per_day(history)
        self.periods_in_slot = history.per_day / slots
        self.rows = rows = np.arange(len(leads))[:, None]

        ahead = (leads + 0.5) / self.periods_in_slot - 0.5
        slot_before = np.floor(ahead + 1e-6).astype(int)
        self._share_of_next = (ahead - slot_before).astype(np.float32)
        sides = 1 if self.periods_in_slot == 1 else 2
        slots_ahead = slot_before + np.arange(sides)[:, None, None]

        days_on, slot = np.divmod(past.days.slot[:, None] + slots_ahead, slots)
        weekday = history.weekday(past.days.day[:, None] + days_on)
        self._in_day = rows * slots + slot
        self._in_kinds = (rows * 2 + kind_of(weekday)) * slots + slot
        self._in_week = (rows * 7 + weekday) * slots + slot

        row_end = (rows + 1) * RECENT_DAYS * slots
        self._in_next_day = row_end + slots_ahead % slots
        self._in_next_week = row_end + slots_ahead % (7 * slots)

    def profile(self, profile: Floats) -> Floats:
        """A profile of shape (rows, slots) at the target's time of day."""
        return self._between(profile, self._in_day)

    def of_kind(self, profiles: Floats) -> Floats:
        """The same, from the one of a row's two profiles that is for the target's kind of day."""
        return self._between(profiles, self._in_kinds)

    def of_weekday(self, profiles: Floats) -> Floats:
        """The same, from a profile for each weekday."""
        return self._between(profiles, self._in_week)

    def days_ago(self, recent: Floats, days: int) -> Floats:
        """A recent series at the target's time of day: 1 is the last time that it was seen."""
        return self._between(recent, self._in_next_day - days * self.slots)

    def weeks_ago(self, recent: Floats, weeks: int) -> Floats:
        """A recent series at the target's time of the week."""
        return self._between(recent, self._in_next_week - weeks * 7 * self.slots)

    def _between(self, values: Floats, places: Ints) -> Floats:
        sides = values.take(places)
        if len(sides) == 1:
            return sides[0]
        return sides[0] + (sides[1] - sides[0]) * self._share_of_next
