"""Validation: sites score the trained weights, and the coordinator learns how far to trust them."""

from dataclasses import replace

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.federation.ledger import Entry
from celltide.federation.messages import Request, Stage, Upload
from celltide.federation.scores import mean_scores, relative_losses
from celltide.federation.site import Site, SiteState
from celltide.federation.stages.base import Procedure, Replies
from celltide.federation.state import State

VALIDATING_SITES = 256
BENEFIT_OF_DOUBT = 0.004  # about the noise of a validation; it goes to the trained weights
_LEDGER_KEYS = ("halfway_loss", "loss", "previous_loss")  # of the scores, in their order


class Validate(Procedure):
    """A site scores the weights halfway to the trained ones, those, and in an update the old."""

    def choose(self, state: State, present: Ints) -> Ints:
        return self._sample(state, present, VALIDATING_SITES)

    def requests(self, state: State, sites: Ints) -> list[Request]:
        models = [state.changes] if state.previous is None else [state.changes, state.previous]
        payloads = [self._payloads(state, sites, changes) for changes in models]
        return [self._request(state, weights=weights) for weights in zip(*payloads, strict=True)]

    def answer(self, site: Site, request: Request, memory: SiteState) -> tuple[Upload, SiteState]:
        return Upload(request.round, scores=self._scores(site, request)), memory

    def _scores(self, site: Site, request: Request) -> tuple[float, ...]:
        models = self._models(request, most=2)
        trained, initial = models[0], self.method.initial
        halfway = {name: (trained[name] + initial[name]) / 2 for name in trained}
        history = replace(site.history, seen_until=request.seen_until)
        return relative_losses(self.method, history, [halfway, *models])

    def close(self, state: State, replies: Replies, entry: Entry) -> tuple[State, Entry]:
        count = 2 if state.previous is None else 3
        return self._conclude(state, mean_scores(replies.scores, count), entry)

    def _conclude(self, state: State, scores: Floats, entry: Entry) -> tuple[State, Entry]:
        """`scores` are the network's, or empty if no site could tell."""
        entry = entry.with_(**dict(zip(_LEDGER_KEYS, (1 + scores).tolist(), strict=False)))
        state = replace(state, stage=Stage.DONE)
        if state.previous is not None:
            no_worse = len(scores) == 3 and scores[1] <= scores[2]
            if not no_worse:
                return replace(state, changes=state.previous, adopted=False), entry
        trust = _best_blend(scores[0], scores[1]) if len(scores) else 0.0
        return replace(state, trust=trust), entry


def _best_blend(halfway: float, trained: float) -> float:
    """Where a parabola through the scores is least, from 0 (initial weights) to 1 (trained)."""
    curvature = max(2 * (trained - 2 * halfway), 0)
    best = (curvature - trained + 2 * BENEFIT_OF_DOUBT) / (2 * (curvature + BENEFIT_OF_DOUBT))
    return float(np.clip(best, 0, 1))
