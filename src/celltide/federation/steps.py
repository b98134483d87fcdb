"""The seam: the two steps that every federation drives, in one process or across machines.

A site's step turns (request bytes, its state) into (upload bytes, its next state). The
coordinator's step turns (its state, the uploads) into its next state, and never sees traffic.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from celltide.core.errors import DamagedMessageError, RefusedError
from celltide.core.spans import format_span
from celltide.federation.ledger import Entry
from celltide.federation.messages import (
    Request,
    Upload,
    pack_request,
    pack_upload,
    unpack_request,
    unpack_upload,
)
from celltide.federation.methods import Method
from celltide.federation.site import Site, SiteState
from celltide.federation.stages import procedure_of
from celltide.federation.state import State, stages_of

LONGEST_EXTRA = 1 << 16  # bytes that an upload may have beyond the whole model in float32


def requests(method: Method, state: State, absent: Collection[str] = ()) -> dict[str, bytes]:
    """What to send to whom now, in site order. Sites known to be `absent` are not asked."""
    present = np.arange(len(state.sites))
    if absent:
        present = present[[site not in absent for site in state.sites]]
    asked = procedure_of(method.at(state.period), state.stage).ask(state, present)
    return {state.sites[site]: pack_request(asked[site]) for site in sorted(asked)}


def site_step(
    method: Method, site: Site, message: bytes, state: SiteState
) -> tuple[bytes, SiteState]:
    """Answer one request. `method` is `method_of` the settings in the request.

    A real site must store its next state before the upload goes out.
    """
    request = unpack_request(message)
    method = method.at(request.period)
    _check(method, site, request)
    if request.calendar != site.history.calendar:
        site = replace(site, history=replace(site.history, calendar=request.calendar))
    upload, state = procedure_of(method, request.stage).answer(site, request, state)
    return pack_upload(upload), state


def _check(method: Method, site: Site, request: Request) -> None:
    if request.period != site.history.period:
        raise RefusedError(
            f"site {site.name} has periods of {format_span(site.history.period)}, but the "
            f"federation's are {format_span(request.period)}"
        )
    if site.guard:
        site.guard.floor.check(request.settings)
        if request.settings != method.settings:
            raise RefusedError("the request has other settings than the run")
        if request.stage not in stages_of(method):
            raise RefusedError(f"a run with these settings has no stage {request.stage}")


def coordinator_step(
    method: Method, state: State, asked: Mapping[str, bytes], uploads: Mapping[str, bytes]
) -> State:
    """Take in the `uploads` that came back in time after `asked` went out.

    That ends the round, unless the next state is `pending`. Damaged uploads are left out. Without a
    quorum the model stays as it is, and the stage repeats.
    """
    method = method.at(state.period)
    longest = 4 * method.layout.size + LONGEST_EXTRA
    messages: dict[int, bytes] = {}
    intact: dict[int, Upload] = {}
    rejected = {}
    for name in sorted(asked):
        site = bisect_left(state.sites, name)
        messages[site] = asked[name]
        try:
            if name in uploads:
                intact[site] = unpack_upload(uploads[name], state.round, longest)
        except DamagedMessageError as error:
            rejected[name] = str(error)

    entry = _with_traffic(state, asked, uploads, rejected)
    after, entry = procedure_of(method, state.stage).receive(state, messages, intact, entry)
    if after.pending:
        return replace(after, pending=replace(after.pending, entry=entry))
    return replace(after, round=state.round + 1, ledger=(*state.ledger, entry))


def _with_traffic(
    state: State, asked: Mapping[str, bytes], uploads: Mapping[str, bytes], rejected: dict[str, str]
) -> Entry:
    """The round's entry so far, with one more exchange."""
    blank = Entry(state.round, state.stage, {}, [], {}, 0, 0, quorum=False)
    entry = state.pending.entry if state.pending else blank
    sizes = Counter({name: len(uploads[name]) for name in sorted(asked) if name in uploads})
    sizes.update(entry.uploads)
    return entry.with_(
        uploads=dict(sizes),
        missing=[*entry.missing, *(name for name in asked if name not in uploads)],
        rejected=entry.rejected | rejected,
        uplink_bytes=sizes.total(),
        downlink_bytes=entry.downlink_bytes + sum(map(len, asked.values())),
    )
