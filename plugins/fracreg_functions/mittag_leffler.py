"""The Mittag-Leffler function E(z) = Σ z^k / Γ(ak + b) and its derivatives, for real z.

Method: each point takes the first of these whose own error bound is at rounding: the asymptotic series, with the
residues of the poles of the Laplace transform; pymittagleffler, for the parameters at which it has been checked against
mpmath; the power series; and that series again, in as many digits as its cancellation takes.
Cost: microseconds a point for the first three, and up to milliseconds for the last.
Source: Gorenflo, Kilbas, Mainardi and Rogosin, Mittag-Leffler Functions, Springer, 2014, chapter 4.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from fracreg.api import Array, Function, StudyError

LARGEST_PARAMETER = 100
_CANCELLATION = 30
"""A series is trusted if the sum of its terms' sizes is within this factor of its own."""
_NEGLIGIBLE = 1e-17
_MOST_TERMS, _SPARE_TERMS = 400, 40
_ASYMPTOTIC_FROM = 25
"""With |z|^(1/a) below this, the least term of the asymptotic series is far above rounding."""
_LIBRARY_A, _LIBRARY_B, _LIBRARY_FROM = 2.0, (-1.0, 3.5), 0.05
"""Here pymittagleffler 0.3 is right to about 1e-14. It is three times too large at a = 3, 1e-5 off at b = 10, and
NaN at z = 0 for some parameters."""
_FARTHEST_SERIES, _MOST_PRECISE_TERMS = 1500, 100_000
"""The largest |z|^(1/a), which is also about the digits that cancel, and the most terms, for the series in mpmath."""
_SPARE_DIGITS = 25


def _sum_terms(terms: Array, remainder: Any, cancellation: Any = _CANCELLATION) -> Array:
    """The sum of each row, or NaN where cancellation or the part left out spoils it."""
    total, sizes = terms.sum(axis=1), np.abs(terms).sum(axis=1)
    sound = (sizes / cancellation <= np.abs(total)) & (remainder <= _NEGLIGIBLE * sizes)
    return np.where(sound | np.isinf(total), total, np.nan)


def _terms(z: Array, powers: Array, arguments: Array, factors: Array) -> Array:
    """factor z^power / Γ(argument), by logarithms where the parts would overflow. There is a row for each z."""
    from scipy.special import gammaln, gammasgn, rgamma

    terms = factors * rgamma(arguments) * z[:, None] ** powers
    spoilt = ~np.isfinite(terms) | ((terms == 0) & (arguments > 0))
    if spoilt.any():
        sizes = np.exp(powers * np.log(np.abs(z))[:, None] - gammaln(arguments))
        signs = np.nan_to_num(gammasgn(arguments)) * np.sign(z)[:, None] ** powers
        terms = np.where(spoilt, np.nan_to_num(factors * signs * sizes, posinf=np.inf, neginf=-np.inf), terms)
    return np.asarray(terms)


def _power_series(z: Array, a: float, b: float, order: int) -> Array:
    from scipy.special import poch

    count = min(_MOST_TERMS, math.ceil((_ASYMPTOTIC_FROM + 3 * abs(b)) / a) + _SPARE_TERMS)
    k = np.arange(count, dtype=float)
    values = np.full(len(z), np.nan)
    # Past this, the terms still grow where the series is cut.
    near = np.abs(z) ** (1 / a) <= a * count + abs(b)
    terms = _terms(z[near], k, a * (k + order) + b, poch(k + 1, order))
    values[near] = _sum_terms(terms, np.abs(terms[:, -3:]).sum(axis=1))
    return values


def _residues(z: Array, a: float, b: float) -> Array:
    """s^(1 - b) exp(s)/a at each root of s^a = z on the principal sheet. One on the cut counts half."""
    turns = np.arange(-math.ceil(a), math.ceil(a) + 1)
    angles = (np.where(z < 0, 1, 0)[:, None] + 2 * turns) / a
    shares = np.where(np.abs(angles) < 1, 1.0, np.where(np.abs(angles) == 1, 0.5, 0.0))
    radius = np.abs(z)[:, None] ** (1 / a)
    # These are exact on the axes, where rounding would be multiplied by the radius.
    cosine = np.where(np.abs(angles) == 0.5, 0.0, np.cos(np.pi * angles))
    sine = np.where(angles % 1 == 0, 0.0, np.sin(np.pi * angles))
    sizes = np.exp((1 - b) * np.log(radius) + radius * cosine)
    phases = np.where(angles == 0, 1.0, np.cos((1 - b) * np.pi * angles + radius * sine))
    return np.asarray(np.where((shares > 0) & (sizes > 0), shares * sizes * phases / a, 0.0).sum(axis=1))


def _by_lower_b(function: Callable[[Array, float, float], Array], z: Array, a: float, b: float, order: int) -> Array:
    """The terms of a derivative, from a z E' = (E with b - 1) - (b - 1) E. The residues alone obey that too."""
    shares = np.ones(1)
    for n in range(order):  # Each entry goes with the function whose b is so much lower.
        own = (1 + np.arange(n + 1) - b) / a - n
        shares = np.append(own * shares, 0) + np.append(0, shares / a)
    return np.column_stack(
        [share * function(z, a, b - lower) / z**order for lower, share in enumerate(shares) if share]
    )


def _asymptotic_series(z: Array, a: float, b: float, order: int) -> Array:
    """The residues, less Σ z^-k / Γ(b - ak) up to its least term. With whole a and b that sum ends, and is exact."""
    from scipy.special import gammaln, poch

    ends = a.is_integer() and b.is_integer()
    values = np.full(len(z), np.nan)
    # Until the radius is well past a and b, the residues cancel each other or the series.
    far = np.abs(z) ** (1 / a) >= 2 * (a + abs(b)) + (0 if ends else _ASYMPTOTIC_FROM)
    z = z[far]
    k = np.arange(1, min(_MOST_TERMS, math.ceil((2 * _ASYMPTOTIC_FROM + 3 * abs(b)) / a) + 2), dtype=float)
    arguments, factors = b - a * k, (-1) ** (order + 1) * poch(k, order)
    terms, remainder = _terms(z, -k - order, arguments, factors), np.zeros(len(z))
    if not ends:  # Single terms vanish at the poles of Γ, so the series is cut by their envelope.
        envelope = np.where(arguments > 0.5, -gammaln(arguments.clip(0.5)), gammaln(1 - arguments.clip(max=0.5)))
        envelope = envelope + np.log(np.abs(factors)) - (k + order) * np.log(np.abs(z))[:, None]
        terms, remainder = np.where(k - 1 < envelope.argmin(axis=1)[:, None], terms, 0), np.exp(envelope.min(axis=1))
    terms = np.column_stack([terms, _by_lower_b(_residues, z, a, b, order)])
    # Far out, cancellation only means a zero of an oscillation, and no other method would do better.
    values[far] = _sum_terms(terms, remainder, np.where(np.abs(z) ** (1 / a) > _FARTHEST_SERIES, np.inf, _CANCELLATION))
    return values


def _library(z: Array, a: float, b: float, order: int) -> Array:
    from pymittagleffler import mittag_leffler

    def function(z: Array, a: float, b: float) -> Array:
        return np.real(mittag_leffler(z.astype(complex), a, b))

    values = np.full(len(z), np.nan)
    if a < _LIBRARY_A and _LIBRARY_B[0] + order <= b <= _LIBRARY_B[1] and (away := np.abs(z) > _LIBRARY_FROM).any():
        values[away] = _sum_terms(_by_lower_b(function, z[away], a, b, order), 0.0)
    return values


@lru_cache(maxsize=32)
def _coefficients(a: Any, b: Any, order: int, digits: int) -> list[Any]:
    """A list that `precise` extends as it needs."""
    return []


def _series_is_short(z: float, a: float) -> bool:
    """Its terms grow up to k = |z|^(1/a)/a."""
    return not z or math.log(abs(z)) / a <= math.log(min(_FARTHEST_SERIES, _MOST_PRECISE_TERMS * a))


def precise(z: Any, a: Any, b: Any, order: Any = 0) -> Any:
    """The power series in mpmath, with enough digits for its largest term."""
    import mpmath

    if not _series_is_short(float(z), float(a)):
        raise ArithmeticError("the series is too long")
    order, reach = int(order), float(abs(z)) ** (1 / float(a))
    digits = 32 * math.ceil((mpmath.mp.dps + _SPARE_DIGITS + reach) / 32)
    coefficients = _coefficients(a, b, order, digits)
    with mpmath.workdps(digits):
        total, power, largest, k = mpmath.mpf(0), mpmath.mpf(1), mpmath.mpf(0), 0
        while True:
            if k == len(coefficients):
                coefficients.append(mpmath.rf(k + 1, order) * mpmath.rgamma(mpmath.mpf(a) * (k + order) + b))
            term = coefficients[k] * power
            total, largest = total + term, max(largest, abs(term))
            if a * k + b > reach and abs(term) <= largest * mpmath.eps:
                return total
            power, k = power * z, k + 1


def _values(z: Array, a: float, b: float, order: int) -> Array:
    values = np.full(len(z), np.nan)
    for method in (_asymptotic_series, _library, _power_series):
        if (left := np.isnan(values)).any():
            values[left] = method(z[left], a, b, order)
    for index in np.flatnonzero(np.isnan(values)).tolist():
        if _series_is_short(z[index], a):
            values[index] = float(precise(float(z[index]), a, b, order))
    return values


_CHUNK = 4096
"""Points in one table of terms."""


def mittag_leffler(z: Any, a: Any, b: Any, order: Any = 0) -> Array:
    """A derivative by z. It is NaN for parameters outside the accepted range."""
    if np.size(a) > 1 or np.size(b) > 1:
        return np.asarray(np.vectorize(mittag_leffler, otypes=[float])(z, a, b, order))
    z = np.broadcast_to(np.asarray(z, dtype=float), np.broadcast_shapes(np.shape(z), np.shape(a), np.shape(b)))
    a, b, values = float(np.ravel(a)[0]), float(np.ravel(b)[0]), np.full(z.size, np.nan)
    valid = np.flatnonzero(np.isfinite(z) & (0 < a < LARGEST_PARAMETER) & (abs(b) < LARGEST_PARAMETER))
    with np.errstate(all="ignore"):
        for first in range(0, len(valid), _CHUNK):
            chunk = valid[first : first + _CHUNK]
            values[chunk] = _values(z.ravel()[chunk], a, b, int(order))
    return values.reshape(z.shape)


def _check(_: float | None, a: float | None, b: float | None) -> None:
    if (a is not None and not 0 < a < LARGEST_PARAMETER) or (b is not None and not abs(b) < LARGEST_PARAMETER):
        raise StudyError(f"mittag_leffler(z, a, b) needs 0 < a < {LARGEST_PARAMETER} and |b| < {LARGEST_PARAMETER}.")


def _waves(_: float | None, a: float | None, b: float | None, *__: float | None) -> float:
    """For a ≤ 1 and b ≥ a it is completely monotone on the negative axis (Schneider, Expo. Math. 14, 1996)."""
    return 0.0 if a is not None and b is not None and a <= min(b, 1) else math.inf


FUNCTIONS = [
    Function(
        "mittag_leffler",
        mittag_leffler,
        ["_mittag_leffler(a, b, c, 1)", None, None],
        defaults=[1.0],
        wavy=_waves,
        costly=True,
        check=_check,
        precise=precise,
    ),
    Function(
        "_mittag_leffler",
        mittag_leffler,
        ["_mittag_leffler(a, b, c, d + 1)", None, None, None],
        wavy=_waves,
        costly=True,
        precise=precise,
    ),
]
