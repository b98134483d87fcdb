"""A site's process."""

import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from celltide.core.errors import CelltideError
from celltide.data.locations import read_locations
from celltide.federation.privacy.floor import Floor
from celltide.federation.privacy.guard import Guard
from celltide.flare.exports import Exports
from celltide.flare.identity import kit_identity
from celltide.flare.internals import Client
from celltide.flare.kits import Kit, Role, load_kit
from celltide.flare.log import say
from celltide.flare.process import lock_state, warn_of_expiry
from celltide.flare.revocations import Revocations
from celltide.flare.tls import why_unreachable
from celltide.flare.worker import SiteWorker
from celltide.io.options import ReadOptions

TICK = 0.1  # seconds between looks at the connection
REPORT_AFTER = 10.0  # seconds without a connection


def join(
    kit_folder: Path,
    files: Sequence[Path | str],
    reading: ReadOptions,
    out: Path | None = None,
    state: Path | None = None,
    floor: Floor = Floor(),  # noqa: B008  (frozen)
    locations: Path | None = None,
) -> NoReturn:
    """Be a site until the process is stopped.

    It trains on `files`, read with `reading`. Each finished run leaves its model in `out`, and
    all else goes to `state`. It refuses a run with less privacy than `floor`. `locations` is a
    table with the site's place, for FedDA.
    """
    kit = load_kit(kit_folder, Role.SITE)
    state = lock_state(kit, state)
    warn_of_expiry(kit)
    revocations = Revocations(kit, state)
    location = read_locations(locations).get(kit.name) if locations else None
    if locations and not location:
        raise CelltideError(f"{locations} lacks the site {kit.name!r}")
    worker = SiteWorker(
        kit.name,
        Exports(kit.name, files, reading),
        state,
        out or state / "model",
        Guard(kit_identity(kit, revocations), floor, sites=kit.site_count),
        location,
        revocations.receive,
    )
    worker.read_ahead()
    _wait_for_coordinator(kit, revocations)
    client = Client(kit, state, revocations, worker.answer)
    threading.Thread(target=_watch, args=(client, kit, revocations), daemon=True).start()
    client.run()


def _wait_for_coordinator(kit: Kit, revocations: Revocations) -> None:
    reported = None
    while reason := why_unreachable(kit, revocations):
        if reason != reported:
            say(f"Not logged in: {reason}. Trying again")
            reported = reason
        time.sleep(1)


def _watch(client: Client, kit: Kit, revocations: Revocations) -> NoReturn:
    """Announce each new connection to the coordinator, and say why while there is none."""
    announced = None
    reported = None
    report_at = time.monotonic() + REPORT_AFTER
    while True:
        connection = client.connection()
        if connection and connection is not announced and client.announce():
            say(f"Site {kit.name} has logged in to the coordinator at {kit.address}")
            announced = connection
            reported = None
        if connection and connection is announced:
            report_at = time.monotonic() + REPORT_AFTER
        elif time.monotonic() > report_at:
            reason = _why_not_logged_in(kit, revocations)
            if reason != reported:
                say(f"Not logged in: {reason}")
                reported = reason
            report_at = time.monotonic() + REPORT_AFTER
        time.sleep(TICK)


def _why_not_logged_in(kit: Kit, revocations: Revocations) -> str:
    try:
        return why_unreachable(kit, revocations) or (
            f"the coordinator at {kit.address} is there, but has not let this site log in; if "
            "that lasts, check its clock and its log, and whether this kit has been revoked"
        )
    except CelltideError as error:
        return str(error)
