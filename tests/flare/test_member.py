"""A site's answers, and the coordinator's patience with them, without a network between."""

from concurrent.futures import Future
from datetime import timedelta

import polars as pl
import pytest
from flare.hosts import traffic

from celltide import CelltideError, read
from celltide.federation.local import local_sites
from celltide.federation.messages import Request, Stage, pack_request
from celltide.federation.site import SiteState
from celltide.federation.steps import site_step
from celltide.flare.member import Member
from celltide.flare.terms import federated, terms_of
from celltide.io.options import ReadOptions
from celltide.settings import Settings

SETTINGS = Settings.of(codec="deadzone", feedback=True)
HOUR = timedelta(hours=1)


@pytest.fixture
def start(tmp_path):
    traffic().write_csv(data := tmp_path / "all.csv")

    def started(name="north", state="state", **keywords):
        reading, out = ReadOptions(site_col="region"), tmp_path / "model"
        return Member(name, [data], reading, tmp_path / state, out, **keywords)

    return started


def greeting(settings=SETTINGS, run="a"):
    return terms_of(federated(settings)) | {"run": run, "settings": settings.as_dict()}


def asking(round, accepted=-1, settings=SETTINGS, stage=Stage.TRAIN, period=HOUR, run="a"):
    request = pack_request(Request(stage, 0, round, settings, period, (b"",), accepted=accepted))
    return terms_of(federated(settings)) | {"run": run, "request": request}


def test_error_feedback_survives_a_restart_and_an_overtaken_request(start):
    steady, troubled = start(state="steady"), start()
    for member in (steady, troubled):
        member.answer(asking(1))
        member.answer(asking(3, accepted=1))
    assert troubled.answer(asking(2, accepted=1)) == {"busy": True}
    expected = steady.answer(asking(4, accepted=3))
    assert start().answer(asking(4, accepted=3)) == expected
    assert start(state="forgetful").answer(asking(4, accepted=3)) != expected
    # Another run owes nothing to this one.
    assert steady.answer(asking(1, run="b")) == start(state="new").answer(asking(1, run="b"))


def test_profiles_leave_only_a_site_that_agrees_however_it_was_greeted(start):
    profile = asking(0, settings=Settings.of(method="fedda"), stage=Stage.PILOT)
    member = start()
    assert member.answer(greeting()) == {"period": 3600}
    assert "--share-data" in member.answer(profile)["refused"]
    assert len(start(share_data=True).answer(profile)["upload"]) > 4 * 24


def test_other_initial_weights_or_periods_are_refused(start):
    member = start()
    other = terms_of(federated(Settings.of(prior=False)))
    assert "other initial weights" in member.answer(greeting() | other)["refused"]
    assert (
        "periods of 1h, but the run's are 2h"
        in member.answer(asking(1, period=2 * HOUR))["refused"]
    )


def test_other_defaults_are_refused_since_requests_leave_them_out(start, monkeypatch):
    member, note = start(), greeting()
    monkeypatch.setattr("celltide.flare.terms.Settings", lambda: Settings(beta=0.123))
    assert "default settings" in member.answer(note)["refused"]


def test_a_new_run_reads_changed_files_and_their_faults_stay_on_the_site(start, tmp_path, capsys):
    member, data = start(), tmp_path / "all.csv"
    member.answer(greeting())
    with data.open("a") as file:
        file.write("000001-business,2026-01-05T00:00:00.000000,123456.5,north\n")
    assert member.answer(greeting()) == {"period": 3600}
    assert member.answer(greeting(run="b")) == {"failed": True}
    assert "000001-business" in capsys.readouterr().err
    assert member.answer({"version": greeting()["version"], "request": b"?"}) == {"failed": True}


def test_a_site_needs_cells_of_its_own(start):
    with pytest.raises(CelltideError, match=r"'east'.*names only 'Süd Ost', 'north', 'west'"):
        start("east")


def test_a_site_that_is_always_too_slow_sits_out_ever_longer(monkeypatch):
    roster = pytest.importorskip("celltide.flare.roster")
    clock = [0.0]

    class Slow:
        def sessions(self):
            return {"site-north": self}

        def ask(self, site, note, seconds):
            clock[0] += seconds * ("request" in note)
            (future := Future()).set_result({} if "request" in note else {"period": 3600.0})
            return future

    monkeypatch.setattr(roster, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    sites, waits = roster.Roster(Slow(), ["north"], {}, {}, deadline=60), 0
    while clock[0] < 3600:
        clock[0] += 1
        if not sites.away():
            waits += sites.exchange({"north": b""}) == {}
    assert waits == 6  # at about 0, 1, 3, 7, 15 and 31 minutes


@pytest.mark.parametrize("stage", [Stage.PILOT, Stage.TRAIN])
def test_a_site_with_a_shorter_span_in_a_common_file_answers_as_in_one_process(tmp_path, stage):
    frame = traffic()
    inner = pl.col("ds").is_between(pl.col("ds").min() + 50 * HOUR, pl.col("ds").max() - 30 * HOUR)
    frame.filter(inner | (pl.col("region") != "north")).write_csv(data := tmp_path / "all.csv")
    member = Member("north", [data], ReadOptions(site_col="region"), tmp_path, tmp_path / "model")
    method, note = federated(SETTINGS), asking(1, stage=stage)
    site = local_sites(method, read(data, site_col="region"))["north"]
    assert member.answer(note) == {
        "upload": site_step(method, site, note["request"], SiteState())[0]
    }
