"""FLARE's server or client in this process, configured by the installed package alone.

The two steps run inside these long-lived processes, not in FLARE jobs: a job does not outlive its
server, takes no restarted client back, and is the way in which code is shipped.
"""

import fcntl
import json
import os
import signal
import sys
import threading
import traceback
from argparse import Namespace
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NoReturn

from nvflare.apis.fl_component import FLComponent
from nvflare.apis.fl_constant import FLContextKey
from nvflare.apis.fl_context import FLContext
from nvflare.fuel.f3.cellnet.core_cell import CoreCell

from celltide.core.errors import CelltideError
from celltide.flare.kits import Kit
from celltide.flare.terms import Note, say

PROJECT = CHANNEL = COMMAND = "celltide"
SERVER = "server"  # FLARE's name for the coordinator's end of a connection
SCHEME = "http"  # a WebSocket, over TLS
RENEW_WITHIN = timedelta(days=30)

_LOG = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "handlers": {
        "file": {
            "class": "logging.handlers.RotatingFileHandler",
            "formatter": "plain",
            "filename": "log.txt",
            "maxBytes": 10_000_000,
            "backupCount": 1,
        }
    },
    "root": {"level": "WARNING", "handlers": ["file"]},
}
_NO_RIGHTS = {"format_version": "1.0", "permissions": {"project_admin": "none"}}


class Hook(FLComponent):
    """FLARE's only component here. It passes each event to the handler in the start arguments."""

    def handle_event(self, event_type: str, fl_ctx: FLContext) -> None:
        try:
            if (args := fl_ctx.get_prop(FLContextKey.ARGS)) and event_type in args.handlers:
                args.handlers[event_type](fl_ctx)
        except Exception:  # FLARE would go on without the handler's guards
            _crash()


def _crash() -> NoReturn:
    say(traceback.format_exc())
    os._exit(1)


def _leave(*_: object) -> NoReturn:
    """Every write is atomic, so there is nothing to finish, and FLARE's threads never end."""
    os._exit(0)


def claim(kit: Kit, state: Path | None, tethered: bool) -> Path:
    """The party's own folder, locked for life. A `tethered` party ends when its input does."""
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, _leave)
    if tethered:
        threading.Thread(target=lambda: _leave(os.read(sys.stdin.fileno(), 1)), daemon=True).start()
    state = (state or kit.folder / "state").resolve()
    state.mkdir(0o700, parents=True, exist_ok=True)
    try:
        fcntl.flock(os.open(state, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise CelltideError(f"another process is already running on {state}") from None
    if kit.expires - datetime.now(UTC) < RENEW_WITHIN:
        say(f"The kit expires on {kit.expires:%F}; provision new kits before then")
    return state


def credentials(kit: Kit) -> Note:
    keys = ("ssl_root_cert", "ssl_cert", "ssl_private_key")
    return dict(zip(keys, kit.files, strict=True)) | {"connection_security": "mtls"}


def host(
    main: Callable[[Namespace], None],
    side: str,
    config: Note,
    state: Path,
    handlers: dict[str, Callable[[FLContext], None]],
    *variables: str,
) -> NoReturn:
    """Run FLARE's `main` for `side`, server or client, and call `handlers` on its events."""
    workspace, hook = state / "flare", {"id": PROJECT, "path": f"{__name__}.{Hook.__name__}"}
    files = {
        f"startup/fed_{side}.json": {"format_version": 2} | config,
        "local/resources.json": {"format_version": 2, "components": [hook]},
        "local/authorization.json": _NO_RIGHTS,
        "local/log_config.json": _LOG,
    }
    for name, content in files.items():
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text(json.dumps(content))
    args = Namespace(workspace=str(workspace), local_rank=0, handlers=handlers)
    args.set = ["secure_train=true", f"org={PROJECT}", *variables]
    setattr(args, f"fed_{side}", f"fed_{side}.json")
    # FLARE would listen on loopback, in clear text, for job processes. No setting stops that, and
    # closing the port afterwards races with the thread that opens it.
    CoreCell._create_internal_listener = lambda *_: None
    try:
        main(args)
    except Exception:
        _crash()
    say("FLARE has stopped")
    os._exit(1)
