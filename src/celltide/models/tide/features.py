"""The network's inputs for each (cell, origin, lead): the paper's two channels, widened."""

from typing import NamedTuple

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.core.calendar import SATURDAY
from celltide.models.architecture import Query
from celltide.models.history import History
from celltide.models.tide.adjacent import Adjacent, adjacent, columns, soft_log
from celltide.models.tide.days import blur
from celltide.models.tide.past import Past, look_back
from celltide.models.tide.targets import Targets, within_slots

DAWN = 4.5 / 24  # where one day of traffic ends and the next begins
LONGEST_LEAD_DAYS = 14  # further leads are told to the network as this one


class Inputs(NamedTuple):
    """A forecast is `centre + scale * output`. Arrays are (rows, leads, ...) unless noted."""

    origin: Floats  # (rows, features): what all leads of an origin share
    target: Floats
    offsets: Floats  # rival forecasts less the centre, in units of `scale`; the network mixes them
    centre: Floats
    scale: Floats
    weight: Floats  # `scale` over the cell's typical error, so that losses add up across cells


def _offsets(past: Past, at: Targets, now: Adjacent, centre: Floats) -> list[Floats]:
    """Rival forecasts less the centre: first the periodic ones, then those from the last hours."""
    slots, tables, runs, floor = at.slots, past.tables, past.runs, now.floor
    kind, extra, usual = (
        past.by_weekday["kind"],
        past.by_weekday["extra"],
        at.table(tables["usual"]),
    )
    near, wide, load, seen = blur(slots, 1.0), blur(slots, 2.0), runs["load"], runs["seen"]
    smoothed = (runs["residual"].reshape(-1, slots) @ wide).reshape(load.shape)
    yesterday = np.maximum(centre + at.earlier(smoothed, 1, 1), 0) + floor

    def level_of(table: Floats) -> Floats:
        return (table.mean(axis=1, keepdims=True) + floor) / (now.level + floor)

    def shape_of(table: Floats) -> Floats:
        return (table + floor) / level_of(table) - floor - tables["usual"]

    def middle(run: Floats) -> Floats:
        """The median of the last three days follows a lasting change and ignores one odd day."""
        a, b, c = (at.earlier(run, 1, days) for days in (1, 2, 3))
        return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))

    rivals = [tables[name] for name in ("long", "fast", "week1")]
    long, fast, median = map(shape_of, rivals)
    return [
        usual - centre,
        *(at.table(shape) for shape in (long, long @ near, fast, fast @ near, median)),
        *((level_of(table) - 1) * (centre + floor) for table in rivals),
        *(at.table(tables[name]) - usual for name in ("plain", "week0", "week2")),
        *(at.table(tables[f"rank{i}"] - tables["rank2"]) for i in (0, 1, 3, 4)),
        at.table(shape_of(tables["rank2"])),
        at.table((tables["rank2"] - tables["usual"]) @ near),
        at.table(tables["days_residual"]),
        at.table(tables["days_residual"] @ wide),
        at.table(kind @ wide) - at.table(tables["usual"] @ wide),
        at.table(tables["usual"] @ near) - usual,
        at.table(np.roll(kind, 1, axis=2) - np.roll(kind, -1, axis=2)) / 2,
        *(at.table(table) for table in (extra, extra @ wide, extra @ blur(slots, 6.0))),
        at.table(np.where(np.arange(7)[:, None] < SATURDAY, kind[:, 6:], kind[:, :1])) - centre,
        *(at.earlier(runs["residual"], *lag) for lag in ((1, 1), (1, 2), (7, 1))),
        *(at.earlier(smoothed, *lag) for lag in ((1, 1), (1, 2), (7, 1), (7, 2))),
        middle(runs["residual"]),
        middle(smoothed),
        at.earlier(load, 1, 1) - centre * at.earlier(seen, 1, 1),
        *(now.residual[:, [i]] for i in columns(1, 2, 6, 24)),
        *(now.share[:, [i]] * (centre + floor) for i in columns(1, 3, 6, 12, 24, 48, 96, 168, 336)),
        *(now.rise[:, [i]] * yesterday for i in (0, 2, 3)),
        now.growth * (centre + floor),
        load[:, -1:] - centre,
        now.level - centre,
        *((load[:, -1:] - load[:, [-1 - ago]]) * seen[:, [-1 - ago]] for ago in (1, slots)),
    ]


def _calendar(history: History, past: Past, ends: Ints, leads: Ints) -> list[np.ndarray]:
    lead_days = np.minimum((leads + 1) / history.per_day, LONGEST_LEAD_DAYS).astype(np.float32)
    when = history.days(ends[:, None] + leads + 0.5)
    day, turn = np.floor(when).astype(int), (when % 1 * 2 * np.pi).astype(np.float32)
    weekday = history.weekday(day)
    return [
        np.log(lead_days * 24) / 2 - 1,
        np.exp(-lead_days * 12),
        np.exp(-lead_days * 3),
        1 / (leads + 1).astype(np.float32),
        np.cos(lead_days * np.float32(2 * np.pi)),
        *(wave(k * turn) for k in (1, 2) for wave in (np.sin, np.cos)),
        *(weekday == d for d in (0, 4, 5, 6)),
        history.is_holiday(day),
        (weekday >= SATURDAY) != (history.weekday(past.days.day)[:, None] >= SATURDAY),
        np.floor(when - DAWN) == np.floor(history.days(ends) - DAWN)[:, None],
    ]


def inputs(history: History, query: Query) -> Inputs:
    """Inputs that do not change when a cell's values are multiplied by a positive number.

    A cell that has fallen silent is forecast from its last value, at longer leads.
    """
    ends = history.last_seen(query.cells, query.ends) + 1
    leads = query.leads + (query.ends - ends)[:, None]
    past = look_back(history, query.cells, ends)
    at = Targets(history, past, leads)
    detail, noise, repeats = within_slots(past, at, leads)
    now = adjacent(history, past, ends, repeats)

    def mean_size(name: str, hours: float) -> Floats:
        total, weight = (past.tables[n] @ blur(at.slots, hours) for n in (name, f"{name}_weight"))
        return at.table((total + now.typical) / (weight + 1))

    centre = at.table(past.by_weekday["kind"])
    size, new_size = mean_size("size", 1.0), mean_size("new_size", 2.0)
    scale = 0.4 * size + 0.4 * new_size + 0.2 * now.typical + 0.3 * noise
    offsets = _offsets(past, at, now, centre) + detail
    context = [
        *_calendar(history, past, ends, leads),
        np.log(scale / now.typical),
        np.log(new_size / size),
        np.log(mean_size("size", 0.1) / size),
        noise / scale,
        soft_log(centre / scale) / 2,
        soft_log(centre / (now.level + 1e-6)),
        np.log1p(at.table(past.tables["count"])) / 2,
        np.log(at.table(past.by_weekday["kind_weight"])) / 2,
        np.log(at.table(past.by_weekday["weekday_weight"])),
        *(at.earlier(past.runs["seen"], days, 1) for days in (1, 7)),
    ]

    # Filled feature by feature, which is far quicker than writing across the last axis.
    count = len(offsets)
    target = np.empty((count + len(context), *leads.shape), np.float32)
    for column, values in zip(target, [*offsets, *context], strict=True):
        column[:] = values
    mixed = np.clip(target[:count] / scale, -40, 40)
    np.arcsinh(mixed, out=target[:count])
    return Inputs(
        now.features,
        np.moveaxis(target, 0, -1),
        np.moveaxis(mixed, 0, -1),
        past.days.low + past.days.span * centre,
        past.unit * scale,
        scale / now.typical,
    )
