"""A site's certificate as its identity in secure aggregation."""

from collections.abc import Callable
from dataclasses import dataclass

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from celltide.flare.certificates import Credentials, Holder, is_in_date, is_issued_by, is_signed_by
from celltide.flare.kits import Kit, common_name
from celltide.flare.revocations import Revocations

_LENGTH = 2  # bytes that give the certificate's length


@dataclass(frozen=True)
class CertifiedIdentity:
    """Signs a site's keys, and checks other sites' against the root certificate.

    A signature carries the signer's certificate, so a site need not know its peers beforehand.
    `speaks_for(holder, site)` says whether a certificate from that root is the site's current one.
    """

    credentials: Credentials
    speaks_for: Callable[[Holder, str], bool]

    def sign(self, data: bytes) -> bytes:
        certificate = self.credentials.certificate.public_bytes(Encoding.DER)
        return len(certificate).to_bytes(_LENGTH) + certificate + self.credentials.sign(data)

    def verify(self, site: str, data: bytes, signature: bytes) -> bool:
        end = _LENGTH + int.from_bytes(signature[:_LENGTH])
        try:
            certificate = x509.load_der_x509_certificate(signature[_LENGTH:end])
        except (ValueError, x509.InvalidVersion):
            return False
        return (
            is_issued_by(certificate, self.credentials.root)
            and is_in_date(certificate)
            and self.speaks_for(Holder.of(certificate), site)
            and is_signed_by(certificate, data, signature[end:])
        )


def kit_identity(kit: Kit, revocations: Revocations) -> CertifiedIdentity:
    """The identity in a site's kit. Keys that a revoked kit has signed count for nothing."""

    def speaks_for(holder: Holder, site: str) -> bool:
        return holder.name == common_name(site) and not revocations.current().revokes(holder)

    return CertifiedIdentity(kit.credentials, speaks_for)
