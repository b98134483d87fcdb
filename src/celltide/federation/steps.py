"""The seam: the two steps that every federation drives, in one process or across machines.

A site's step turns (request bytes, its state) into (upload bytes, its next state). The
coordinator's step turns (its state, the uploads) into its next state, and never sees traffic.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from celltide.core.errors import DamagedMessageError, RefusedError
from celltide.core.spans import format_span
from celltide.federation.ledger import Entry
from celltide.federation.messages import (
    Stage,
    pack_request,
    pack_upload,
    unpack_request,
    unpack_upload,
)
from celltide.federation.methods import Method
from celltide.federation.site import Site, SiteState
from celltide.federation.stages import procedure_of
from celltide.federation.stages.base import Replies
from celltide.federation.state import State

LONGEST_EXTRA = 1 << 16  # bytes that an upload may have beyond the whole model in float32


def requests(method: Method, state: State, absent: Collection[str] = ()) -> dict[str, bytes]:
    """What to send to whom now, in site order. Sites known to be `absent` are not asked."""
    procedure = procedure_of(method, state.stage)
    present = np.flatnonzero([site not in absent for site in state.sites])
    chosen = procedure.choose(state, present)
    asked = dict(zip(chosen.tolist(), procedure.requests(state, chosen), strict=True))
    return {state.sites[site]: pack_request(asked[site]) for site in sorted(asked)}


def site_step(
    method: Method, site: Site, message: bytes, state: SiteState
) -> tuple[bytes, SiteState]:
    """Answer one request. `method` is `method_of` the settings in the request."""
    request = unpack_request(message)
    if request.period != site.history.period:
        raise RefusedError(
            f"site {site.name} has periods of {format_span(site.history.period)}, but the "
            f"federation's are {format_span(request.period)}"
        )
    if request.calendar != site.history.calendar:
        site = replace(site, history=replace(site.history, calendar=request.calendar))
    upload, state = procedure_of(method, request.stage).answer(site, request, state)
    return pack_upload(upload), state


def coordinator_step(
    method: Method, state: State, asked: Mapping[str, bytes], uploads: Mapping[str, bytes]
) -> State:
    """Close the round in which `asked` went out and `uploads` came back in time.

    Damaged uploads are left out. Without a quorum the model stays as it is, and the stage repeats.
    """
    procedure = procedure_of(method, state.stage)
    longest = 4 * method.layout.size + LONGEST_EXTRA
    replies = Replies({}, [])
    sizes: dict[str, int] = {}
    rejected: dict[str, str] = {}
    for site, name in enumerate(state.sites):
        if name not in asked or name not in uploads:
            continue
        sizes[name] = len(uploads[name])
        try:
            upload = unpack_upload(uploads[name], state.round, longest)
            if upload.payload:
                replies.vectors[site] = procedure.decode(upload.payload)
            replies.scores.append(upload.scores)
        except DamagedMessageError as error:
            rejected[name] = str(error)

    needed = 0 if state.stage is Stage.DONE else max(method.settings.quorum * len(asked), 1)
    entry = Entry(
        round=state.round,
        stage=state.stage,
        uploads=sizes,
        missing=[name for name in asked if name not in uploads],
        rejected=rejected,
        uplink_bytes=sum(sizes.values()),
        downlink_bytes=sum(map(len, asked.values())),
        quorum=len(replies.scores) >= needed,
    )
    if entry.quorum:
        state, entry = procedure.close(state, replies, entry)
    return replace(state, round=state.round + 1, ledger=(*state.ledger, entry))
