"""How a site proves to other sites, through the coordinator, that a key is its own."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

KEY_BYTES, SIGNATURE_BYTES = 32, 64  # of Ed25519, whose keys are as long as X25519's


class Identity(Protocol):
    """A site's lasting signing key, and the means to check those of the others."""

    def sign(self, data: bytes) -> bytes:
        """A signature of at most 4 kB. It is made once in a run."""

    def verify(self, site_name: str, data: bytes, signature: bytes) -> bool:
        """Whether the site of that name signed `data`."""


def is_signed(public_key: bytes, data: bytes, signature: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(public_key).verify(signature, data)
    except (InvalidSignature, ValueError):
        return False
    return True


@dataclass(frozen=True)
class KeyIdentity:
    """An Ed25519 key that a root key has endorsed. A signature brings key and endorsement along."""

    key: Ed25519PrivateKey
    endorsement: bytes
    root: bytes  # the public key

    def sign(self, data: bytes) -> bytes:
        return self.key.public_key().public_bytes_raw() + self.endorsement + self.key.sign(data)

    def verify(self, site_name: str, data: bytes, signature: bytes) -> bool:
        key, endorsement = signature[:KEY_BYTES], signature[KEY_BYTES:-SIGNATURE_BYTES]
        endorsed = is_signed(self.root, key + site_name.encode(), endorsement)
        return endorsed and is_signed(key, data, signature[-SIGNATURE_BYTES:])


def issue(names: Iterable[str]) -> dict[str, KeyIdentity]:
    """An identity for each site, under a new root whose private key is then forgotten."""
    root = Ed25519PrivateKey.generate()
    identities = {}
    for name in names:
        key = Ed25519PrivateKey.generate()
        endorsement = root.sign(key.public_key().public_bytes_raw() + name.encode())
        identities[name] = KeyIdentity(key, endorsement, root.public_key().public_bytes_raw())
    return identities
