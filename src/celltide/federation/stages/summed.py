"""The stages in which the coordinator learns only sums over groups of sites.

Without masks a round is one exchange. With them it is up to four, one for each `Phase`, and
`privacy/masking.py` says why that is safe. Both give the same sums.
"""

import hashlib
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from math import ceil
from typing import Any

import msgspec
import numpy as np

from celltide.core.arrays import Ints
from celltide.core.errors import DamagedMessageError, RefusedError
from celltide.federation.ledger import Entry
from celltide.federation.messages import (
    Group,
    Member,
    Phase,
    Request,
    Upload,
    pack_request,
    unpack_request,
)
from celltide.federation.privacy import budget
from celltide.federation.privacy.guard import Guard
from celltide.federation.privacy.memory import Turn
from celltide.federation.site import Site, SiteState
from celltide.federation.stages.base import Procedure
from celltide.federation.state import OpenSum, Pending, State
from celltide.federation.sums import Field, Form, Sum, cluster_of, groups_by_cluster
from celltide.settings import LARGEST_GROUP

USUAL_GROUP = 32  # sites at most, unless there is noise to share. Larger sums need wider numbers
GROUP_ON_A_RETRY = 8  # so that sites which spoil their groups' sums leave some groups sound
NOISE_MAKERS = 0.6  # under differential privacy, this share of a group makes all the noise needed
LONGEST_ADVERT = 4160

# Two payloads that are too short for numbers.
NOTHING = b""  # the site has nothing to add, and must not count towards the size of the group
OUT_OF_STEP = b"?"  # it has lost its keys, or has answered this round otherwise before a restart


class Summed(Procedure):
    """A stage says what is summed and what follows from the sums. The rest is done here."""

    def _subject(self, site: Site, request: Request) -> str | None:
        """A name for what the request asks, if a site may add that to only one sum in a run.

        Two sums of the same numbers, with and without a site, would give that site away.
        """
        return None

    def _cost(self, request: Request) -> float:
        """The share of a run's privacy budget that this request spends."""
        raise RefusedError(f"under differential privacy a site sends no {request.stage}")

    @abstractmethod
    def questions(self, state: State, clusters: Ints) -> list[dict[str, Any]]:
        """For groups that stand for these `clusters`, the fields of each one's request."""

    @abstractmethod
    def fields(self, request: Request, group: Group) -> dict[str, Field]:
        """What each site fills in."""

    @abstractmethod
    def contribute(self, site: Site, request: Request, form: Form) -> dict[str, Ints] | None:
        """The site's whole numbers for each field, or None if it has nothing to add."""

    def is_plausible(self, request: Request, total: Sum) -> bool:
        """Whether honest sites can have made a sum that is within the range of its fields."""
        return True

    @abstractmethod
    def close(self, state: State, sums: list[Sum], entry: Entry) -> tuple[State, Entry]:
        """As `receive`, after a round that had a quorum. There may be no sum."""

    def _has_quorum(self, state: State, pending: Pending, sums: list[Sum]) -> bool:
        """By default one sum is enough: to ask again would risk two sums of the same numbers."""
        return bool(sums or pending.idle)

    def _form(self, request: Request) -> Form:
        assert request.group
        return Form(self.fields(request, request.group), request.group.size)

    def _rho(self, request: Request) -> float:
        epsilon = request.settings.epsilon
        return budget.rho_of(epsilon) * self._cost(request) if epsilon else 0.0

    def _noise(self, request: Request, group: Group, sensitivity: float) -> float:
        """The deviation of one site's noise, in the levels of a form's only field."""
        whole = budget.deviation_for(sensitivity, self._rho(request))
        return max(whole / group.fewest**0.5, budget.LEAST_DEVIATION)

    # The site's half.

    def answer(self, site: Site, request: Request, memory: SiteState) -> tuple[Upload, SiteState]:
        if request.phase is Phase.NUMBERS:
            payload, memory = self._send_numbers(site, request, memory)
        elif request.phase is Phase.KEYS:
            payload, memory = _send_keys(site, memory)
        else:
            payload, memory = self._help_unmask(request, memory)
        return Upload(request.round, payload), memory

    def _send_numbers(
        self, site: Site, request: Request, memory: SiteState
    ) -> tuple[bytes, SiteState]:
        group = _checked_group(site, request)
        place = [member.name for member in group.members].index(site.name)
        digest = hashlib.sha256(pack_request(request)).digest() if group.masked else b""
        if group.masked:
            last = memory.turn
            if last and (request.run, request.round) <= (last.run, last.round):
                return (last.payload if last.digest == digest else OUT_OF_STEP), memory
            if not memory.keys or memory.keys.advert != group.members[place].advert:
                return OUT_OF_STEP, memory

        rho, epsilon = self._rho(request), request.settings.epsilon
        overdrawn = epsilon and memory.spent + rho > budget.rho_of(epsilon) * (1 + 1e-9)
        subject = self._subject(site, request)
        if overdrawn or subject in memory.opened:
            return NOTHING, memory
        form = self._form(request)
        filled = self.contribute(site, request, form)
        if filled is None:
            return NOTHING, memory
        if epsilon:
            filled = {n: budget.with_noise(filled[n], f.noise) for n, f in form.fields.items()}
            memory = replace(memory, spent=memory.spent + rho)
            if site.guard:
                site.guard.spend(rho)
        if not group.masked:
            return form.pack(form.join(filled)), memory

        from celltide.federation.privacy import masking

        assert memory.keys
        turn = Turn(request.run, request.round, digest, group.fewest, subject)
        identity = _guard(site).identity
        numbers, turn = masking.hide(form.join(filled), turn, group, place, memory.keys, identity)
        payload = form.pack(numbers)
        return payload, replace(memory, turn=msgspec.structs.replace(turn, payload=payload))

    def _help_unmask(self, request: Request, memory: SiteState) -> tuple[bytes, SiteState]:
        from celltide.federation.privacy import masking

        turn = memory.turn
        if not (turn and memory.keys and (turn.run, turn.round) == (request.run, request.round)):
            return OUT_OF_STEP, memory
        if request.phase is Phase.CONFIRM:
            if turn.survivors not in ((), request.survivors):
                return OUT_OF_STEP, memory
            signature, turn = masking.confirm(turn, request.survivors, memory.keys)
            return signature, replace(memory, turn=turn)
        seeds = masking.reveal(turn, request.signatures)
        if turn.subject and turn.subject not in memory.opened:
            memory = replace(memory, opened=(*memory.opened, turn.subject))
        return seeds, memory

    # The coordinator's half.

    def ask(self, state: State, present: Ints) -> dict[int, Request]:
        pending = state.pending
        if pending and pending.phase is not Phase.NUMBERS:
            return self._ask_survivors(state, pending)
        sites = self.choose(state, present)
        if state.masked and not pending:
            without_keys = [site for site in sites.tolist() if site not in state.adverts]
            if without_keys:
                return dict.fromkeys(without_keys, self._request(state, phase=Phase.KEYS))
        return self._ask_for_numbers(state, sites)

    def _fewest(self, state: State) -> int:
        """The smallest sum. A federation of fewer sites than that sums all of them."""
        return min(self.method.settings.smallest_group, len(state.sites))

    def _ask_for_numbers(self, state: State, sites: Ints) -> dict[int, Request]:
        private, fewest = self.method.settings.epsilon is not None, self._fewest(state)
        retry = bool(state.ledger) and not state.ledger[-1].quorum
        usual = GROUP_ON_A_RETRY if retry else USUAL_GROUP
        most = LARGEST_GROUP if private else max(usual, 2 * fewest)
        planned = groups_by_cluster(sites, state.clusters[sites], fewest, most)
        clusters = np.array([cluster_of(state.clusters[each]) for each in planned], int)
        asked: dict[int, Request] = {}
        questions = self.questions(state, clusters)
        for members, cluster, question in zip(planned, clusters.tolist(), questions, strict=True):
            needed = max(fewest, ceil(NOISE_MAKERS * len(members))) if private else fewest
            ready = [s for s in members.tolist() if s in state.adverts or not state.masked]
            if len(ready) >= needed:
                listed = tuple(Member(state.sites[s], state.adverts.get(s, b"")) for s in ready)
                group = Group(listed, len(members), needed, state.masked, cluster)
                asked |= dict.fromkeys(ready, self._request(state, group=group, **question))
        return asked

    def _ask_survivors(self, state: State, pending: Pending) -> dict[int, Request]:
        asked: dict[int, Request] = {}
        for each in pending.sums:
            request = self._request(
                state, phase=pending.phase, survivors=each.places, signatures=each.signatures
            )
            asked |= dict.fromkeys(each.sites, request)
        return asked

    def receive(
        self, state: State, asked: Mapping[int, bytes], uploads: Mapping[int, Upload], entry: Entry
    ) -> tuple[State, Entry]:
        payloads = {site: upload.payload for site, upload in uploads.items()}
        pending = state.pending or Pending(Phase.NUMBERS, entry)
        phase = unpack_request(next(iter(asked.values()))).phase if asked else pending.phase
        if phase is Phase.KEYS:
            adverts = {s: each for s, each in payloads.items() if 1 < len(each) <= LONGEST_ADVERT}
            return replace(state, adverts=state.adverts | adverts, pending=pending), entry

        if strays := [site for site, payload in payloads.items() if payload == OUT_OF_STEP]:
            entry = _rejecting(entry, state, strays, "the site is out of step since a restart")
            adverts = {site: each for site, each in state.adverts.items() if site not in strays}
            payloads = {site: each for site, each in payloads.items() if site not in strays}
            state = replace(state, adverts=adverts)
        if phase is Phase.NUMBERS:
            pending, entry = self._add_up(state, asked, payloads, entry)
        else:
            pending = _next_phase(pending, payloads)
        if state.masked and pending.sums and phase is not Phase.UNMASK:
            return replace(state, pending=pending), entry
        return self._conclude(replace(state, pending=None), pending, entry)

    def _add_up(
        self, state: State, asked: Mapping[int, bytes], payloads: dict[int, bytes], entry: Entry
    ) -> tuple[Pending, Entry]:
        groups: dict[bytes, list[int]] = {}
        for site, message in asked.items():
            groups.setdefault(message, []).append(site)
        sums = []
        for message, members in groups.items():
            request = unpack_request(message)
            form, numbers = self._form(request), {}
            for place, site in enumerate(members):
                try:
                    if payloads.get(site):
                        numbers[place] = form.unpack(payloads[site])
                except DamagedMessageError as error:
                    entry = _rejecting(entry, state, [site], str(error))
            if request.group and len(numbers) >= request.group.fewest:
                total = np.add.reduce(list(numbers.values()))
                sums.append(OpenSum(request, form, members, tuple(numbers), total))
        idle = sum(payload == NOTHING for payload in payloads.values())
        return Pending(Phase.CONFIRM, entry, tuple(sums), idle), entry

    def _conclude(self, state: State, pending: Pending, entry: Entry) -> tuple[State, Entry]:
        sums = []
        for each in pending.sums:
            assert each.request.group
            means = each.form.means(each.total, len(each.sites))
            total = Sum(each.sites, each.request.group.cluster, each.form, means or {})
            if means and self.is_plausible(each.request, total):
                sums.append(total)
            else:
                reason = "honest sites cannot have made the sum of its group"
                entry = _rejecting(entry, state, each.sites, reason)
        groups = [[state.sites[site] for site in each.sites] for each in sums]
        pending = replace(pending, entry=entry)
        entry = entry.with_(groups=groups, quorum=self._has_quorum(state, pending, sums))
        return self.close(state, sums, entry) if entry.quorum else (state, entry)


def _guard(site: Site) -> Guard:
    if site.guard is None:
        raise RefusedError("it has no identity with which to sign its keys")
    return site.guard


def _send_keys(site: Site, memory: SiteState) -> tuple[bytes, SiteState]:
    from celltide.federation.privacy import masking

    keys = memory.keys or masking.new_keys(site.name, _guard(site).identity)
    return keys.advert, replace(memory, keys=keys)


def _checked_group(site: Site, request: Request) -> Group:
    group = request.group
    names = {member.name for member in group.members} if group else set()
    if not (group and site.name in names and len(names) == len(group.members) <= group.size):
        raise DamagedMessageError("the request does not name a sound group with this site in it")
    if site.guard:
        site.guard.check_group(request.settings, group)
    return group


def _next_phase(pending: Pending, payloads: Mapping[int, bytes]) -> Pending:
    """Take in the survivors' signatures or seeds. A sum that lacks one of them is lost."""
    from celltide.federation.privacy import masking
    from celltide.federation.privacy.identity import SIGNATURE_BYTES

    sums = []
    for each in pending.sums:
        answers = tuple(payloads.get(site, b"") for site in each.sites)
        if pending.phase is Phase.CONFIRM:
            if all(len(answer) == SIGNATURE_BYTES for answer in answers):
                sums.append(replace(each, signatures=answers))
            continue
        total = masking.unmask(each.total, len(each.members), each.places, answers)
        if total is not None:
            sums.append(replace(each, total=total))
    return replace(pending, phase=Phase.UNMASK, sums=tuple(sums))


def _rejecting(entry: Entry, state: State, sites: list[int], reason: str) -> Entry:
    return entry.with_(rejected=entry.rejected | {state.sites[site]: reason for site in sites})
