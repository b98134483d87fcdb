"""Kits: each party's key and certificates, and where the coordinator is.

A kit holds no FLARE configuration, which can name code. Each party writes its own when it starts.
"""

import hashlib
import json
import re
import socket
import ssl
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from nvflare.apis.utils.format_check import name_check
from nvflare.lighter.utils import (
    Identity,
    generate_cert,
    generate_keys,
    serialize_cert,
    serialize_pri_key,
)

from celltide.core.errors import CelltideError
from celltide.core.files import replacing
from celltide.core.stored import check_format

AUTHORITY, COORDINATOR, ADMIN, SITE = "authority", "coordinator", "admin", "site"
FACTS, ROOT, CERTIFICATE, KEY = "kit.json", "root.pem", "certificate.pem", "key.pem"
PORT, DAYS, MAX_SITES = 8002, 360, 1000
CLOCK_SLACK = timedelta(hours=1)  # a host whose clock is a little behind accepts a new kit


def identity(site: str) -> str:
    """A site's name in its certificate, where FLARE allows only a few characters."""
    plain = re.fullmatch(r"[A-Za-z0-9_-]{1,58}", site)
    return f"{SITE}-{site if plain else hashlib.sha256(site.encode()).hexdigest()[:16]}"


def check_sites(sites: Sequence[str]) -> None:
    if not 1 <= len(sites) <= MAX_SITES:
        raise CelltideError(f"a federation has from 1 to {MAX_SITES} sites, not {len(sites)}")
    folders: dict[str, str] = {}
    for site in sites:
        if not site or not site.isprintable():
            raise CelltideError(f"{site!r} cannot be a site's name")
        if (folder := identity(site).lower()) in folders:
            raise CelltideError(f"the sites {folders[folder]!r} and {site!r} have the same name")
        folders[folder] = site


@dataclass(frozen=True)
class Kit:
    """`name` is the party's own. `sites` are all that have a kit, and only the admin is told."""

    folder: Path
    name: str
    host: str
    port: int
    sites: tuple[str, ...]
    expires: datetime

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port}"

    @property
    def files(self) -> tuple[str, ...]:
        """The paths of the root certificate, the party's certificate and its key."""
        return tuple(str(self.folder / name) for name in (ROOT, CERTIFICATE, KEY))

    def context(self) -> ssl.SSLContext:
        root, certificate, key = self.files
        context = ssl.create_default_context(cafile=root)
        context.check_hostname = False  # FLARE checks the coordinator's name, not its host's
        context.load_cert_chain(certificate, key)
        return context


def _certificate(path: Path) -> x509.Certificate:
    return x509.load_pem_x509_certificate(path.read_bytes())


def load_kit(folder: Path, role: str) -> Kit:
    """The kit in `folder`, if it is whole, private, in date and meant for `role`."""
    if not (folder / FACTS).is_file():
        raise CelltideError(
            f"{folder} is not a kit ({FACTS} is missing); name one of the folders that "
            "`celltide federation provision` wrote"
        )
    try:
        facts = json.loads((folder / FACTS).read_bytes())
        check_format(facts["format"], folder / FACTS, 1)
        if facts["role"] != role:
            raise CelltideError(f"{folder} is the {facts['role']}'s kit, not the {role}'s")
        certificate = _certificate(folder / CERTIFICATE)
        certificate.verify_directly_issued_by(_certificate(folder / ROOT))
        expires, sites = certificate.not_valid_after_utc, tuple(facts["sites"])
        kit = Kit(folder.resolve(), facts["name"], facts["host"], facts["port"], sites, expires)
        kit.context()
    except CelltideError:
        raise
    except (InvalidSignature, KeyError, TypeError, ValueError, FileNotFoundError, ssl.SSLError):
        raise CelltideError(
            f"the kit {folder} is damaged, or mixes files of different kits; copy it again"
        ) from None
    if (folder / KEY).stat().st_mode & 0o077:
        raise CelltideError(f"{folder / KEY} is open to other users; `chmod 600` it")
    if not certificate.not_valid_before_utc <= datetime.now(UTC) <= expires:
        raise CelltideError(
            f"the kit {folder} is valid from {certificate.not_valid_before_utc:%F} to "
            f"{expires:%F}; check this machine's clock, or provision new kits"
        )
    return kit


def obstacle(kit: Kit) -> str | None:
    """Why there is no TLS connection to the coordinator, which FLARE does not say.

    Raises if waiting cannot help.
    """
    try:
        with socket.create_connection((kit.host, kit.port), timeout=10) as connection:
            kit.context().wrap_socket(connection).close()
    except ssl.SSLCertVerificationError as error:
        raise CelltideError(
            f"cannot log in to the coordinator at {kit.address}: its certificate and the kit "
            f"{kit.folder} are not from the same provisioning, or have expired "
            f"({error.verify_message})"
        ) from None
    except OSError as error:
        return f"cannot reach the coordinator at {kit.address}: {error.strerror or 'timed out'}"
    return None


def _write_facts(folder: Path, facts: dict[str, Any]) -> None:
    with replacing(folder / FACTS) as scratch:
        scratch.write_text(json.dumps({"format": 1} | facts, indent=1))


def _issue(out: Path, subject: str, facts: dict[str, Any], days: int) -> None:
    """Write one kit, whole or not at all. The authority signs its own; all expire with it."""
    key, public = generate_keys()
    now, is_root = datetime.now(UTC), subject == AUTHORITY
    root = None if is_root else _certificate(out / AUTHORITY / ROOT)
    certificate = generate_cert(
        Identity(subject, role="project_admin" if subject == ADMIN else None),
        Identity(AUTHORITY),
        key if is_root else load_pem_private_key((out / AUTHORITY / KEY).read_bytes(), None),
        public,
        ca=is_root,
        not_valid_before=now - CLOCK_SLACK,
        not_valid_after=root.not_valid_after_utc if root else now + timedelta(days=days),
    )
    with TemporaryDirectory(dir=out, prefix=".partial-") as scratch:
        (folder := Path(scratch) / subject).mkdir(0o700)
        (folder / KEY).touch(0o600)
        (folder / KEY).write_bytes(serialize_pri_key(key))
        (folder / CERTIFICATE).write_bytes(serialize_cert(certificate))
        (folder / ROOT).write_bytes(serialize_cert(root or certificate))
        _write_facts(folder, facts)
        folder.rename(out / subject)


def provision(
    out: Path,
    sites: Sequence[str],
    host: str | None = None,
    port: int | None = None,
    days: int | None = None,
) -> tuple[Kit, list[Path]]:
    """Write kits into `out`, or add `sites` to the federation that is there.

    Returns the authority's kit, which signs the others, and the kits that are new.
    """
    check_sites(sites)
    known: tuple[str, ...] = ()
    if (out / AUTHORITY).exists():
        old = load_kit(out / AUTHORITY, AUTHORITY)
        if days or (host or old.host, port or old.port) != (old.host, old.port):
            raise CelltideError(
                f"{out} holds a federation at {old.address} until {old.expires:%F}; leave out "
                "--host, --port and --days to add sites, or give another --out"
            )
        host, port, known = old.host, old.port, old.sites
    elif out.exists() and any(out.iterdir()):
        raise CelltideError(f"{out} is not empty and has no {AUTHORITY} folder; give another --out")
    elif not host or name_check(host, "host_name")[0]:
        raise CelltideError("--host must be the coordinator's host name or IPv4 address")
    check_sites(everyone := sorted({*known, *sites}))
    place = {"host": host, "port": port or PORT}
    kits = {
        role: {
            "role": role,
            "name": role,
            **place,
            "sites": [] if role == COORDINATOR else everyone,
        }
        for role in (AUTHORITY, COORDINATOR, ADMIN)
    }
    kits |= {identity(site): {"role": SITE, "name": site, **place, "sites": []} for site in sites}
    out.mkdir(0o700, parents=True, exist_ok=True)
    wanted = [identity(site) for site in sites] if known else list(kits)
    new = [subject for subject in wanted if not (out / subject).exists()]
    for subject in new:
        _issue(out, subject, kits[subject], days or DAYS)
    for role in (ADMIN, AUTHORITY):
        if (out / role).exists():  # the admin's may have been handed out
            _write_facts(out / role, kits[role])
    return load_kit(out / AUTHORITY, AUTHORITY), [out / s for s in new if s != AUTHORITY]
