"""The last round: every site gets the final model, and answers only that it has it."""

from celltide.core.arrays import Ints
from celltide.federation.ledger import Entry
from celltide.federation.messages import Request, Upload
from celltide.federation.site import Site, SiteState
from celltide.federation.stages.base import Direct, Replies
from celltide.federation.state import State


class Done(Direct):
    def _needed(self, asked: int) -> float:
        return 0

    def requests(self, state: State, sites: Ints) -> list[Request]:
        payloads = self._payloads(state.model_rows[sites], state.changes)
        requests = {
            payload: self._request(state, weights=(payload,), packed_curves=state.packed_curves)
            for payload in set(payloads)
        }
        return [requests[payload] for payload in payloads]

    def answer(self, site: Site, request: Request, memory: SiteState) -> tuple[Upload, SiteState]:
        return Upload(request.round), memory

    def close(self, state: State, replies: Replies, entry: Entry) -> tuple[State, Entry]:
        return state, entry
