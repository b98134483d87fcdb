"""What a real site refuses from whoever answers at the coordinator's address."""

import json
import shutil
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest
from flare.hosts import STOCK, Host, job_with_code, traffic, write

from celltide.flare.kits import Role, load_kit
from celltide.flare.provisioning import provision, revoke


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """A site that has met its coordinator once, on a system that trusts a `public` authority."""
    folder = tmp_path_factory.mktemp("alone")
    kits, public, lost = folder / "kits", folder / "public", folder / "lost"
    provision(kits, ["north", "west"], "127.0.0.1")
    provision(public, ["north"], "127.0.0.1")
    shutil.copytree(kits / "coordinator", lost)
    revoke(kits, ["coordinator"])
    traffic().drop("region").write_csv(data := folder / "north.csv")
    system = {
        "SSL_CERT_FILE": str(public / "authority" / "root.pem"),
        "NVFLARE_DATUM_DIR": str(folder / "received"),  # in place of a folder under /tmp
    }
    with closing(Host(folder)) as host:
        site = host.federation("site", kits / "site-north", data, "--tethered", env=system)
        site.says("Not logged in: cannot reach the coordinator at 127.0.0.1:8002")

        def meet(what, kit):
            return host.start(*STOCK, what, kit).facts()

        assert meet("greet", kits / "coordinator") == "GET /f3"
        yield SimpleNamespace(folder=folder, kits=kits, host=host, site=site, meet=meet)
        site.popen.terminate()
        site.end(0)


@pytest.mark.parametrize("kit", ["public/coordinator", "kits/site-west", "lost"])
def test_only_the_coordinator_s_present_kit_can_pose_as_the_coordinator(alone, kit):
    assert alone.meet("pose", alone.folder / kit) == ""


def test_a_file_in_a_message_is_not_written(alone):
    mark = len(alone.site.text)
    alone.meet("send_file", alone.kits / "coordinator")
    refusal = "Refused a message that carries a file"
    alone.site.says(refusal, mark)
    alone.site.says(refusal, alone.site.text.index(refusal, mark) + 1)
    assert not (alone.folder / "received").exists()


@pytest.mark.parametrize("way", ["send_address", "redirect"])
def test_the_coordinator_cannot_make_a_site_connect_elsewhere(alone, way):
    assert alone.meet(way, alone.kits / "coordinator") is False


def test_a_site_refuses_code_and_shells_from_a_stock_flare_server(alone, tmp_path):
    """Whoever holds the coordinator's kit can start FLARE as it ships, with all rights granted."""
    from celltide.flare.internals import tls_settings

    kits, host, site = alone.kits, alone.host, alone.site
    service = {"name": "celltide", "service": {"target": "127.0.0.1:8002", "scheme": "http"}}
    service |= tls_settings(load_kit(kits / "coordinator", Role.COORDINATOR))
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
    try:
        server.says("no callback for request (arrive@celltide)")  # the site has logged in
        job = job_with_code(tmp_path / "job", marker := tmp_path / "ran", "site-north")
        lines = "ls server", "ls site-north", f"submit_job {job}"
        replies = host.start(*STOCK, "commands", kits / "admin", "admin", *lines).facts()
        own, theirs, submitted = replies
        assert "startup" in own and "startup" not in theirs
        assert "Submitted job" in submitted
        site.says("Refused a request that is not part of a celltide run")
        # The first was for the shell, and the second is the scheduler's, for the job.
        site.says("Refused a request", site.text.index("Refused a request") + 1)
    finally:
        server.kill()
    assert not marker.exists()
    assert not list((kits / "site-north").rglob("shipped.py"))
