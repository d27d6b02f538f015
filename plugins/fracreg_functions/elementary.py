"""Exponentials, logarithms, and the trigonometric and hyperbolic functions with their inverses."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fracreg.api import Abbreviation, Function

_BESIDE = 1e-15
"""Stands for a point just beside a pole."""


def _function(name: str, values: Callable[..., Any], slope: str, **more: Any) -> Function:
    """One that mpmath and torch know by the same name. It has no turns unless told."""
    return replace(Function(name, values, [slope], turns=(), precise=name, torch=name), **more)


def _sech(values: Any) -> Any:
    """Without the overflow of cosh."""
    decay = np.exp(-np.abs(values))
    return 2 * decay / (1 + decay * decay)


def _tensor_sech(values: Any) -> Any:
    return values.cosh().reciprocal()


_ASIN_AFTER = {"sin": "(a - pi*floor(a/pi + 0.5))*cos(pi*floor(a/pi + 0.5))", "cos": "pi/2 - acos(cos(a))"}
_ACOS_AFTER = {"cos": "abs(a - 2*pi*floor(a/(2*pi) + 0.5))", "sin": "pi/2 - asin(sin(a))"}
"""Triangular waves, as they are usually written."""
_INVERSES = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_RECIPROCALS = {"sec": "cos", "csc": "sin", "cot": "tan", "csch": "sinh", "coth": "tanh"}

FUNCTIONS: list[Function | Abbreviation] = [
    _function("exp", np.exp, "exp(a)"),
    _function("log", np.log, "1/a", turns=[0], tame=True),
    _function("sin", np.sin, "cos(a)", turns=[math.pi / 2, 3 * math.pi / 2], period=2 * math.pi, tame=True),
    _function("cos", np.cos, "-sin(a)", turns=[0, math.pi], period=2 * math.pi, tame=True),
    _function("tan", np.tan, "1 + tan(a)^2", turns=[math.pi / 2 - _BESIDE, math.pi / 2 + _BESIDE], period=math.pi),
    _function("asin", np.arcsin, "((1 - a)*(1 + a))^-0.5", turns=[-1, 1], tame=True, after=_ASIN_AFTER),
    _function("acos", np.arccos, "-((1 - a)*(1 + a))^-0.5", turns=[-1, 1], tame=True, after=_ACOS_AFTER),
    _function("atan", np.arctan, "1/(1 + a^2)", after={"tan": "a - pi*floor(a/pi + 0.5)"}),
    _function("sinh", np.sinh, "cosh(a)"),
    _function("cosh", np.cosh, "sinh(a)", turns=[0]),
    _function("tanh", np.tanh, "sech(a)^2"),
    _function("sech", _sech, "-sech(a)*tanh(a)", turns=[0], torch=_tensor_sech),
    _function("asinh", np.arcsinh, "(a^2 + 1)^-0.5", tame=True),
    _function("acosh", np.arccosh, "((a - 1)*(a + 1))^-0.5", turns=[1], tame=True),
    _function("atanh", np.arctanh, "1/((1 - a)*(1 + a))", turns=[-1, 1], tame=True),
    Abbreviation("sqrt", "a^0.5"),
    Abbreviation("ln", "log(a)"),
    Abbreviation("log10", "log(a)/log(10)"),
    *(Abbreviation(f"arc{name}", f"a{name}(a)") for name in _INVERSES),
    *(Abbreviation(name, f"1/{other}(a)") for name, other in _RECIPROCALS.items()),
]
