"""The coordinator's process."""

import socket
from pathlib import Path
from typing import NoReturn

from celltide.core.errors import CelltideError
from celltide.flare.coordinator import Coordinator
from celltide.flare.internals import Server
from celltide.flare.kits import Role, load_kit
from celltide.flare.log import say
from celltide.flare.process import lock_state, warn_of_expiry
from celltide.flare.revocations import Revocations


def serve(kit_folder: Path, state: Path | None = None) -> NoReturn:
    """Be the coordinator until the process is stopped. Runs and logs are kept in `state`."""
    kit = load_kit(kit_folder, Role.COORDINATOR)
    state = lock_state(kit, state)
    warn_of_expiry(kit)
    address = "127.0.0.1" if kit.host in ("localhost", "127.0.0.1") else "0.0.0.0"
    try:  # FLARE would keep trying in silence
        socket.create_server((address, kit.port)).close()
    except OSError as error:
        raise CelltideError(f"cannot listen on port {kit.port}: {error.strerror}") from None
    revocations = Revocations(kit)
    server = Server(kit, state, revocations)
    coordinator = Coordinator(state, server, revocations.current)

    def started() -> None:
        coordinator.start()
        say(f"The coordinator is listening on {address}:{kit.port}")

    server.run(address, coordinator.answer, started)
