"""Real FLARE processes train what `celltide train` trains, also when parties fail."""

import signal
import subprocess

import numpy as np
import pytest
from flare.hosts import CELLTIDE, SITES, traffic, until
from polars.testing import assert_frame_equal

import celltide
from celltide.federation.checkpoint import load_checkpoint
from celltide.federation.local import local_sites
from celltide.federation.rounds import rounds
from celltide.federation.site import SiteState
from celltide.federation.state import begin
from celltide.federation.steps import site_step
from celltide.forecasting.folder import load_model

# Long enough for a fault to strike in the middle, and with error feedback that a fault could upset.
LONG = ("--rounds", 60, "--participants", 3, "--feedback", "--codec", "deadzone")
EARLY = "Round 5 "


def same_weights(one, other):
    return one.keys() == other.keys() and all(np.array_equal(one[k], other[k]) for k in one)


def trained_in_one_process(data, out, *options):
    command = [*CELLTIDE, "train", data, "--site-col", "region", "--out", out, *options]
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return load_model(out, {})


def forecast(model, data):
    return celltide.Forecaster.load(model).predict(data, level=80)


def assert_as_if_lost_work_never_happened(federation, model):
    """Replay the ledger in this process. Only an upload that was used changes its site's state."""
    method, ledger = model.method, [entry.as_dict() for entry in model.state.ledger]
    sites = local_sites(method, celltide.read(federation.folder / "all.csv", site_col="region"))
    states, records = dict.fromkeys(sites, SiteState()), iter(ledger)
    absences = (record.get("absent", ()) for record in ledger)

    def exchange(asked):
        record, uploads = next(records), {}
        for name in record["uploads"]:
            uploads[name], state = site_step(method, sites[name], asked[name], states[name])
            if record["quorum"]:
                states[name] = state
        return uploads

    start = begin(method, tuple(sites), model.state.coverage)
    *_, end = rounds(method, start, exchange, lambda: next(absences))
    assert end.trained == 60
    assert np.array_equal(end.changes, model.state.changes)


def taking_part(model, site):
    return [site in r.uploads for r in model.state.ledger if r.stage == "train"]


def has_weights(folder, model):
    return (folder / "model.json").exists() and same_weights(
        load_model(folder, {}).members[0], model.members[0]
    )


@pytest.fixture(scope="session")
def undisturbed(standing):
    return trained_in_one_process(standing.folder / "all.csv", standing.folder / "long", *LONG)


def test_weights_ledger_and_forecasts_equal_those_of_train(federation, tmp_path):
    run = federation.train(tmp_path / "fetched", "--seed", 7)
    expected = trained_in_one_process(federation.folder / "all.csv", tmp_path / "one", "--seed", 7)
    facts, fetched = run.facts(), load_model(tmp_path / "fetched", {})
    assert expected.state.changes.any()
    assert np.array_equal(fetched.state.changes, expected.state.changes)
    assert same_weights(fetched.members[0], expected.members[0])
    assert facts["trust"] == expected.state.trust
    for ours, theirs in zip(fetched.state.ledger[:-1], expected.state.ledger, strict=False):
        assert ours == {key: theirs[key] for key in ours}
    assert facts["downlink_bytes"] == expected.summary()["downlink_bytes"]
    assert (facts["sites"], facts["without_model"]) == (list(SITES), [])
    for site in SITES:
        assert has_weights(federation.model(site), expected)
        wanted = forecast(tmp_path / "one", federation.data(site))
        assert_frame_equal(forecast(federation.model(site), federation.data(site)), wanted)
        assert_frame_equal(forecast(tmp_path / "fetched", federation.data(site)), wanted)
    held = [*(federation.kits / "coordinator").rglob("*"), *(tmp_path / "fetched").iterdir()]
    content = b"".join(path.read_bytes() for path in held if path.is_file())
    assert b"north" in content
    assert not any(cell.encode() in content for cell in expected.cells)


def test_the_paper_s_model_with_weights_for_each_cluster(federation, tmp_path):
    options = "--architecture", "dual-lstm", "--method", "fedmic-clusters", "--clusters", 2
    options += "--rounds", 2, "--participants", 2
    federation.train(tmp_path / "fetched", *options).end()
    expected = trained_in_one_process(federation.folder / "all.csv", tmp_path / "one", *options)
    assert len(expected.members) == 3
    assert np.array_equal(
        load_model(tmp_path / "fetched", {}).state.changes, expected.state.changes
    )
    for site in SITES:
        wanted = forecast(tmp_path / "one", federation.data(site))
        assert_frame_equal(forecast(federation.model(site), federation.data(site)), wanted)
    assert len(forecast(tmp_path / "fetched", federation.data("north"))) == 4 * 24


def test_a_killed_coordinator_goes_on_to_the_same_weights(federation, undisturbed, tmp_path):
    run = federation.train(tmp_path / "model", *LONG)
    federation.reaches(EARLY)
    federation.parties["coordinator"].kill()
    state = load_checkpoint(federation.kits / "coordinator/state/checkpoint.safetensors").state
    assert 0 < state.trained < 60
    restarted = federation.start("coordinator")
    assert run.facts()["rounds_missed"] == {}
    assert EARLY not in restarted.text
    assert np.array_equal(
        load_model(tmp_path / "model", {}).state.changes, undisturbed.state.changes
    )
    assert all(has_weights(federation.model(site), undisturbed) for site in SITES)


def test_a_cut_link_is_waited_for_once(federation, tmp_path):
    run = federation.train(tmp_path / "model", *LONG, "--deadline", 4, "--seed", 1)
    federation.reaches(EARLY)
    federation.hosts["west"].plug(False)
    assert "west" in run.facts()["without_model"]
    federation.hosts["west"].plug(True)
    model = load_model(tmp_path / "model", {})
    assert sum("west" in record.missing for record in model.state.ledger) == 1
    assert_as_if_lost_work_never_happened(federation, model)
    until(lambda: has_weights(federation.model("west"), model), "the model to reach west")


def test_without_a_quorum_it_stops_and_late_uploads_do_no_harm(federation, tmp_path):
    options = *LONG, "--quorum", 0.6, "--seed", 2
    run = federation.train(tmp_path / "model", *options, "--deadline", 4, "--wait", 8)
    federation.reaches(EARLY)
    for site in ("north", "west"):
        federation.parties[site].popen.send_signal(signal.SIGSTOP)
    message = run.end(2)
    for words in ("no quorum", "of 3 sites", "site north: it did not answer in time", "--resume"):
        assert words in message
    assert not (tmp_path / "model").exists()
    stopped = load_checkpoint(federation.kits / "coordinator/state/checkpoint.safetensors").state
    assert f"{stopped.trained} of 60 training rounds are done" in message

    for site in ("north", "west"):  # they now train for the round that is over
        federation.parties[site].popen.send_signal(signal.SIGCONT)
    assert "unfinished run" in federation.train(tmp_path / "model", *options).end(2)
    other = federation.train(tmp_path / "model", *options, "--resume", "--seed", 9)
    assert "other settings (--seed)" in other.end(2)
    federation.train(tmp_path / "model", *options, "--resume").end()
    model = load_model(tmp_path / "model", {})
    assert model.state.ledger[: len(stopped.ledger)] == stopped.ledger
    assert taking_part(model, "north")[-1]
    assert_as_if_lost_work_never_happened(federation, model)


def test_a_killed_site_is_not_waited_for_and_a_restarted_one_takes_part(federation, tmp_path):
    parties = federation.parties
    options = *LONG, "--deadline", 9999, "--seed", 3
    run = federation.train(tmp_path / "model", *options)
    federation.reaches(EARLY)
    parties["north"].kill()
    parties["west"].kill()
    federation.reaches("uploads from Süd Ost\n")
    parties["Süd Ost"].popen.send_signal(signal.SIGSTOP)  # holds the run while north restarts
    run.kill()  # the run does not need its admin
    run = federation.train(tmp_path / "model", *options, "--resume")
    federation.start("north").says("is ready")
    parties["Süd Ost"].popen.send_signal(signal.SIGCONT)
    assert run.facts()["without_model"] == ["west"]
    model = load_model(tmp_path / "model", {})
    north = taking_part(model, "north")
    assert north[0] and not all(north) and north[-1]
    assert not taking_part(model, "west")[-1]
    assert_as_if_lost_work_never_happened(federation, model)
    assert has_weights(federation.model("north"), model)
    federation.start("west").says("Wrote")
    assert has_weights(federation.model("west"), model)


def test_local_leaves_no_process_and_resumes_to_the_model_of_train(host, undisturbed, tmp_path):
    traffic().write_csv(data := tmp_path / "all.csv")
    out = tmp_path / "model"
    arguments = "local", data, "--site-col", "region", "--out", out, "--json", *LONG
    first, log = host.federation(*arguments), out / "unfinished" / "coordinator.log"
    until(lambda: not first.alive or (log.exists() and EARLY in log.read_text()), "five rounds")
    assert len(host.residents()) == 5, first.text
    assert [line.split()[3].split(":")[0] for line in host.run("ss", "-Hltn").splitlines()] == [
        "127.0.0.1"
    ]
    first.kill()
    until(lambda: not host.residents(), "the parties to end with their parent")
    assert "unfinished run" in host.federation(*arguments).end(2)
    assert host.federation(*arguments, "--resume").facts()["rounds"] == 60
    assert not host.residents()
    assert not (out / "unfinished").exists()
    model = load_model(out, {})
    assert np.array_equal(model.state.changes, undisturbed.state.changes)
    assert same_weights(model.kept, undisturbed.kept)
    assert (model.data, model.cells.to_list()) == (undisturbed.data, undisturbed.cells.to_list())
