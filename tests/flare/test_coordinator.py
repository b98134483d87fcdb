"""What the coordinator does with the admin's requests, with real sites and no network between."""

import secrets
import shutil
from concurrent.futures import Future
from pathlib import Path

import numpy as np
import pytest
from flare.hosts import SITES, traffic, until
from polars.testing import assert_frame_equal

from celltide import CelltideError, Forecaster
from celltide.federation.privacy.floor import Floor
from celltide.federation.privacy.guard import Guard
from celltide.federation.privacy.identity import issue
from celltide.flare import exports
from celltide.flare.admin import training
from celltide.flare.coordinator import CURRENT, Coordinator
from celltide.flare.exports import Exports
from celltide.flare.options import Timeouts
from celltide.flare.protocol import (
    Acknowledge,
    AdminReply,
    Failure,
    GetStatus,
    SubmitUpdate,
    decode,
    encode,
)
from celltide.flare.record import StoredRun
from celltide.flare.worker import SiteWorker
from celltide.io.options import ReadOptions
from celltide.settings import Settings

RELEASED = Path(__file__).parents[1] / "stored" / "federation1"
IDENTITIES, PAIRS = issue(SITES), Floor(smallest_group=2)
BRIEF = Timeouts(wait=0.3)


class OneProcess:
    """A coordinator whose connections are calls to the `workers`."""

    def __init__(self, folder, identities=IDENTITIES):
        self.folder, self.identities, self.workers, self.tasks_left = folder, identities, {}, 10**9
        self.export(15)
        for site in SITES:
            self.start(site)
        self.coordinator = Coordinator(folder / "coordinator", self)
        self.coordinator.start()

    def export(self, days):
        traffic(days, 17).write_csv(self.folder / "all.csv")

    def start(self, site, floor=PAIRS, source="all.csv", **reading):
        files = Exports(site, [self.folder / source], ReadOptions(site_col="region", **reading))
        guard = Guard(self.identities[site], floor)
        self.workers[site] = SiteWorker(site, files, self.folder / site, self.model(site), guard)

    def model(self, site):
        return self.folder / site / "model"

    def logged_in(self):
        return set()

    def connection(self, site):
        return self.workers.get(site)

    def send(self, site, message, seconds):
        self.tasks_left -= b"Task" in message[:20]
        reply = self.workers[site].answer(message) if self.tasks_left >= 0 else None
        (future := Future()).set_result(reply)
        return future

    def ask(self, request):
        reply = decode(self.coordinator.answer(encode(request)), AdminReply)
        if isinstance(reply, Failure):
            raise CelltideError(reply.reason)
        return reply

    def run(self, submission):
        asking = GetStatus(self.ask(submission).run)
        until(lambda: (status := self.ask(asking)).finished or status.problem, "the run to end")
        return StoredRun.load(self.folder / "coordinator" / CURRENT)

    def train(self, rounds=2, sites=SITES, resume=False, overwrite=False, **settings):
        settings = Settings(rounds=rounds, smallest_group=2, **settings)
        return self.run(training(settings, sites, BRIEF, resume, overwrite))

    def update(self):
        return self.run(SubmitUpdate(secrets.token_hex(8), SITES, BRIEF))


@pytest.fixture(autouse=True)
def no_pause(monkeypatch):
    monkeypatch.setattr(exports, "SETTLE", 0)


@pytest.fixture
def federation(tmp_path):
    return OneProcess(tmp_path)


def test_a_run_is_replaced_only_once_it_is_fetched_or_on_demand(federation):
    with pytest.raises(CelltideError, match="no model to update"):
        federation.update()
    first = federation.train().record.run
    with pytest.raises(CelltideError, match="a model that nobody has fetched"):
        federation.train()
    with pytest.raises(CelltideError, match=r"other settings \(`rounds`, `sites`\)"):
        federation.train(3, SITES[:2], resume=True)
    assert federation.train(resume=True).record.run == first
    federation.ask(Acknowledge(first))
    second = federation.train().record.run
    assert len({first, second, federation.train(overwrite=True).record.run}) == 3
    with pytest.raises(CelltideError, match="no longer has this run"):
        federation.ask(GetStatus(first))


def test_an_update_that_fails_loses_no_model(federation):
    trained = federation.train().state
    federation.export(16)
    federation.workers.clear()
    assert "no quorum" in federation.update().record.problem
    restarted = OneProcess(federation.folder)
    restarted.export(17)
    updated = restarted.update()
    assert updated.record.outcome and updated.state.run == 1
    assert np.array_equal(updated.state.previous, trained.changes)
    unchanged = restarted.update()
    assert unchanged.finished and unchanged.record.outcome is None
    assert unchanged.state.ledger == updated.state.ledger


def test_an_unfinished_run_goes_on_after_all_kits_are_renewed(federation):
    federation.tasks_left = 15
    stopped = federation.train()
    assert "no quorum" in stopped.record.problem and stopped.state.trained == 1
    with pytest.raises(CelltideError, match="holds an unfinished training"):
        federation.update()
    resumed = OneProcess(federation.folder, issue(SITES)).train(resume=True)
    assert resumed.record.served == SITES and resumed.record.run == stopped.record.run


def test_a_site_whose_data_does_not_fit_stops_a_training_and_not_an_update(federation):
    federation.train()
    federation.export(16)
    federation.start("west", freq="2h")
    updated = federation.update()
    assert updated.finished and "west" not in updated.record.served
    assert all(entry.absent == ["west"] for entry in updated.state.ledger)
    problem = federation.train(overwrite=True).record.problem
    assert "periods of 1h at Süd Ost, north; periods of 2h at west" in problem


def test_the_first_release_s_state_folders_serve_a_new_training(tmp_path):
    federation = OneProcess(shutil.copytree(RELEASED, tmp_path / "state"))
    with pytest.raises(CelltideError, match="train it again"):
        federation.update()
    assert federation.train().record.served == SITES


def test_a_lone_counter_may_have_another_name_at_each_site(federation):
    traffic(15, 17).rename({"y": "volume"}).write_csv(renamed := federation.folder / "renamed.csv")
    federation.start("west", source=renamed)
    assert list(federation.train().state.curves["y"].sites) == [3]
    expected = Forecaster(rounds=2, smallest_group=2).fit(renamed, site_col="region")
    found = Forecaster.load(federation.model("west"))
    assert list(found.model.curves) == ["volume"]
    own = traffic(15, 17).filter(region="west").select("unique_id", "ds", "y")
    assert_frame_equal(found.predict(own), expected.predict(own))


def test_daily_data_shares_curves_and_trains_no_weights(federation):
    for site in SITES:
        federation.start(site, freq="1d")
    assert [entry.stage for entry in federation.train().state.ledger] == ["curves", "done"]
    reading = {"site_col": "region", "freq": "1d"}
    federation.export(16)
    assert federation.update().record.outcome.outcome == "adopted"
    expected = Forecaster(smallest_group=2, rounds=2).fit(traffic(15, 17), **reading)
    expected.update(traffic(16, 17))
    own = traffic(16, 17).filter(region="north")
    found = Forecaster.load(federation.model("north")).predict(own, **reading)
    assert_frame_equal(found, expected.predict(own, **reading))


def test_a_site_s_floor_is_refused_before_the_first_round(federation):
    federation.start("west", Floor())
    refused = federation.train()
    assert "site west: the coordinator asks for a sum over 2 sites" in refused.record.problem
    assert refused.state is None
    with pytest.raises(CelltideError, match="not federated"):
        federation.train(method="pooled")


def test_a_site_s_budget_outlasts_runs_and_restarts(federation):
    floor = Floor(smallest_group=2, max_epsilon=3)
    federation.start("west", floor)
    assert "`epsilon=3` or less" in federation.train().record.problem
    assert federation.train(epsilon=3).record.served == SITES
    federation.start("west", floor)
    assert "budget would be overdrawn" in federation.train(epsilon=3, overwrite=True).record.problem


def test_sites_that_agree_train_the_paper_s_model_with_weights_for_each_cluster(federation):
    for site in SITES:
        federation.start(site, Floor(require_secure=False))
    settings = {"architecture": "dual-lstm", "method": "fedmic-clusters", "codec": "lowrank"}
    settings |= {"clusters": 2, "participants": 2}
    assert len(federation.train(**settings).state.changes) == 3
    data = federation.folder / "all.csv"
    expected = Forecaster(rounds=2, **settings).fit(data, site_col="region")
    for site in SITES:
        own = traffic(15, 17).filter(region=site).drop("region")
        found = Forecaster.load(federation.model(site)).predict(own)
        assert_frame_equal(found, expected.predict(own))
