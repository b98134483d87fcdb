"""docs/api.md against the code."""

import dataclasses
import importlib
import inspect
import re

import pytest
from manual.pages import ROOT, code_spans

import celltide
from celltide.advice.result import Advice
from celltide.alerts.result import Alerts
from celltide.capacity.result import CapacityPlan
from celltide.core.panel import Panel
from celltide.forecasting.evaluation import Evaluation
from celltide.io.options import ReadOptions
from celltide.planning.plan import UplinkPlan
from celltide.service.options import Serving
from celltide.settings import Settings

PAGE = ROOT / "docs" / "api.md"


def public_calls():
    calls = {name: getattr(celltide, name) for name in celltide.__all__}
    del calls["CelltideError"]
    for name, method in inspect.getmembers(celltide.Forecaster, inspect.isroutine):
        if not name.startswith("_"):
            calls[f"Forecaster.{name}"] = method
    return calls


def signature_of(call):
    """Without annotations and `self`, with double quotes, and with functions by their names."""
    parameters = inspect.signature(call).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    text = str(inspect.Signature(bare)).replace("'", '"')
    return re.sub(r"<function (\w+) at \w+>", r"\1", text)


def members_listed(result):
    """The names in the class's row under "Results"."""
    text = PAGE.read_text(encoding="utf-8")
    (row,) = re.findall(rf"^\| `{result.__name__}` \|(.*)", text, re.MULTILINE)
    return set(re.findall(r"`(\w+)[^`]*`", row))


def test_every_public_call_stands_with_its_signature():
    signatures = {name + signature_of(call) for name, call in public_calls().items()}
    assert signatures - set(code_spans(PAGE)) == set()


@pytest.mark.parametrize("options", [ReadOptions, Settings, Serving])
def test_every_option_is_named(options):
    names = {field.name for field in dataclasses.fields(options)}
    assert names - set(code_spans(PAGE)) == set()


def test_the_forecasters_properties_are_those_listed():
    members = vars(celltide.Forecaster).items()
    properties = {name for name, member in members if isinstance(member, property)}
    public = {name for name in properties if not name.startswith("_")}
    assert members_listed(celltide.Forecaster) == public


@pytest.mark.parametrize("result", [Panel, Evaluation, Advice, CapacityPlan, Alerts, UplinkPlan])
def test_results_have_the_members_listed(result):
    members = {*dir(result), *(field.name for field in dataclasses.fields(result))}
    assert members_listed(result) - members == set()


def test_the_modules_that_are_named_exist():
    modules = re.findall(r"`(celltide(?:\.[a-z_]+)+)`", PAGE.read_text(encoding="utf-8"))
    assert modules
    for module in modules:
        importlib.import_module(module)
