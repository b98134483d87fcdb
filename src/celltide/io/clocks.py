"""Times that were written with an offset, which does not say when the clocks will change."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache
from importlib.resources import files
from zoneinfo import ZoneInfo

from celltide.core.errors import CelltideError
from celltide.core.grid import DAY, Grid
from celltide.core.panel import Panel

_YEAR = timedelta(days=366)
_STEP = 7 * DAY  # no zone keeps an offset for less


def in_zone_of(panel: Panel, country: str | None) -> Panel:
    """`panel` in the time zone of `country`, if its own is guessed and the country settles it."""
    if not country or not panel.notes.zone_is_guessed:
        return panel
    start, end = _span(panel)
    zones = _zones_like(panel, _zones_of(country))
    next_year = _instants(end, end + _YEAR)
    if len({_offsets(zone, next_year) for zone in zones}) != 1:
        return panel
    grid = Grid(start.astimezone(ZoneInfo(zones[0])), panel.grid.period, zones[0])
    return replace(panel, grid=grid, notes=replace(panel.notes, zone_is_guessed=False))


def check_clock_ahead(panel: Panel, periods: int, country: str | None = None) -> None:
    """Refuse to forecast `periods` ahead if the clocks may change by then, unknown to `panel`."""
    if not panel.notes.zone_is_guessed or panel.grid.period >= DAY or periods < 1:
        return
    start, end = _span(panel)
    own = str(panel.grid.timezone)
    if len(set(_offsets(own, _instants(start, end)))) > 1:
        return  # the data holds a change, which told its rule
    ahead = _instants(end, end + periods * panel.grid.period)
    zones = _zones_like(panel, _zones_of(country)) or _zones_like(panel, _zones_of(None))
    for zone in zones:
        if _offsets(zone, ahead) != _offsets(own, ahead):
            offset = panel.grid.start.isoformat()[-6:]
            raise CelltideError(
                f"the times all have the offset {offset}, and some zones with that offset change "
                f"their clocks within the horizon; give the network's zone, as `timezone={zone}`, "
                f"or `timezone={own}` if its clocks stay as they are"
            )


def _span(panel: Panel) -> tuple[datetime, datetime]:
    start, end = panel.grid.times([0, panel.periods - 1])
    return start.astimezone(UTC), end.astimezone(UTC)


def _instants(start: datetime, end: datetime) -> list[datetime]:
    return [*(start + step * _STEP for step in range((end - start) // _STEP + 1)), end]


def _offsets(zone: str, instants: list[datetime]) -> tuple[timedelta | None, ...]:
    return tuple(instant.astimezone(ZoneInfo(zone)).utcoffset() for instant in instants)


def _zones_like(panel: Panel, zones: Iterable[str]) -> list[str]:
    """Those of `zones` whose clocks agree with the panel's throughout its data."""
    instants = _instants(*_span(panel))
    own = _offsets(str(panel.grid.timezone), instants)
    return [
        zone
        for zone in zones
        if _offsets(zone, instants[:1]) == own[:1] and _offsets(zone, instants) == own
    ]


@cache
def _zones_of(country: str | None) -> tuple[str, ...]:
    """The zones of a country such as IT or US-CA, or all that people live in, Europe's first."""
    table = files("tzdata").joinpath("zoneinfo/zone.tab").read_text(encoding="utf-8")
    rows = [line.split("\t") for line in table.splitlines() if not line.startswith("#")]
    if country:
        return tuple(row[2] for row in rows if row[0] == country.upper().split("-")[0])
    zones = [row[2] for row in rows if not row[2].startswith("Antarctica")]
    return tuple(sorted(zones, key=lambda zone: not zone.startswith("Europe")))
