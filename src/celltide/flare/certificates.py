"""X.509 certificates and RSA signatures, in the form that FLARE's login expects."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple, Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.x509.oid import NameOID

CLOCK_SLACK = timedelta(hours=1)  # a host whose clock is a little behind accepts a new kit

_PSS = padding.PSS(padding.MGF1(hashes.SHA256()), padding.PSS.DIGEST_LENGTH)
# At login FLARE signs a text of the server's choice with the same key. No text starts with 0xff.
_DOMAIN = b"\xffcelltide"


class Holder(NamedTuple):
    """Whom a certificate names, and which of that party's certificates it is."""

    name: str
    serial: str

    @classmethod
    def of(cls, certificate: x509.Certificate) -> Self:
        (name,) = certificate.subject.get_attributes_for_oid(NameOID.COMMON_NAME)
        return cls(str(name.value), f"{certificate.serial_number:x}")


@dataclass(frozen=True)
class Credentials:
    """A party's private key, its certificate, and the root certificate that issued that."""

    key: rsa.RSAPrivateKey
    certificate: x509.Certificate
    root: x509.Certificate

    @classmethod
    def load(cls, root: Path, certificate: Path, key: Path) -> Self:
        """Read three PEM files. Raises `ValueError` unless they belong together."""
        # Testing the primes takes longer than all else, and the key is the party's own.
        private = serialization.load_pem_private_key(
            key.read_bytes(), password=None, unsafe_skip_rsa_key_validation=True
        )
        own = x509.load_pem_x509_certificate(certificate.read_bytes())
        issuer = x509.load_pem_x509_certificate(root.read_bytes())
        if not isinstance(private, rsa.RSAPrivateKey) or private.public_key() != own.public_key():
            raise ValueError(f"{key} is not the RSA key of {certificate}")
        if not is_issued_by(own, issuer):
            raise ValueError(f"{certificate} was not issued by {root}")
        return cls(private, own, issuer)

    def save(self, root: Path, certificate: Path, key: Path) -> None:
        """Write three PEM files. Only its owner can read the key."""
        pem = serialization.Encoding.PEM
        root.write_bytes(self.root.public_bytes(pem))
        certificate.write_bytes(self.certificate.public_bytes(pem))
        key.touch(0o600)
        key_format = serialization.PrivateFormat.TraditionalOpenSSL
        key.write_bytes(self.key.private_bytes(pem, key_format, serialization.NoEncryption()))

    def sign(self, data: bytes) -> bytes:
        return self.key.sign(_DOMAIN + data, _PSS, hashes.SHA256())


def is_signed_by(certificate: x509.Certificate, data: bytes, signature: bytes) -> bool:
    """Whether `signature` is what `Credentials.sign` gives for `data`, at that holder."""
    key = certificate.public_key()
    if not isinstance(key, rsa.RSAPublicKey):
        return False
    try:
        key.verify(signature, _DOMAIN + data, _PSS, hashes.SHA256())
    except InvalidSignature:
        return False
    return True


def is_issued_by(certificate: x509.Certificate, root: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(root)
    except (InvalidSignature, TypeError, ValueError):
        return False
    return True


def is_in_date(certificate: x509.Certificate) -> bool:
    return certificate.not_valid_before_utc <= datetime.now(UTC) <= certificate.not_valid_after_utc


def new_authority(name: str, days: int) -> Credentials:
    """A root certificate, which signs itself, and its key."""
    key = _new_key()
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
    signs_certificates = x509.KeyUsage(
        digital_signature=True,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=True,
        crl_sign=True,
        encipher_only=False,
        decipher_only=False,
    )
    root = (
        _draft(subject, key, expires=datetime.now(UTC) + timedelta(days=days))
        .issuer_name(subject)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_certificates, critical=True)
        .sign(key, hashes.SHA256())
    )
    return Credentials(key, root, root)


def issue(authority: Credentials, name: str, flare_role: str | None = None) -> Credentials:
    """A new key for `name`, with a certificate that expires with the authority's."""
    key = _new_key()
    attributes = [x509.NameAttribute(NameOID.COMMON_NAME, name)]
    if flare_role:
        attributes.append(x509.NameAttribute(NameOID.UNSTRUCTURED_NAME, flare_role))
    issuer_key = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.key.public_key())
    certificate = (
        _draft(x509.Name(attributes), key, expires=authority.root.not_valid_after_utc)
        .issuer_name(authority.root.subject)
        .add_extension(issuer_key, critical=False)
        .sign(authority.key, hashes.SHA256())
    )
    return Credentials(key, certificate, authority.root)


def _new_key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


def _draft(
    subject: x509.Name, key: rsa.RSAPrivateKey, expires: datetime
) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(datetime.now(UTC) - CLOCK_SLACK)
        .not_valid_after(expires)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )
