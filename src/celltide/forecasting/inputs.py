"""From a Panel to what an architecture reads."""

from celltide.core.panel import Panel
from celltide.models.history import History
from celltide.settings import Settings


def history_for(settings: Settings, panel: Panel) -> History:
    """A row for each series of `panel`, on the local clock."""
    return History.of(panel).with_holidays(settings.country, settings.holidays)
