"""`federation job` on a FLARE system as NVIDIA ships it, set up as the manual says."""

import ast
import json
import sys
from pathlib import Path

import polars as pl
from flare.hosts import STOCK, traffic
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

import celltide
from celltide import flare
from celltide.cli import app
from celltide.io.sql.address import Address
from celltide.io.sql.connection import transaction

CLIENTS = "north", "west"


def stock_kits(host, folder):
    """Provision with FLARE's own tool, and return the folder of kits."""
    participants = [{"name": "localhost", "type": "server", "fed_learn_port": 8002}]
    participants += [{"name": name, "type": "client"} for name in CLIENTS]
    participants += [{"name": "admin@example.com", "type": "admin", "role": "project_admin"}]
    builders = "workspace.Workspace", "static_file.StaticFile", "cert.Cert", "signature.Signature"
    project = {
        "api_version": 3,
        "name": "stock",
        "description": "",
        "participants": [each | {"org": "example"} for each in participants],
        "builders": [{"path": f"nvflare.lighter.impl.{name}Builder"} for name in builders],
    }
    (folder / "project.yml").write_text(json.dumps(project))
    tool = sys.executable, "-m", "nvflare.lighter.provision"
    host.start(*tool, "-p", folder / "project.yml", "-w", folder / "kits").end()
    return folder / "kits" / "stock" / "prod_00"


def start_stock(host, kit, side, allowed):
    """Allow one more class, keep all storage in the kit, and start it as its script does."""
    text = (kit / "local" / "resources.json.default").read_text()
    resources = json.loads(text.replace("/tmp/nvflare", str(kit)))
    resources["class_allow_list"].append(allowed)
    (kit / "local" / "resources.json").write_text(json.dumps(resources))
    module = f"nvflare.private.fed.app.{side}.{side}_train"
    variables = "secure_train=true", f"uid={kit.name}", "org=example", "config_folder=config"
    host.start(
        sys.executable, "-m", module, "-m", kit, "-s", f"fed_{side}.json", "--set", *variables
    )


def export_in(workspace, frame, as_database):
    """Save `frame`, and return the settings that name it and its events by relative paths."""
    (workspace / "events.csv").write_text("unique_id,start,end\n")
    if not as_database:
        frame.write_csv(workspace / "traffic.csv")
        return {"files": ["traffic.csv"], "reading": {"events": "events.csv"}}
    with transaction(Address.of(workspace / "kpi.db"), writing=True) as cursor:
        cursor.adbc_ingest("kpi", frame.with_columns(pl.col("ds").cast(pl.String)).to_arrow())
    return {"files": ["sqlite:///kpi.db"], "reading": {"query": "SELECT * FROM kpi"}}


def test_a_stock_server_and_clients_train_the_model_of_train(host, tmp_path):
    command = "federation", "job", "--out", str(job := tmp_path / "job"), "--rounds", "3", "--json"
    written = json.loads(CliRunner().invoke(app, command).stdout)
    assert {path.suffix for path in job.rglob("*") if path.is_file()} == {".json"}

    kits, frame = stock_kits(host, tmp_path), traffic().filter(pl.col("region").is_in(CLIENTS))
    start_stock(host, kits / "localhost", "server", written["controller"])
    for name in CLIENTS:
        own = frame.filter(region=name).drop("region")
        config = export_in(kits / name, own, as_database=name == "west")
        config["floor"] = {"smallest_group": 2}
        (kits / name / "local" / "celltide.json").write_text(json.dumps(config))
        start_stock(host, kits / name, "client", written["executor"])
    admin = host.start(*STOCK, "submit", kits / "admin@example.com", job)
    expected = celltide.Forecaster(rounds=3).fit(frame, site_col="region")
    status, result = json.loads(admin.end().splitlines()[-1])

    assert status == "FINISHED:COMPLETED"
    for name in CLIENTS:
        own = frame.filter(region=name)
        for model in (kits / name / "celltide" / "model", Path(result) / "workspace" / "model"):
            found = celltide.Forecaster.load(model).predict(own, site_col="region")
            assert_frame_equal(found, expected.predict(own, site_col="region"))


def test_only_one_file_uses_flare_s_private_names():
    private = set()
    for path in Path(flare.__file__).parents[1].rglob("*.py"):
        text = path.read_text()
        for node in ast.walk(ast.parse(text)) if "nvflare" in text else ():
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = getattr(node, "module", None) or node.names[0].name
                if module.startswith("nvflare") and not module.startswith("nvflare.apis."):
                    private.add(path.name)
    assert private == {"internals.py"}
