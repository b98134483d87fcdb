"""Differential privacy: the accountant, the noise that really goes out, and a site's budget."""

from dataclasses import replace
from math import sqrt

import numpy as np
import pytest
from scipy.stats import norm

from celltide import Forecaster
from celltide.core.errors import RefusedError
from celltide.core.stored import DamagedFileError
from celltide.data.generator import generate
from celltide.federation.local import LocalRunner, local_sites
from celltide.federation.messages import Stage, unpack_request, unpack_upload
from celltide.federation.methods import method_of
from celltide.federation.privacy import budget
from celltide.federation.privacy.floor import Floor
from celltide.federation.site import SiteState
from celltide.federation.stages import procedure_of
from celltide.federation.steps import requests, site_step
from celltide.settings import Settings

PANEL = generate(10, 14)


def runner_for(panel=PANEL, **options):
    method = method_of(Settings(**{"epsilon": 3, "rounds": 2} | options))
    return LocalRunner(method, local_sites(method, panel))


@pytest.mark.parametrize("epsilon", [1, 3, 8])
def test_the_budget_keeps_a_gaussian_within_delta(epsilon):
    # The exact privacy profile of the Gaussian mechanism (Balle and Wang, 2018).
    mu = sqrt(2 * budget.rho_of(epsilon))
    delta = norm.cdf(mu / 2 - epsilon / mu) - np.exp(epsilon) * norm.cdf(-mu / 2 - epsilon / mu)
    assert budget.DELTA / 20 < delta <= budget.DELTA


@pytest.mark.parametrize(("stage", "share"), [(Stage.TRAIN, 0.4), (Stage.VALIDATE, 0.2)])
def test_the_fewest_survivors_make_the_noise_that_any_change_of_data_needs(stage, share):
    runner = runner_for()
    state = replace(runner.begin(), stage=stage, changes=runner.begin().changes + 0.3)
    name, message = next(iter(requests(runner.method, state).items()))
    request, procedure = unpack_request(message), procedure_of(runner.method, stage)
    form, site = procedure._form(request), runner.sites[name]
    [(key, field)] = form.fields.items()

    values = site.history.values
    others = [values[:, ::-1] * 1e9, values * 0, np.random.default_rng(0).pareto(0.5, values.shape)]
    sites = [site, *(replace(site, history=replace(site.history, values=v)) for v in others)]
    plain = [procedure.contribute(each, request, form)[key] for each in sites]
    # The longest step between two contributions is from one to its opposite.
    sensitivity = 2 * max(np.linalg.norm(each - field.levels / 2) for each in plain)
    needed = sensitivity / sqrt(2 * share * budget.rho_of(3))
    assert field.noise * sqrt(request.group.fewest) >= needed * (1 - 1e-9)

    if stage is Stage.TRAIN:
        upload, _ = site_step(runner.method, site, message, SiteState())
        sent = form.means(form.unpack(unpack_upload(upload, 0, 10**6).payload), 1)[key]
        noise = (sent - field.low) / field.step - plain[0]
        assert noise.std() == pytest.approx(field.noise, rel=0.2)


def test_a_private_run_sends_no_probe_or_curve_and_counts_its_updates_too():
    forecaster = Forecaster(epsilon=3, rounds=2, secure=True).fit(PANEL.until(300))
    assert [entry["stage"] for entry in forecaster.ledger] == ["train", "train", "validate", "done"]
    assert (forecaster.summary["epsilon"], forecaster.summary["secure"]) == (3, True)
    assert [len(entry["groups"][0]) for entry in forecaster.ledger[:3]] == [10] * 3
    assert 4 < forecaster.update(PANEL)["epsilon"] < 6
    assert Forecaster(rounds=1).fit(PANEL).summary["epsilon"] is None


def test_a_site_spends_no_more_than_the_run_s_budget_however_often_it_is_asked():
    runner = runner_for(rounds=1)
    state = runner.begin()
    sizes = [
        len(runner.exchange(requests(runner.method, replace(state, round=round)))[PANEL.ids[0]])
        for round in range(2)
    ]
    assert sizes[0] > 300 and sizes[1] == 8


def test_a_site_keeps_its_budget_across_runs(tmp_path):
    def run():
        runner = runner_for(PANEL.take(np.arange(3)), secure=True)
        site = runner.sites[PANEL.ids[0]]
        guard = replace(site.guard, floor=Floor(max_epsilon=4), budget_file=tmp_path / "budget")
        runner.sites[site.name] = replace(site, guard=guard)
        list(runner.run(runner.begin()))
        return guard

    guard = run()
    assert budget.epsilon_of(budget.spent_so_far(guard.budget_file)) == pytest.approx(3, abs=1e-3)
    with pytest.raises(RefusedError, match="overdrawn"):
        guard.check(Settings(epsilon=3))
    with pytest.raises(RefusedError, match="overdrawn"):
        run()
    assert budget.epsilon_of(budget.spent_so_far(guard.budget_file)) <= 4
    guard.budget_file.write_bytes(b"")
    with pytest.raises(DamagedFileError):
        guard.check(Settings(epsilon=1))
