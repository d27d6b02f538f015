"""Special functions from SciPy, which is imported only when one is evaluated.

Where the usual formula for a slope is 0 times infinity or cancels, the derivatives are a family of their own.
Source of the formulas: NIST Digital Library of Mathematical Functions, chapters 5, 7, 10, 13 and 15.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fracreg.api import Abbreviation, Function, StudyError

_MOST_POLYGAMMA = 29
_MOST_PLAIN_PARAMETER = 6
"""On random arguments, SciPy's hyp2f1 errs by up to 1e-12 with parameters this large, 2e-9 at 9, and 2e-4 at 15."""
_NEARLY_WHOLE = 1e-3
_FAR_LEFT, _LEFT, _NEAR_ONE = -100, -2, 0.9
"""Past the last two, SciPy expands about infinity or 1. Past the first, it cannot do without."""
_PAST_TURNING = 40
"""Over this distance exp(z) passes any rounding of a parameter."""
_ZERO_BITS = 1100
"""A sum that cancels by so many bits is 0 as a float."""
_BESIDE_POLES = [pole + side for pole in range(0, -4, -1) for side in (-1e-15, 1e-15)]
_GAMMA_TURNS = [*_BESIDE_POLES, -0.504083, 1.461632]
"""Further left, the poles are as close together as any mesh that follows the function."""


def _scipy(name: str) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(*arguments)

    return call


def _hyp2f1(a: Any, b: Any, c: Any, z: Any) -> Any:
    """SciPy's series cancel for large parameters, and where a logarithm nearly arises. There mpmath takes over."""
    import mpmath
    from scipy.special import hyp2f1

    a, b, c, z = np.broadcast_arrays(a, b, c, z)
    values = np.array(hyp2f1(a, b, c, z))
    at_infinity, at_one = (np.abs(each - np.round(each)) for each in (b - a, c - a - b))
    cancels = np.abs([a, b, c]).max(axis=0) > _MOST_PLAIN_PARAMETER
    cancels |= (at_infinity < _NEARLY_WHOLE) & (z < np.where(at_infinity > 0, _LEFT, _FAR_LEFT))
    cancels |= (at_one > 0) & (at_one < _NEARLY_WHOLE) & (z > _NEAR_ONE)
    for index in np.flatnonzero(cancels & np.isfinite(z) & (z < 1) & ((c > 0) | (c % 1 > 0))).tolist():
        values.flat[index] = mpmath.hyp2f1(
            *(float(each.flat[index]) for each in (a, b, c, z)), zeroprec=_ZERO_BITS
        ).real
    return values[()]


def _always(*_: float | None) -> float:
    return math.inf


def _hypergeometric_waves(*arguments: float | None) -> float:
    """A hypergeometric function is monotonic if its upper parameters lie between 0 and its lower one."""
    *upper, lower = (each or 0.0 for each in arguments[:-1])
    if all(0 < each <= lower for each in upper):
        return 0.0
    # The turns of 1F1 lie before the turning point of its equation, at about 4|a| + 2|b|, or not far past it.
    return math.inf if len(upper) > 1 else 4 * (abs(upper[0]) + abs(lower)) + _PAST_TURNING


def _check_polygamma(order: float | None, _: float | None) -> None:
    if order not in range(_MOST_POLYGAMMA + 1):
        raise StudyError(f"polygamma(n, x) needs a whole number n from 0 to {_MOST_POLYGAMMA}.")


def _polygamma(order: Any, x: Any) -> Any:
    """Left of 0, SciPy's sum passes every pole, so the reflection formula takes over."""
    from scipy.special import polygamma

    order, x = int(order), np.asarray(x, dtype=float)
    cotangent = np.polynomial.Polynomial([0, 1])
    for _ in range(order):  # The derivatives of cot(πx) are polynomials in it.
        cotangent = -np.pi * np.polynomial.Polynomial([1, 0, 1]) * cotangent.deriv()
    offset = x - np.round(x)
    cosine = np.sin(np.pi * (0.5 - np.abs(offset)))  # Exactly 0 halfway between the poles.
    mirrored = (-1) ** order * polygamma(order, 1 - np.minimum(x, 0))
    reflected = mirrored - np.pi * cotangent(cosine / np.sin(np.pi * offset))
    return np.where(x < 0, reflected, polygamma(order, np.maximum(x, 0)))


def _gamma_derivatives(x: Any, count: int, power: int) -> list[Any]:
    """Those of Γ(x)^power from the 0th, for x > 0, by Leibniz's rule on its logarithmic derivative."""
    from scipy.special import gamma, polygamma, rgamma

    derivatives = [gamma(x) if power == 1 else rgamma(x)]
    for n in range(count):
        parts = (math.comb(n, k) * derivatives[n - k] * polygamma(k, x) for k in range(n + 1))
        derivatives.append(power * sum(parts))
    return derivatives


def _rgamma_derivative(order: Any, x: Any) -> Any:
    """Left of 1/2 it differentiates 1/Γ(x) = sin(πx) Γ(1 - x)/π, which is regular at the poles of Γ."""
    order, x = int(order), np.asarray(x, dtype=float)
    whole = np.round(x)
    sine, cosine = (np.cos(np.pi * whole) * wave(np.pi * (x - whole)) for wave in (np.sin, np.cos))
    waves = [sine, cosine, -sine, -cosine]
    gammas = _gamma_derivatives(1 - np.minimum(x, 0.5), order, 1)
    parts = (
        math.comb(order, k) * np.pi ** (k - 1) * waves[k % 4] * (-1) ** (order - k) * gammas[order - k]
        for k in range(order + 1)
    )
    return np.where(x < 0.5, sum(parts), _gamma_derivatives(np.maximum(x, 0.5), order, -1)[-1])


_FRACTION_FROM, _FRACTION_DEPTH = 1.5, 160
"""From this argument on, a continued fraction of this depth reaches rounding. Below it, the recurrence is stable."""


def _erfcx_derivative(order: Any, x: Any) -> Any:
    """They obey y⁽ⁿ⁺¹⁾ = 2x y⁽ⁿ⁾ + 2n y⁽ⁿ⁻¹⁾, which cancels for large x unless it is run backward."""
    from scipy.special import erfcx

    order, x = int(order), np.asarray(x, dtype=float)
    below, forward = erfcx(x), 2 * x * erfcx(x) - 2 / math.sqrt(math.pi)
    for n in range(1, order):
        below, forward = forward, 2 * x * forward + 2 * n * below
    ratio, backward = np.zeros(x.shape), erfcx(x)
    for n in range(_FRACTION_DEPTH, 0, -1):
        ratio = -2 * n / (2 * np.maximum(x, _FRACTION_FROM) - ratio)
        backward = backward * ratio if n <= order else backward
    return np.where(x < _FRACTION_FROM, forward, backward)


def _precise_erfcx(x: Any) -> Any:
    import mpmath

    return mpmath.exp(x * x) * mpmath.erfc(x)


def _precise_polygamma(order: Any, x: Any) -> Any:
    import mpmath

    return mpmath.psi(int(order), x)


def _derivative_of(function: str | Callable[[Any], Any]) -> Callable[[Any, Any], Any]:
    """A derivative of any order of one of mpmath's functions."""

    def derivative(order: Any, x: Any) -> Any:
        import mpmath

        return mpmath.diff(getattr(mpmath, function) if isinstance(function, str) else function, x, int(order))

    return derivative


FUNCTIONS: list[Function | Abbreviation] = [
    Function("gamma", _scipy("gamma"), ["gamma(a)*polygamma(0, a)"], turns=_GAMMA_TURNS, precise="gamma"),
    Abbreviation("Γ", "gamma(a)"),
    Function("rgamma", _scipy("rgamma"), ["_rgamma(1, a)"], turns=_GAMMA_TURNS[-2:], wavy=_always, precise="rgamma"),
    Function(
        "_rgamma", _rgamma_derivative, [None, "_rgamma(a + 1, b)"], wavy=_always, precise=_derivative_of("rgamma")
    ),
    Function(
        "polygamma",
        _polygamma,
        [None, "polygamma(a + 1, b)"],
        turns=_BESIDE_POLES,
        check=_check_polygamma,
        precise=_precise_polygamma,
    ),
    Function("erf", _scipy("erf"), ["2/sqrt(pi)*exp(-a^2)"], turns=(), precise="erf", torch="erf"),
    Function("erfc", _scipy("erfc"), ["-2/sqrt(pi)*exp(-a^2)"], turns=(), precise="erfc", torch="erfc"),
    Function("erfcx", _scipy("erfcx"), ["_erfcx(1, a)"], turns=(), precise=_precise_erfcx),
    Function("_erfcx", _erfcx_derivative, [None, "_erfcx(a + 1, b)"], turns=(), precise=_derivative_of(_precise_erfcx)),
    Function(
        "besselj", _scipy("jv"), [None, "(besselj(a - 1, b) - besselj(a + 1, b))/2"], wavy=_always, precise="besselj"
    ),
    Function(
        "hyp1f1",
        _scipy("hyp1f1"),
        [None, None, "a/b*hyp1f1(a + 1, b + 1, c)"],
        wavy=_hypergeometric_waves,
        precise="hyp1f1",
    ),
    Function(
        "hyp2f1",
        _hyp2f1,
        [None, None, None, "a*b/c*hyp2f1(a + 1, b + 1, c + 1, d)"],
        turns=[0, 1],
        wavy=_hypergeometric_waves,
        precise="hyp2f1",
    ),
]
