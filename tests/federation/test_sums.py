"""The arithmetic of sums: forms, groups, sketches, attention, and the network's curves."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from celltide import Forecaster
from celltide.data.generator import generate
from celltide.federation.aggregation import Updates, fedatt
from celltide.federation.local import LocalRunner, local_sites
from celltide.federation.messages import Stage, Upload, pack_upload, unpack_request, unpack_upload
from celltide.federation.methods import method_of
from celltide.federation.rounds import rounds
from celltide.federation.sketch import sketch_for
from celltide.federation.sums import Field, Form, groups_by_cluster
from celltide.models.curves import shares
from celltide.models.history import History
from celltide.settings import Settings

PANEL = generate(24, 14)


@given(st.integers(1, 40), st.lists(st.integers(1, 10**6), min_size=1, max_size=3), st.randoms())
def test_masked_forms_add_up_to_the_sum_of_their_numbers(sites, levels, random):
    rng = np.random.default_rng(random.getrandbits(32))
    form = Form({str(i): Field(5, 0, top, top) for i, top in enumerate(levels)}, sites)
    filled = [
        {name: rng.choice([0, 1, field.levels], 5) for name, field in form.fields.items()}
        for _ in range(sites)
    ]
    masks = rng.integers(2**64, size=(sites, 5 * len(levels) + 1), dtype=np.uint64)
    masks[0] -= masks.sum(axis=0)
    sent = [form.pack(form.join(each) + mask) for each, mask in zip(filled, masks, strict=True)]
    means = form.means(np.add.reduce([form.unpack(payload) for payload in sent]), sites)
    for name in form.fields:
        np.testing.assert_allclose(means[name], np.mean([each[name] for each in filled], axis=0))


def test_rounding_and_sketches_are_unbiased():
    rng = np.random.default_rng(0)
    assert Field(10**5, -1, 1, 3).rounded(np.full(10**5, 0.2), rng).mean() == pytest.approx(
        1.8, abs=0.01
    )
    vector = rng.normal(size=120)
    sketches = [sketch_for(120, 30, seed=0, run=0, round=round) for round in range(4, 8)]
    np.testing.assert_allclose(sum(each.back(each.of(vector)) for each in sketches), vector)


@given(st.lists(st.integers(-1, 5), min_size=3, max_size=120))
def test_every_site_is_in_one_group_of_a_sound_size(clusters):
    groups = groups_by_cluster(np.arange(len(clusters)), np.array(clusters), fewest=3, most=32)
    assert sorted(np.concatenate(groups)) == list(range(len(clusters)))
    assert all(3 <= len(group) <= 32 for group in groups)


@dataclass
class Scripted:
    """A model whose update at each site is known: `updates[i]` where the data has i gaps."""

    updates: np.ndarray

    def initial(self, seed):
        return {"a": np.zeros(20, np.float32), "b": np.zeros(12, np.float32)}

    def train(self, params, history, rng):
        update = self.updates[np.isnan(history.values).sum()]
        return {"a": params["a"] + update[:20], "b": params["b"] + update[20:]}

    def validate(self, candidates, history):
        return np.ones(len(candidates))


def first_step(updates, typical=(), **options):
    panel = generate(len(updates), 2)
    for site in range(len(updates)):
        panel.values[site, 5 : 5 + site] = np.nan
    method = method_of(Settings(**options), Scripted(updates))
    runner = LocalRunner(method, local_sites(method, panel))
    return next(runner.run(replace(runner.begin(), typical=typical)))


def signs(*lengths):
    rows = np.random.default_rng(0).choice([-1.0, 1.0], (len(lengths), 32)) / 32**0.5
    return (rows * np.array(lengths)[:, None]).astype(np.float32)


def test_sites_that_weight_themselves_give_the_attention_of_single_updates():
    updates = signs(1, 2, 3)
    typical = (3 * (20 / 32) ** 0.5, 3 * (12 / 32) ** 0.5)
    expected = fedatt(Updates(updates, np.zeros(3), [slice(0, 20), slice(20, 32)], False)).change
    found = first_step(updates, typical, method="fedatt").changes[0]
    assert np.linalg.norm(found - expected) < 0.1 * np.linalg.norm(expected)
    assert np.linalg.norm(updates.mean(axis=0) - expected) > 0.3 * np.linalg.norm(expected)


def test_a_site_bounds_its_own_update():
    sound, wild = (
        first_step(signs(1, 1, 1, last), typical=(0.8, 0.6), method="fedavg") for last in (1, 1e6)
    )
    np.testing.assert_allclose(wild.changes, sound.changes, atol=0.02)
    assert np.linalg.norm(wild.typical) < 1.35


def test_weighted_updates_follow_the_size_of_each_site_s_data():
    updates, sizes = signs(1, 1, 1), np.array([48, 47, 46])
    options = {"method": "fedavg", "codec": "none", "bounded": False}
    state = first_step(updates, weighted=True, **options)
    np.testing.assert_allclose(state.changes[0], sizes @ updates / sizes.sum(), atol=1e-7)


def true_shares(panel):
    return shares(History.of(panel), np.arange(len(panel.ids)), panel.periods, panel.periods)


def test_curves_are_the_means_of_the_network_and_of_large_clusters():
    def by_kind(vectors, settings):
        return np.where(np.arange(24) < 3, 2, np.arange(24) % 2)

    forecaster = Forecaster(rounds=1, clusterer=by_kind).fit(PANEL)
    [curves] = forecaster.model.curves.values()
    labels, truth = by_kind(None, None), true_shares(PANEL)
    assert curves.start == PANEL.grid.start and list(curves.sites[:3]) == [24, 10, 11]
    expected = [truth.mean(axis=0), *(truth[labels == label].mean(axis=0) for label in (0, 1))]
    np.testing.assert_allclose(curves.shares[:3], expected, atol=0.008)


def test_no_period_of_a_curve_rests_on_fewer_than_three_sites():
    panel = PANEL.take(np.arange(4))
    panel.values[1:, -5:] = np.nan
    [curves] = Forecaster(rounds=1).fit(panel).model.curves.values()
    assert np.isnan(curves.shares[0, -5:]).all() and np.isfinite(curves.shares[0, :-5]).all()


def test_an_update_refreshes_the_curves_and_a_setting_turns_them_off(tmp_path):
    panel = PANEL.take(np.arange(4))
    Forecaster(rounds=1).fit(panel.until(300)).save(tmp_path)
    forecaster = Forecaster.load(tmp_path)
    forecaster.update(panel.since(24), rounds=1)
    [curves] = forecaster.model.curves.values()
    assert curves.start == panel.grid.times([24])[0] and curves.shares.shape == (1, 312)
    for options in (
        {"curves": False, "rounds": 1},
        {"rounds": 0},
        {"method": "local", "rounds": 1},
    ):
        assert not Forecaster(**options).fit(panel).model.curves


def test_each_counter_has_curves_over_the_sites_that_report_it():
    panel = PANEL.take(np.arange(5))
    users = replace(panel.counters[0], name="users", values=panel.values[:, ::-1].copy())
    users.values[0] = np.nan
    both = replace(panel, counters=(panel.counters[0], users))
    curves = Forecaster(rounds=1).fit(both).model.curves
    assert [each.sites[0] for each in curves.values()] == [5, 4]
    expected = true_shares(both.only("users")).mean(axis=0)
    np.testing.assert_allclose(curves["users"].shares[0], expected, atol=0.008)


def test_training_goes_on_in_smaller_groups_when_a_site_keeps_spoiling_its_sum():
    method = method_of(Settings(method="fedavg", rounds=1, curves=False), Scripted(signs(1)))
    runner = LocalRunner(method, local_sites(method, PANEL))

    def exchange(asked):
        uploads, spoiler = runner.exchange(asked), PANEL.ids[0]
        request = unpack_request(asked[spoiler])
        if request.stage is Stage.TRAIN:
            payload = unpack_upload(uploads[spoiler], request.round, 10**6).payload
            uploads[spoiler] = pack_upload(Upload(request.round, payload[::-1]))
        return uploads

    *_, state = rounds(method, runner.begin(), exchange)
    assert [list(map(len, entry.groups)) for entry in state.ledger[:2]] == [[], [8, 8]]
    assert state.trained == 1 and state.changes.any()
