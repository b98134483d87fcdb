"""The coordinator as a FLARE server."""

import socket
import threading
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NoReturn

from nvflare.apis.event_type import EventType
from nvflare.apis.fl_context import FLContext
from nvflare.fuel.f3.cellnet.defs import MessageHeaderKey, MessagePropKey, MessageType, ReturnCode
from nvflare.fuel.f3.cellnet.utils import make_reply
from nvflare.fuel.f3.endpoint import EndpointState
from nvflare.fuel.f3.message import Message
from nvflare.fuel.hci.conn import Connection
from nvflare.fuel.hci.reg import CommandModule, CommandModuleSpec, CommandSpec
from nvflare.fuel.hci.server.constants import ConnProps
from nvflare.private.defs import CellChannel
from nvflare.private.fed.app.server import server_train
from nvflare.private.fed.server.server_cmd_modules import ServerCommandModules

from celltide.core.errors import CelltideError
from celltide.flare import host
from celltide.flare.kits import ADMIN, COORDINATOR, MAX_SITES, load_kit
from celltide.flare.office import Office
from celltide.flare.terms import Note, say
from celltide.forecasting.folder import CHECKPOINT


class Switchboard:
    """The `Line` to the sites, on FLARE's connections."""

    def __init__(self) -> None:
        self.cell: Any = None
        self.arrived: dict[str, Any] = {}

    def attach(self, cell: Any) -> None:
        self.cell = cell
        cell.add_incoming_filter("*", "*", _screen)
        cell.register_request_cb(host.CHANNEL, "arrive", self._arrive)

    def _arrive(self, message: Message) -> Message:
        endpoint = message.get_prop(MessagePropKey.ENDPOINT)
        self.arrived = self.arrived | {endpoint.name: endpoint}
        say(f"{endpoint.name} has logged in")
        return make_reply(ReturnCode.OK)

    def sessions(self) -> dict[str, object]:
        find = self.cell.communicator.find_endpoint
        return {
            name: endpoint
            for name, endpoint in self.arrived.items()
            if find(name) is endpoint and endpoint.state == EndpointState.READY
        }

    def ask(self, site: str, note: Note, seconds: float) -> Future[Note]:
        future, request = Future[Note](), Message(payload=note)

        def send() -> None:
            answer = None
            try:
                reply = self.cell.send_request(host.CHANNEL, "ask", site, request, seconds)
                answer = reply.payload
            finally:
                future.set_result(answer if isinstance(answer, dict) else {})

        threading.Thread(target=send, daemon=True).start()
        return future


def _screen(message: Message) -> Message | None:
    """Drop what a certificate does not entitle its holder to send.

    FLARE would let a site's certificate open an admin session, and relay between sites.
    """
    header, holder = message.get_header, message.get_prop(MessagePropKey.COMMON_NAME)
    as_site = header(MessageHeaderKey.ORIGIN) == holder and (
        header(MessageHeaderKey.MSG_TYPE) != MessageType.REQ
        or header(MessageHeaderKey.CHANNEL) in (host.CHANNEL, CellChannel.SERVER_MAIN)
    )
    if header(MessageHeaderKey.DESTINATION) == host.SERVER and (as_site or holder == ADMIN):
        return None
    return make_reply(ReturnCode.UNAUTHENTICATED)


class Commands(CommandModule):
    """Takes the place of FLARE's commands for jobs, shells and logs."""

    def __init__(self, office: Office) -> None:
        self.office = office

    def _handle(self, connection: Connection, args: list[str]) -> None:
        connection.append_dict(self.office.answer(connection.get_prop(ConnProps.CMD_PROPS)))

    def get_spec(self) -> CommandModuleSpec:
        spec = CommandSpec(host.COMMAND, "Train by federated learning.", host.COMMAND, self._handle)
        return CommandModuleSpec(host.PROJECT, [spec])


def serve(kit_folder: Path, state: Path | None = None, tethered: bool = False) -> NoReturn:
    """Be the coordinator until the process is stopped."""
    kit = load_kit(kit_folder, COORDINATOR)
    state = host.claim(kit, state, tethered)
    address = "127.0.0.1" if kit.host in ("localhost", "127.0.0.1") else "0.0.0.0"
    try:  # FLARE would keep trying in silence
        socket.create_server((address, kit.port)).close()
    except OSError as error:
        raise CelltideError(f"cannot listen on port {kit.port}: {error.strerror}") from None
    office = Office(state / CHECKPOINT, switchboard := Switchboard())
    ServerCommandModules.cmd_modules[:] = [Commands(office)]

    def started(context: FLContext) -> None:
        switchboard.attach(context.get_engine().get_cell().core_cell)
        office.open()
        say(f"The coordinator is listening on {address}:{kit.port}")

    server = {
        "name": host.PROJECT,
        "service": {"target": f"{address}:{kit.port}", "scheme": host.SCHEME},
        "auth_identity": COORDINATOR,
        "max_num_clients": MAX_SITES,
    }
    config = {"servers": [server | host.credentials(kit)]}
    host.host(server_train.main, "server", config, state, {EventType.SYSTEM_BOOTSTRAP: started})
