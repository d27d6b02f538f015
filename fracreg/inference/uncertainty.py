"""Standard errors and correlations, from the sensitivity of the measured values to the parameters."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fracreg.arrays import Array
from fracreg.inference.parameters import Parameter
from fracreg.model.measurements import Measurements
from fracreg.model.solution import Solution

_SEPARABLE = 3e-5
"""The least singular value, with unit columns, that finite differences can tell from 0."""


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


def residuals(solution: Solution, measurements: Measurements) -> Array:
    """Measured less computed."""
    return np.concatenate([series.values - solution[name](*series.points) for name, series in measurements.items()])


def spreads(measurements: Measurements) -> Array:
    """What to divide each residual by: its uncertainty, or else the size of its unknown."""
    parts = [
        np.full(len(each.values), np.sqrt(np.mean(each.values**2)) or 1.0)
        if each.uncertainties is None
        else each.uncertainties
        for each in measurements.values()
    ]
    return np.concatenate(parts)


def _covariance(inverse: Array, basis: Array, scaled: Array, stated: bool) -> Array:
    count, rank = basis.shape
    if stated:
        return np.asarray(inverse @ inverse.T)
    if count <= rank:
        return np.full((len(inverse),) * 2, np.nan)
    # With no stated uncertainties, the noise may well differ between points, as relative noise does. The sandwich
    # estimate with leverages (HC3) allows for that; the plain one is steadier for few points. Take the larger.
    plain = inverse @ inverse.T * (scaled @ scaled) / (count - rank)
    influence = inverse @ (basis * (scaled / (1 - (basis**2).sum(axis=1)).clip(1e-3))[:, None]).T
    robust = influence @ influence.T
    return np.asarray(robust if np.prod(np.diag(robust)) > np.prod(np.diag(plain)) or count >= 30 else plain)


def assess(
    fit: Mapping[str, Parameter], values: Array, misfit: Array, jacobian: Array, spread: Array, stated: bool
) -> Estimate:
    """`jacobian` is that of the residuals over `spread`, which holds true standard deviations if `stated`."""
    names, scaled = list(fit), misfit / spread
    norms = np.linalg.norm(jacobian, axis=0)
    effect = norms * np.maximum(np.abs(values), [0.01 * abs(each.initial) or 0.01 for each in fit.values()])
    live = effect > 1e-7 * max(effect.max(), 0 if stated else math.sqrt(len(misfit)))
    basis, singular, directions = np.linalg.svd(jacobian * live / np.where(live, norms, 1), full_matrices=False)
    kept = singular > _SEPARABLE
    lost = ~live | (np.linalg.norm(directions[~kept], axis=0) > 0.01)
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
    for (name, parameter), value in zip(fit.items(), values, strict=True):
        if parameter.inside(value, 1e-4) != value:
            notes.append(f"{name} = {value:.6g} is at a bound, where its standard error does not hold.")
    freedom = len(misfit) - kept.sum()
    if stated and freedom > 0 and (ratio := scaled @ scaled / freedom) > 2 + 8 / math.sqrt(freedom):
        notes.append(
            f"The residuals are {math.sqrt(ratio):.2g} times their uncertainties, so the model or the minimum "
            "is in doubt."
        )
    return Estimate(np.where(lost, np.inf, errors), correlation, doubt, " ".join(notes))
