"""The start and the end of a coordinator's or a site's process."""

import fcntl
import os
import signal
import sys
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NoReturn

from celltide.core.errors import CelltideError
from celltide.flare.kits import Kit
from celltide.flare.log import say

RENEW_WITHIN = timedelta(days=30)


def exit_when_stopped(with_stdin: bool = False) -> None:
    """Exit with 0 on SIGTERM or SIGINT and, `with_stdin`, when the parent closes our input."""
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, _exit)
    if with_stdin:
        threading.Thread(target=_exit_at_end_of_input, daemon=True).start()


def lock_state(kit: Kit, state: Path | None) -> Path:
    """The party's state folder, by default in its kit, locked for the life of the process."""
    folder = (state or kit.folder / "state").resolve()
    folder.mkdir(0o700, parents=True, exist_ok=True)
    try:
        fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise CelltideError(f"another process is already running on {folder}") from None
    return folder


def warn_of_expiry(kit: Kit) -> None:
    if kit.expires - datetime.now(UTC) < RENEW_WITHIN:
        say(f"The kit expires on {kit.expires:%F}; provision new kits before then")


def _exit(*_: object) -> NoReturn:
    """Every write is atomic, so there is nothing to finish, and FLARE's threads never end."""
    os._exit(0)


def _exit_at_end_of_input() -> NoReturn:
    os.read(sys.stdin.fileno(), 1)
    _exit()
