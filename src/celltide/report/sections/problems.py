"""What is wrong with the data."""

from collections.abc import Sequence

import numpy as np

from celltide.core.panel import Panel
from celltide.core.wording import counted
from celltide.io.summary import stale_cells, summarise
from celltide.report.cards import Bullets, CellLink, Phrase, Section, Strong, Text
from celltide.report.views import Fact, where
from celltide.report.wording import sentence

MOST_NAMES = 12
LONGEST_REMARK = 2000


def stale_fact(panel: Panel) -> Fact:
    """Marks the cells that have no recent value, with the time of their last."""
    stale = stale_cells(panel)
    last = np.zeros(len(stale))
    last[stale] = panel.periods - 1 - np.isnan(panel.values[stale, ::-1]).argmin(axis=1)
    warning = "Stale: its last value is from {}."
    return Fact(where(stale, last), "time", "gold", warning=warning, tag="stale", on_map="Stale")


def stale_notes(panel: Panel) -> list[Text]:
    count = int(stale_cells(panel).sum())
    return [f"No recent value from {counted(count, 'cell')}: see data problems."] if count else []


def links(cells: Sequence[object], linked: bool = True) -> list[Phrase]:
    """The first of `cells` with commas between them, and how many follow."""
    phrases: list[Phrase] = []
    for cell in cells[:MOST_NAMES]:
        phrases += [CellLink(cell) if linked else CellLink(cell).name, ", "]
    rest = len(cells) - MOST_NAMES
    return [*phrases[:-1], f" and {rest:,} more" if rest > 0 else ""]


def section(panel: Panel, remarks: Sequence[str] = ()) -> Section:
    """`remarks` are about further inputs, such as the table of cells."""
    data = summarise(panel)
    items: list[Text] = []
    for cells, what, has_chart in (
        (data.down_cells, "down when the data end", True),
        (data.stale_cells, "stale, with no recent value", True),
        (data.short_cells, "with little history", True),
        (data.dead_cells, "always zero", True),
        (data.empty_cells, "with no value at all, left out", False),
        (data.unknown_event_cells, "named by an event, but not in the data", False),
    ):
        if cells:
            count = Strong(counted(len(cells), "cell"))
            items.append([count, f" {what}: ", *links(cells, has_chart)])
    gaps = f" missing in {counted(data.cells_with_gaps, 'cell')}. A gap is never read as zero."
    for number, noun, what in (
        (data.gaps, "value", gaps),
        (data.duplicates, "repeated row", " collapsed."),
        (data.conflicts, "conflict", " between rows resolved."),
    ):
        if number:
            items.append([Strong(counted(number, noun)), what])
    items += [sentence(remark[:LONGEST_REMARK]) for remark in (*data.remarks, *remarks)]
    if not items:
        items.append(f"None found in {counted(data.observations, 'value')}.")
    return Section("problems", "Data problems", "Data problems", [[Bullets("", items)]])
