"""A straight-line stand-in for a model of one step, where running the model itself is too slow."""

from collections.abc import Callable

import numpy as np

from celltide.core.arrays import Floats, Ints

Step = Callable[[Floats], Floats]  # from z-scored lags `x[row, lag]` to each row's next value

_RIDGE = 0.01  # neighbouring lags move together, so their slopes need a little pull to zero


def stand_in(step: Step, windows: Floats, cells: Ints) -> Step:
    """What `step` would about return for rows of lags that belong to `cells`.

    Each cell's line is fitted to the answers of `step` on its `windows[cell, example, lag]`.
    """
    cell_count, example_count, lag_count = windows.shape
    answers = step(windows.reshape(-1, lag_count)).reshape(cell_count, example_count)
    mean_lags, mean_answer = windows.mean(axis=1), answers.mean(axis=1)
    centred = windows - mean_lags[:, None]
    moments = centred.mT @ centred + _RIDGE * np.eye(lag_count)
    slopes = np.linalg.solve(moments, centred.mT @ answers[..., None])[..., 0]
    intercept = mean_answer - np.vecdot(slopes, mean_lags)
    # Fed its own answers, a line can run away where a network levels off.
    lowest = np.minimum(windows.min(axis=(1, 2)), answers.min(axis=1))
    highest = np.maximum(windows.max(axis=(1, 2)), answers.max(axis=1))
    slopes, intercept, lowest, highest = (a[cells] for a in (slopes, intercept, lowest, highest))
    return lambda x: np.clip(np.vecdot(x, slopes) + intercept, lowest, highest)
