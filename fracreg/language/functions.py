"""The one table of functions, for NumPy and torch, with their derivatives as formulas."""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np


class Function(NamedTuple):
    """A pointwise function of the arguments a, b, c."""

    numpy: Callable[..., Any]
    slopes: tuple[str | None, ...]
    """The partial derivative by each argument, or None where there is no formula for it."""
    torch: str | None = None
    """Its name in torch, if that differs from its key; empty if torch lacks it."""


def _special(name: str) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(*arguments)

    return call


def _mittag_leffler(z: Any, a: Any, b: Any) -> Any:
    from pymittagleffler import mittag_leffler

    if np.ndim(a) or np.ndim(b):
        return np.vectorize(_mittag_leffler, otypes=[float])(z, a, b)
    z = np.asarray(z, dtype=float)
    values, valid = np.full(z.shape, np.nan), np.isfinite(z) & (0 < a < 100) & (abs(b) < 100)
    if valid.any():
        values[valid] = np.real(mittag_leffler(z[valid].astype(complex), float(a), float(b)))
    return values


def _root(base: Any, exponent: Any) -> Any:
    return np.maximum(base, 0.0) ** exponent


def _power(base: Any, exponent: Any) -> Any:
    """A real power, with a base that is negative only by rounding taken at 0."""
    return np.where((base < 0) & (base > -1e-13), 0.0, base) ** exponent


_POWER_SLOPES = ("b*a^(b - 1)", "a^b*log(a)")
_MITTAG_LEFFLER_SLOPE = (
    "where(abs(a) < 1e-8, rgamma(b + c), (mittag_leffler(a, b, c - 1) - (c - 1)*mittag_leffler(a, b, c))/(a*b))"
)

FUNCTIONS: dict[str, Function] = {
    "+": Function(operator.add, ("1", "1")),
    "-": Function(operator.sub, ("1", "-1")),
    "*": Function(operator.mul, ("b", "a")),
    "/": Function(operator.truediv, ("1/b", "-a/b^2")),
    "<": Function(operator.lt, ("0", "0")),
    "<=": Function(operator.le, ("0", "0")),
    "==": Function(operator.eq, ("0", "0")),
    "!=": Function(operator.ne, ("0", "0")),
    "^": Function(operator.pow, _POWER_SLOPES),  # a whole exponent
    "^real": Function(_power, _POWER_SLOPES),  # a known base
    "^clipped": Function(_root, _POWER_SLOPES),  # a base that holds unknowns; solvers check its sign afterwards
    "where": Function(np.where, ("0", None, None)),
    "min": Function(np.minimum, ("where(a <= b, 1, 0)", "where(a <= b, 0, 1)"), "minimum"),
    "max": Function(np.maximum, ("where(b < a, 1, 0)", "where(b < a, 0, 1)"), "maximum"),
    "abs": Function(np.abs, ("sign(a)",)),
    "sign": Function(np.sign, ("0",)),
    "exp": Function(np.exp, ("exp(a)",)),
    "log": Function(np.log, ("1/a",)),
    "sin": Function(np.sin, ("cos(a)",)),
    "cos": Function(np.cos, ("-sin(a)",)),
    "tan": Function(np.tan, ("1 + tan(a)^2",)),
    "asin": Function(np.arcsin, ("(1 - a^2)^-0.5",)),
    "acos": Function(np.arccos, ("-(1 - a^2)^-0.5",)),
    "atan": Function(np.arctan, ("1/(1 + a^2)",)),
    "sinh": Function(np.sinh, ("cosh(a)",)),
    "cosh": Function(np.cosh, ("sinh(a)",)),
    "tanh": Function(np.tanh, ("1 - tanh(a)^2",)),
    "asinh": Function(np.arcsinh, ("(a^2 + 1)^-0.5",)),
    "acosh": Function(np.arccosh, ("(a^2 - 1)^-0.5",)),
    "atanh": Function(np.arctanh, ("1/(1 - a^2)",)),
    "gamma": Function(_special("gamma"), ("gamma(a)*polygamma(0, a)",), ""),
    "rgamma": Function(_special("rgamma"), ("-rgamma(a)*polygamma(0, a)",), ""),
    "polygamma": Function(_special("polygamma"), (None, "polygamma(a + 1, b)"), ""),
    "erf": Function(_special("erf"), ("2/sqrt(pi)*exp(-a^2)",)),
    "erfc": Function(_special("erfc"), ("-2/sqrt(pi)*exp(-a^2)",)),
    "erfcx": Function(_special("erfcx"), ("2*a*erfcx(a) - 2/sqrt(pi)",), ""),
    "mittag_leffler": Function(_mittag_leffler, (_MITTAG_LEFFLER_SLOPE, None, None), ""),
}
COMPARISONS = ("<", "<=", "==", "!=")


@cache
def torch_function(name: str) -> Callable[..., Any]:
    """The same function on tensors. Those that torch lacks make a round trip through NumPy."""
    import torch

    function = FUNCTIONS[name]
    if name == "^clipped":
        return lambda base, exponent: base.clamp(min=0) ** exponent
    if not name[0].isalpha():
        return torch.pow if name == "^real" else function.numpy
    if function.torch != "":
        found: Callable[..., Any] = getattr(torch, function.torch or name)
        return found

    def through_numpy(*arguments: Any) -> Any:
        values = function.numpy(*(argument.detach().cpu().numpy() for argument in arguments))
        return arguments[0].new_tensor(values)

    return through_numpy
