"""The other parties of the refusal tests. Runs only inside a test's network namespace."""

import http.client
import json
import os
import select
import socket
import ssl
import sys
import time
from pathlib import Path

from celltide.flare.kits import Role, load_kit, pem_files
from celltide.flare.revocations import Revocations

COORDINATOR, ELSEWHERE = ("127.0.0.1", 8002), ("127.0.0.1", 9000)
GRACE = 1.5  # seconds for a connection that must not come; unguarded, it comes at once


def knock(kit, *own):
    """Whether the coordinator speaks HTTP with a client that shows the certificate `own`."""
    kit = load_kit(Path(kit), Role.ADMIN)
    context = ssl.create_default_context(cafile=kit.files.root)
    context.check_hostname = False
    if own:
        context.load_cert_chain(*own)
    try:
        connection = http.client.HTTPSConnection(kit.host, kit.port, context=context)
        connection.request("GET", "/")
        return bool(connection.getresponse().status)
    except (ConnectionError, ssl.SSLError):
        return False


def commands(kit, role, *lines):
    """The replies to FLARE admin commands, or None without a session."""
    from nvflare.fuel.hci.client.file_transfer import FileTransferModule

    from celltide.flare.internals import AdminSession

    kit = load_kit(Path(kit), Role(role))
    for _ in range(60 if role == "admin" else 1):
        transfers = FileTransferModule(str(kit.folder), str(kit.folder))
        session = AdminSession(kit, Revocations(kit), [transfers])
        if session.open():
            return [str(session.do_command(line)) for line in lines]
        session.close()
        time.sleep(0.5)
    return None


def pose(kit, connections=2, reply=b""):
    """Listen at the coordinator's address with any kit, and return what clients say after TLS.

    A site that is not logged in also probes, with a handshake alone, so it takes two connections.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*pem_files(Path(kit))[1:])
    heard = ""
    with socket.create_server(COORDINATOR) as server:
        for _ in range(connections):
            try:
                with context.wrap_socket(server.accept()[0], server_side=True) as client:
                    heard = client.recv(7).decode()
                    client.sendall(reply)
            except OSError:
                pass
            if heard:
                break
    return heard


def greet(kit):
    """What the first client that speaks says to the holder of `kit`."""
    return pose(kit, 100)


def called(listener):
    return bool(select.select([listener], [], [], GRACE)[0])


def redirect(kit):
    """Whether a site follows the coordinator's HTTP redirect."""
    moved = b"HTTP/1.1 302 Found\r\nLocation: http://%s:%d/\r\nContent-Length: 0\r\n\r\n"
    with socket.create_server(ELSEWHERE) as elsewhere:
        assert pose(kit, 100, moved % (ELSEWHERE[0].encode(), ELSEWHERE[1]))
        return called(elsewhere)


def connected_cell(kit):
    """FLARE's bare messaging with the coordinator's kit, once site-north has connected to it."""
    from nvflare.fuel.f3.cellnet.core_cell import CoreCell

    names = "ca_cert", "server_cert", "server_key"
    credentials = dict(zip(names, map(str, pem_files(Path(kit))), strict=True))
    cell = CoreCell("server", "http://{}:{}".format(*COORDINATOR), True, credentials)
    cell.start()
    while not cell.is_cell_connected("site-north"):
        time.sleep(0.05)
    return cell


def send(cell, kind, payload=None, **headers):
    """Send the site one message with exactly these headers, and wait until it has answered more."""
    from nvflare.fuel.f3.cellnet.defs import MessageHeaderKey, MessageType
    from nvflare.fuel.f3.message import Message

    usual = {"CHANNEL": "celltide", "TOPIC": "ask", "REQ_ID": "1", "DESTINATION": "site-north"}
    usual |= {"ORIGIN": "server", "FROM_CELL": "server", "MSG_TYPE": getattr(MessageType, kind)}
    named = {getattr(MessageHeaderKey, key): value for key, value in (usual | headers).items()}
    endpoint = cell.communicator.find_endpoint("site-north")
    cell.communicator.send(endpoint, cell.APP_ID, Message(named, payload))
    while not cell.send_request("celltide", "ask", "site-north", Message(), 5.0).payload:
        pass


def send_file(kit):
    """Send the site this file, in a request and in a reply to nothing."""
    from nvflare.fuel.f3.cellnet.defs import Encoding
    from nvflare.fuel.utils import fobs
    from nvflare.fuel.utils.fobs.datum import Datum

    cell = connected_cell(kit)
    for kind in ("REQ", "REPLY"):
        payload = fobs.dumps({"file": Datum.file_datum(__file__)})
        send(cell, kind, payload, PAYLOAD_ENCODING=Encoding.FOBS)


def send_address(kit):
    """Whether a site connects to the address in a CONN_URL header."""
    cell = connected_cell(kit)
    with socket.create_server(ELSEWHERE) as elsewhere:
        for kind in ("REQ", "REPLY"):
            send(cell, kind, FROM_CELL="relay", CONN_URL="http://{}:{}".format(*ELSEWHERE))
        return called(elsewhere)


def submit(kit, job):
    """Run a job through FLARE's public API. Returns its last status and its result's folder."""
    from nvflare.fuel.flare_api.flare_api import new_secure_session

    session = new_secure_session("admin@example.com", kit, timeout=300.0)
    while len(session.get_system_info().client_info) < 2:
        time.sleep(0.2)
    job_id = session.submit_job(job)
    while not (status := session.get_job_meta(job_id)["status"]).startswith("FINISHED"):
        time.sleep(0.2)
    return status, session.download_job_result(job_id)


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
    sys.stdout.flush()
    os._exit(0)
