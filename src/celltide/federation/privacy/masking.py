"""The cryptography of a secure sum: the double masking of Bonawitz et al. (CCS 2017).

A site adds a mask of its own to its numbers, and one for each other member of its group, which
that member subtracts. The coordinator then names the survivors, whose uploads arrived. Each
survivor signs that list, and signs only one. Once it has seen that all survivors signed the same,
it reveals its own mask and those that it shares with the dropouts. Masks between two survivors are
never revealed, so they vanish only in the sum of all survivors; and the own mask of a dropout is
never revealed to them, so a late upload stays hidden.

Unlike in the paper, no secret is split into shares. That saves most of the bytes, at a price: if a
survivor fails before it has revealed, its group's sum is lost for that round.
"""

import secrets
from collections.abc import Sequence

import msgspec
import numpy as np
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from celltide.core.errors import RefusedError
from celltide.federation.messages import Group, Member
from celltide.federation.privacy.identity import KEY_BYTES, Identity, is_signed
from celltide.federation.privacy.memory import RunKeys, Turn
from celltide.federation.sums import Residues

SEED_BYTES = 16
_KEYS_LABEL = b"celltide run keys "


def new_keys(name: str, identity: Identity) -> RunKeys:
    """Keys from the operating system, and the advert that binds them to the site."""
    agreement, signing = secrets.token_bytes(KEY_BYTES), secrets.token_bytes(KEY_BYTES)
    public = (
        X25519PrivateKey.from_private_bytes(agreement).public_key().public_bytes_raw()
        + Ed25519PrivateKey.from_private_bytes(signing).public_key().public_bytes_raw()
    )
    return RunKeys(agreement, signing, public + identity.sign(_KEYS_LABEL + public + name.encode()))


def are_valid(keys: RunKeys, name: str, identity: Identity) -> bool:
    """Whether other sites accept these keys. They do not once the site's kit has been replaced."""
    try:
        _public_keys(Member(name, keys.advert), identity)
    except RefusedError:
        return False
    return True


def _public_keys(member: Member, identity: Identity) -> tuple[bytes, bytes]:
    """A member's key for agreement and its key for signing, if they really are its own."""
    public, signature = member.advert[: 2 * KEY_BYTES], member.advert[2 * KEY_BYTES :]
    if not identity.verify(member.name, _KEYS_LABEL + public + member.name.encode(), signature):
        raise RefusedError("a member of its group has keys that no kit of this federation signed")
    return public[:KEY_BYTES], public[KEY_BYTES:]


def expand(seed: bytes, length: int) -> Residues:
    """A mask: the key stream of AES in counter mode. Each seed serves only one."""
    stream = Cipher(algorithms.AES(seed), modes.CTR(bytes(16))).encryptor()
    return np.frombuffer(stream.update(bytes(8 * length)), "<u8")


def _pair_mask(seed: bytes, length: int, own: int, other: int) -> Residues:
    """Of two members, the earlier adds their mask and the later subtracts it."""
    mask = expand(seed, length)
    return mask if own < other else -mask


def hide(
    numbers: Residues, turn: Turn, group: Group, place: int, keys: RunKeys, identity: Identity
) -> tuple[Residues, Turn]:
    """Mask the `numbers` of the member at `place`, and note in `turn` what unmasking needs.

    Pair masks depend on the whole request, so they cancel only if all members got the same one.
    """
    private = X25519PrivateKey.from_private_bytes(keys.agreement)
    seeds, signing_keys = [], []
    for other, member in enumerate(group.members):
        agreement_key, signing_key = _public_keys(member, identity)
        if other == place:
            seed = secrets.token_bytes(SEED_BYTES)
            numbers = numbers + expand(seed, len(numbers))
        else:
            shared = private.exchange(X25519PublicKey.from_public_bytes(agreement_key))
            seed = HKDF(SHA256(), SEED_BYTES, salt=None, info=turn.digest).derive(shared)
            numbers = numbers + _pair_mask(seed, len(numbers), place, other)
        seeds.append(seed)
        signing_keys.append(signing_key)
    return numbers, msgspec.structs.replace(
        turn, place=place, seeds=tuple(seeds), signing_keys=tuple(signing_keys)
    )


def _statement(turn: Turn) -> bytes:
    return turn.digest + msgspec.msgpack.encode(turn.survivors)


def confirm(turn: Turn, survivors: tuple[int, ...], keys: RunKeys) -> tuple[bytes, Turn]:
    """Sign the list of survivors. The caller must see to it that a turn signs only one."""
    members = range(len(turn.seeds))
    if turn.place not in survivors or list(survivors) != sorted(set(survivors) & set(members)):
        raise RefusedError("the list of survivors does not fit its group")
    if len(survivors) < turn.fewest:
        raise RefusedError(f"a sum over {len(survivors)} sites is too small to hide it")
    turn = msgspec.structs.replace(turn, survivors=survivors)
    return Ed25519PrivateKey.from_private_bytes(keys.signing).sign(_statement(turn)), turn


def reveal(turn: Turn, signatures: Sequence[bytes]) -> bytes:
    """The seed of the site's own mask, then those that it shares with the dropouts."""
    statement = _statement(turn)
    agreed = len(signatures) == len(turn.survivors) > 0 and all(
        is_signed(turn.signing_keys[survivor], statement, signature)
        for survivor, signature in zip(turn.survivors, signatures, strict=True)
    )
    if not agreed:
        raise RefusedError("not all survivors of its group have signed the same list")
    dropouts = _dropouts(len(turn.seeds), turn.survivors)
    return b"".join(turn.seeds[member] for member in (turn.place, *dropouts))


def _dropouts(members: int, survivors: Sequence[int]) -> list[int]:
    return sorted(set(range(members)) - set(survivors))


def unmask(
    total: Residues, members: int, survivors: Sequence[int], revealed: Sequence[bytes]
) -> Residues | None:
    """The coordinator's part: the survivors' `total` less the masks that each has `revealed`.

    None if an answer has the wrong length.
    """
    dropouts = _dropouts(members, survivors)
    for place, answer in zip(survivors, revealed, strict=True):
        if len(answer) != SEED_BYTES * (1 + len(dropouts)):
            return None
        own, *shared = (answer[i : i + SEED_BYTES] for i in range(0, len(answer), SEED_BYTES))
        total = total - expand(own, len(total))
        for dropout, seed in zip(dropouts, shared, strict=True):
            total = total - _pair_mask(seed, len(total), place, dropout)
    return total
