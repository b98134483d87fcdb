"""Secure sums: what a coordinator gets when it is honest, and when it is not."""

from dataclasses import replace

import numpy as np
import pytest
from msgspec.structs import replace as altered
from scipy.stats import chisquare

from celltide import CelltideError, Forecaster
from celltide.core.errors import RefusedError
from celltide.data.generator import generate
from celltide.federation.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from celltide.federation.local import LocalRunner, local_sites
from celltide.federation.messages import (
    Phase,
    Stage,
    Upload,
    pack_request,
    pack_upload,
    unpack_request,
    unpack_upload,
)
from celltide.federation.methods import method_of
from celltide.federation.privacy import masking
from celltide.federation.privacy.floor import Floor
from celltide.federation.privacy.identity import issue
from celltide.federation.rounds import rounds
from celltide.federation.site import SiteState
from celltide.federation.stages import procedure_of
from celltide.federation.stages.summed import NOTHING, OUT_OF_STEP
from celltide.federation.steps import coordinator_step, requests, site_step
from celltide.settings import Faults, Settings

PANEL = generate(5, 14)


class Round:
    """The first training round of five sites, whose keys are known, in a coordinator's hands."""

    def __init__(self, stage=Stage.TRAIN, **options):
        self.method = method_of(Settings(secure=True, rounds=2, **options))
        self.runner = LocalRunner(self.method, local_sites(self.method, PANEL))
        state = replace(self.runner.begin(), stage=stage)
        asked = requests(self.method, state)
        self.state = coordinator_step(self.method, state, asked, self.runner.exchange(asked))
        self.names = state.sites
        self.request = unpack_request(requests(self.method, self.state)[self.names[0]])
        self.form = procedure_of(self.method, stage)._form(self.request)

    def ask(self, place, **fields):
        name, request = self.names[place], altered(self.request, **fields)
        upload = self.runner.exchange({name: pack_request(request)})[name]
        return unpack_upload(upload, request.round, 10**6).payload

    def confirm(self, place, survivors, **fields):
        return self.ask(place, phase=Phase.CONFIRM, survivors=survivors, **fields)

    def open(self, survivors, **fields):
        signatures = tuple(self.confirm(place, survivors, **fields) for place in survivors)
        return [self.ask(p, phase=Phase.UNMASK, signatures=signatures, **fields) for p in survivors]

    def plain(self, place, **fields):
        site, request = self.runner.sites[self.names[place]], altered(self.request, **fields)
        filled = procedure_of(self.method, request.stage).contribute(site, request, self.form)
        return self.form.join(filled)


@pytest.mark.parametrize(("method", "drop"), [("fedmic", 0), ("fedmic-clusters", 0.3)])
def test_masks_cancel_exactly(method, drop):
    panel, faults = generate(18, 14), Faults(drop=drop)
    plain, masked = (
        Forecaster(method=method, rounds=2, faults=faults, secure=secure).fit(panel)
        for secure in (None, True)
    )
    assert plain.state.changes.any() and plain.state.packed_curves
    assert np.array_equal(plain.state.changes, masked.state.changes)
    assert plain.state.packed_curves == masked.state.packed_curves
    assert plain.state.trust == masked.state.trust
    assert (plain.summary["secure"], masked.summary["secure"]) == (False, True)
    assert min(len(group) for entry in masked.ledger for group in entry.get("groups", ())) >= 3


def test_what_a_site_uploads_looks_like_noise():
    def evenness(payload):
        return chisquare(np.bincount(np.frombuffer(payload[:-1], np.uint8), minlength=256)).pvalue

    round = Round(rate=6)
    payloads = [round.ask(place) for place in range(5)]
    assert evenness(round.form.pack(round.plain(0))) < 1e-50
    assert evenness(payloads[0]) > 1e-6
    # Also once the coordinator has all that the protocol reveals.
    own_seed = round.open((0, 1, 2, 3, 4))[0]
    numbers = round.form.unpack(payloads[0])
    left = round.form.unpack(round.form.pack(numbers - masking.expand(own_seed, len(numbers))))
    assert evenness(round.form.pack(left)) > 1e-6
    assert abs(np.corrcoef(left[:4000], round.plain(0)[:4000])[0, 1]) < 0.08


def test_masks_do_not_come_from_the_seed():
    assert Round().ask(0) != Round().ask(0)


def test_a_late_upload_stays_hidden_once_the_others_are_summed():
    round = Round()
    numbers = [round.form.unpack(round.ask(place)) for place in range(5)]
    survivors = (0, 1, 2, 3)
    total = masking.unmask(np.add.reduce(numbers[:4]), 5, survivors, round.open(survivors))
    expected = np.add.reduce([round.plain(place) for place in survivors])
    assert round.form.pack(total) == round.form.pack(expected)
    # The late site's own mask is all that is left. It would give that up with everyone's consent.
    everyone = (0, 1, 2, 3, 4)
    own = round.confirm(4, everyone)
    assert {round.confirm(place, everyone) for place in survivors} == {OUT_OF_STEP}
    earlier = tuple(round.confirm(place, survivors) for place in survivors)
    for signatures in ((*earlier, own), (own,), (own,) * 5, ()):
        with pytest.raises(RefusedError, match="signed the same list"):
            round.ask(4, phase=Phase.UNMASK, signatures=signatures)


@pytest.mark.parametrize("survivors", [(0,), (0, 1), (0, 0, 0), (1, 2, 3), (0, 7, 8), ()])
def test_a_site_confirms_no_list_that_would_not_hide_it(survivors):
    round = Round()
    round.ask(0)
    with pytest.raises(RefusedError):
        round.confirm(0, survivors)


def test_a_site_reveals_nothing_before_it_has_confirmed():
    round = Round()
    round.ask(0)
    with pytest.raises(RefusedError):
        round.ask(0, phase=Phase.UNMASK)


def test_a_round_cannot_be_repeated_without_one_site_even_after_a_restart(tmp_path):
    round = Round()
    first = [round.ask(place) for place in range(5)]
    round.open((0, 1, 2, 3, 4))
    save_checkpoint(tmp_path / "c", Checkpoint({}, None, round.runner.states, {}))
    round.runner.states = load_checkpoint(tmp_path / "c").sites
    assert (tmp_path / "c").stat().st_mode & 0o077 == 0

    smaller = altered(round.request.group, members=round.request.group.members[:4])
    assert round.ask(0) == first[0]
    assert round.ask(0, group=smaller) == OUT_OF_STEP
    assert round.confirm(0, (0, 1, 2, 3)) == OUT_OF_STEP
    # Under a new number it is another round, with other examples and other coordinates.
    assert abs(np.corrcoef(round.plain(0)[:300], round.plain(0, round=1)[:300])[0, 1]) < 0.3
    round.runner.states = {}  # a site that has lost its state has lost its keys with it
    assert round.ask(0) == round.confirm(0, (0, 1, 2, 3)) == OUT_OF_STEP


@pytest.mark.parametrize("stage", [Stage.VALIDATE, Stage.CURVES])
def test_scores_and_curves_go_into_one_sum_of_a_run(stage):
    round = Round(stage)
    for place in range(5):
        round.ask(place)
    round.open((0, 1, 2, 3, 4))
    assert round.ask(0, round=1) == NOTHING


def test_sites_that_were_sent_different_weights_cannot_be_summed():
    round = Round()
    for place in range(5):
        round.ask(place, **({"measure": False} if place == 0 else {}))
    with pytest.raises(RefusedError, match="signed the same list"):
        round.open((0, 1, 2, 3, 4))


def test_a_coordinator_cannot_pose_as_a_member():
    round = Round()
    first, second, *others = round.request.group.members
    forged = masking.new_keys(second.name, issue([second.name])[second.name]).advert
    for advert in (forged, others[0].advert, b""):
        members = (first, altered(second, advert=advert), *others)
        with pytest.raises(RefusedError, match="no kit"):
            round.ask(0, group=altered(round.request.group, members=members))


def run(spoil, **options):
    """A masked run whose uploads pass through `spoil(request, name, upload)`."""
    method = method_of(Settings(secure=True, rounds=2, curves=False, **options))
    runner = LocalRunner(method, local_sites(method, PANEL))

    def exchange(asked):
        uploads = runner.exchange(asked)
        spoiled = {n: spoil(unpack_request(asked[n]), n, upload) for n, upload in uploads.items()}
        return {name: upload for name, upload in spoiled.items() if upload is not None}

    *_, last = rounds(method, runner.begin(), exchange)
    return last


@pytest.mark.parametrize("phase", Phase)
def test_a_run_survives_a_dropout_in_each_phase(phase):
    def spoil(request, name, upload):
        return None if (request.round, request.phase, name) == (0, phase, PANEL.ids[1]) else upload

    state = run(spoil)
    first = state.ledger[0]
    assert state.trained == 2 and state.changes.any() and first.missing == [PANEL.ids[1]]
    assert list(map(len, first.groups)) == ([4] if phase in (Phase.KEYS, Phase.NUMBERS) else [])


@pytest.mark.parametrize("phase", [Phase.NUMBERS, Phase.UNMASK])
def test_a_sum_with_garbage_in_it_is_rejected(phase):
    def spoil(request, name, upload):
        if (request.round, request.phase, name) != (0, phase, PANEL.ids[1]):
            return upload
        length = len(unpack_upload(upload, 0, 10**6).payload)
        return pack_upload(Upload(0, np.random.default_rng(0).bytes(length)))

    first = run(spoil).ledger[0]
    assert not first.quorum and "honest sites cannot" in first.rejected[PANEL.ids[0]]


def test_a_sum_that_is_too_long_is_rejected():
    round = Round()
    shift = np.zeros_like(round.plain(0))
    shift[: round.form.fields["sketch"].length] = 2 * round.form.fields["sketch"].levels - 8

    def spoil(request, name, upload):
        if (request.round, request.phase, name) != (0, Phase.NUMBERS, PANEL.ids[1]):
            return upload
        numbers = round.form.unpack(unpack_upload(upload, 0, 10**6).payload)
        return pack_upload(Upload(0, round.form.pack(numbers + shift)))

    assert run(spoil).ledger[0].groups == []


@pytest.mark.parametrize(
    ("floor", "options", "reason"),
    [
        (Floor(), {"codec": "deadzone"}, "single updates"),
        (Floor(require_secure=False), {"method": "fedda"}, "share_data"),
        (Floor(smallest_group=4), {}, "smallest_group=4"),
        (Floor(max_epsilon=3), {}, "epsilon=3"),
        (Floor(max_epsilon=3), {"epsilon": 8}, "epsilon=3"),
    ],
)
def test_a_site_refuses_a_run_below_its_floor(floor, options, reason):
    round = Round()
    site = round.runner.sites[round.names[0]]
    site = replace(site, guard=replace(site.guard, floor=floor))
    request = altered(round.request, settings=Settings(**options))
    with pytest.raises(RefusedError, match=reason):
        site_step(method_of(request.settings), site, pack_request(request), SiteState())


@pytest.mark.parametrize("group", [{"masked": False}, {"fewest": 2}])
def test_a_site_holds_each_request_to_its_floor(group):
    round = Round()
    with pytest.raises(RefusedError, match="the coordinator asks for"):
        round.ask(0, group=altered(round.request.group, **group))


def test_two_sites_are_summed_without_a_probe_and_one_cannot_be_hidden():
    forecaster = Forecaster(rounds=1, secure=True).fit(PANEL.take(np.arange(2)))
    assert [entry["stage"] for entry in forecaster.ledger] == [
        "train",
        "validate",
        "curves",
        "done",
    ]
    assert forecaster.summary["secure"] and forecaster.state.changes.any()
    with pytest.raises(CelltideError, match="several sites"):
        Forecaster(secure=True).fit(PANEL.take(np.arange(1)))


def test_a_site_keeps_its_probe_if_it_wants_to_or_if_there_are_too_few_to_cluster():
    round = Round()
    site = round.runner.sites[round.names[0]]
    message = pack_request(altered(round.request, stage=Stage.PILOT))

    def probe(**terms):
        guarded = replace(site, guard=replace(site.guard, **terms))
        upload, _ = site_step(round.method, guarded, message, SiteState())
        return unpack_upload(upload, 0, 100).payload

    assert len(probe(sites=6)) == 28
    assert probe(sites=5) == probe(sites=6, floor=Floor(send_probe=False)) == b""
