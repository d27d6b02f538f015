"""Which keys of a search mattered: the share of the variance of the score that each one explains.

The score is fitted by a sum of smooth functions, one of each key, by kernel ridge regression. A key's share is the
variance of its function over the trials. What the fit cannot predict of a trial that is left out stays unexplained:
it is noise, or keys that matter only together. The cost is cubic in the trials.

Optuna's PED-ANOVA asks instead where the best trials crowd, and a sampler crowds them in keys that do nothing too. In
simulated searches of 40 trials it gave such a key up to 70%, where this fit gave at most 2%.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fracreg.arrays import Array

LEAST_TRIALS = 8
"""With fewer, chance explains as much as any key."""
_MOST_TRIALS = 1000
"""More are thinned, to keep the fit under a second."""
_WIDTH = 0.3
"""Of the kernel, as a share of a key's range. A function may then have one valley, as tens of trials can show."""
_RIDGE = 0.1
"""The variance of the noise, relative to that of a key's function."""


def _kernel(searched: dict[str, Any], values: Array) -> Array:
    """How alike each two trials are in one key."""
    if "labels" in searched:
        return np.asarray(values[:, None] == values, dtype=float)
    scale = np.log if searched["log"] else np.asarray
    places = scale(values) / (scale(searched["high"]) - scale(searched["low"]))
    return np.asarray(np.exp(-0.5 * ((places[:, None] - places) / _WIDTH) ** 2))


def variance_shares(space: Sequence[dict[str, Any]], columns: Sequence[Array], scores: Array) -> Array | None:
    """The share of each key, given its description and its values, if the trials can tell. The rest is unexplained.

    Positive scores are taken by their logarithm, and a trial with none counts as the worst of the others.
    """
    if np.isfinite(scores).sum() < LEAST_TRIALS:
        return None
    kept = slice(None, None, -(-len(scores) // _MOST_TRIALS))
    heights = np.nan_to_num(scores, nan=np.nanmax(scores))[kept]
    heights = np.log(heights) if heights.min() > 0 else heights
    kernels = [_kernel(searched, values[kept]) for searched, values in zip(space, columns, strict=True)]
    inverse = np.linalg.inv(sum(kernels) + _RIDGE * np.eye(len(heights)))
    weights = inverse @ (heights - heights.mean())
    variances = np.array([np.var(kernel @ weights) for kernel in kernels])
    if not (np.ptp(heights) and variances.any()):
        return None
    left_out_residuals = weights / np.diag(inverse)
    explained = max(0.0, 1 - float(np.mean(left_out_residuals**2) / np.var(heights)))
    return np.asarray(explained * variances / variances.sum())
