"""Reading a `Past` at the times that are being forecast."""

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.models.history import History
from celltide.models.tide.days import blur, slots_per_day
from celltide.models.tide.past import RECENT_DAYS, Past


class Targets:
    """Reads tables and runs at the times that are being forecast."""

    def __init__(self, history: History, past: Past, leads: Ints) -> None:
        self.slots = slots_per_day(history)
        self.width = history.per_day / self.slots
        self.rows = np.arange(len(leads))[:, None]
        ahead = (leads + 0.5) / self.width - 0.5
        self.ahead = np.floor(ahead + 1e-6).astype(int)
        self.share = None if self.width == 1 else (ahead - self.ahead).astype(np.float32)
        self.slot = past.days.slot[:, None] + self.ahead
        self.days = [past.days.day[:, None] + (self.slot + i) // self.slots for i in (0, 1)]
        self.in_table = [self.rows * self.slots + (self.slot + i) % self.slots for i in (0, 1)]
        self.in_week = [
            (self.rows * 7 + history.weekday(day)) * self.slots + (self.slot + i) % self.slots
            for i, day in enumerate(self.days)
        ]

    def _between(self, values: Floats, sides: list[Ints]) -> Floats:
        left = values.take(sides[0])
        return left if self.share is None else left + (values.take(sides[1]) - left) * self.share

    def table(self, table: Floats) -> Floats:
        return self._between(table, self.in_table if table.ndim == 2 else self.in_week)

    def earlier(self, run: Floats, days: int, times: int) -> Floats:
        """The run at the target's time of day, the `times`-th latest multiple of `days` ago."""
        cycle, length = days * self.slots, run.shape[1]
        first = self.rows * length + length - times * cycle
        return self._between(run, [first + (self.ahead + i) % cycle for i in (0, 1)])


def within_slots(past: Past, at: Targets, leads: Ints) -> tuple[list[Floats], Floats, Floats]:
    """What slot means hide: offsets from the latest periods and from a fixed pattern, the size of
    the noise inside each slot, and how well that pattern repeats."""
    rows, zero = len(leads), np.zeros((len(leads), 1), np.float32)
    if at.width <= 1:
        return [zero] * 3, zero, zero
    per_slot, last = round(at.width), past.runs["load"][:, -1:]
    slope = np.take_along_axis(
        past.tables["usual"], (past.days.slot[:, None] + np.array([-2, 0])) % at.slots, 1
    )
    latest = []
    for count in (1, max(per_slot // 2, 1)):
        trend = (slope[:, 1:] - slope[:, :1]) / 4 * (1 - count / per_slot)
        latest.append(np.nanmean(past.days.raw[:, -count:], axis=1, keepdims=True) - last - trend)
    per_day = round(at.width * at.slots)
    days = past.days.raw[:, -RECENT_DAYS * per_day :]
    bend = np.zeros_like(days)
    bend[:, 1:-1] = days[:, 1:-1] - (days[:, :-2] + days[:, 2:]) / 2
    bend = bend.reshape(rows, RECENT_DAYS, per_day)
    seen = ~np.isnan(bend)
    bend = np.where(seen, bend, 0)
    count = seen.sum(axis=1, dtype=np.float32) + 1
    size, pattern = np.abs(bend).sum(axis=1) / count, bend.sum(axis=1) / count
    odd, even = bend[:, ::2].sum(axis=1), bend[:, 1::2].sum(axis=1)
    repeats = 2 * (odd * even).sum(axis=1) / ((odd**2 + even**2).sum(axis=1) + 1e-9)
    size = (size @ blur(per_day, 1.0))[at.rows, leads % per_day]
    return [*latest, pattern[at.rows, leads % per_day]], size, repeats[:, None]
