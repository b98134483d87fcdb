"""The reading options that still apply to a Panel, and weeks or months as days."""

from dataclasses import replace

import numpy as np

from celltide.core.counters import Counter, Kind
from celltide.core.errors import CelltideError
from celltide.core.panel import Panel
from celltide.core.wording import quoted
from celltide.io.assemble.assembly import trimmed
from celltide.io.assemble.availability import with_availability_counter, with_unavailable
from celltide.io.assemble.coarsening import coarsen
from celltide.io.assemble.kinds import as_counter, given_kinds
from celltide.io.assemble.parts import Findings
from celltide.io.assemble.values import Measure
from celltide.io.options import ReadOptions, names_in
from celltide.io.parse.names import UnknownNameError, matching, split_names, suggestion

_FOR_PANELS = ("value_col", "kind", "freq", "aggregate", "events")


def with_options(panel: Panel, options: ReadOptions) -> Panel:
    """Choose counters, set their kinds and join periods. Refuses what only applies to an export."""
    meaning = options.meaning()
    in_force = {"timezone": panel.grid.timezone} | panel.notes.meaning
    changed = [
        name
        for name, value in (options.given() | meaning).items()
        if name != "events" and value is not False and value != in_force.get(name)
    ]
    if not changed:
        return panel
    refused = [name for name in changed if name not in _FOR_PANELS]
    if "aggregate" in changed and options.period in (None, panel.grid.period):
        refused.append("aggregate")  # there are no periods left to join
    if refused:
        raise CelltideError(
            f"`{refused[0]}` cannot apply to a Panel; give it when the export is read"
        )
    counters = _chosen(panel, options) if "value_col" in changed else panel.counters
    kinds = given_kinds([counter.name for counter in counters], options)
    panel = replace(panel, counters=tuple(map(_of_kind, counters, kinds)))
    findings = Findings(list(panel.notes.remarks))
    if options.period not in (None, panel.grid.period):
        fine = with_availability_counter(panel)
        panel = with_unavailable(
            coarsen(fine, options.period or panel.grid.period, options.aggregate, findings)
        )
    notes = replace(
        panel.notes, remarks=tuple(findings.remarks), meaning=panel.notes.meaning | meaning
    )
    return trimmed(replace(panel, notes=notes))


def _chosen(panel: Panel, options: ReadOptions) -> tuple[Counter, ...]:
    known = [[name] for name in panel.names]
    counters = []
    for name in split_names(names_in(options.value_col), lambda name: bool(matching(name, known))):
        found = matching(name, known)
        if len(found) != 1:
            message = (
                f"`value_col` {name!r} is not one of the counters{suggestion(name, panel.names)}"
            )
            raise UnknownNameError("value_col", f"{message}: {quoted(panel.names)}")
        counters.append(panel.counters[found[0]])
    return tuple(dict.fromkeys(counters))


def _of_kind(counter: Counter, kind: Kind | None) -> Counter:
    if kind is None or kind is counter.kind:  # a running total has been differenced already
        return counter
    return as_counter(Measure(counter.name, ""), counter.values, kind, ends=False)


def spread_over_days(panel: Panel) -> Panel:
    """Give every day of a week or month the value that stands on its first day."""
    has_value = np.any([~np.isnan(c.values).all(axis=0) for c in panel.counters], axis=0)
    starts = np.flatnonzero(has_value)
    length = "1mo" if panel.notes.reported_by == "month" else "1w"
    ends = np.round(panel.grid.positions(panel.grid.times(starts).dt.offset_by(length)))
    days = np.arange(int(ends[-1]))
    latest = np.searchsorted(starts, days, side="right") - 1
    is_reported = days < ends[latest]
    counters = tuple(
        replace(counter, values=np.where(is_reported, counter.values[:, starts[latest]], np.nan))
        for counter in panel.counters
    )
    # An availability that is given for a whole week or month says nothing of any one day.
    return replace(panel, counters=counters, unavailable=None)
