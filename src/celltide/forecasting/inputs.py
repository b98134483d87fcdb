"""From a Panel to what an architecture reads."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from celltide.core.panel import Panel
from celltide.models.catalog import history_of, is_default
from celltide.models.history import History
from celltide.models.neighbours import Neighbours

if TYPE_CHECKING:
    from celltide.forecasting.model import Model


def history_for(model: "Model", panel: Panel) -> History:
    """A row for each series of `panel`, on the local clock."""
    return replace(history_of(model.settings, panel), calendar=model.calendar)


def neighbours_for(model: "Model", panel: Panel, history: History) -> Neighbours | None:
    """Whose curves each series may read, or None if the model forecasts each cell alone."""
    settings = model.settings
    if not (is_default(settings) and settings.curves and settings.rounds):
        return None
    cells, counters = len(panel.ids), len(panel.counters)
    sites = panel.sites
    if "site_col" not in panel.notes.meaning and len(model.sites):
        sites = sites.replace(model.cells, model.sites)  # the data need not repeat them
    site = sites.rank("dense").to_numpy().astype(int) - 1
    cluster = np.array([model.clusters.get(name, -1) for name in sites.to_list()])
    names = model.conformed(panel).names
    return Neighbours(
        history,
        counter=np.repeat(np.arange(counters), cells),
        cell=np.tile(np.arange(cells), counters),
        site=np.tile(site, counters),
        cluster=np.tile(cluster, counters),
        received={i: model.curves[name] for i, name in enumerate(names) if name in model.curves},
        refresh=settings.method != "local",
    )
