"""No call ignores a keyword."""

import pytest

from celltide import CelltideError, Forecaster, advise, alerts, evaluate, plan_uplink
from celltide.data.generator import generate

PANEL = generate(2, 10)


@pytest.fixture(scope="module")
def fitted():
    return Forecaster(rounds=0).fit(PANEL)


def test_nixtla_s_names_are_accepted(fitted):
    assert fitted.predict(h=168, level=[80]).equals(fitted.predict(horizon=168, level=80))
    ours = Forecaster(rounds=0).cross_validation(PANEL, horizon=6, windows=3, step=2)
    theirs = Forecaster(rounds=0).cross_validation(df=PANEL, h=6, n_windows=3, step_size=2)
    assert ours.equals(theirs) and ours.height == 2 * 3 * 6


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"levels": [80]}, "did you mean `level`"),
        ({"level": 0.8}, "did you mean 80"),
        ({"h": 3, "horizon": 4}, "only one"),
        ({"n_windows": 3}, "n_windows"),
        ({"sheet": "A"}, "sheet"),
    ],
)
@pytest.mark.parametrize("data", [None, PANEL])
def test_predict_refuses_what_it_cannot_honour(fitted, data, keywords, message):
    with pytest.raises(CelltideError, match=message):
        fitted.predict(data, **keywords)


@pytest.mark.parametrize("call", [advise, alerts, evaluate, plan_uplink])
def test_what_is_no_forecaster_is_refused(call, fitted):
    with pytest.raises(CelltideError, match="a Forecaster"):
        call(PANEL, fitted.model)


def test_daily_data_leaves_no_uplink_to_plan():
    with pytest.raises(CelltideError, match="nothing to plan"):
        plan_uplink(generate(2, 60), freq="1d")


def test_arguments_of_the_wrong_kind_are_named(fitted):
    with pytest.raises(CelltideError, match="takes Settings"):
        Forecaster("model")
    with pytest.raises(CelltideError, match="`horizon=24`"):
        fitted.predict(24)
    with pytest.raises(CelltideError, match="one column"):
        fitted.predict(group_by=["site", "region"])
    with pytest.raises(CelltideError, match=r"Forecaster\.load"):
        evaluate(PANEL, "model")


def test_every_call_refuses_an_unknown_keyword(fitted):
    for call in (fitted.fit, fitted.update, fitted.cross_validation, fitted.read, evaluate):
        with pytest.raises(CelltideError, match="colour"):
            call(PANEL, colour="red")
