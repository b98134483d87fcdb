"""Public names that load on first use."""

import sys
from importlib import import_module

import pytest


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A package with a function `plan`, which lives in a subpackage of the same name."""
    (tmp_path / "shop" / "plan").mkdir(parents=True)
    (tmp_path / "shop" / "__init__.py").write_text(
        "from celltide.core.lazy import lazy_names\n"
        "__getattr__ = lazy_names(__name__, {'plan': 'plan.planner'})\n"
    )
    (tmp_path / "shop" / "plan" / "__init__.py").write_text("")
    (tmp_path / "shop" / "plan" / "planner.py").write_text("def plan(): return 'planned'\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield import_module("shop")
    for name in ("shop", "shop.plan", "shop.plan.planner"):
        sys.modules.pop(name, None)


def test_a_function_stays_callable_after_the_import_that_its_first_use_causes(package):
    assert "shop.plan" not in sys.modules
    assert [package.plan(), package.plan()] == ["planned", "planned"]


def test_a_function_is_not_hidden_by_its_package_being_imported_first(package):
    from shop.plan.planner import plan

    assert package.plan is plan


def test_an_unknown_name_is_an_attribute_error(package):
    with pytest.raises(AttributeError, match="has no attribute 'sell'"):
        _ = package.sell
