"""The report's arithmetic, and `celltide.plot`."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest
from advice.networks import days, panel_of
from hypothesis import given
from hypothesis import strategies as st
from jinja2.utils import htmlsafe_json_dumps

from celltide import CelltideError, Forecaster, plot, write_report
from celltide.report import packing
from celltide.report.sections.federation import shapes_chart
from celltide.report.views import Fan, View


def test_names_that_grow_when_escaped_keep_to_the_budget(monkeypatch):
    monkeypatch.setattr(packing, "BUDGET", 100_000)
    panel = panel_of({f"小区<{i:05}>" + "&" * 300: days(3) for i in range(300)})
    fan = Fan("forecast", 72, np.ones((300, 24, 3)))
    views = [View(label, "y", panel.ids, panel.grid, panel.values, [fan]) for label in "ab"]
    packed = packing.pack(views)
    assert 90_000 < len(htmlsafe_json_dumps(packed)) < 101_000
    assert 0 < len(packed["names"]) < packed["total"] == 300


@given(st.lists(st.floats(-1e9, 1e9) | st.just(np.nan), min_size=1, max_size=30))
def test_a_byte_holds_a_load_to_half_a_percent_of_its_range(loads):
    codes, [(bottom, top)] = packing.to_bytes(np.array([loads]))
    decoded = np.where(codes, bottom + (top - bottom) * ((codes - 1) / 254) ** 2, np.nan)
    assert 0 <= codes.min() <= codes.max() <= 255
    np.testing.assert_allclose(decoded[0], loads, atol=0.004 * (top - bottom) + 1e-6)


def test_a_clusters_shape_is_its_cells_usual_day_by_the_clock():
    loads = {"a": days()[7:], "b": 9 * days()[7:], "c": np.ones(21 * 24 - 7)}
    chart = shapes_chart(panel_of(loads, start=datetime(2026, 1, 5, 7)), np.array([0, 0, 1]))
    assert [series.name for series in chart.series] == ["Cluster 0 (2)", "Cluster 1 (1)"]
    assert chart.series[0].y == pytest.approx(days(1) / 160, rel=0.04)
    assert chart.series[1].y == [1] * 24
    assert chart.labels[20] == "20:00"


def test_only_results_have_a_report(advice, tmp_path):
    for wrong in (pl.DataFrame(), [], [advice, advice]):
        with pytest.raises(CelltideError, match="report"):
            write_report(wrong, tmp_path)


def drawn(axes, label):
    return np.concatenate([line.get_ydata() for line in axes.lines if line.get_label() == label])


def test_plot_draws_a_pandas_forecast_at_its_times():
    frame = panel_of({"$a$": days(), "b": 2 * days()}).to_frame().to_pandas()
    forecast = Forecaster(rounds=0).fit(frame).predict(level=[50, 90])
    figure = plot(frame, forecast, cells=["b", "$a$"])
    own = forecast[forecast["unique_id"] == "b"]
    assert [axes.get_title("left") for axes in figure.axes] == ["b", "$a$"]
    assert drawn(figure.axes[0], "median") == pytest.approx(own["celltide"])
    assert (figure.axes[0].lines[1].get_xdata() == own["ds"]).all()
    assert [text.get_text() for text in figure.legends[0].texts][-1] == "90% band"
    assert figure._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(CelltideError, match="no cell 'c'"):
        plot(frame, forecast, cells="c")


def test_plot_draws_results(advice):
    [axes] = plot(advice, cells=2).axes[1:]
    assert axes.get_title("left") == "<img src=x> · capacity 400 · sleep below 90"
    [axes] = plot(advice.evaluation, cells="007").axes
    assert drawn(axes, "seasonal naive") == pytest.approx(advice.panel.values[0, -8 * 24 : -24])
