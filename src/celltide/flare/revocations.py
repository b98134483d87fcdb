"""The authority's signed list of revoked kits, and the newest one that a party knows."""

import threading
from pathlib import Path
from typing import Literal, Self

import msgspec
from cryptography import x509

from celltide.core.errors import CelltideError
from celltide.core.files import replacing
from celltide.flare.certificates import Credentials, Holder, is_signed_by
from celltide.flare.kits import Kit
from celltide.flare.log import say

REVOKED = "revoked.json"


class RevocationList(msgspec.Struct, frozen=True, kw_only=True):
    """For each party whose kit was revoked, the serial of the kit that `replaced` it, or None.

    A standard CRL names the lost certificate, which the authority no longer has once the kit has
    been handed out. `authority` is the root certificate's serial. A higher `number` is newer.
    """

    format: Literal[1] = 1
    authority: str = ""
    number: int = 0
    replaced: dict[str, str | None] = {}
    signature: bytes = b""

    def revokes(self, holder: Holder) -> bool:
        return holder.name in self.replaced and self.replaced[holder.name] != holder.serial

    def updated(self, authority: Credentials, changes: dict[str, str | None]) -> Self:
        """The next list, signed."""
        unsigned = msgspec.structs.replace(
            self,
            authority=Holder.of(authority.root).serial,
            number=self.number + 1,
            replaced=self.replaced | changes,
        )
        return msgspec.structs.replace(unsigned, signature=authority.sign(unsigned._content()))

    def is_signed_by(self, root: x509.Certificate) -> bool:
        return is_signed_by(root, self._content(), self.signature)

    def save(self, folder: Path) -> None:
        with replacing(folder / REVOKED) as scratch:
            scratch.write_bytes(msgspec.json.format(msgspec.json.encode(self)))

    def _content(self) -> bytes:
        return msgspec.json.encode(msgspec.structs.replace(self, signature=b""), order="sorted")


def read_revocations(folder: Path, root: x509.Certificate) -> RevocationList:
    """The list in `folder`. Without one, or with one from another provisioning, an empty list."""
    path = folder / REVOKED
    if not path.exists():
        return RevocationList()
    damaged = CelltideError(f"{path} is damaged; copy it again from the authority's folder")
    try:
        found = msgspec.json.decode(path.read_bytes(), type=RevocationList)
    except msgspec.DecodeError:
        raise damaged from None
    if found.authority != Holder.of(root).serial:
        say(f"{path} is from another provisioning and revokes nothing; delete it")
        return RevocationList()
    if not found.is_signed_by(root):
        raise damaged
    return found


class Revocations:
    """The newest list that a party has seen.

    It watches the file in the kit, so that a list takes effect without a restart. One that the
    coordinator passes on is kept in the folder `state`.
    """

    def __init__(self, kit: Kit, state: Path | None = None) -> None:
        self._kit = kit
        self._state = state
        self._lock = threading.Lock()
        self._stamp = self._file_stamp()
        folders = [kit.folder, state] if state else [kit.folder]
        lists = [read_revocations(folder, kit.credentials.root) for folder in folders]
        self._newest = max(lists, key=lambda found: found.number)

    def current(self) -> RevocationList:
        with self._lock:
            stamp = self._file_stamp()
            if stamp != self._stamp:
                self._stamp = stamp
                try:
                    self._adopt(read_revocations(self._kit.folder, self._kit.credentials.root))
                except (CelltideError, OSError) as error:  # it may be only half copied
                    say(f"The list of revoked kits stays as it was: {error}")
            return self._newest

    def receive(self, offered: RevocationList) -> None:
        """Keep a list from another party, if the authority signed it and it is newer."""
        with self._lock:
            if offered.is_signed_by(self._kit.credentials.root):
                if self._state and offered.number > self._newest.number:
                    offered.save(self._state)
                self._adopt(offered)

    def _adopt(self, found: RevocationList) -> None:
        if found.number > self._newest.number:
            self._newest = found
            say(f"Revoked kits are refused: {', '.join(sorted(found.replaced))}")

    def _file_stamp(self) -> tuple[int, int] | None:
        try:
            status = (self._kit.folder / REVOKED).stat()
        except OSError:
            return None
        return status.st_size, status.st_ctime_ns
