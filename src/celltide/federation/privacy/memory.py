"""The secrets that a site keeps during a run. They must be stored before its answer goes out."""

import msgspec


class RunKeys(msgspec.Struct, frozen=True):
    """Two private keys, and the `advert`: their public keys, signed by the site's identity."""

    agreement: bytes
    signing: bytes
    advert: bytes


class Turn(msgspec.Struct, frozen=True):
    """A site's latest part in a sum. Members of its group are known by their place in it."""

    run: int
    round: int
    digest: bytes  # of the request
    fewest: int  # survivors that it takes
    subject: str | None = None  # what was asked, if it may be in only one sum of a run
    payload: bytes = b""  # what it uploaded, and all that it will ever upload for this round
    place: int = 0
    seeds: tuple[bytes, ...] = ()  # of the mask shared with each member; at `place`, of its own
    signing_keys: tuple[bytes, ...] = ()
    survivors: tuple[int, ...] = ()  # the one list that it has signed
