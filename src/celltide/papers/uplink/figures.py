"""The four figures of `celltide reproduce uplink`, drawn from its results."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from celltide.core.arrays import Floats
from celltide.papers.uplink.airtime import Airtime
from celltide.papers.uplink.convergence import Convergence

_NOISES = {
    "fixed": "Noise of fixed size on the weights (Eq. 3)",
    "relative": "Noise in proportion to the update",
}
_LINES = {
    "fair": ("fair split", "#d55e00", "s"),
    "coalition": ("coalition game", "#0072b2", "o"),
    "bound": ("lower bound", "#444444", ""),
}


def _panels(title: str, count: int, **shared: Any) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(3 + 3.75 * count, 4.4), dpi=130, layout="constrained")
    figure.suptitle(title)
    panels = list(figure.subplots(1, count, squeeze=False, **shared)[0])
    for axes in panels:
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _plain_log(axes: Axes) -> None:
    """A logarithmic y axis whose labels are plain numbers."""
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    steps = (1, 2, 5) if high > 8 * low else (1, 1.5, 2, 3, 4, 6, 8)
    axes.yaxis.set_major_locator(LogLocator(subs=steps))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(NullFormatter())


def convergence(curves: dict[str, dict[int, Floats]], target: float) -> Figure:
    """Figure 1(a)."""
    figure, panels = _panels("Figure 1(a): convergence on a generated problem", 2, sharey=True)
    for axes, (noise, title) in zip(panels, _NOISES.items(), strict=True):
        colours = colormaps["viridis"](np.linspace(0.85, 0, len(curves[noise])))
        for colour, (participants, curve) in zip(colours, curves[noise].items(), strict=True):
            axes.plot(np.arange(curve.size) + 1, curve, color=colour, label=f"K = {participants}")
        axes.axhline(target, color="#444444", linestyle=":", label="target")
        axes.set(title=title, xlabel="Round")
    _plain_log(panels[0])
    panels[0].set_ylabel("Distance to the optimum (RMS over runs)")
    panels[1].legend(frameon=False)
    return figure


def rounds_needed(rows: list[Convergence], target: float, limit: int) -> Figure:
    """Figure 1(b), and beside it what those rounds cost."""
    figure, (left, right) = _panels(
        f"Figure 1(b): reaching a distance of {target:g} on a generated problem", 2, sharex=True
    )
    reached = [row for row in rows if row.rounds is not None]
    never = [row.participants for row in rows if row.rounds is None]
    participants = [row.participants for row in reached]
    left.plot(participants, np.array([row.rounds for row in reached]), "o-")
    right.plot(participants, np.array([row.total_latency_s for row in reached]), "o-")
    for axes in (left, right):
        axes.plot(
            never,
            [0.97] * len(never),
            "x",
            color="#d55e00",
            transform=axes.get_xaxis_transform(),
            label=f"not within {limit} rounds",
        )
        axes.set(xlabel="Participants in a round, K", ylim=(0, 1.1 * axes.get_ylim()[1]))
    left.set(title="Rounds, as in the paper", ylabel="Rounds")
    right.set(title="Their latency: Table I, 30 sub-channels, 1 Mbit", ylabel="Seconds")
    left.legend(frameon=False, loc="lower right")
    return figure


def airtime(rows: list[Airtime], title: str, along: str, label: str) -> Figure:
    """Figure 2(a) or 2(b), with a panel for each channel. The x axis is the field `along`."""
    losses = sorted({row.extra_loss_db for row in rows})
    figure, panels = _panels(title, len(losses))
    for axes, loss in zip(panels, losses, strict=True):
        points = [row for row in rows if row.extra_loss_db == loss]
        x = [getattr(row, along) for row in points]
        for key, (name, colour, marker) in _LINES.items():
            medians = [getattr(row, f"{key}_median_s") for row in points]
            axes.plot(x, medians, marker=marker, color=colour, label=f"{name}, median")
            if key != "bound":
                means = [getattr(row, f"{key}_mean_s") for row in points]
                axes.plot(x, means, ":", color=colour, label=f"{name}, mean")
        axes.set(title=f"Table I with {loss:g} dB more loss" if loss else "Table I")
        axes.set(xlabel=label, xticks=x, ylabel="Airtime of a round of 1 Mbit uploads (s)")
        _plain_log(axes)
    panels[0].legend(frameon=False)
    return figure
