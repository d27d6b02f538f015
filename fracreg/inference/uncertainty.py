"""Standard errors and correlations, from the sensitivity of the measured values to the parameters.

Method: the linearised covariance, through the SVD of the Jacobian with unit columns, whose small singular values show
what the data cannot separate.
Source: MacKinnon and White, J. Econometrics 29, 1985, for noise that differs between points.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fracreg.arrays import Array
from fracreg.errors import RunError
from fracreg.inference.parameters import Parameter
from fracreg.model.measurements import Measurements
from fracreg.model.solution import Solution

_SEPARABLE = 3e-5
"""The least singular value, with unit columns, that finite differences can tell from 0."""
_NO_EFFECT = 1e-7
"""A parameter whose effect is below this share of the largest has none that the solver could show."""
_INVOLVED = 0.01
"""A parameter with more than this share in a direction that the data cannot see is not determined."""
_LEAST_FREEDOM = 1e-3
"""One less the leverage of a point, at least, so that a point which fixes a parameter alone stays finite."""
_ENOUGH_FOR_ROBUST = 30
_VAGUE = 10
"""A standard error of so many times a value leaves it no digit."""
_ONCE_IN_500 = 2.88
_AT_BOUND = 1e-4
_MOST_RATIO, _RATIO_MARGIN = 2, 8
"""The reduced chi-square may be this, plus this over the root of the freedom: some six of its standard deviations."""


class Estimate(NamedTuple):
    """What a fit adds to its solution."""

    errors: Array
    """Standard errors: infinite for a parameter that the data does not determine."""
    correlation: Array
    doubt: str
    """Why the values should not be trusted, if so."""
    note: str
    fault: str = ""
    """Why the values are known to be wrong, if so."""
    freedom: float = math.inf
    """Of the estimate of the noise's size, which is infinite if that is known."""
    residuals: Array = np.empty(0)
    """The scaled ones that it rests on."""


def modelled(solution: Solution, measurements: Measurements) -> Array:
    """A solution's values where they were measured."""
    parts = {name: solution.at(name, series.points) for name, series in measurements.items()}
    for name in parts.keys() & solution.observed.keys():
        if parts[name].ndim > 1 or not np.isfinite(parts[name]).all():
            raise RunError(f"{name} is not one finite number at every measured point. Leave those out by data.window.")
    return np.concatenate(list(parts.values()))


def _covariance(inverse: Array, basis: Array, scaled: Array, stated: bool) -> Array:
    count, rank = basis.shape
    if stated:
        return np.asarray(inverse @ inverse.T)
    if count <= rank:
        return np.full((len(inverse),) * 2, np.nan)
    # With no stated uncertainties, the noise may well differ between points, as relative noise does. The sandwich
    # estimate with leverages (HC3) allows for that; the plain one is steadier for few points. Take the larger.
    plain = inverse @ inverse.T * (scaled @ scaled) / (count - rank)
    influence = inverse @ (basis * (scaled / (1 - (basis**2).sum(axis=1)).clip(_LEAST_FREEDOM))[:, None]).T
    robust = influence @ influence.T
    return np.asarray(
        robust if np.prod(np.diag(robust)) > np.prod(np.diag(plain)) or count >= _ENOUGH_FOR_ROBUST else plain
    )


def _likely_ratio(freedom: int) -> float:
    """The reduced chi-square that chance exceeds once in 500, by Wilson and Hilferty's approximation."""
    variance = 2 / (9 * freedom)
    return float((1 - variance + _ONCE_IN_500 * math.sqrt(variance)) ** 3)


def assess(
    fit: Mapping[str, Parameter], values: Array, sizes: Array, scaled: Array, jacobian: Array, stated: bool
) -> Estimate:
    """From the scaled residuals and their Jacobian. If `stated`, they were scaled by true standard deviations.

    `sizes` says what counts as a large change of each parameter.
    """
    names = list(fit)
    norms = np.linalg.norm(jacobian, axis=0)
    effect = norms * sizes
    live = effect > _NO_EFFECT * max(effect.max(), 0 if stated else math.sqrt(len(scaled)))
    basis, singular, directions = np.linalg.svd(jacobian * live / np.where(live, norms, 1), full_matrices=False)
    kept = singular > _SEPARABLE
    lost = ~live | (np.linalg.norm(directions[~kept], axis=0) > _INVOLVED)
    inverse = directions[kept].T / singular[kept] / np.where(live, norms, 1)[:, None]
    covariance = _covariance(inverse, basis[:, kept], scaled, stated)
    errors = np.sqrt(np.diag(covariance))
    with np.errstate(all="ignore"):
        correlation = np.where(lost | lost[:, None], np.nan, covariance / np.outer(errors, errors))
    doubt, notes = "", []
    if lost.any():
        which = " and ".join(name for name, gone in zip(names, lost, strict=True) if gone)
        doubt = (
            f"the data cannot {'separate' if lost.sum() > 1 else 'determine'} {which}: other values fit as well. "
            "Fix one of them, or measure more."
        )
    for (name, parameter), value, size in zip(fit.items(), values, sizes, strict=True):
        if min(value - parameter.low, parameter.high - value) < _AT_BOUND * size:
            notes.append(f"{name} = {value:.6g} is at a bound, where its standard error does not hold.")
    freedom = len(scaled) - kept.sum()
    if not (freedom or stated):
        doubt = doubt or "there are no more values than parameters, so nothing tells the noise. Measure more."
    ratio = scaled @ scaled / freedom if stated and freedom else 0.0
    if ratio > _likely_ratio(freedom or 1):
        errors = errors * math.sqrt(ratio)
        remark = f"the residuals are {math.sqrt(ratio):.2g} times their uncertainties"
        if ratio > _MOST_RATIO + _RATIO_MARGIN / math.sqrt(freedom):
            doubt = doubt or f"{remark}, so the model or those are in doubt. The standard errors are widened to match."
        else:
            notes.append(f"{remark}, and the standard errors are widened to match.")
    freedom = math.inf if stated else float(freedom)
    return Estimate(
        np.where(lost, np.inf, errors), correlation, doubt, " ".join(notes), freedom=freedom, residuals=scaled
    )


def with_vague_values(estimate: Estimate, fit: Mapping[str, Parameter], values: Array) -> Estimate:
    """With a doubt for a value that could be anything, and a note for one that could well be 0."""
    doubt, notes = estimate.doubt, [estimate.note]
    for (name, parameter), value, error in zip(fit.items(), values, estimate.errors, strict=True):
        stated = f"{name} = {value:.3g} ± {error:.2g}"
        if math.isinf(error):
            continue
        if error > min(parameter.high - parameter.low, _VAGUE * max(abs(value), abs(parameter.initial)) or math.inf):
            doubt = doubt or f"the data barely constrains {stated}. Fix it, or measure where it matters."
        elif error > _VAGUE * abs(value):
            notes.append(f"{stated} cannot be told from 0.")
    return estimate._replace(doubt=doubt, note=" ".join(filter(None, notes)))
