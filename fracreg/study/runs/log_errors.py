"""Errors in many dimensions, where a density spans too many decades for any but its logarithm to be compared."""

import math

import numpy as np

from fracreg.model.log_density import LogDensity
from fracreg.model.solution import Solution

_TIMES, _POINTS = 7, 300
"""So many even times up to the end, with so many points at each. The mean error is then known to about 3%."""
_DROPPED = 0.1
"""The share of the lowest values that the published measure leaves out."""
_SEED = 2**40
"""Apart from any that a run would use."""


def measure_logs(solution: Solution, truth: Solution) -> float:
    """Note the errors of log u at points drawn from the reference, and return their mean."""
    assert isinstance(solution, LogDensity) and isinstance(truth, LogDensity)
    random, times = np.random.default_rng(_SEED), np.linspace(0, solution.problem.axes[-1].stop, _TIMES + 1)[1:]
    points = [*np.hstack([truth.draw(t, _POINTS, random) for t in times.tolist()]), np.repeat(times, _POINTS)]
    if not np.isfinite(true := truth.logs(points)).all():
        return math.nan
    errors, kept = np.abs(solution.logs(points) - true), true > np.quantile(true, _DROPPED)
    solution.scalars |= {
        "log_error": float(errors.mean()),
        "log_relative_error": float(np.linalg.norm(errors[kept]) / np.linalg.norm(true[kept])),
        "max_error": float(errors.max()),
        "mean_error": float(errors.mean()),
        "rms_error": math.sqrt(np.mean(errors**2)),
    }
    return float(errors.mean()) if np.isfinite(errors).all() else math.inf
