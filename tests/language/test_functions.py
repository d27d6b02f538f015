"""Every function and its first derivatives against mpmath, over the range that it accepts."""

import mpmath
import numpy as np
import pytest

from fracreg.api import Axis, Scope, evaluate

MAGNITUDES = [1e-9, 1e-3, 0.3, 0.97, 1.7, 6.3, 25.4, 140.6, 600.5, 1e4 + 0.3]
LINE = [0, *MAGNITUDES, *(-each for each in MAGNITUDES)]
UNIT = [each for each in LINE if abs(each) < 1]
FUNCTIONS = {
    **{f"{name}(x)": (getattr(mpmath, name), LINE) for name in ("exp", "sin", "cos", "tan", "sec", "atan", "asinh")},
    **{f"{name}(x)": (getattr(mpmath, name), LINE) for name in ("sinh", "cosh", "tanh", "sech", "erf", "erfc")},
    **{f"{name}(x)": (getattr(mpmath, name), LINE[1:]) for name in ("csc", "cot", "csch", "coth", "gamma")},
    **{f"{name}(x)": (getattr(mpmath, name), MAGNITUDES) for name in ("log", "log10", "sqrt")},
    **{f"{name}(x)": (getattr(mpmath, name), UNIT) for name in ("asin", "acos", "atanh")},
    "acosh(x)": (mpmath.acosh, MAGNITUDES[4:]),
    "rgamma(x)": (mpmath.rgamma, [*LINE, -1, -2, -7]),
    "erfcx(x)": (lambda x: mpmath.exp(x * x) * mpmath.erfc(x), LINE),
    **{f"polygamma({n}, x)": (lambda x, n=n: mpmath.psi(n, x), LINE[1:-1]) for n in (0, 2)},
    **{
        f"besselj({n}, x)": (lambda x, n=n: mpmath.besselj(n, x), LINE if n % 1 == 0 else MAGNITUDES)
        for n in (0, 2, 0.4)
    },
    "hyp1f1(0.3, 1.7, x)": (lambda x: mpmath.hyp1f1(0.3, 1.7, x), LINE),
    "hyp2f1(0.3, 0.6, 1.7, x)": (lambda x: mpmath.hyp2f1(0.3, 0.6, 1.7, x), [each for each in LINE if each < 1]),
    "exp(x)/(1 + exp(x))": (lambda x: 1 / (1 + mpmath.exp(-x)), LINE),
    "sin(x)/x": (mpmath.sinc, LINE),
    "(1 - cos(1.3*x))/x^2": (lambda x: mpmath.mpf("0.845") * mpmath.sinc(mpmath.mpf("0.65") * x) ** 2, LINE),
}


def value(text, x):
    return float(evaluate(Scope([Axis("x", 0, 1)]).formula("key", text), {"x": x}))


@pytest.mark.parametrize("text", FUNCTIONS)
def test_values_and_derivatives(text):
    function, points = FUNCTIONS[text]
    for x in points:
        with mpmath.workdps(60):
            truths = list(mpmath.diffs(function, mpmath.mpf(x), 3))
        for times, truth in enumerate(truths):
            # Near its zeros, a derivative is right relative to its neighbours.
            size = float(max(abs(each) for each in truths[max(times - 1, 0) : times + 1]))
            if size < 1e300:
                found = value(f"diff({text}, x, {times})", x)
                assert found == pytest.approx(float(truth), rel=1e-9, abs=1e-11 * size + 1e-50), (x, times)


@pytest.mark.parametrize("a", [0.1, 0.5, 0.99, 1, 1.5, 2, 3, 7.5])
@pytest.mark.parametrize("b", [-3.5, 0, 1, 2, 10, 15, 60])
def test_mittag_leffler(a, b):
    radii = np.array([0, 1e-3, 0.7, 4, 24 if a > 0.1 else 6, 60 if a > 0.5 else 8])
    for z in np.concatenate([radii**a, -(radii[1:] ** a)]).tolist():
        with mpmath.workdps(70):
            terms = [mpmath.rgamma(mpmath.mpf(a) * k + b) for k in range(int((4 * abs(z) ** (1 / a) + 40) / a))]
            truths = mpmath.polyval(terms[::-1], z, derivative=True)
        size = float(abs(truths[0]) + abs(z * truths[1]))
        assert value(f"mittag_leffler(x, {a}, {b})", z) == pytest.approx(float(truths[0]), rel=1e-11, abs=1e-12 * size)
        if z:
            slope = value(f"diff(mittag_leffler(x, {a}, {b}), x)", z)
            assert slope == pytest.approx(float(truths[1]), rel=1e-10, abs=1e-11 * size / abs(z))
