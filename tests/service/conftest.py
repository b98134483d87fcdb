import shutil

import pytest
from service.network import CELLS, day, serving, setup_in

from celltide import Forecaster
from celltide.service import feed
from celltide.service.keeper import Keeper


@pytest.fixture(scope="package", autouse=True)
def files_settle_at_once():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(feed, "SETTLE_SECONDS", 0)
        yield


@pytest.fixture(scope="package")
def ten_days(tmp_path_factory):
    """A folder with ten days of exports in `in`, a `model` of them, and cells.csv."""
    folder = tmp_path_factory.mktemp("service")
    (folder / "in").mkdir()
    for number in range(10):
        day(number).write_csv(folder / "in" / f"{number:02}.csv")
    (folder / "cells.csv").write_text(CELLS)
    Forecaster(rounds=0).fit(folder / "in").save(folder / "model")
    return folder


@pytest.fixture
def folder(ten_days, tmp_path):
    """A copy to change."""
    ignore = shutil.ignore_patterns("model-served")
    return shutil.copytree(ten_days, tmp_path / "copy", ignore=ignore)


@pytest.fixture(scope="package")
def keeper(ten_days, files_settle_at_once):
    keeper = Keeper(setup_in(ten_days))
    keeper.step()
    assert keeper.problems == {}
    return keeper


@pytest.fixture(scope="package")
def client(keeper):
    with serving(keeper) as client:
        yield client
