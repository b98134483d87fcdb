"""From a rate of false alarms to the evidence that an alert needs."""

import numpy as np

from celltide.core.arrays import Floats

_LEAST_EVIDENCE = 3.0
_OVERWHELMING = 60.0  # past days that reached this were faults too, and must not hide new ones
# Where the past is short, made-up days of a typical network fill in. Of them, `_TYPICAL_RATE` have
# `_TYPICAL_EVIDENCE` or more, and a tenth as many have `_TYPICAL_STEP` more than that.
_TYPICAL_RATE, _TYPICAL_EVIDENCE, _TYPICAL_STEP = 0.02, 8.0, 8.0
_FEWEST_ABOVE = 4  # days that pass the threshold, so that one past fault cannot set it


def threshold(past_evidence: Floats, rate: float) -> float:
    """What a share `rate` of the cells' past days pass. Days that were not judged have -inf."""
    evidence = past_evidence[np.isfinite(past_evidence)]
    lacking = max(int(_FEWEST_ABOVE / rate) - evidence.size, 0)
    rates = (np.arange(lacking) + 0.5) / max(lacking, 1)
    typical = _TYPICAL_EVIDENCE + _TYPICAL_STEP * np.log10(_TYPICAL_RATE / rates)
    # By this method, a new day that is like the past ones passes with a chance of `rate`.
    found = np.quantile(np.concatenate([evidence, typical]), 1 - rate, method="weibull")
    return float(np.clip(found, _LEAST_EVIDENCE, _OVERWHELMING))
