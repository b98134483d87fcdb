"""From the weights that a site receives to the payload that it uploads, as a pipeline of steps."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from celltide.codecs import with_feedback
from celltide.federation.methods import Method
from celltide.models.architecture import Params, Vector
from celltide.models.history import History


@dataclass(frozen=True)
class Draft:
    """An upload in the making. Each step fills in or changes some of the fields with defaults."""

    method: Method
    history: History
    params: Params  # as received
    rng: np.random.Generator  # for rounding
    examples_rng: np.random.Generator
    error: Vector | None = None  # what the codec has left out so far
    change: Vector | None = None  # None if the site has nothing to send
    payload: bytes = b""
    length: float = 0.0  # of what was given to the codec
    error_share: float = 0.0  # of this upload's coding error that `error` holds


Step = Callable[[Draft], Draft]


def train_locally(draft: Draft) -> Draft:
    """What local training adds to the weights, unless it has nothing to learn from or diverges."""
    layout = draft.method.layout
    trained = draft.method.architecture.train(draft.params, draft.history, draft.examples_rng)
    change = layout.flatten(trained) - layout.flatten(draft.params)
    usable = change.any() and np.isfinite(change).all()
    return replace(draft, change=change if usable else None)


def compress(draft: Draft) -> Draft:
    assert draft.change is not None
    return replace(draft, payload=draft.method.codec.encode(draft.change, draft.rng))


def compress_with_feedback(draft: Draft) -> Draft:
    """Send the change and the error so far, and keep what the codec leaves out."""
    assert draft.change is not None
    earlier = np.zeros_like(draft.change) if draft.error is None else draft.error
    payload, error, share = with_feedback(draft.method.codec, draft.change, earlier, draft.rng)
    return replace(
        draft,
        payload=payload,
        length=float(np.linalg.norm((draft.change + earlier).astype(np.float64))),
        error=error if error.any() else None,
        error_share=share,
    )


def through(steps: Iterable[Step], draft: Draft) -> Draft:
    """Apply `steps` in turn, and stop as soon as there is no change to send."""
    for step in steps:
        draft = step(draft)
        if draft.change is None:
            break
    return draft
