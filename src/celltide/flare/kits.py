"""A kit: one party's key and certificates, and where the coordinator is.

A kit holds no FLARE configuration, which can name code. Each party writes its own when it starts.
"""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

import msgspec

from celltide.core.errors import CelltideError
from celltide.flare.certificates import Credentials, is_in_date

FORMAT = 1
DESCRIPTION = "kit.json"
MAX_SITES = 1000


class Role(StrEnum):
    """Every role but `SITE` has one party, whose certificate and kit are named after it."""

    AUTHORITY = "authority"  # signs the other kits, and takes no part in training
    COORDINATOR = "coordinator"
    ADMIN = "admin"
    SITE = "site"


class Description(msgspec.Struct, frozen=True, kw_only=True):
    """What `kit.json` holds. Only the admin and the authority are told the `sites`.

    `site_count` is how many there were when the kit was written. A site trusts that number, and
    not the coordinator's, when it decides whether a sum over two is all that can be had.
    """

    format: int = FORMAT
    role: Role
    name: str
    host: str
    port: int
    sites: tuple[str, ...] = ()
    site_count: int | None = None


class _Versioned(msgspec.Struct):
    format: int


class PemFiles(NamedTuple):
    root: Path
    certificate: Path
    key: Path


def pem_files(folder: Path) -> PemFiles:
    return PemFiles(folder / "root.pem", folder / "certificate.pem", folder / "key.pem")


@dataclass(frozen=True)
class Kit:
    """`name` is the party's own, and `host` and `port` are the coordinator's."""

    folder: Path
    role: Role
    name: str
    host: str
    port: int
    sites: tuple[str, ...]
    site_count: int | None
    credentials: Credentials

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port}"

    @property
    def files(self) -> PemFiles:
        return pem_files(self.folder)

    @property
    def expires(self) -> datetime:
        return self.credentials.certificate.not_valid_after_utc


def common_name(site: str) -> str:
    """A site's name in its certificate and as its kit's folder. FLARE allows few characters."""
    if re.fullmatch(r"[A-Za-z0-9_-]{1,58}", site):
        return f"{Role.SITE}-{site}"
    return f"{Role.SITE}-{hashlib.sha256(site.encode()).hexdigest()[:16]}"


def check_sites(sites: Sequence[str]) -> None:
    """Refuse too many sites, and names that cannot be shown or would share a folder."""
    if not 1 <= len(sites) <= MAX_SITES:
        raise CelltideError(f"a federation has from 1 to {MAX_SITES} sites, not {len(sites)}")
    site_in_folder: dict[str, str] = {}
    for site in sites:
        if not site or not site.isprintable():
            raise CelltideError(f"{site!r} cannot be a site's name")
        folder = common_name(site).lower()
        if folder in site_in_folder:
            other = site_in_folder[folder]
            raise CelltideError(f"the sites {other!r} and {site!r} have the same name")
        site_in_folder[folder] = site


def load_kit(folder: Path, role: Role) -> Kit:
    """The kit in `folder`, if it is whole, private, in date and meant for `role`."""
    if not (folder / DESCRIPTION).is_file():
        raise CelltideError(
            f"{folder} is not a kit ({DESCRIPTION} is missing); name one of the folders that "
            "`celltide federation provision` wrote"
        )
    files = pem_files(folder)
    try:
        about = _read_description(folder / DESCRIPTION)
        credentials = Credentials.load(*files)
    except CelltideError:
        raise
    except (msgspec.DecodeError, FileNotFoundError, TypeError, ValueError):
        raise CelltideError(
            f"the kit {folder} is damaged, or mixes files of different kits; copy it again"
        ) from None
    if about.role != role:
        raise CelltideError(f"{folder} is the {about.role}'s kit, not the {role}'s")
    if files.key.stat().st_mode & 0o077:
        raise CelltideError(f"{files.key} is open to other users; `chmod 600` it")
    certificate = credentials.certificate
    if not is_in_date(certificate):
        raise CelltideError(
            f"the kit {folder} is valid from {certificate.not_valid_before_utc:%F} to "
            f"{certificate.not_valid_after_utc:%F}; check this machine's clock, or provision "
            "new kits"
        )
    return Kit(
        folder.resolve(),
        about.role,
        about.name,
        about.host,
        about.port,
        about.sites,
        about.site_count,
        credentials,
    )


def _read_description(path: Path) -> Description:
    text = path.read_bytes()
    found = msgspec.json.decode(text, type=_Versioned).format
    if found != FORMAT:
        raise CelltideError(
            f"{path} has format {found} and this celltide reads format {FORMAT}; upgrade celltide"
        )
    return msgspec.json.decode(text, type=Description)
