"""A job for a FLARE system that is already running: three JSON files, and no code."""

import json
from collections.abc import Sequence
from pathlib import Path

from celltide.core.errors import CelltideError
from celltide.core.files import write_bytes
from celltide.federation.rounds import sites_needed
from celltide.flare.agreement import check_settings, initial_digest
from celltide.flare.kits import check_sites
from celltide.flare.options import Timeouts
from celltide.settings import Settings

CONTROLLER = "celltide.flare.components.CelltideController"
EXECUTOR = "celltide.flare.components.CelltideExecutor"
TASK = "celltide"
TASK_REQUEST_INTERVAL = 0.05  # seconds; by default a client asks for work every 2 s


def write_job(
    out: Path,
    settings: Settings,
    sites: Sequence[str] = (),
    timeouts: Timeouts = Timeouts(),  # noqa: B008  (frozen)
    overwrite: bool = False,
) -> None:
    """Write a job that trains with `settings` into the folder `out`.

    `sites` are FLARE's names of its clients, by default all that are connected when it starts.
    Where a site's data lies is no part of the job: see `celltide.flare.components`.
    """
    check_settings(settings)
    if sites:
        check_sites(sites)
    if (out / "meta.json").exists() and not overwrite:
        raise CelltideError(f"{out} already holds a job; use `overwrite` to replace it")
    arguments = {
        "settings": settings.keywords(),
        "initial": initial_digest(settings),
        "deadline": timeouts.deadline,
        "wait": timeouts.wait,
    }
    files = {
        "app/config/config_fed_server.json": {
            "format_version": 2,
            "server": {"task_request_interval": TASK_REQUEST_INTERVAL},
            "workflows": [{"id": TASK, "path": CONTROLLER, "args": arguments}],
        },
        "app/config/config_fed_client.json": {
            "format_version": 2,
            "executors": [{"tasks": [TASK], "executor": {"path": EXECUTOR, "args": {}}}],
        },
        "meta.json": {
            "name": TASK,
            "deploy_map": {"app": ["server", *sites] if sites else ["@ALL"]},
            "min_clients": sites_needed(settings, len(sites)) if sites else 1,
            "resource_spec": {},
        },
    }
    for name, content in files.items():
        write_bytes(out / name, json.dumps(content, indent=2).encode())
