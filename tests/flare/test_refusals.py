"""What real FLARE processes refuse: other kits, shipped code, shells, and runs that do not fit."""

import os
import shutil
import sys

from flare.hosts import HUB, PAIRS, SITES, STOCK, job_with_code, write

from celltide.flare.kits import pem_files
from celltide.flare.provisioning import provision, revoke


def test_only_the_coordinator_s_tls_port_is_open(federation):
    listening = federation.hub.run("ss", "-Hltun").splitlines()
    assert {line.split()[4].rpartition(":")[2] for line in listening} == {"8002"}
    assert not any(federation.hosts[site].run("ss", "-Hltun") for site in SITES)


def test_a_kit_from_another_provisioning_is_refused(federation, tmp_path):
    provision(other := tmp_path / "other", ["north"], HUB)
    spare, ours = federation.hosts["spare"], federation.kits / "admin"
    site = spare.federation("site", other / "site-north", federation.data("north"))
    admin = spare.federation("train", other / "admin", "--out", tmp_path / "model")
    for party in (site, admin):
        assert "cannot log in" in party.end(2) and "same provisioning" in party.text
    # The coordinator checks too, when a client that trusts it shows a foreign certificate or none.
    shown = [pem_files(kit)[1:] for kit in (ours, other / "admin")]
    knocks = [spare.start(*STOCK, "knock", ours, *own) for own in (*shown, ())]
    assert [knock.facts() for knock in knocks] == [True, False, False]


def test_the_coordinator_takes_no_job_no_shell_and_no_site_as_admin(federation, tmp_path):
    spare, job = federation.hosts["spare"], job_with_code(tmp_path / "job", tmp_path / "ran", "x")
    lines = f"submit_job {job}", "ls server", "ls site-north"
    as_admin = spare.start(*STOCK, "commands", federation.kits / "admin", "admin", *lines)
    as_site = spare.start(*STOCK, "commands", federation.kit("north"), "site")
    assert ["not found" in reply for reply in as_admin.facts()] == [True] * 3
    assert as_site.facts() is None


def test_a_new_site_is_refused_until_it_fits_and_once_it_is_revoked(federation, tmp_path):
    # A copy keeps the other tests' admin kit, which lists the sites, as it is.
    shutil.copytree(federation.kits / "authority", (kits := tmp_path / "kits") / "authority")
    provision(kits, ["east"])
    spare, out = federation.hosts["spare"], tmp_path / "model"
    lost = shutil.copytree(kits / "site-east", tmp_path / "handed out")
    east = "site", lost, federation.data("west"), "--tethered", *PAIRS
    options = "--sites", "north,east", "--rounds", 2

    metadata = "Metadata-Version: 2.1\nName: celltide\nVersion: 0.0.1\n"
    write(tmp_path / "old", {"celltide-0.0.1.dist-info/METADATA": metadata})
    site = spare.federation(
        *east, env={"PYTHONPATH": os.pathsep.join([str(tmp_path / "old"), *sys.path])}
    )
    assert "site east: it has celltide 0.0.1, but" in federation.train(out, *options).end(2)
    site.kill()
    assert not out.exists()

    site = spare.federation(*east)
    facts = federation.train(out, *options).facts()
    assert (facts["sites"], facts["rounds_missed"]) == (["east", "north"], {})

    # Its kit is lost. The list takes effect without a restart, also on the open connection.
    revoke(kits, ["site-east"])
    shutil.copy(kits / "authority" / "revoked.json", federation.kits / "coordinator")
    options = "--sites", "north,west,east", "--rounds", 1, "--overwrite", "--wait", 1, *PAIRS
    facts = federation.train(out, *options).facts()
    assert facts["without_model"] == ["east"]
    assert "Revoked kits are refused: site-east" in federation.parties["north"].text
    shown = [pem_files(kit)[1:] for kit in (lost, kits / "site-east")]
    knocks = [spare.start(*STOCK, "knock", federation.kits / "admin", *own) for own in shown]
    assert [knock.facts() for knock in knocks] == [False, True]


def test_by_default_a_site_refuses_to_show_its_own_updates(federation, tmp_path):
    refusal = federation.train(tmp_path / "model", "--no-secure").end(2)
    assert "site north: with --codec deadzone the coordinator sees single updates" in refusal


def test_a_second_process_on_one_kit_or_port_is_refused(federation, tmp_path):
    kit = federation.kits / "coordinator"
    twice = federation.hub.federation("server", kit)
    elsewhere = federation.hub.federation("server", kit, "--state", tmp_path)
    assert "already running" in twice.end(2)
    assert "cannot listen on port 8002" in elsewhere.end(2)
