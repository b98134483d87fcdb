"""From a Panel to what an architecture reads."""

from dataclasses import replace

from celltide.core.calendar import Calendar
from celltide.core.panel import Panel
from celltide.models.history import History


def history_for(calendar: Calendar, panel: Panel) -> History:
    """A row for each series of `panel`, on the local clock."""
    return replace(History.of(panel), calendar=calendar)
