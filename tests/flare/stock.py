"""The other parties of the refusal tests. Runs only inside a test's network namespace."""

import http.client
import json
import os
import ssl
import sys
import time
from pathlib import Path

from nvflare.fuel.hci.client.file_transfer import FileTransferModule

from celltide.flare.admin import log_in
from celltide.flare.kits import load_kit


def knock(kit, *own):
    """Whether the coordinator speaks HTTP with a client that shows the certificate `own`."""
    kit = load_kit(Path(kit), "admin")
    context = ssl.create_default_context(cafile=kit.files[0])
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
    kit = load_kit(Path(kit), role)
    for _ in range(20 if role == "admin" else 1):
        if api := log_in(kit, [FileTransferModule(str(kit.folder), str(kit.folder))]):
            return [str(api.do_command(line)) for line in lines]
        time.sleep(0.5)
    return None


if __name__ == "__main__":
    print(json.dumps({"knock": knock, "commands": commands}[sys.argv[1]](*sys.argv[2:])))
    sys.stdout.flush()
    os._exit(0)
