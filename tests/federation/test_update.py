"""Keeping a model current."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from celltide import CelltideError, Forecaster
from celltide.data.generator import generate
from celltide.federation.aggregation import Aggregate
from celltide.models.tide import split
from celltide.models.tide.features import InputNames
from celltide.models.tide.model import Tide, prior

PANEL = generate(90, 70)
KINDS = np.arange(90) % 3
EARLY = PANEL.until(24 * 35)


def agreement(forecaster, kinds):
    return adjusted_rand_score(kinds, list(forecaster.clusters.values()))


def test_new_sites_join_without_a_pilot_for_everyone_and_old_ones_leave():
    forecaster = Forecaster(rounds=1, participants=4, prior=False, codec="deadzone")
    forecaster.fit(EARLY.take(np.arange(84)))
    facts = forecaster.update(PANEL.until(24 * 36).take(np.arange(3, 90)))
    names = PANEL.ids.to_list()
    assert (facts["joined"], facts["left"], facts["clusters_redrawn"]) == (
        names[84:],
        names[:3],
        False,
    )
    assert set(names[84:]) < set(forecaster.ledger[0]["uploads"]) < set(names[3:])
    assert agreement(forecaster, KINDS[3:]) > 0.85


def test_clusters_follow_cells_that_change_kind():
    forecaster = Forecaster(rounds=1, participants=4).fit(EARLY)
    changed, kinds = PANEL.with_values(PANEL.values.copy()), KINDS.copy()
    changed.values[:45, 24 * 35 :], kinds[:45] = PANEL.values[1:46, 24 * 35 :], KINDS[1:46]
    assert agreement(forecaster, kinds) < 0.5
    assert forecaster.update(changed)["clusters_redrawn"]
    assert agreement(forecaster, kinds) > 0.85


def test_an_update_that_helps_is_adopted_and_repeating_it_changes_nothing():
    forecaster = Forecaster(rounds=1, participants=4, prior=False).fit(EARLY)
    assert forecaster.update(PANEL)["outcome"] == "adopted"
    model = forecaster.model
    assert forecaster.update(PANEL)["outcome"] == "unchanged" and forecaster.model is model
    with pytest.raises(CelltideError, match="already seen"):
        forecaster.update(EARLY)


def test_an_update_that_validates_worse_is_not_adopted(tmp_path):
    trained = Forecaster(rounds=2, participants=4).fit(EARLY)
    trained.save(tmp_path)
    harmful = Forecaster.load(
        tmp_path, aggregator=lambda u: Aggregate(np.full_like(u.changes[0], 0.05))
    )
    assert harmful.update(PANEL)["outcome"] == "rejected"
    np.testing.assert_equal(harmful.model.members, trained.model.members)


def test_an_update_is_judged_only_on_values_that_no_earlier_training_saw(monkeypatch):
    judged = []

    def validate(self, candidates, history):
        draw = split.held_out(history, np.arange(1), 16)
        positions = draw.query.ends[:, None] + draw.query.leads
        judged.extend(positions[draw.examples(history, InputNames.of(prior())).weight > 0])
        return np.ones(len(candidates))

    forecaster = Forecaster(rounds=1).fit(EARLY.take(np.arange(3)))
    monkeypatch.setattr(Tide, "train", lambda self, params, history, rng: params)
    monkeypatch.setattr(Tide, "validate", validate)
    forecaster.update(PANEL.until(24 * 36).take(np.arange(3)), rounds=1)
    assert set(judged) == set(range(24 * 35, 24 * 36))
