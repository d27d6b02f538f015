"""Whether the noise of a measured input biases a fit.

A fit takes its tables as exact. If the measurements do not share a table's noise, the fit shrinks whatever passes that
noise on, as a regression does with errors in its variables.

Method: each table's noise is estimated from its fourth differences, and as much again is added. The product of the
changes in the residuals and in their Jacobian then gives the bias, to first order.
Cost: one solve with its sensitivities, and none if the tables are smooth or the fit is exact.
Source: Cook and Stefanski, J. Am. Stat. Assoc. 89, 1994.
"""

from dataclasses import replace

import numpy as np

from fracreg.arrays import Array
from fracreg.errors import RunError, StudyError
from fracreg.inference.experiments import Experiment
from fracreg.inference.misfit import STEP, Misfit
from fracreg.inference.uncertainty import Estimate
from fracreg.language.inputs import Table

_STENCIL, _LEAST_ROWS = 5, 20
_MEDIAN_DEVIATION = 0.6745
"""Of a normal variable, in standard deviations."""
_SMOOTH = 1e-6
"""Noise below this share of a table's range is none."""
_TOLERANCE = 1e-4
_SHARED = 0.7
"""Residuals below this share of what the noise does to the model show that the measurements share it."""
_BIASED = 2
"""Standard errors."""


def _noise_of(table: Table) -> float:
    if len(table.points) < _LEAST_ROWS or table.interpolation == "step":
        return 0.0
    points, values = (np.lib.stride_tricks.sliding_window_view(each, _STENCIL) for each in (table.points, table.values))
    gaps = (points[:, :, None] - points[:, None]) / np.ptp(points, axis=1)[:, None, None] + np.eye(_STENCIL)
    weights = 1 / gaps.prod(axis=2)
    noise = np.median(np.abs((weights * values).sum(axis=1)) / np.linalg.norm(weights, axis=1)) / _MEDIAN_DEVIATION
    return float(noise) if noise > _SMOOTH * np.ptp(table.values) else 0.0


def _noisier(experiment: Experiment, random: np.random.Generator) -> Experiment:
    """Its first row stays, since an initial value may rest on it."""
    tables = {
        name: replace(each, values=each.values + noise * np.append(0, random.standard_normal(len(each.values) - 1)))
        for name, each in experiment.equation.parameters.items()
        if isinstance(each, Table) and (noise := _noise_of(each))
    }
    return experiment.with_tables(tables)


def with_input_noise(misfit: Misfit, values: Array, jacobian: Array, estimate: Estimate) -> Estimate:
    """With a doubt, and wider errors, if the bias exceeds those."""
    random, own = np.random.default_rng(0), misfit.experiments
    noisier = [_noisier(each, random) for each in own]
    if all(each is other for each, other in zip(noisier, own, strict=True)) or not np.isfinite(estimate.errors).all():
        return estimate
    residuals = estimate.residuals
    if misfit.is_exact(residuals):
        return estimate
    misfit.aim(_TOLERANCE, noisier)
    try:
        change = misfit.scaled(values) - residuals
        if np.linalg.norm(residuals) < _SHARED * np.linalg.norm(change):
            return estimate
        pull = (misfit.jacobian(values, STEP) - jacobian).T @ change
    except (RunError, StudyError) as error:
        return estimate._replace(doubt=estimate.doubt or f"the effect of the noise in its tables is unknown: {error}")
    norms = np.linalg.norm(jacobian, axis=0)
    bias = np.linalg.lstsq((jacobian / norms).T @ (jacobian / norms), pull / norms)[0] / norms
    if (np.abs(bias) <= _BIASED * estimate.errors).all():
        return estimate._replace(errors=np.hypot(estimate.errors, bias))
    worst = list(misfit.fit)[int(np.abs(bias / estimate.errors).argmax())]
    doubt = (
        f"a table in equation.parameters is noisy, which biases {worst} by more than its standard error, unless the "
        "measurements share that noise. The errors are widened. Smooth the table, or give a formula."
    )
    return estimate._replace(errors=np.hypot(estimate.errors, bias), doubt=estimate.doubt or doubt)
