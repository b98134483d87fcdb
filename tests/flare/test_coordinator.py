"""What the coordinator does with the admin's requests, with real sites and no network between."""

import secrets
import shutil
from concurrent.futures import Future
from pathlib import Path

import numpy as np
import pytest
from flare.hosts import SITES, traffic, until

from celltide import CelltideError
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
BRIEF = Timeouts(wait=0.3)


class OneProcess:
    """A coordinator whose connections are calls to the `workers`."""

    def __init__(self, folder):
        self.folder, self.workers = folder, {}
        self.export(15)
        for site in SITES:
            self.start(site)
        self.coordinator = Coordinator(folder / "coordinator", self)
        self.coordinator.start()

    def export(self, days):
        traffic(days, 17).write_csv(self.folder / "all.csv")

    def start(self, site, **reading):
        files = Exports(site, [self.folder / "all.csv"], ReadOptions(site_col="region", **reading))
        self.workers[site] = SiteWorker(site, files, self.folder / site, self.folder / site / "out")

    def logged_in(self):
        return set()

    def connection(self, site):
        return self.workers.get(site)

    def send(self, site, message, seconds):
        (future := Future()).set_result(self.workers[site].answer(message))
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

    def train(self, rounds=2, sites=SITES, **how):
        return self.run(training(Settings(rounds=rounds, quorum=0.6), sites, BRIEF, **how))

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
