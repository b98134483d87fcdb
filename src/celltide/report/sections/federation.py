"""The clusters that training found, and what it cost."""

from math import ceil
from typing import Any

import msgspec
import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.core.calendar import DAY_NAMES
from celltide.core.gaps import mean_of, zero_of
from celltide.core.grid import DAY
from celltide.core.panel import Panel
from celltide.core.wording import counted
from celltide.federation.ledger import Entry
from celltide.forecasting.model import Model
from celltide.report.cards import Card, Chart, Colour, Definitions, Section, Series
from celltide.report.thinning import stride_for, thinned
from celltide.report.views import Fact, where
from celltide.report.wording import amount, size_in_bytes

CLUSTER_COLOURS: tuple[Colour, ...] = ("good", "gold", "pink", "sleep", "green", "rival")
NO_CLUSTER = -1
SHAPE_CELLS = 300  # of each cluster are enough for its shape
SHAPE_DAYS = 28
MOST_SLOTS = 48  # in a day
MINUTES_IN_A_DAY = 24 * 60


def cell_clusters(panel: Panel, model: Model) -> Ints:
    return np.array([model.clusters.get(site, NO_CLUSTER) for site in panel.sites.to_list()])


def cluster_fact(panel: Panel, model: Model) -> Fact:
    clusters = cell_clusters(panel, model)
    return Fact(where(clusters != NO_CLUSTER, clusters), sentence="cluster {}")


def _slots(panel: Panel, positions: Ints) -> tuple[Ints, list[str]]:
    """Each position's time of day, or weekday if a day has under four periods; and their names."""
    times, per_day = panel.grid.times(positions).dt, DAY // panel.grid.period
    if per_day < 4:
        return times.weekday().to_numpy() - 1, [name[:3].title() for name in DAY_NAMES]
    count = min(per_day, MOST_SLOTS)
    minutes = 60 * times.hour().to_numpy().astype(int) + times.minute().to_numpy()
    starts = (divmod(slot * MINUTES_IN_A_DAY // count, 60) for slot in range(count))
    return minutes * count // MINUTES_IN_A_DAY, [
        f"{hour:02}:{minute:02}" for hour, minute in starts
    ]


def _shape(loads: Floats, slots: Ints, count: int) -> Floats:
    """The mean over cells of the load in each slot, as a share of the cell's peak."""
    profile = np.column_stack([mean_of(loads[:, slots == slot], 1) for slot in range(count)])
    profile -= zero_of(profile)
    peak = np.fmax.reduce(profile, axis=1, keepdims=True)
    return mean_of(profile / np.where(peak > 0, peak, np.nan), 0)


def shapes_chart(panel: Panel, clusters: Ints) -> Chart:
    """The usual day or week of the largest clusters."""
    positions = np.arange(panel.periods)[-ceil(SHAPE_DAYS * DAY / panel.grid.period) :]
    slots, slot_names = _slots(panel, positions)
    labels, sizes = np.unique(clusters[clusters != NO_CLUSTER], return_counts=True)
    largest = labels[np.argsort(-sizes, kind="stable")[: len(CLUSTER_COLOURS)]]
    series = []
    for label, colour in zip(sorted(largest) or [NO_CLUSTER], CLUSTER_COLOURS, strict=False):
        cells = np.flatnonzero(clusters == label)
        sample = cells[:: ceil(len(cells) / SHAPE_CELLS)]
        shape = _shape(panel.values[sample, positions[0] :], slots, len(slot_names))
        name = "All cells" if label == NO_CLUSTER else f"Cluster {label}"
        series.append(Series(f"{name} ({len(cells):,})", colour, shape.tolist()))

    title = "The usual week" if slot_names[0] == "Mon" else "The usual day"
    caption = "Mean load as a share of each cell's own peak, with the number of cells."
    if len(labels):
        title += " of each cluster"
    if len(labels) > len(largest):
        caption += f" The {len(labels) - len(largest)} smallest clusters are left out."
    return Chart("shapes", title, caption, slot_names, series, unit="percent")


def _round_charts(rounds: list[Entry]) -> list[Chart]:
    """Loss, bytes and airtime in each round of training, as far as they were recorded."""
    numbers = [str(number + 1) for number in range(0, len(rounds), stride_for(len(rounds)))]

    def chart(id: str, title: str, caption: str, *series: Series, **axis: Any) -> Chart:
        return Chart(id, title, caption, numbers, list(series), point="Round {}", **axis)

    def track(name: str) -> list[float]:
        return thinned([getattr(entry, name) for entry in rounds])

    loss, uplink, airtime = track("loss"), track("uplink_bytes"), track("airtime_s")
    charts = [
        chart(
            "curve",
            "Training curve",
            "Held-out loss at a few sites, other ones in each round. Under 100% is a gain.",
            Series("loss", "good", loss, "dots" if np.isfinite(loss).sum() <= 40 else "line"),
            Series("starting weights", "rival", [1.0] * len(loss), "guide"),
            unit="ratio",
            base=1,
            smallest_step=0.001,
        ),
        chart(
            "bytes",
            "Bytes in each round",
            "What all sites uploaded.",
            Series("uplink", "good", uplink, "bars"),
            unit="bytes",
        ),
        chart(
            "airtime",
            "Airtime in each round",
            "Simulated on the radio scenario. Waiting is the time until the last upload is in.",
            Series("airtime", "good", airtime, "bars"),
            Series("waiting", "gold", track("latency_s")),
            unit="seconds",
        ),
    ]
    return [each for each in charts if np.nansum(each.series[0].y) > 0]


def _figures(model: Model, rounds: list[Entry]) -> Definitions:
    summary = model.summary()
    entries = {
        "Method": f"{summary['method']}, {counted(summary['rounds'], 'round')}",
        "Model": f"{summary['architecture']}, {counted(summary['parameters'], 'parameter')}",
        "Trained on data up to": summary["trained_until"][:16],
        "Uplink": size_in_bytes(summary["uplink_bytes"]),
        "Downlink": size_in_bytes(summary["downlink_bytes"]),
        "Uploads lost or rejected": f"{summary['missing_uploads'] + summary['rejected_uploads']:,}",
    }
    if summary.get("validation_loss") is not None:
        loss = summary["validation_loss"]
        entries["Held-out loss at the end"] = f"{loss:.1%} of the starting weights'"
    if summary["rounds"]:
        entries["Single updates"] = "hidden by masks" if summary["secure"] else "not masked"
    if summary["epsilon"] is not None:
        entries["Differential privacy"] = f"ε = {summary['epsilon']:.3g}"
    uploads = [size for entry in rounds for size in entry.uploads.values()]
    if uploads:
        plain = size_in_bytes(4 * summary["trained_parameters"])
        entries["One upload"] = f"{size_in_bytes(float(np.mean(uploads)))}; as float32, {plain}"
    if summary.get("airtime_s") is not None:
        entries["Airtime"] = f"{amount(summary['airtime_s'])} s"
    return Definitions("Training in figures", entries)


def section(panel: Panel, model: Model) -> Section:
    ledger = msgspec.convert(model.ledger, list[Entry])
    rounds = [entry for entry in ledger if entry.stage == "train"]
    cards: list[Card] = [shapes_chart(panel, cell_clusters(panel, model))]
    cards += _round_charts(rounds)
    cards.append(_figures(model, rounds))
    return Section("federation", "Federation", "The federation", [cards])
