"""Mutual TLS that trusts the kit's root alone, and only kits that have not been revoked."""

import socket
import ssl
from typing import Any

from cryptography import x509

from celltide.core.errors import CelltideError
from celltide.flare.certificates import Holder
from celltide.flare.kits import Kit, Role
from celltide.flare.revocations import Revocations

CONNECT_TIMEOUT = 10  # seconds


def tls_context(kit: Kit, revocations: Revocations) -> ssl.SSLContext:
    """The context for an asyncio connection of the party that holds `kit`.

    The peer is checked at every read and write too, so a revocation also ends open connections.
    """

    class CheckedConnection(ssl.SSLObject):
        peer: Holder | None = None

        def do_handshake(self) -> None:
            super().do_handshake()
            self.peer = _peer_of(self)
            self._check()

        def read(self, *arguments: Any, **keywords: Any) -> bytes:
            self._check()
            return super().read(*arguments, **keywords)

        def write(self, data: Any) -> int:
            self._check()
            return super().write(data)

        def _check(self) -> None:
            if self.peer and (fault := _fault_of(self.peer, kit, revocations)):
                raise ssl.SSLError(fault)

    context = _kit_context(kit)
    context.sslobject_class = CheckedConnection
    return context


def why_unreachable(kit: Kit, revocations: Revocations) -> str | None:
    """Why there is no TLS connection to the coordinator, which FLARE does not say, or None.

    Raises `CelltideError` if waiting cannot help.
    """
    try:
        with (
            socket.create_connection((kit.host, kit.port), CONNECT_TIMEOUT) as plain,
            _kit_context(kit).wrap_socket(plain) as secured,
        ):
            fault = _fault_of(_peer_of(secured), kit, revocations)
    except ssl.SSLCertVerificationError as error:
        raise CelltideError(
            f"cannot log in to the coordinator at {kit.address}: its certificate and the kit "
            f"{kit.folder} are not from the same provisioning, or have expired "
            f"({error.verify_message})"
        ) from None
    except OSError as error:
        return f"cannot reach the coordinator at {kit.address}: {error.strerror or 'timed out'}"
    return f"the server at {kit.address} is refused: {fault}" if fault else None


def _kit_context(kit: Kit) -> ssl.SSLContext:
    """Not `ssl.create_default_context`, which would add the system's authorities."""
    listens = kit.role is Role.COORDINATOR
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if listens else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = False  # a certificate names a party, not a host: see `_fault_of`
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(kit.files.root)
    context.load_cert_chain(kit.files.certificate, kit.files.key)
    return context


def _peer_of(connection: ssl.SSLObject | ssl.SSLSocket) -> Holder:
    certificate = connection.getpeercert(binary_form=True)
    assert certificate, "the handshake requires one"
    return Holder.of(x509.load_der_x509_certificate(certificate))


def _fault_of(peer: Holder, kit: Kit, revocations: Revocations) -> str | None:
    """Why the holder of `kit` must not talk to `peer`, whose certificate is from the same root."""
    if kit.role is not Role.COORDINATOR and peer.name != Role.COORDINATOR:
        return f"it holds the kit of {peer.name}, not the coordinator's"
    if revocations.current().revokes(peer):
        return f"its kit, that of {peer.name}, has been revoked"
    return None
