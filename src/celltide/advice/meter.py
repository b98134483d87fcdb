"""An export's energy counter: finding it, and turning its readings into watts."""

import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from celltide.core.arrays import Floats
from celltide.core.errors import CelltideError
from celltide.core.grid import HOUR
from celltide.core.panel import Panel
from celltide.data.reading import read_as
from celltide.io.parse.names import UnknownNameError, words


class Unit(NamedTuple):
    """One of it is so many `watts`, or that for an hour if it is a unit of `energy`."""

    name: str
    pattern: str
    watts: float
    energy: bool


# The patterns are for names as `words` spells them. The first that fits decides.
KWH = Unit("kWh", r"\bk ?wh\b", 1000, True)
WH = Unit("Wh", r"\bwh\b", 1, True)
UNITS = (
    KWH,
    WH,
    Unit("J", r"\b(j|joules?)\b", 1 / 3600, True),
    Unit("kW", r"\bk ?w\b", 1000, False),
    Unit("W", r"\b(w|watts?|avg power|power draw)\b|^power$", 1, False),
)
LARGEST_DRAW_KW = 50  # a counter without a unit is in kWh, or in Wh if that would make more
_ENERGY = r"\b(energy|k? ?wh|power (consum\w*|draw|usage|w|k ?w)|pee avg power)\b|能耗|耗电"
_NOT_ENERGY = r"\b(sav\w*|mode|state|time|efficiency|tx|rx|transmit\w*)\b"
_OPTIONS_FOR_LOADS = ("value_col", "kind", "aggregate", "available_col", "events")


@dataclass(frozen=True, eq=False)
class Meter:
    """The counter `name`, read in `unit`, as the mean `watts[cell, position]` of the traffic."""

    name: str
    unit: str
    watts: Floats


def is_energy(name: str) -> bool:
    """Whether a counter's name says that it is consumed energy or power."""
    spelled = words(name)
    return bool(re.search(_ENERGY, spelled)) and not re.search(_NOT_ENERGY, spelled)


def split_meter(
    panel: Panel, data: Any, energy_col: str | None, reading: dict[str, Any]
) -> tuple[Panel, Meter | None]:
    """The traffic in `panel` without any energy counter, and the export's meter if it has one.

    `panel` was read from `data` with the options `reading`. A meter that it lacks is read likewise.
    """
    if energy_col == "none":
        return panel, None
    metered = [name for name in panel.names if name == energy_col or is_energy(name)]
    if metered == panel.names:  # then energy is what the user wants advice on
        metered = []
    loads = tuple(counter for counter in panel.counters if counter.name not in metered)
    traffic = replace(panel, counters=loads).until(panel.periods) if metered else panel

    unread = () if isinstance(data, Panel) else filter(is_energy, panel.notes.other_counters)
    name = energy_col or next(iter([*metered, *unread]), None)
    if name is None:
        return traffic, None
    energy = panel.only(name) if name in panel.names else _read(name, panel, data, reading)
    return traffic, _as_meter(energy, traffic)


def _read(name: str, panel: Panel, data: Any, reading: dict[str, Any]) -> Panel:
    def shared(options: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in options.items() if key not in _OPTIONS_FOR_LOADS}

    try:
        return read_as(shared(panel.notes.meaning), data, value_col=[name], **shared(reading))
    except UnknownNameError as error:
        raise CelltideError(str(error).replace("`value_col`", "`energy_col`")) from None
    except CelltideError as error:
        raise CelltideError(
            f"cannot read the energy counter {name!r}, which `energy_col=none` leaves out: {error}"
        ) from None


def _as_meter(energy: Panel, traffic: Panel) -> Meter:
    name = energy.names[0]
    unit = next((unit for unit in UNITS if re.search(unit.pattern, words(name))), None)
    if unit is None:
        in_an_hour = np.nanmedian(energy.values) * (HOUR / energy.grid.period)
        unit = WH if in_an_hour > LARGEST_DRAW_KW else KWH
    watts = unit.watts * (HOUR / energy.grid.period if unit.energy else 1)

    # A cell or a period without a reading gets -1, which is the blank edge of the padded values.
    row_of = {cell: row for row, cell in enumerate(energy.ids)}
    rows = np.array([row_of.get(cell, -1) for cell in traffic.ids])
    columns = np.floor(energy.grid.positions(traffic.grid.times(np.arange(traffic.periods))))
    columns = np.where((columns >= 0) & (columns < energy.periods), columns, -1).astype(int)
    padded = np.pad(energy.values, ((0, 1), (0, 1)), constant_values=np.nan)
    return Meter(name, unit.name, watts * padded[np.ix_(rows, columns)])
