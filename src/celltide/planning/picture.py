"""A plan's trade-off as a picture."""

from pathlib import Path
from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from celltide.core.errors import CelltideError
from celltide.core.files import replacing
from celltide.planning.plan import UplinkPlan
from celltide.planning.search import Outcome, Trial

SUFFIXES = (".png", ".svg", ".pdf")
_BEST_COLOUR = "#d55e00"
_TILE = 0.92  # of the distance between tiles


def check_picture(path: Path) -> None:
    if path.is_dir() or path.suffix.lower() not in SUFFIXES:
        raise CelltideError(
            f"cannot write the picture to {path}: name a file that ends in {', '.join(SUFFIXES)}"
        )


def draw_plan(plan: UplinkPlan, path: str | Path) -> None:
    """Draw each trial's error over time, and beside it each one's time to the target.

    Args:
        plan: What `plan_uplink` returned.
        path: The PNG, SVG or PDF file to write.

    Example:
        draw_plan(plan_uplink("traffic.csv"), "plan.png")
    """
    path = Path(path)
    check_picture(path)
    needs_no_training = plan.best is not None and plan.best.rounds == 0
    panels = [_draw_curves] if needs_no_training else [_draw_curves, _draw_times]
    figure = Figure(figsize=(2 + 4.5 * len(panels), 4.6), dpi=110, layout="constrained")
    figure.suptitle(plan.verdict()[0])
    for axes, draw in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        axes.spines[["top", "right"]].set_visible(False)
        draw(axes, plan)
    with replacing(path) as scratch:
        figure.savefig(scratch)


def _draw_curves(axes: Axes, plan: UplinkPlan) -> None:
    for trial in plan.trials:
        trained = trial.points[1:]
        seconds = [point.rounds * trial.round_s for point in trained]
        axes.plot(seconds, [point.error for point in trained], ".-", **_curve_style(trial, plan))
    axes.axhline(plan.target, color="black", linestyle="--", linewidth=1, label="target")
    untrained = f"before training: {plan.start_error:.3g}"
    axes.axhline(plan.start_error, color="#555555", linestyle=":", label=untrained)
    if plan.best and plan.best.rounds:
        axes.axvline(plan.best.seconds, color=_BEST_COLOUR, linewidth=0.8)

    # The first fall of the error would flatten the rest.
    widest_miss = max(max(trial.error for trial in plan.trials) - plan.target, 0)
    top = plan.target + max(2 * widest_miss, 0.15 * plan.target)
    bottom = min(plan.target, *(point.error for trial in plan.trials for point in trial.points))
    if plan.start_error > top:
        axes.set_ylim(bottom - 0.05 * (top - bottom), top)

    if len(plan.trials[0].points) > 1:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set(title="Each trial's error", xlabel="Seconds of training", ylabel="Held-out MASE")
    axes.grid(alpha=0.25)
    lines, labels = axes.get_legend_handles_labels()
    one_line_each = dict(zip(labels, lines, strict=True))
    axes.legend(one_line_each.values(), one_line_each.keys(), loc="best")


def _curve_style(trial: Trial, plan: UplinkPlan) -> dict[str, Any]:
    if trial is plan.best and trial.rounds:
        return {"color": _BEST_COLOUR, "linewidth": 2.2, "label": "quickest", "zorder": 4}
    if trial is plan.trials[0]:
        return {"color": "#0072b2", "linewidth": 1.6, "label": "as given", "zorder": 3}
    return {"color": "#bbbbbb", "linewidth": 1, "label": "other trials"}


def _draw_times(axes: Axes, plan: UplinkPlan) -> None:
    """A tile for each trial, darker the quicker it is."""
    counts = sorted({trial.choice.participants for trial in plan.trials})
    rates = sorted({trial.choice.rate for trial in plan.trials})
    best = plan.best
    for trial in plan.trials:
        x, y = counts.index(trial.choice.participants), rates.index(trial.choice.rate)
        speed = min(best.seconds / trial.seconds, 1) if best and trial.rounds else 0
        face = colormaps["Blues"](0.15 + 0.7 * speed**2) if speed else "#eeeeee"
        edge = _BEST_COLOUR if trial is best else "none"
        axes.bar(x, _TILE, _TILE, y - _TILE / 2, color=face, edgecolor=edge, linewidth=3)
        ink = "white" if speed > 0.8 else "black"
        axes.text(x, y, _tile_text(trial), ha="center", va="center", color=ink)
    axes.set_xticks(range(len(counts)), map(str, counts))
    axes.set_yticks(range(len(rates)), [f"{plan.bits_per_parameter(rate):.3g}" for rate in rates])
    axes.set(xlim=(-0.55, len(counts) - 0.45), ylim=(-0.55, len(rates) - 0.45))
    axes.set(title="Time to the target: rounds × seconds a round", xlabel="Participants")
    axes.set_ylabel("Rate (bits a parameter)")


def _tile_text(trial: Trial) -> str:
    if trial.outcome is Outcome.REACHED:
        return f"{trial.seconds:,.1f} s\n{trial.rounds} × {trial.round_s:.3g}"
    if trial.outcome is Outcome.SLOWER:
        return f"over\n{trial.seconds_spent:,.1f} s"
    return "not\nreached"
