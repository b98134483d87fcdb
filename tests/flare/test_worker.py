"""A site's answers, and the coordinator's patience with them, without a network between."""

from concurrent.futures import Future
from datetime import timedelta

import polars as pl
import pytest
from flare.hosts import traffic

from celltide import Forecaster, read
from celltide.core.threads import one_blas_thread
from celltide.federation.local import local_sites
from celltide.federation.messages import Request, Stage, pack_request
from celltide.federation.privacy.floor import Floor
from celltide.federation.privacy.guard import Guard
from celltide.federation.privacy.identity import issue
from celltide.federation.site import SiteState
from celltide.federation.steps import site_step
from celltide.flare import agreement, exports, roster
from celltide.flare.agreement import federated_method, initial_digest
from celltide.flare.exports import Exports, UnreadableError
from celltide.flare.protocol import (
    Greeting,
    Ready,
    Refusal,
    Task,
    Unavailable,
    Uploaded,
    decode_site_reply,
    encode,
)
from celltide.flare.worker import SiteWorker
from celltide.forecasting.training import fingerprint
from celltide.io.options import ReadOptions
from celltide.settings import Settings

SETTINGS = Settings(codec="deadzone", feedback=True)
HOUR = timedelta(hours=1)


@pytest.fixture
def data(tmp_path):
    traffic().write_csv(path := tmp_path / "all.csv")
    return path


@pytest.fixture
def start(data, tmp_path, monkeypatch):
    """Starts a site, and returns the function that gives its reply to a message."""
    monkeypatch.setattr(exports, "SETTLE", 0)

    def started(name="north", state="state", **floor):
        files = Exports(name, [data], ReadOptions(site_col="region"))
        guard = Guard(issue([name])[name], Floor(**{"require_secure": False} | floor))
        worker = SiteWorker(name, files, tmp_path / state, tmp_path / "model", guard)
        return lambda message: decode_site_reply(worker.answer(encode(message)))

    return started


def greeting(run="a", is_update=False):
    return Greeting(run, initial_digest(SETTINGS), SETTINGS.as_dict(), 3, is_update)


def task(round, accepted=-1, settings=SETTINGS, stage=Stage.TRAIN, period=HOUR, run="a"):
    request = Request(stage, 0, round, settings, period, (b"",), accepted=accepted)
    return Task(run, initial_digest(settings), pack_request(request))


def test_error_feedback_survives_a_restart_and_an_overtaken_request(start):
    steady, troubled = start(state="steady"), start()
    for ask in (steady, troubled):
        ask(task(1))
        ask(task(3, accepted=1))
    assert isinstance(troubled(task(2, accepted=1)), Unavailable)
    expected = steady(task(4, accepted=3))
    assert isinstance(expected, Uploaded)
    assert start()(task(4, accepted=3)) == expected
    assert start(state="forgetful")(task(4, accepted=3)) != expected
    # Another run owes nothing to this one.
    assert steady(task(1, run="b")) == start(state="new")(task(1, run="b"))


def test_profiles_leave_only_a_site_that_agrees_however_it_was_greeted(start):
    profile = task(0, settings=Settings(method="fedda"), stage=Stage.PILOT)
    ask = start()
    assert ask(greeting()).coverage.period == HOUR
    assert "`share_data`" in ask(profile).reason
    assert len(start(share_data=True)(profile).message) > 4 * 24


def test_other_initial_weights_or_periods_are_refused(start):
    ask = start()
    other = Greeting("a", initial_digest(Settings(prior=False)), SETTINGS.as_dict(), 3)
    assert "other initial weights" in ask(other).reason
    refusal = ask(task(1, period=2 * HOUR))
    assert isinstance(refusal, Refusal) and "periods of 1h, but" in refusal.reason


def test_other_defaults_change_the_digest_since_requests_leave_them_out(monkeypatch):
    usual = initial_digest(SETTINGS)
    monkeypatch.setattr(agreement, "Settings", lambda: Settings(beta=0.123))
    assert initial_digest.__wrapped__(SETTINGS) != usual


def test_a_site_needs_no_holidays_of_its_own_for_the_run_s_country(start, monkeypatch):
    settings = SETTINGS.changed(country="IT")
    monkeypatch.setattr("holidays.country_holidays", None)
    assert isinstance(start()(task(1, settings=settings)), Uploaded)


def test_the_runs_country_settles_the_zone_of_a_sites_times(start, data, tmp_path):
    north = traffic().filter(region="north")
    north.with_columns(pl.col("ds").dt.to_string("%FT%T+01:00")).write_csv(data)
    ask = start()
    ask(greeting())  # it has read its files for a run without a country
    ask(task(1, settings=SETTINGS.changed(country="IT"), stage=Stage.DONE, run="b"))
    model = Forecaster.load(tmp_path / "model")
    assert model.model.fingerprint == fingerprint(model.read(data, sites=True))


def test_a_site_whose_files_are_faulty_is_away_until_they_are_mended(start, data, capsys):
    ask, whole = start(), data.read_text()
    ask(greeting())
    data.write_text(f"{whole}000001-business,2026-01-05T00:00:00.000000,123456.5,north\n")
    assert isinstance(ask(greeting()), Ready)  # a run keeps the data that it began with
    for each in (ask, start(state="restarted")):
        reply = each(greeting(run="b"))
        assert isinstance(reply, Unavailable) and "000001" not in reply.reason
    assert "000001-business" in capsys.readouterr().err
    data.write_text(whole)
    assert isinstance(ask(greeting(run="b")), Ready)
    assert isinstance(ask(Task("b", "", b"?")), Unavailable)


def test_a_file_that_is_still_growing_is_not_used(data, monkeypatch):
    lines = data.read_text().splitlines(keepends=True)
    data.write_text("".join(lines[:1000]))
    files = Exports("north", [data], ReadOptions())
    with monkeypatch.context() as patch:
        patch.setattr(exports.time, "sleep", lambda _: data.write_text("".join(lines)))
        with pytest.raises(UnreadableError, match="still being written"):
            files.latest()
    assert len(files.latest().ids) == 9


def test_an_update_needs_new_data_that_reaches_as_far_as_the_last(start, data, capsys):
    start()(task(1, stage=Stage.DONE))
    ask = start()
    assert not ask(greeting("b", is_update=True)).has_new_data
    traffic(10).write_csv(data)
    assert isinstance(ask(greeting("c", is_update=True)), Unavailable)
    assert "the model has already seen up to" in capsys.readouterr().err
    traffic(16, 16).write_csv(data)
    assert ask(greeting("c", is_update=True)).has_new_data


def test_a_site_needs_cells_of_its_own(data):
    with pytest.raises(UnreadableError, match=r"'east'.*names only 'Süd Ost', 'north', 'west'"):
        Exports("east", [data], ReadOptions(site_col="region")).latest()


def test_a_site_that_is_always_too_slow_sits_out_ever_longer(start, monkeypatch):
    clock, ready, request = [0.0], encode(start()(greeting())), encode(task(1))

    class Slow:
        def connection(self, site):
            return self

        def send(self, site, message, seconds):
            clock[0] += seconds if message == request else 0
            (future := Future()).set_result(None if message == request else ready)
            return future

    monkeypatch.setattr(roster, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    sites, waits = roster.Roster(Slow(), ["north"], greeting, deadline=60), 0
    while clock[0] < 3600:
        clock[0] += 1
        sites.refresh()
        if sites.ready:
            waits += sites.exchange({"north": task(1)}) == {}
    assert waits == 6  # at about 0, 1, 3, 7, 15 and 31 minutes


@pytest.mark.parametrize("stage", [Stage.PILOT, Stage.TRAIN])
def test_a_site_with_a_shorter_span_in_a_common_file_answers_as_in_one_process(start, data, stage):
    inner = pl.col("ds").is_between(pl.col("ds").min() + 50 * HOUR, pl.col("ds").max() - 30 * HOUR)
    traffic().filter(inner | (pl.col("region") != "north")).write_csv(data)
    method, asked = federated_method(SETTINGS), task(1, stage=stage)
    site = local_sites(method, read(data, site_col="region"))["north"]
    with one_blas_thread():  # as the local runner does; more threads round differently
        expected, _ = site_step(method, site, asked.request, SiteState())
    assert start()(asked).message == expected
