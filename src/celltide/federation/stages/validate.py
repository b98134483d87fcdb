"""Validation: sites score the trained weights, and the coordinator learns how far to trust them.

A site scores the weights halfway to the trained ones, those themselves, and in an update the old.
"""

from dataclasses import replace
from math import sqrt
from typing import Any

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.federation.ledger import Entry
from celltide.federation.messages import Group, Request, Upload
from celltide.federation.scores import (
    LARGEST_PRIVATE_SCORE,
    SCORES_SHARE,
    limited,
    mean_scores,
    relative_losses,
    score_field,
)
from celltide.federation.site import Site, SiteState
from celltide.federation.stages.base import Direct, Procedure, Replies
from celltide.federation.stages.summed import Summed
from celltide.federation.state import State, next_stage
from celltide.federation.sums import Field, Form, Sum, mean_over

VALIDATING_SITES = 128
BENEFIT_OF_DOUBT = 0.004  # about the noise of a validation; it goes to the trained weights
_LEDGER_KEYS = ("halfway_loss", "loss", "previous_loss")  # of the scores, in their order


class _Validation(Procedure):
    """What is the same whether scores are read singly or summed."""

    def choose(self, state: State, present: Ints) -> Ints:
        count = max(VALIDATING_SITES, self.method.settings.smallest_group)
        return self._sample(state, present, count)

    def _weights(self, state: State, rows: Ints) -> list[tuple[bytes, ...]]:
        models = [state.changes] if state.previous is None else [state.changes, state.previous]
        return list(zip(*(self._payloads(rows, changes) for changes in models), strict=True))

    def _scores(self, site: Site, request: Request) -> tuple[float, ...]:
        models = self._models(request, most=2)
        trained, initial = models[0], self.method.initial
        halfway = {name: (trained[name] + initial[name]) / 2 for name in trained}
        history = replace(site.history, seen_until=request.seen_until)
        return relative_losses(self.method, history, [halfway, *models])

    def _judge(self, state: State, scores: Floats, entry: Entry) -> tuple[State, Entry]:
        """`scores` are the network's, or empty if no site could tell."""
        entry = entry.with_(**dict(zip(_LEDGER_KEYS, (1 + scores).tolist(), strict=False)))
        state = next_stage(self.method, state)
        if state.previous is not None:
            no_worse = len(scores) == 3 and scores[1] <= scores[2]
            if not no_worse:
                return replace(state, changes=state.previous, adopted=False), entry
        trust = _best_blend(scores[0], scores[1]) if len(scores) else 0.0
        return replace(state, trust=trust), entry


class Validate(_Validation, Direct):
    def requests(self, state: State, sites: Ints) -> list[Request]:
        weights = self._weights(state, state.model_rows[sites])
        return [self._request(state, weights=each) for each in weights]

    def answer(self, site: Site, request: Request, memory: SiteState) -> tuple[Upload, SiteState]:
        return Upload(request.round, scores=self._scores(site, request)), memory

    def close(self, state: State, replies: Replies, entry: Entry) -> tuple[State, Entry]:
        count = 2 if state.previous is None else 3
        return self._judge(state, mean_scores(replies.scores, count), entry)


class SummedValidate(_Validation, Summed):
    def _subject(self, site: Site, request: Request) -> str | None:
        return "scores"

    def _cost(self, request: Request) -> float:
        return SCORES_SHARE

    def questions(self, state: State, clusters: Ints) -> list[dict[str, Any]]:
        return [{"weights": each} for each in self._weights(state, clusters + 1)]

    def fields(self, request: Request, group: Group) -> dict[str, Field]:
        count = len(request.weights) + 1
        if not request.settings.epsilon:
            return {"scores": score_field(count)}
        field = Field(count, -LARGEST_PRIVATE_SCORE, LARGEST_PRIVATE_SCORE, 1024)
        noise = self._noise(request, group, field.levels * sqrt(count))
        return {"scores": replace(field, noise=noise)}

    def contribute(self, site: Site, request: Request, form: Form) -> dict[str, Ints] | None:
        field, scores = form.fields["scores"], self._scores(site, request)
        if request.settings.epsilon:  # even being unable to tell must not show
            scores = scores or (0.0,) * field.length
        if not scores:
            return None
        return {"scores": field.rounded(limited(scores, field), self._rng(site, request))}

    def close(self, state: State, sums: list[Sum], entry: Entry) -> tuple[State, Entry]:
        return self._judge(state, mean_over(sums, "scores") if sums else np.zeros(0), entry)


def _best_blend(halfway: float, trained: float) -> float:
    """Where a parabola through the scores is least, from 0 (initial weights) to 1 (trained)."""
    curvature = max(2 * (trained - 2 * halfway), 0)
    best = (curvature - trained + 2 * BENEFIT_OF_DOUBT) / (2 * (curvature + BENEFIT_OF_DOUBT))
    return float(np.clip(best, 0, 1))
