"""Every use of FLARE's private names, which is why its version is pinned.

celltide's two steps run inside FLARE's long-lived server and client processes, not in FLARE jobs:
a job does not outlive its server, takes no restarted client back, and is the way in which code is
shipped. This file starts those processes, shuts what they would leave open, and carries bytes
between them. It knows nothing of what the bytes mean.
"""

import base64
import json
import logging
import os
import threading
import time
import traceback
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn

import aiohttp
from nvflare.apis.event_type import EventType
from nvflare.apis.fl_component import FLComponent
from nvflare.apis.fl_constant import FLContextKey
from nvflare.apis.fl_context import FLContext
from nvflare.apis.fl_exception import FLCommunicationError
from nvflare.fuel.f3.cellnet.core_cell import CoreCell
from nvflare.fuel.f3.cellnet.defs import MessageHeaderKey, MessagePropKey, MessageType, ReturnCode
from nvflare.fuel.f3.cellnet.utils import make_reply
from nvflare.fuel.f3.drivers import aio_http_driver, net_utils
from nvflare.fuel.f3.endpoint import EndpointState
from nvflare.fuel.f3.message import Message
from nvflare.fuel.f3.sfm import conn_manager
from nvflare.fuel.hci.client import api as admin_api
from nvflare.fuel.hci.client.api import AdminAPI
from nvflare.fuel.hci.client.api_status import APIStatus
from nvflare.fuel.hci.conn import Connection
from nvflare.fuel.hci.reg import CommandModule, CommandModuleSpec, CommandSpec
from nvflare.fuel.hci.server.constants import ConnProps
from nvflare.fuel.utils.fobs import lobs
from nvflare.private.defs import CellChannel
from nvflare.private.fed.authenticator import Authenticator

from celltide.flare.kits import MAX_SITES, Kit, Role, common_name
from celltide.flare.log import printable, say
from celltide.flare.revocations import Revocations
from celltide.flare.tls import tls_context

Answer = Callable[[bytes], bytes]
Handlers = dict[str, Callable[[FLContext], None]]  # by FLARE's event

NAME = "celltide"  # of the FLARE project, of its message channel and of its one admin command
SERVER = "server"  # FLARE's name for the coordinator's end of a connection
SCHEME = "http"  # a WebSocket, over TLS
HEARTBEAT = 30  # seconds
ADMIN_TIMEOUT = 15  # seconds for a login or a command
LONGEST_RECONNECT = 2  # seconds between a site's attempts to connect

_LOGGING = {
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


# What FLARE would leave open


def _harden(kit: Kit, revocations: Revocations) -> None:
    """Change FLARE, for this whole process, where no setting does."""
    # Its own TLS context for a client also trusts the system's authorities.
    context = tls_context(kit, revocations)
    net_utils.get_ssl_context = lambda *_: context

    # It would write a file that a message carries under /tmp, or download one that it names.
    lobs.get_datum_dir = _refuse_file
    lobs.get_dot_handler = _refuse_file

    # It would connect to the address in a message's CONN_URL header, or in an HTTP redirect.
    CoreCell._add_adhoc_connector = lambda *_: None
    no_redirects = aiohttp.TraceConfig()
    no_redirects.on_request_redirect.append(_refuse_redirect)
    aio_http_driver.aiohttp = SimpleNamespace(
        ClientSession=partial(aiohttp.ClientSession, trace_configs=[no_redirects]),
        WSMsgType=aiohttp.WSMsgType,
    )

    # It would listen on loopback, in clear text, for job processes. Closing that port afterwards
    # races with the thread that opens it.
    CoreCell._create_internal_listener = lambda *_: None


def _refuse_file(*_: object) -> NoReturn:
    say("Refused a message that carries a file")
    raise PermissionError("celltide takes no files")


async def _refuse_redirect(*_: object) -> NoReturn:
    say("Refused to be redirected to another address")
    raise ConnectionRefusedError("celltide follows no redirects")


def _before_connecting(prepare: Callable[[CoreCell], None]) -> None:
    """Have `prepare` called on this process's cell before any message can reach it."""
    start = CoreCell.start

    def prepare_and_start(cell: CoreCell) -> None:
        prepare(cell)
        start(cell)

    CoreCell.start = prepare_and_start


def _screen_at_coordinator(message: Message) -> Message | None:
    """Drop what a certificate does not entitle its holder to send.

    FLARE would let a site's certificate open an admin session, and relay between sites.
    """
    header = message.get_header
    holder = message.get_prop(MessagePropKey.COMMON_NAME)
    is_reply = header(MessageHeaderKey.MSG_TYPE) != MessageType.REQ
    open_to_sites = is_reply or header(MessageHeaderKey.CHANNEL) in (NAME, CellChannel.SERVER_MAIN)
    entitled = holder == Role.ADMIN or (open_to_sites and header(MessageHeaderKey.ORIGIN) == holder)
    if entitled and header(MessageHeaderKey.DESTINATION) == SERVER:
        return None
    return make_reply(ReturnCode.UNAUTHENTICATED)


def _screen_at_site(message: Message) -> Message | None:
    """Refuse, before it is even decoded, every request but celltide's own."""
    channel = message.get_header(MessageHeaderKey.CHANNEL)
    if channel == NAME:
        return None
    request = printable(f"{channel} {message.get_header(MessageHeaderKey.TOPIC)}")
    say(f"Refused a request that is not part of a celltide run: {request}")
    return make_reply(ReturnCode.INVALID_REQUEST, error="this site takes only celltide runs")


# Starting a server or a client


class Hook(FLComponent):
    """FLARE's only component here. It passes each event to the handler in the start arguments."""

    def handle_event(self, event_type: str, fl_ctx: FLContext) -> None:
        arguments = fl_ctx.get_prop(FLContextKey.ARGS)
        if arguments and event_type in arguments.handlers:
            try:
                os.chdir(arguments.started_in)  # FLARE has moved to its workspace
                arguments.handlers[event_type](fl_ctx)
            except Exception:  # FLARE would only log it, and go on half started
                _crash()


def tls_settings(kit: Kit) -> dict[str, str]:
    """The part of a FLARE server's or client's configuration that names the kit's files."""
    return {
        "ssl_root_cert": str(kit.files.root),
        "ssl_cert": str(kit.files.certificate),
        "ssl_private_key": str(kit.files.key),
        "connection_security": "mtls",
    }


def _run_main(
    main: Callable[[Namespace], None],
    side: str,
    config: dict[str, Any],
    state: Path,
    handlers: Handlers,
    variables: tuple[str, ...] = (),
) -> NoReturn:
    """Write a workspace for `side`, server or client, and run FLARE's `main` in it."""
    workspace = state / "flare"
    hook = {"id": NAME, "path": f"{__name__}.{Hook.__name__}"}
    files = {
        f"startup/fed_{side}.json": {"format_version": 2} | config,
        "local/resources.json": {"format_version": 2, "components": [hook]},
        "local/authorization.json": _NO_RIGHTS,
        "local/log_config.json": _LOGGING,
    }
    for name, content in files.items():
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text(json.dumps(content))
    arguments = Namespace(workspace=str(workspace), local_rank=0, handlers=handlers)
    arguments.started_in = Path.cwd()
    arguments.set = ["secure_train=true", f"org={NAME}", *variables]
    setattr(arguments, f"fed_{side}", f"fed_{side}.json")
    try:
        main(arguments)
    except Exception:
        _crash()
    say("FLARE has stopped")
    os._exit(1)


def _crash() -> NoReturn:
    """`sys.exit` would wait for FLARE's threads, which never end."""
    say(traceback.format_exc())
    os._exit(1)


def _payload(message: Message) -> bytes:
    """Empty if it is anything but bytes, as it is from celltide 0.1.0."""
    is_bytes = isinstance(message.payload, bytes | bytearray | memoryview)
    return bytes(message.payload) if is_bytes else b""


# The coordinator


class Server:
    """A FLARE server, and its connections to the sites."""

    def __init__(self, kit: Kit, state: Path, revocations: Revocations) -> None:
        self._kit = kit
        self._state = state
        self._revocations = revocations
        self._cell: Any = None
        self._announced: dict[str, Any] = {}

    def run(self, address: str, answer_admin: Answer, started: Callable[[], None]) -> NoReturn:
        """Listen on `address` for as long as the process lives. Calls `started` once it does."""
        from nvflare.private.fed.app.server import server_train
        from nvflare.private.fed.server.server_cmd_modules import ServerCommandModules

        _harden(self._kit, self._revocations)
        _before_connecting(self._prepare)
        # These are its commands for jobs, shells and logs.
        ServerCommandModules.cmd_modules[:] = [_AdminCommand(answer_admin)]
        server = {
            "name": NAME,
            "service": {"target": f"{address}:{self._kit.port}", "scheme": SCHEME},
            "auth_identity": Role.COORDINATOR,
            "max_num_clients": MAX_SITES,
        }
        config = {"servers": [server | tls_settings(self._kit)]}
        handlers: Handlers = {EventType.SYSTEM_BOOTSTRAP: lambda _: started()}
        _run_main(server_train.main, "server", config, self._state, handlers)

    def logged_in(self) -> set[str]:
        """The names in the certificates of all sites that are logged in."""
        return {name for name in self._announced if self._endpoint(name)}

    def connection(self, site: str) -> object | None:
        """None unless the site is logged in. It changes whenever the site connects anew."""
        return self._endpoint(common_name(site))

    def send(self, site: str, message: bytes, seconds: float) -> Future[bytes | None]:
        """The site's reply, or None if none comes within `seconds`."""
        future: Future[bytes | None] = Future()

        def exchange() -> None:
            payload = None
            try:
                request = Message(payload=message)
                reply = self._cell.send_request(NAME, "ask", common_name(site), request, seconds)
                if reply.get_header(MessageHeaderKey.RETURN_CODE) == ReturnCode.OK:
                    payload = _payload(reply)
            finally:
                future.set_result(payload)

        threading.Thread(target=exchange, daemon=True).start()
        return future

    def _endpoint(self, name: str) -> object | None:
        endpoint = self._announced.get(name)
        if endpoint is None or endpoint is not self._cell.communicator.find_endpoint(name):
            return None
        return endpoint if endpoint.state == EndpointState.READY else None

    def _prepare(self, cell: CoreCell) -> None:
        self._cell = cell
        cell.add_incoming_filter("*", "*", _screen_at_coordinator)
        cell.register_request_cb(NAME, "arrive", self._on_arrival)

    def _on_arrival(self, message: Message) -> Message:
        endpoint = message.get_prop(MessagePropKey.ENDPOINT)
        self._announced = self._announced | {endpoint.name: endpoint}  # other threads iterate
        say(f"{endpoint.name} has logged in")
        return make_reply(ReturnCode.OK)


class _AdminCommand(CommandModule):
    """FLARE's admin protocol is JSON, so the bytes travel as Base64."""

    def __init__(self, answer: Answer) -> None:
        self._answer = answer

    def get_spec(self) -> CommandModuleSpec:
        command = CommandSpec(NAME, "Train by federated learning.", NAME, self._handle)
        return CommandModuleSpec(NAME, [command])

    def _handle(self, connection: Connection, words: list[str]) -> None:
        request = base64.b64decode(connection.get_prop(ConnProps.CMD_PROPS).get("request", ""))
        connection.append_dict({"reply": base64.b64encode(self._answer(request)).decode()})


# A site


class Client:
    """A FLARE client, which answers the coordinator's messages with `answer`."""

    def __init__(self, kit: Kit, state: Path, revocations: Revocations, answer: Answer) -> None:
        self._kit = kit
        self._state = state
        self._revocations = revocations
        self._answer = answer
        self._client: Any = None

    def run(self) -> NoReturn:
        """Connect, and connect again whenever needed, for as long as the process lives."""
        from nvflare.private.fed.app.client import client_train
        from nvflare.private.fed.client.client_req_processors import ClientRequestProcessors

        _harden(self._kit, self._revocations)
        _before_connecting(self._prepare)
        ClientRequestProcessors.request_processors.clear()  # deploying, jobs, shells and logs
        conn_manager.MAX_WAIT = LONGEST_RECONNECT
        service = {"target": self._kit.address, "scheme": SCHEME}
        config = {
            "servers": [{"name": NAME, "service": service, "identity": Role.COORDINATOR}],
            "client": tls_settings(self._kit) | {"client_register_interval": 0.5},
        }
        handlers: Handlers = {EventType.BEFORE_CLIENT_REGISTER: self._register}
        variables = (f"uid={common_name(self._kit.name)}", f"heart_beat_interval={HEARTBEAT}")
        _run_main(client_train.main, "client", config, self._state, handlers, variables)

    def connection(self) -> object | None:
        """None unless the site is registered and connected. It changes with each new connection."""
        if not self._client or not self._client.token:
            return None
        endpoint = self._client.cell.core_cell.communicator.find_endpoint(SERVER)
        return endpoint if endpoint and endpoint.state == EndpointState.READY else None

    def announce(self) -> bool:
        """Tell the coordinator of a new connection, as FLARE registers only once. True if heard."""
        reply = self._client.cell.core_cell.send_request(NAME, "arrive", SERVER, Message(), 2.0)
        return bool(reply.get_header(MessageHeaderKey.RETURN_CODE) == ReturnCode.OK)

    def _prepare(self, cell: CoreCell) -> None:
        cell.set_message_interceptor(_screen_at_site)
        cell.register_request_cb(NAME, "ask", self._on_request)

    def _on_request(self, message: Message) -> Message:
        return Message(payload=self._answer(_payload(message)))

    def _register(self, context: FLContext) -> None:
        client = context.get_engine().client
        while not client.net_agent:  # another thread is still starting the cell
            time.sleep(0.05)
        self._client = client
        client.register(context)
        while not client.token:  # FLARE gives up on a server that is only just starting
            time.sleep(1)
            client.communicator.heartbeat_done = False
            client.register(context)


# The admin


class AdminSession(AdminAPI):
    """A FLARE admin session with the coordinator. `modules` add commands on the admin's side."""

    def __init__(
        self, kit: Kit, revocations: Revocations, modules: list[object] | None = None
    ) -> None:
        _harden(kit, revocations)
        # Its first try comes before the connection is up, and it would then sleep for a second.
        admin_api.Authenticator = lambda **given: Authenticator(**given | {"retry_interval": 0.05})
        logger = logging.getLogger("nvflare")
        if not logger.handlers:
            logger.addHandler(logging.NullHandler())
        config = {
            "ca_cert": str(kit.files.root),
            "client_cert": str(kit.files.certificate),
            "client_key": str(kit.files.key),
            "project_name": NAME,
            "server_identity": str(Role.COORDINATOR),
            "scheme": SCHEME,
            "connection_security": "mtls",
            "host": kit.host,
            "port": kit.port,
            "uid_source": "cert",
        }
        super().__init__(str(Role.ADMIN), config, modules or [], auto_login_max_tries=1)
        self.set_command_timeout(ADMIN_TIMEOUT)

    def open(self) -> bool:
        """Whether the coordinator grants the session now. Close it either way."""
        with suppress(FLCommunicationError):
            self.connect(ADMIN_TIMEOUT)
            return bool(self.login().get("status") == APIStatus.SUCCESS)
        return False

    def send(self, request: bytes) -> bytes | None:
        """The coordinator's reply, or None if none comes."""
        result = self.do_command(NAME, {"request": base64.b64encode(request).decode()})
        for item in result.get("data", ()):
            if item["type"] == "dict":
                return base64.b64decode(item["data"].get("reply", ""))
        return None

    def _print_hci(self, msg: str) -> None:
        """FLARE would greet on stdout."""
