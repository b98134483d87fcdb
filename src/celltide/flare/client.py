"""A site as a FLARE client."""

import threading
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from nvflare.apis.event_type import EventType
from nvflare.apis.fl_context import FLContext
from nvflare.fuel.f3.cellnet.defs import MessageHeaderKey, MessagePropKey, ReturnCode
from nvflare.fuel.f3.cellnet.utils import make_reply
from nvflare.fuel.f3.endpoint import EndpointState
from nvflare.fuel.f3.message import Message
from nvflare.private.fed.app.client import client_train
from nvflare.private.fed.client.client_req_processors import ClientRequestProcessors

from celltide.core.errors import CelltideError
from celltide.data.locations import read_locations
from celltide.flare import host
from celltide.flare.kits import COORDINATOR, SITE, Kit, identity, load_kit, obstacle
from celltide.flare.member import Member
from celltide.flare.terms import say, shown
from celltide.io.options import ReadOptions

TICK, PATIENCE, HEARTBEAT = 0.2, 10.0, 30  # seconds


def _screen(message: Message) -> Message | None:
    """Refuse, before it is even decoded, every request but the coordinator's notes."""
    channel, topic, origin = map(
        message.get_header,
        (MessageHeaderKey.CHANNEL, MessageHeaderKey.TOPIC, MessageHeaderKey.ORIGIN),
    )
    holder = message.get_prop(MessagePropKey.COMMON_NAME)
    if (channel, origin, holder) == (host.CHANNEL, host.SERVER, COORDINATOR):
        return None
    say(f"Refused a request that is not part of a celltide run: {shown(channel)} {shown(topic)}")
    return make_reply(ReturnCode.INVALID_REQUEST, error="this site takes only celltide runs")


def _watch(kit: Kit, client: Any) -> None:
    """Announce each new connection to the coordinator, and say so while there is none."""
    cell, announced, told, since = client.cell.core_cell, None, None, time.monotonic()
    while True:
        endpoint = cell.communicator.find_endpoint(host.SERVER)
        if client.token and endpoint and endpoint.state == EndpointState.READY:
            if endpoint is not announced:
                reply = cell.send_request(host.CHANNEL, "arrive", host.SERVER, Message(), 2.0)
                if reply.get_header(MessageHeaderKey.RETURN_CODE) == ReturnCode.OK:
                    announced, told = endpoint, None
                    say(f"Site {kit.name} has logged in to the coordinator at {kit.address}")
            if endpoint is announced:
                since = time.monotonic()
        if time.monotonic() > since + PATIENCE:
            try:
                why = obstacle(kit) or (
                    f"the coordinator at {kit.address} is there, but has not let this site log "
                    "in; if that lasts, check its clock and its log"
                )
            except CelltideError as error:
                why = str(error)
            if why != told:
                say(f"Not logged in: {why}")
            told, since = why, time.monotonic()
        time.sleep(TICK)


def _log_in(kit: Kit, member: Member, context: FLContext) -> None:
    client = context.get_engine().client
    while not client.net_agent:  # another thread is still starting the cell
        time.sleep(TICK)
    cell = client.cell.core_cell
    cell.set_message_interceptor(_screen)
    cell.register_request_cb(
        host.CHANNEL, "ask", lambda message: Message(payload=member.answer(message.payload))
    )
    threading.Thread(target=_watch, args=(kit, client), daemon=True).start()
    client.register(context)
    while not client.token:  # FLARE gives up on a server that is only just starting
        time.sleep(1)
        client.communicator.heartbeat_done = False
        client.register(context)


def join(
    kit_folder: Path,
    files: Sequence[Path],
    reading: ReadOptions,
    out: Path | None = None,
    state: Path | None = None,
    share_data: bool = False,
    locations: Path | None = None,
    tethered: bool = False,
) -> NoReturn:
    """Be a site until the process is stopped. Each finished run leaves its model in `out`."""
    kit = load_kit(kit_folder, SITE)
    state = host.claim(kit, state, tethered)
    location = read_locations(locations).get(kit.name) if locations else None
    if locations and not location:
        raise CelltideError(f"{locations} lacks the site {kit.name!r}")
    member = Member(kit.name, files, reading, state, out or state / "model", share_data, location)
    told = None
    while why := obstacle(kit):
        if why != told:
            say(f"Not logged in: {why}. Trying again")
        told = why
        time.sleep(1)
    ClientRequestProcessors.request_processors.clear()  # deploying, jobs, shells and logs
    service = {"target": kit.address, "scheme": host.SCHEME}
    config = {
        "servers": [{"name": host.PROJECT, "service": service, "identity": COORDINATOR}],
        "client": host.credentials(kit) | {"client_register_interval": 0.5},
    }
    handlers: Any = {EventType.BEFORE_CLIENT_REGISTER: partial(_log_in, kit, member)}
    variables = f"uid={identity(kit.name)}", f"heart_beat_interval={HEARTBEAT}"
    host.host(client_train.main, "client", config, state, handlers, *variables)
