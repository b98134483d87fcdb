"""What only all the files together can settle about values: decimal marks, units and names."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from celltide.core.errors import CelltideError
from celltide.core.wording import quoted
from celltide.io.options import ReadOptions, names_in
from celltide.io.parse.batches import Batch, Origin
from celltide.io.parse.choosing import unknown_name
from celltide.io.parse.measures import UNNAMED, same_measure
from celltide.io.parse.names import split_names
from celltide.io.parse.numerals import assumed_mark
from celltide.io.parse.readings import Reading
from celltide.io.parse.table import AVAILABILITY, ONLY_COUNTER
from celltide.io.parse.units import Unit, parse_unit, unit_in


@dataclass(frozen=True)
class Measure:
    """A counter as the export names it. `description` adds all else that may tell its kind."""

    name: str
    description: str


def with_numbers(batches: list[Batch]) -> list[Batch]:
    """Read numbers such as 1,234 by the mark that their table proves, or else its sister files."""
    by_table: dict[Origin, set[str]] = defaultdict(set)
    by_separator: dict[str | None, set[str]] = defaultdict(set)
    for batch in batches:
        marks = {reading.mark for reading in batch.readings.values() if reading.mark}
        by_table[batch.origin] |= marks
        by_separator[batch.origin.separator] |= marks
        if len(by_table[batch.origin]) > 1:
            raise CelltideError(f"{batch.origin.name} mixes decimal points and commas")

    def parsed(batch: Batch, key: str, reading: Reading) -> Reading:
        if reading.text is None:
            return reading
        origin = batch.origin
        evidence = (by_table[origin], {origin.decimal} - {None}, by_separator[origin.separator])
        mark = next((next(iter(marks)) for marks in evidence if len(marks) == 1), None)
        mark = mark or assumed_mark(reading.text, origin.separator, origin.name)
        return reading.parsed(mark, partial(batch.fault, key))

    return [
        replace(batch, readings={key: parsed(batch, key, r) for key, r in batch.readings.items()})
        for batch in batches
    ]


def find_measures(batches: list[Batch], options: ReadOptions) -> dict[str, Measure]:
    """The counters in the order in which they were asked for, and then the availability."""
    measures: dict[str, Measure] = {}
    named_in: dict[str, Origin] = {}
    for batch in batches:
        for key, reading in batch.readings.items():
            column = batch.origin.roles.counters.get(key)
            if column is None or not column.name:
                measures.setdefault(key, Measure(UNNAMED, "%" if reading.in_percent else ""))
                continue
            first = named_in.setdefault(key, batch.origin)
            name = first.roles.counters[key].name
            if key != AVAILABILITY and not same_measure(name, column.name):
                raise CelltideError(
                    f"{first.name} holds {name!r} and {batch.origin.name} holds {column.name!r}; "
                    "give files of one measure, under one name"
                )
            described = (name, *column.aliases, "%" if reading.in_percent else "")
            if key not in measures or reading.in_percent:
                measures[key] = Measure(name, " ".join(described).strip())
    keys = _asked_for(measures, batches[0].origin, options)
    if AVAILABILITY in measures:
        keys.append(AVAILABILITY)
    elif options.available_col not in (None, "none"):
        raise unknown_name(
            "available_col", str(options.available_col), _names_in(batches[0].origin)
        )
    return {key: measures[key] for key in keys}


def _asked_for(found: dict[str, Measure], origin: Origin, options: ReadOptions) -> list[str]:
    if ONLY_COUNTER in found:
        return [ONLY_COUNTER]
    keys = list(dict.fromkeys(split_names(names_in(options.value_col), found.__contains__)))
    lacking = [key for key in keys if key not in found]
    if lacking:
        raise unknown_name("value_col", lacking[0], _names_in(origin))
    return keys


def _names_in(origin: Origin) -> list[str]:
    return [column.name for column in (*origin.roles.counters.values(), *origin.roles.unread)]


def in_one_unit(batches: list[Batch], key: str, measure: Measure) -> tuple[list[Batch], Measure]:
    """Scale values that carry units, to that of the header, their only one, or else Mb/s or MB.

    The unit then becomes part of the counter's name, so that a model notices if it changes.
    """
    readings = [batch.readings[key] for batch in batches if key in batch.readings]
    names = {name for each in readings if each.units for name in each.units.distinct.drop_nulls()}
    if not names:
        return batches, measure
    units = {name: unit for name in sorted(names) if (unit := parse_unit(name))}
    stated = unit_in(measure.name)
    target = stated or _common_unit(list(units.values()))
    if any(unit.per_second != target.per_second for unit in units.values()):
        mixed = quoted(sorted({*units, target.name}))
        raise CelltideError(f"{measure.name!r} mixes amounts and rates: {mixed}")
    factors: dict[str | None, float] = {
        name: unit.bits / target.bits for name, unit in units.items()
    }
    # A bare number is in the header's unit or in the only one. Otherwise it can only be 0.
    factors[None] = 1.0 if stated or len(set(factors.values())) == 1 else np.nan
    scaled = [_scaled(batch, key, factors) if key in batch.readings else batch for batch in batches]
    name = measure.name if stated else f"{measure.name} ({target.name})"
    return scaled, Measure(name, f"{measure.description} {target.name}")


def _common_unit(units: list[Unit]) -> Unit:
    if len({unit.bits for unit in units}) == 1:
        return units[0]
    return Unit("Mb/s", 1e6, True) if units[0].per_second else Unit("MB", 8e6, False)


def _scaled(batch: Batch, key: str, factors: dict[str | None, float]) -> Batch:
    reading = batch.readings[key]
    factor = np.array(factors[None])
    if reading.units:
        factor = np.array([factors[name] for name in reading.units.distinct])[reading.units.codes]
    unknown = np.isnan(factor) & (np.abs(reading.values) > 0)
    if unknown.any():
        row = int(unknown.argmax())
        raise batch.fault(key, row, f"{reading.values[row]:g} has no unit, and the others differ")
    values = reading.values * np.nan_to_num(factor, nan=1)
    return replace(batch, readings={**batch.readings, key: Reading(values)})
