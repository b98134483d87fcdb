"""A cell's ordinary demand: its values without the times when it was off or an event was on."""

from dataclasses import replace

import numpy as np

from celltide.core.outages import off_periods
from celltide.core.panel import Panel


def ordinary_demand(panel: Panel, infer_outages: bool = True) -> Panel:
    """`panel` with gaps in those times. With `infer_outages`, unexplained zeros are among them.

    A series keeps its first value in any case, so that there is something to forecast it from.
    """
    recurring = panel.events.of_kind(*panel.events.recurring_kinds)
    during_event = None
    if len(recurring):
        spans = recurring.spans(panel.ids, panel.grid)
        during_event = spans.flags(len(panel.ids), 0, panel.periods)

    counters = []
    for counter in panel.counters:
        off = off_periods(panel, counter.name) if infer_outages else panel.known_off()
        masks = [mask for mask in (off, during_event) if mask is not None and mask.any()]
        if masks:
            hidden = np.any(masks, axis=0)
            hidden[np.arange(len(hidden)), np.isnan(counter.values).argmin(axis=1)] = False
            counter = replace(counter, values=np.where(hidden, np.nan, counter.values))
        counters.append(counter)
    return replace(panel, counters=tuple(counters))
