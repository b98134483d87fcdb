"""A plan's trade-off as a picture."""

from pathlib import Path
from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from celltide.core.errors import CelltideError
from celltide.core.files import replacing
from celltide.planning.planner import Plan

SUFFIXES = (".png", ".svg", ".pdf")
_BEST, _GREY = "#d55e00", "#555555"


def check_picture(path: Path) -> None:
    if path.is_dir() or path.suffix.lower() not in SUFFIXES:
        raise CelltideError(
            f"cannot write the picture to {path}: name a file that ends in {', '.join(SUFFIXES)}"
        )


def _curves(axes: Axes, plan: Plan) -> None:
    best, given = plan.best, plan.pilots[0]
    for pilot in plan.pilots:
        seconds = [point.rounds * pilot.round_s for point in pilot.points[1:]]
        style: dict[str, Any] = {"color": "#bbbbbb", "linewidth": 1, "label": "other pilots"}
        if pilot is best and best.rounds:
            style = {"color": _BEST, "linewidth": 2.2, "label": "quickest", "zorder": 4}
        elif pilot is given:
            style = {"color": "#0072b2", "linewidth": 1.6, "label": "as given", "zorder": 3}
        axes.plot(seconds, [point.error for point in pilot.points[1:]], ".-", **style)
    axes.axhline(plan.target, color="black", linestyle="--", linewidth=1, label="target")
    untrained = f"before training: {plan.start_error:.3g}"
    axes.axhline(plan.start_error, color=_GREY, linestyle=":", label=untrained)
    if best and best.rounds:
        axes.axvline(best.seconds, color=_BEST, linewidth=0.8)
    gap = max(*(pilot.error for pilot in plan.pilots), plan.target) - plan.target
    low = min(plan.target, *(point.error for pilot in plan.pilots for point in pilot.points))
    if plan.start_error > (top := plan.target + max(2 * gap, 0.15 * plan.target)):
        axes.set_ylim(low - 0.05 * (top - low), top)  # the first fall would flatten the rest
    if given.points[1:]:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set(title="Each pilot's error", xlabel="Seconds of training", ylabel="Held-out MASE")
    axes.grid(alpha=0.25)
    named = {label: line for line, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    axes.legend(named.values(), named.keys(), loc="best")


def _times(axes: Axes, plan: Plan) -> None:
    """A tile for each pilot, darker the quicker it is."""
    counts, rates = (
        sorted(set(dial)) for dial in zip(*(p.choice for p in plan.pilots), strict=True)
    )
    best = plan.best
    for pilot in plan.pilots:
        x, y = counts.index(pilot.choice.participants), rates.index(pilot.choice.rate)
        shade, text = 0.0, "not\nreached"
        if best and pilot.rounds:
            shade = min(best.seconds / pilot.seconds, 1)
            text = f"{pilot.seconds:,.1f} s\n{pilot.rounds} × {pilot.round_s:.3g}"
        elif pilot.slower:
            text = f"over\n{pilot.points[-1].rounds * pilot.round_s:,.1f} s"
        face = colormaps["Blues"](0.15 + 0.7 * shade**2) if shade else "#eeeeee"
        edge = _BEST if pilot is best else "none"
        axes.bar(x, 0.92, 0.92, y - 0.46, color=face, edgecolor=edge, linewidth=3)
        axes.text(x, y, text, ha="center", va="center", color="white" if shade > 0.8 else "black")
    axes.set_xticks(range(len(counts)), map(str, counts))
    axes.set_yticks(
        range(len(rates)), ["32" if plan.given.codec == "none" else f"{r:.3g}" for r in rates]
    )
    axes.set(xlim=(-0.55, len(counts) - 0.45), ylim=(-0.55, len(rates) - 0.45))
    axes.set(title="Time to the target: rounds × seconds a round", xlabel="Participants")
    axes.set_ylabel("Rate (bits a parameter)")


def draw_plan(plan: Plan, path: str | Path) -> None:
    """Write the pilots' curves and their times to a PNG, SVG or PDF file."""
    check_picture(path := Path(path))
    panels = [_curves] if plan.best and not plan.best.rounds else [_curves, _times]
    figure = Figure(figsize=(2 + 4.5 * len(panels), 4.6), dpi=110, layout="constrained")
    figure.suptitle(plan.verdict()[0])
    for axes, draw in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        axes.spines[["top", "right"]].set_visible(False)
        draw(axes, plan)
    with replacing(path) as scratch:
        figure.savefig(scratch)
