"""What real FLARE processes refuse: other kits, shipped code, shells, and runs that do not fit."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from flare.hosts import HUB, SITES, traffic

STOCK = sys.executable, "-P", Path(__file__).with_name("stock.py")


def job_with_code(folder, marker, site):
    """A FLARE job whose executor, shipped with it, writes `marker` as soon as it is imported."""
    executor = {"tasks": ["*"], "executor": {"path": "shipped.Executor"}}
    files = {
        "meta.json": {"name": "job", "deploy_map": {"app": ["server", site]}, "min_clients": 1},
        "app/config/config_fed_client.json": {"format_version": 2, "executors": [executor]},
        "app/config/config_fed_server.json": {"format_version": 2, "workflows": []},
    }
    texts = {name: json.dumps(content) for name, content in files.items()}
    texts["app/custom/shipped.py"] = f"open({str(marker)!r}, 'w').close()\n"
    write(folder, texts)
    return folder


def write(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_only_the_coordinator_s_tls_port_is_open(federation):
    listening = federation.hub.run("ss", "-Hltun").splitlines()
    assert {line.split()[4].rpartition(":")[2] for line in listening} == {"8002"}
    assert not any(federation.hosts[site].run("ss", "-Hltun") for site in SITES)


def test_a_kit_from_another_provisioning_is_refused(federation, tmp_path):
    from celltide.flare.kits import load_kit, provision

    provision(other := tmp_path / "other", ["north"], HUB)
    spare, ours = federation.hosts["spare"], federation.kits / "admin"
    site = spare.federation("site", other / "site-north", federation.data("north"))
    admin = spare.federation("train", other / "admin", "--out", tmp_path / "model")
    for party in (site, admin):
        assert "cannot log in" in party.end(2) and "same provisioning" in party.text
    # The coordinator checks too, when a client that trusts it shows a foreign certificate or none.
    shown = [load_kit(kit, "admin").files[1:] for kit in (ours, other / "admin")]
    knocks = [spare.start(*STOCK, "knock", ours, *own) for own in (*shown, ())]
    assert [knock.facts() for knock in knocks] == [True, False, False]


def test_the_coordinator_takes_no_job_no_shell_and_no_site_as_admin(federation, tmp_path):
    spare, job = federation.hosts["spare"], job_with_code(tmp_path / "job", tmp_path / "ran", "x")
    lines = f"submit_job {job}", "ls server", "ls site-north"
    as_admin = spare.start(*STOCK, "commands", federation.kits / "admin", "admin", *lines)
    as_site = spare.start(*STOCK, "commands", federation.kit("north"), "site")
    assert ["not found" in reply for reply in as_admin.facts()] == [True] * 3
    assert as_site.facts() is None


def test_a_site_refuses_code_and_shells_from_a_stock_flare_server(host, tmp_path):
    """Whoever holds the coordinator's kit can start FLARE as it ships, with all rights granted."""
    from celltide.flare.host import credentials
    from celltide.flare.kits import load_kit, provision

    provision(kits := tmp_path / "kits", ["north"], "127.0.0.1")
    traffic().drop("region").write_csv(data := tmp_path / "north.csv")
    site = host.federation("site", kits / "site-north", data, "--tethered")
    site.says("Not logged in: cannot reach the coordinator at 127.0.0.1:8002")

    service = {"name": "celltide", "service": {"target": "127.0.0.1:8002", "scheme": "http"}}
    service |= credentials(load_kit(kits / "coordinator", "coordinator"))
    store = {"uri_root": str(tmp_path / "jobs"), "job_store_id": "job_store"}
    components = [
        ("job_scheduler", "app_common.job_schedulers.job_scheduler.DefaultJobScheduler", {}),
        ("job_manager", "apis.impl.job_def_manager.SimpleJobDefManager", store),
        ("job_store", "app_common.storages.filesystem_storage.FilesystemStorage", {}),
    ]
    files = {
        "startup/fed_server.json": {"servers": [service | {"auth_identity": "coordinator"}]},
        "local/resources.json": {
            "components": [{"id": i, "path": f"nvflare.{p}", "args": a} for i, p, a in components]
        },
        "local/authorization.json": {"permissions": {"project_admin": "any"}},
        "local/log_config.json": {"version": 1},
    }
    versions = dict.fromkeys(files, 2) | {"local/authorization.json": "1.0"}
    texts = {n: json.dumps(c | {"format_version": versions[n]}) for n, c in files.items()}
    write(workspace := tmp_path / "stock", texts)
    module = "nvflare.private.fed.app.server.server_train"
    options = "-s", "fed_server.json", "--set", "secure_train=true", "org=celltide"
    server = host.start(sys.executable, "-m", module, "-m", workspace, *options)
    server.says("no callback for request (arrive@celltide)")  # the site has logged in

    job = job_with_code(tmp_path / "job", marker := tmp_path / "ran", "site-north")
    lines = "ls server", "ls site-north", f"submit_job {job}"
    own, theirs, submitted = host.start(*STOCK, "commands", kits / "admin", "admin", *lines).facts()
    assert "startup" in own and "startup" not in theirs
    assert "Submitted job" in submitted
    site.says("Refused a request that is not part of a celltide run")
    # The first was for the shell, and the second is the scheduler's, for the job.
    site.says("Refused a request", site.text.index("Refused a request") + 1)
    assert not marker.exists()
    assert not list((kits / "site-north").rglob("shipped.py"))
    site.popen.send_signal(signal.SIGTERM)
    site.end(0)


def test_a_site_added_later_is_refused_by_name_until_it_fits(federation, tmp_path):
    from celltide.flare.kits import provision

    # A copy keeps the other tests' admin kit, which lists the sites, as it is.
    shutil.copytree(federation.kits / "authority", (kits := tmp_path / "kits") / "authority")
    provision(kits, ["east"])
    spare, out = federation.hosts["spare"], tmp_path / "model"
    east = "site", kits / "site-east", federation.data("west"), "--tethered"
    options = "--sites", "north,east", "--rounds", 2

    metadata = "Metadata-Version: 2.1\nName: celltide\nVersion: 0.0.1\n"
    write(tmp_path / "old", {"celltide-0.0.1.dist-info/METADATA": metadata})
    site = spare.federation(
        *east, env={"PYTHONPATH": os.pathsep.join([str(tmp_path / "old"), *sys.path])}
    )
    assert "site east: it has celltide 0.0.1, but" in federation.train(out, *options).end(2)
    site.kill()

    site = spare.federation(*east, "--freq", "2h")
    assert "2h at east; 1h at north" in federation.train(out, *options).end(2)
    site.kill()
    assert not out.exists()

    spare.federation(*east)
    facts = federation.train(out, *options).facts()
    assert (facts["sites"], facts["rounds_missed"]) == (["east", "north"], {})


@pytest.mark.parametrize(
    ("method", "words"),
    [("fedda", "site north: --method fedda uploads traffic profiles"), ("pooled", "not federated")],
)
def test_a_method_that_shares_data_is_refused(federation, tmp_path, method, words):
    assert words in federation.train(tmp_path / "model", "--method", method).end(2)


def test_a_second_process_on_one_kit_or_port_is_refused(federation, tmp_path):
    kit = federation.kits / "coordinator"
    twice = federation.hub.federation("server", kit)
    elsewhere = federation.hub.federation("server", kit, "--state", tmp_path)
    assert "already running" in twice.end(2)
    assert "cannot listen on port 8002" in elsewhere.end(2)
