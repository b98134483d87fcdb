"""The authority's work: write kits, add sites, and revoke kits that were lost."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from celltide.core.errors import CelltideError
from celltide.core.files import replacing
from celltide.core.wording import listed
from celltide.flare.certificates import Credentials, Holder, issue, new_authority
from celltide.flare.kits import (
    DESCRIPTION,
    Description,
    Kit,
    Role,
    check_sites,
    common_name,
    load_kit,
    pem_files,
)
from celltide.flare.revocations import read_revocations

DEFAULT_PORT = 8002
DEFAULT_DAYS = 360

_LABEL = r"[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?"
_HOST_NAME = re.compile(rf"({_LABEL}\.)*{_LABEL}")


class Provisioned(NamedTuple):
    """The authority's kit, which lists all sites, and the folders of the kits that are new."""

    authority: Kit
    written: list[Path]


def provision(
    out: Path,
    sites: Sequence[str],
    host: str | None = None,
    port: int | None = None,
    days: int | None = None,
) -> Provisioned:
    """Write the kits of a new federation into `out`, or add `sites` to the one that is there.

    `host` and `port` are the coordinator's, and all kits expire after `days`. Those three are
    given only for a new federation.
    """
    check_sites(sites)
    wanted = [common_name(site) for site in sites]
    if _holds_kit(out / Role.AUTHORITY):
        authority = load_kit(out / Role.AUTHORITY, Role.AUTHORITY)
        if days or host not in (None, authority.host) or port not in (None, authority.port):
            raise CelltideError(
                f"{out} holds a federation at {authority.address} until {authority.expires:%F}; "
                "leave out `host`, `port` and `days` to add sites, or give another `out`"
            )
    else:
        authority = _create_authority(out, host, port or DEFAULT_PORT, days or DEFAULT_DAYS)
    if not authority.sites:  # new, or killed before its kits were complete
        wanted = [Role.COORDINATOR, Role.ADMIN, *wanted]
    all_sites = sorted({*authority.sites, *sites})
    check_sites(all_sites)
    missing = [name for name in wanted if not _holds_kit(out / name)]
    return _issue_kits(out, authority, all_sites, missing)


def revoke(out: Path, lost: Sequence[str], remove: bool = False) -> Provisioned:
    """Revoke the kits `lost` of the federation in `out`, and write new ones in their place.

    A kit is named as its folder is, such as admin or site-north. With `remove`, the sites leave
    the federation and get no new kit. The signed list goes into every kit that is in `out`.
    """
    authority = load_kit(out / Role.AUTHORITY, Role.AUTHORITY)
    site_kits = [common_name(site) for site in authority.sites]
    revocable = site_kits if remove else [Role.COORDINATOR, Role.ADMIN, *site_kits]
    if Role.AUTHORITY in lost:
        raise CelltideError("the authority's kit cannot be revoked; provision a new federation")
    if unknown := [name for name in lost if name not in revocable]:
        what = "site's kit" if remove else "kit"
        raise CelltideError(f"{out} has no {what} {unknown[0]!r}, only {listed(revocable, 20)}")
    leaving = set(lost) if remove else set()
    staying = [site for site in authority.sites if common_name(site) not in leaving]
    check_sites(staying)

    _record(out, authority, dict.fromkeys(lost))
    for name in lost:
        # Not the whole folder, in which a party that runs from here keeps its state.
        for path in (out / name / DESCRIPTION, *pem_files(out / name)):
            path.unlink(missing_ok=True)
    return _issue_kits(out, authority, staying, [] if remove else list(dict.fromkeys(lost)))


def change_port(out: Path, port: int) -> None:
    """Give the coordinator another port, in every kit that is in `out`."""
    for folder in filter(_holds_kit, out.iterdir()):
        about = msgspec.json.decode((folder / DESCRIPTION).read_bytes(), type=Description)
        _write_description(folder, msgspec.structs.replace(about, port=port))


def _create_authority(out: Path, host: str | None, port: int, days: int) -> Kit:
    if out.exists() and any(out.iterdir()):
        raise CelltideError(f"{out} is not empty and has no authority's kit; give another `out`")
    if not host or not _HOST_NAME.fullmatch(host):
        raise CelltideError("`host` must be the coordinator's host name or IPv4 address")
    out.mkdir(0o700, parents=True, exist_ok=True)
    about = Description(role=Role.AUTHORITY, name=Role.AUTHORITY, host=host, port=port)
    _write_kit(out / Role.AUTHORITY, about, new_authority(Role.AUTHORITY, days))
    return load_kit(out / Role.AUTHORITY, Role.AUTHORITY)


def _issue_kits(out: Path, authority: Kit, sites: list[str], names: list[str]) -> Provisioned:
    """Write the kits `names`, and make `sites` the federation's list."""
    descriptions = _describe_all(authority, sites)
    revoked = read_revocations(authority.folder, authority.credentials.root).replaced
    for name in names:
        flare_role = "project_admin" if name == Role.ADMIN else None
        credentials = issue(authority.credentials, name, flare_role)
        if name in revoked:
            _record(out, authority, {name: Holder.of(credentials.certificate).serial})
        _write_kit(out / name, descriptions[name], credentials)
    for role in (Role.ADMIN, Role.AUTHORITY):
        if _holds_kit(out / role):  # the admin's may have been handed out
            _write_description(out / role, descriptions[role])
    _record(out, authority, {})
    written = [out / name for name in names]
    return Provisioned(load_kit(authority.folder, Role.AUTHORITY), written)


def _describe_all(authority: Kit, sites: list[str]) -> dict[str, Description]:
    """Every kit's description, by the name of its folder."""

    def describe(role: Role, name: str) -> Description:
        told = tuple(sites) if role in (Role.AUTHORITY, Role.ADMIN) else ()
        return Description(
            role=role,
            name=name,
            host=authority.host,
            port=authority.port,
            sites=told,
            site_count=len(sites),
        )

    descriptions = {str(role): describe(role, role) for role in Role if role is not Role.SITE}
    return descriptions | {common_name(site): describe(Role.SITE, site) for site in sites}


def _record(out: Path, authority: Kit, changes: dict[str, str | None]) -> None:
    """Add `changes` to the list of revoked kits, and copy the list into every kit in `out`."""
    revocations = read_revocations(authority.folder, authority.credentials.root)
    if changes:
        revocations = revocations.updated(authority.credentials, changes)
        revocations.save(authority.folder)
    if revocations.number:
        for folder in filter(_holds_kit, out.iterdir()):
            revocations.save(folder)


def _holds_kit(folder: Path) -> bool:
    return (folder / DESCRIPTION).is_file()


def _write_kit(folder: Path, about: Description, credentials: Credentials) -> None:
    """The description comes last, so a folder holds a whole kit or none."""
    folder.mkdir(0o700, exist_ok=True)
    credentials.save(*pem_files(folder))
    _write_description(folder, about)


def _write_description(folder: Path, about: Description) -> None:
    with replacing(folder / DESCRIPTION) as scratch:
        scratch.write_bytes(msgspec.json.format(msgspec.json.encode(about)))
