"""The two steps, driven by hand with real bytes. Sums have their own files."""

from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta

import msgspec
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from celltide import CelltideError, Forecaster, evaluate, read
from celltide.core.calendar import Calendar
from celltide.core.errors import DamagedMessageError, RefusedError
from celltide.data.generator import generate
from celltide.federation.aggregation import Updates, bound, hierarchical
from celltide.federation.local import LocalRunner, local_sites
from celltide.federation.messages import (
    Stage,
    Upload,
    pack_upload,
    sealed,
    unpack_request,
    unpack_upload,
    unsealed,
)
from celltide.federation.methods import method_of
from celltide.federation.rounds import NoQuorumError, rounds
from celltide.federation.site import SiteState
from celltide.federation.steps import coordinator_step, requests, site_step
from celltide.radio import Scenario
from celltide.settings import Faults, Settings

PANEL = generate(10, 14)


def federation(**options):
    method = method_of(
        Settings.of(
            **{"method": "fedavg", "rounds": 3, "codec": "deadzone", "curves": False} | options
        )
    )
    runner = LocalRunner(method, local_sites(method, PANEL))
    return method, runner, runner.begin()


@pytest.fixture(scope="module")
def first_round():
    method, runner, state = federation()
    asked = requests(method, state)
    return method, state, asked, runner.exchange(asked)


def test_the_ledger_counts_the_real_bytes():
    method, runner, state = federation(method="fedmic")
    up, down = [], []

    def exchange(asked):
        uploads = runner.exchange(asked)
        up.append(sum(map(len, uploads.values())))
        down.append(sum(map(len, asked.values())))
        return uploads

    *_, last = rounds(method, state, exchange)
    assert [r.stage for r in last.ledger] == ["pilot", *["train"] * 3, "validate", "done"]
    assert [r.uplink_bytes for r in last.ledger] == up
    assert [r.downlink_bytes for r in last.ledger] == down


def test_a_site_answers_alike_whatever_span_the_other_sites_cover():
    method, _, state = federation(method="fedmic")
    panel = generate(2, 30)
    panel.values[0, :200] = panel.values[0, -100:] = np.nan
    name = panel.ids[0]
    among, alone = (
        local_sites(method, p)[name] for p in (panel, read(panel.to_frame().filter(unique_id=name)))
    )
    for stage in (Stage.PILOT, Stage.TRAIN):
        message = requests(method, replace(state, stage=stage))[name]
        assert (
            len({site_step(method, site, message, SiteState())[0] for site in (among, alone)}) == 1
        )


def test_deadzone_saves_bytes_both_ways():
    default, plain = (
        Forecaster(codec=codec, curves=False).fit(PANEL).summary for codec in ("deadzone", "none")
    )
    assert plain["uplink_bytes"] > 20 * 10 * 4 * plain["trained_parameters"]
    assert plain["uplink_bytes"] > 100 * default["uplink_bytes"]
    assert plain["downlink_bytes"] > 8 * default["downlink_bytes"]


def test_the_ledger_has_attention_distortion_and_airtime():
    scenario = Scenario(rates_bps=((1e6,) * 10,) * 10)
    record = Forecaster(rounds=1, codec="deadzone", radio=scenario).fit(PANEL).ledger[1]
    assert sum(record["attention"].values()) == pytest.approx(1, abs=1e-4)
    assert record["distortion"]["per_device"] > record["distortion"]["total"] > 0
    assert record["airtime_s"] == pytest.approx(8 * record["uplink_bytes"] / 1e6)
    assert record["latency_s"] == pytest.approx(8 * max(record["uploads"].values()) / 1e6)


def test_the_order_of_arrival_does_not_matter(first_round):
    method, state, asked, uploads = first_round
    one, other = (
        coordinator_step(method, state, asked, u)
        for u in (uploads, dict(reversed(uploads.items())))
    )
    assert one.changes.any() and (one.changes == other.changes).all()


def test_sites_hold_the_cells_that_the_site_column_gives_them():
    frame = PANEL.to_frame().with_columns(region=pl.col("unique_id").str.slice(7))
    forecaster = Forecaster(rounds=1).fit(frame, site_col="region")
    assert list(forecaster.ledger[1]["uploads"]) == ["business", "residential", "transit"]
    assert forecaster.predict()["unique_id"].n_unique() == 10


@pytest.mark.parametrize(
    "damage",
    [
        lambda upload: upload[:-9],
        lambda upload: b"",
        lambda upload: upload + bytes(1 << 20),
        lambda upload: upload[:20] + bytes([upload[20] ^ 1]) + upload[21:],
        lambda upload: pack_upload(Upload(0, b"\xff" * 40)),
        lambda upload: pack_upload(Upload(7, unpack_upload(upload, 0, 1 << 20).payload)),
    ],
)
def test_a_round_goes_on_without_a_damaged_upload(first_round, damage):
    method, state, asked, uploads = first_round
    name = next(iter(uploads))
    without = coordinator_step(
        method, state, asked, {k: v for k, v in uploads.items() if k != name}
    )
    damaged = coordinator_step(method, state, asked, uploads | {name: damage(uploads[name])})
    assert list(damaged.ledger[0].rejected) == [name]
    assert damaged.trained == 1 and (damaged.changes == without.changes).all()


@given(st.binary(max_size=60))
def test_arbitrary_bytes_are_no_request_even_with_a_right_checksum(body):
    with pytest.raises(DamagedMessageError):
        unpack_request(body)
    with pytest.raises(DamagedMessageError, match="cannot be read"):
        unpack_request(sealed(body))


@pytest.fixture(scope="module")
def sound_requests():
    """A site, and every kind of request that it gets in a run with masks."""
    method = method_of(Settings(rounds=1, secure=True, country="IT", clusters=1))
    runner = LocalRunner(method, local_sites(method, PANEL.take(np.arange(6))))
    site, seen = runner.sites[PANEL.ids[0]], []

    def exchange(asked):
        seen.append((asked[site.name], runner.states.get(site.name, SiteState())))
        return runner.exchange(asked)

    list(rounds(method, runner.begin(), exchange))
    return method, site, seen


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers(-3, 2**63) | st.floats() | st.text() | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=4,
)


def places(tree):
    """Every (container, key) in nested lists and dicts, with at most two items of each list."""
    keys = tree if isinstance(tree, dict) else range(min(len(tree), 2))
    for key in keys:
        yield tree, key
        if isinstance(tree[key], list | dict):
            yield from places(tree[key])


@settings(max_examples=250)
@given(st.data())
def test_a_site_answers_or_refuses_a_request_with_any_one_value_changed(sound_requests, data):
    method, site, seen = sound_requests
    message, memory = data.draw(st.sampled_from(seen))
    parts = msgspec.msgpack.decode(unsealed(message))
    parts[1] = {"seen_until": None, "typical": [], "turns": 1, "weights": []} | parts[1]
    container, key = data.draw(st.sampled_from(list(places(parts))))
    container[key] = data.draw(ANYTHING | st.integers(0, 5))
    with suppress(DamagedMessageError, RefusedError):
        upload, _ = site_step(method, site, sealed(msgspec.msgpack.encode(parts)), memory)
        assert unsealed(upload)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e6, -3e38])
@pytest.mark.parametrize("name", ["fedmic", "fedavg", "fedatt"])
def test_no_site_can_take_over(name, value):
    method, runner, state = federation(method=name, codec="none", rounds=2)
    wild = np.full(method.layout.size, value, "<f4").tobytes()

    def exchange(asked):
        site, uploads = next(iter(asked)), runner.exchange(asked)
        request = unpack_request(asked[site])
        return uploads | {site: pack_upload(Upload(request.round, wild, [-1, -1]))}

    *_, attacked = rounds(method, state, exchange)
    *_, honest = rounds(method, state, federation(method=name, codec="none")[1].exchange)
    assert np.linalg.norm(attacked.changes - honest.changes) < np.linalg.norm(honest.changes)


def test_bounding_shortens_to_the_median_length():
    changes = np.array([[3, 4], [0, 1], [600, 800]], np.float32)
    np.testing.assert_allclose(bound(changes), [[3, 4], [0, 1], [3, 4]])
    np.testing.assert_allclose(bound(changes, 2), [[3, 4], [0, 1], [6, 8]])


def test_the_noise_of_rounding_does_not_loosen_the_bound():
    method, runner, state = federation(codec="rounding", rate=0.05)
    asked = requests(method, state)
    uploads = runner.exchange(asked)
    payloads = [unpack_upload(upload, 0, 10**6).payload for upload in uploads.values()]
    found = coordinator_step(method, state, asked, uploads).changes[0]
    lengths = np.array([np.frombuffer(payload, "<f4", 1)[0] for payload in payloads])
    noisy = np.array([method.codec.decode(payload[4:], method.layout.size) for payload in payloads])
    assert (np.linalg.norm(noisy, axis=1) > 2 * lengths).all()
    factors = np.minimum(np.sort(lengths)[4] / lengths, 1)
    np.testing.assert_allclose(found, factors @ noisy / 10, atol=1e-6)


def test_a_site_gains_nothing_by_forming_its_own_cluster():
    changes = np.eye(10, dtype=np.float32)
    updates = Updates(changes, np.array([1] + [0] * 9), [slice(0, 10)], bounded=True)
    np.testing.assert_allclose(hierarchical(updates).shares, 0.1)
    assert hierarchical(replace(updates, bounded=False)).shares[0] > 0.5


def test_error_feedback_forgets_an_upload_that_was_lost():
    method, runner, state = federation(feedback=True)
    site = next(iter(runner.sites.values()))
    asked = requests(method, state)
    uploads = runner.exchange(asked)
    for arrived in (True, False):
        kept = {name: upload for name, upload in uploads.items() if arrived or name != site.name}
        message = requests(method, coordinator_step(method, state, asked, kept))[site.name]
        remembering, fresh = (
            site_step(method, site, message, s)[0] for s in (runner.states[site.name], SiteState())
        )
        assert (remembering == fresh) != arrived


def test_a_site_answers_a_repeated_request_alike():
    method, runner, state = federation(feedback=True)
    asked = requests(method, state)
    again = requests(method, coordinator_step(method, state, asked, runner.exchange(asked)))
    assert runner.exchange(again) == runner.exchange(again)


def test_sites_get_the_calendar_as_dates_for_ten_years(monkeypatch):
    method, runner, state = federation(country="IT", weekend="Fri,Sat")
    plain_method, plain_runner, plain_state = federation()
    monkeypatch.setattr(Calendar, "of", None)  # no site works it out for itself
    asked = requests(method, state)
    calendar = unpack_request(asked[PANEL.ids[0]]).calendar
    christmas = date(PANEL.grid.start.year + 10, 12, 25) - date(1970, 1, 1)
    assert calendar.weekend == (4, 5) and christmas.days in calendar.holidays
    assert runner.exchange(asked) != plain_runner.exchange(requests(plain_method, plain_state))


def test_a_site_refuses_another_period():
    method, runner, state = federation()
    with pytest.raises(CelltideError, match=r"1h.*15min"):
        runner.exchange(requests(method, replace(state, period=timedelta(minutes=15))))


@pytest.mark.parametrize("faults", [Faults(drop=0.3), Faults(delay=10, deadline=12)])
def test_lost_and_late_uploads_are_left_out(faults):
    summary = Forecaster(rounds=8, curves=False, faults=faults).fit(PANEL).summary
    assert summary["rounds"] == 8
    assert 15 < summary["missing_uploads"] < 45  # 30% of the 100 uploads, and e ** -1.2 of them


def test_three_sites_outlast_dropouts_that_spoil_most_sums():
    forecaster = Forecaster(rounds=3, faults=Faults(drop=0.45)).fit(PANEL.take(np.arange(3)))
    assert forecaster.summary["rounds"] == 3
    counted = "".join(str(int(entry["quorum"])) for entry in forecaster.ledger)
    assert "0000" in counted


def test_default_training_beats_the_prior_on_traffic_that_differs_from_it():
    # In this network each hour echoes the one before with the opposite sign, as no real one does.
    panel = generate(12, 28)
    noise = np.random.default_rng(0).normal(0, 0.12, panel.values.shape)
    panel = panel.with_values(panel.values * np.exp(lfilter([1], [1, 0.9], noise)))

    def loss(**options):
        return evaluate(panel, Forecaster(**options), windows=48, horizon=1).accuracy["sql"]

    assert loss(curves=False) < 0.97 * loss(rounds=0)


def test_without_a_quorum_training_stops_and_can_go_on(tmp_path):
    checkpoint = tmp_path / "checkpoint"
    with pytest.raises(NoQuorumError, match="0 of 10 sites"):
        Forecaster(rounds=2, faults=Faults(drop=1)).fit(PANEL, checkpoint=checkpoint)
    assert (
        Forecaster(rounds=2).fit(PANEL, checkpoint=checkpoint, resume=True).summary["rounds"] == 2
    )


@pytest.mark.parametrize("name", ["fedmic", "fedmic-clusters", "local", "pooled"])
def test_training_from_scratch_learns(name):
    def loss(rounds):
        forecaster = Forecaster(method=name, prior=False, rounds=rounds)
        return evaluate(PANEL, forecaster, windows=24, horizon=1).accuracy["sql"]

    assert loss(8) < 0.97 * loss(0)
