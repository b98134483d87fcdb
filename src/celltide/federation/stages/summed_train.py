"""A training round in which the coordinator sees only sums of sketches.

FedMIC's attention inside a cluster (Eq. 5-7) is the sum of weight times update over the sum of
weights. So each site weights its own update, and bounds it by what the last round's sums showed
to be a typical distance from the shared model.
"""

from dataclasses import replace
from math import ceil, sqrt
from typing import Any

import numpy as np

from celltide.core.arrays import Floats, Ints
from celltide.core.errors import DamagedMessageError
from celltide.federation.aggregation import Updates, distances, fedatt, fedavg
from celltide.federation.ledger import Entry
from celltide.federation.messages import Group, Request
from celltide.federation.scores import SCORES_SHARE, limited, relative_losses, score_field
from celltide.federation.site import Site
from celltide.federation.sketch import Sketch, sketch_for
from celltide.federation.stages.summed import Summed
from celltide.federation.stages.train import is_measured, moved
from celltide.federation.state import Pending, State, one_round_on
from celltide.federation.sums import Field, Form, Sum, levels_within, mean_over
from celltide.federation.upload import train_locally
from celltide.models.architecture import Vector

SUM_BITS = 7  # of each number of a sketch
SHORTEST_SKETCH = 32
MEASURED_ROUNDS = 4  # at most. All sites of such a round score the model, for the ledger

# A sketch is scaled so that its numbers have a deviation of 1 for an update of the bound's length.
LARGEST_NUMBER = 2.5
LARGEST_RMS = 1.1
LARGEST_STRETCH = 16  # a sketch of a smaller share is too noisy to be stretched to full length

LEAST_ATTENTION = 1 / 8
FIRST_OCTAVES = (-20.0, 12.0)  # the range of log2 distances, until a typical one is known
OCTAVES = 1.5  # from the typical distance, for which one site's distance counts at most

PRIVATE_LEVELS = 512  # fine enough for rounding to add little to the sensitivity
SHARED_SIGNAL = 0.1  # of an update's squared length, what sites are taken to have in common


class SummedTrain(Summed):
    @property
    def _attends(self) -> bool:
        return self.method.aggregation.aggregator is not fedavg

    def _sketch(self, run: int, round: int) -> Sketch:
        settings, size = self.method.settings, self.method.layout.size
        length = min(max(int(settings.rate * size / SUM_BITS), SHORTEST_SKETCH), size)
        return sketch_for(size, length, settings.seed, run, round)

    def _bound(self, typical: tuple[float, ...]) -> float | None:
        """The longest update. In the first round there is none, and sites send only directions."""
        settings = self.method.settings
        if settings.epsilon:
            return settings.clip
        return settings.longest_update * float(np.linalg.norm(typical)) if typical else None

    def _fewest(self, state: State) -> int:
        return min(super()._fewest(state), self._participants(state))

    def _participants(self, state: State) -> int:
        return self.method.settings.participants_among(len(state.sites))

    def _cost(self, request: Request) -> float:
        return (1 - SCORES_SHARE) / request.turns

    def choose(self, state: State, present: Ints) -> Ints:
        count = self._participants(state)
        if not self.method.settings.epsilon:
            return self._sample(state, present, count)
        # Each turn costs a site part of its budget, so all sites get equally many.
        order = np.random.default_rng([self.method.settings.seed, state.run]).permutation(
            len(state.sites)
        )
        queue = np.roll(order, -state.trained * count)
        return queue[np.isin(queue, present)][:count]

    def questions(self, state: State, clusters: Ints) -> list[dict[str, Any]]:
        shared: dict[str, Any] = {"typical": state.typical}
        if self.method.settings.epsilon:
            shared["turns"] = ceil(state.rounds * self._participants(state) / len(state.sites))
        else:
            shared["measure"] = is_measured(state, MEASURED_ROUNDS)
        payloads = self._payloads(clusters + 1, state.changes)
        return [shared | {"weights": (payload,)} for payload in payloads]

    def fields(self, request: Request, group: Group) -> dict[str, Field]:
        length = len(self._sketch(request.run, request.round).kept)
        if request.settings.epsilon:
            field = Field(length, -LARGEST_NUMBER, LARGEST_NUMBER, PRIVATE_LEVELS)
            # Other data could reverse the sketch, and rounding moves each number by a level.
            sensitivity = (2 * LARGEST_RMS / field.step + 2) * sqrt(length)
            return {"sketch": replace(field, noise=self._noise(request, group, sensitivity))}
        tensors = len(self.method.layout.tensors)
        if len(request.typical) not in (0, tensors):
            raise DamagedMessageError("the request's typical distances do not fit the model")
        levels = levels_within(SUM_BITS, min(group.size, 32))
        octaves = (-OCTAVES, OCTAVES) if request.typical else FIRST_OCTAVES
        fields = {
            "sketch": Field(length, -LARGEST_NUMBER, LARGEST_NUMBER, levels),
            "attention": Field(tensors, LEAST_ATTENTION, 1, 63),
            "octaves": Field(tensors, *octaves, 255),
        }
        return fields | {"score": score_field(1)} if request.measure else fields

    def contribute(self, site: Site, request: Request, form: Form) -> dict[str, Ints] | None:
        method = self.method
        [params] = self._models(request)
        draft = train_locally(self._draft(site, request, params))
        change, rng = draft.change, draft.rng
        if request.settings.epsilon:  # even having nothing to learn from must not show
            change = np.zeros_like(method.start) if change is None else change
            values = {"sketch": self._sketched(request, self._bounded(request, change))}
        elif change is None:
            return None
        else:
            values = self._weighted(request, change)
            if request.measure:
                scores = relative_losses(method, site.history, [params])
                values["score"] = limited(scores or (0.0,))
        return {name: field.rounded(values[name], rng) for name, field in form.fields.items()}

    def _bounded(self, request: Request, change: Vector) -> Floats:
        """The update in units of the bound, and so at most 1 long."""
        length = float(np.linalg.norm(change.astype(np.float64)))
        return change.astype(np.float64) / max(length, self._bound(request.typical) or 0)

    def _weighted(self, request: Request, change: Vector) -> dict[str, Floats]:
        [own] = distances(change[None], self.method.layout.tensors)
        typical = np.array(request.typical) if request.typical else None
        attention = np.ones(len(own))
        if typical is not None and self._attends:  # no distance counts for more than the typical
            attention = np.maximum(np.exp(np.minimum(own - typical, 0)), LEAST_ATTENTION)
        weighted = self._bounded(request, change) * self._by_parameter(attention)
        return {
            "sketch": self._sketched(request, weighted),
            "attention": attention,
            "octaves": np.log2(np.maximum(own, 1e-30) / (1 if typical is None else typical)),
        }

    def _sketched(self, request: Request, bounded: Floats) -> Floats:
        numbers = self._sketch(request.run, request.round).of(bounded) * sqrt(len(bounded))
        return numbers / max(_rms(numbers) / LARGEST_RMS, 1)

    def _by_parameter(self, by_tensor: Floats) -> Floats:
        return np.repeat(by_tensor, [part.stop - part.start for part in self.method.layout.tensors])

    def is_plausible(self, request: Request, total: Sum) -> bool:
        """A mean of sketches is no longer than the longest, apart from rounding and noise."""
        field = total.form.fields["sketch"]
        slack = field.step * (1 + 2 * field.noise) / sqrt(len(total.sites))
        attention = float(total.means.get("attention", np.ones(1)).sum())
        return _rms(total.means["sketch"]) <= LARGEST_RMS * min(attention, 1) + 2 * slack

    def _has_quorum(self, state: State, pending: Pending, sums: list[Sum]) -> bool:
        needed = self._needed(pending.entry.asked)
        if pending.idle:  # then too small a group is nobody's fault
            return pending.entry.answered >= needed
        return sum(len(each.sites) for each in sums) >= needed

    def close(self, state: State, sums: list[Sum], entry: Entry) -> tuple[State, Entry]:
        after = one_round_on(self.method, state)
        if not sums:
            return after, entry
        if "score" in sums[0].means:
            entry = entry.with_(loss=1 + float(mean_over(sums, "score")[0]))
        if "octaves" in sums[0].means:
            typical = np.array(state.typical or 1.0) * 2 ** mean_over(sums, "octaves")
            after = replace(after, typical=tuple(np.clip(typical, 1e-12, 1e12).tolist()))
        bound = self._bound(state.typical) or float(np.linalg.norm(after.typical))
        moves = self._moves(state, sums, bound)
        sites = [site for each in sums for site in each.sites]
        return moved(after, moves, sites, self.method.settings), entry

    def _moves(self, state: State, sums: list[Sum], bound: float) -> Vector:
        """Algorithm 1, line 13: attention across the groups, which weigh as much as their sites."""
        sketch = self._sketch(state.run, state.round)
        # Stretched by the root, a sketch is as long as the update, which is what attention needs.
        root = sqrt(min(1 / sketch.share, LARGEST_STRETCH))
        changes = np.stack([self._change(sketch, each) for each in sums]) * (bound * root)
        sizes = np.array([len(each.sites) for each in sums], float)
        clusters = np.array([each.cluster for each in sums])
        tensors = self.method.layout.tensors
        updates = Updates(changes.astype(np.float32), clusters, tensors, True, sizes=sizes)
        combine = fedatt if self._attends else fedavg
        moves = np.repeat(combine(updates).change[None], len(state.changes), axis=0)
        for cluster in range(len(moves) - 1):  # a cluster's model goes half its own way
            if (inside := clusters == cluster).any():
                moves[cluster + 1] = (moves[0] + combine(updates.take(inside)).change) / 2
        return moves * np.float32(root)

    def _change(self, sketch: Sketch, total: Sum) -> Floats:
        """The part of a group's mean update that the sketch holds, in units of the bound."""
        change = sketch.back(total.means["sketch"]) / sqrt(self.method.layout.size)
        if "attention" in total.means:
            return change / self._by_parameter(total.means["attention"])
        # Wiener's filter: step only as far as the signal stands out from the noise.
        field = total.form.fields["sketch"]
        noise = (field.noise * field.step) ** 2 / len(total.sites)
        return change * SHARED_SIGNAL / (SHARED_SIGNAL + noise)


def _rms(numbers: Floats) -> float:
    return float(np.sqrt(np.mean(np.square(numbers))))
