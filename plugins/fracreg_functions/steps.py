"""Functions with corners and jumps. Solvers end their elements where these switch."""

from dataclasses import replace
from typing import Any

import numpy as np

from fracreg.api import Abbreviation, Function


def _function(name: str, values: Any, slopes: list[str], switch: str, **more: Any) -> Function:
    return replace(Function(name, values, slopes, switch=switch, tame=True, turns=()), **more)


_BELOW, _ABOVE = "(1 - _side(a - b))/2", "(1 + _side(a - b))/2"

FUNCTIONS: list[Function | Abbreviation] = [
    _function("abs", np.abs, ["_side(a)"], "a", turns=[0], precise=abs, torch="abs"),
    _function("min", np.minimum, [_BELOW, _ABOVE], "a - b", associative=True, precise=min, torch="minimum"),
    _function("max", np.maximum, [_ABOVE, _BELOW], "a - b", associative=True, precise=max, torch="maximum"),
    _function("sign", np.sign, ["0"], "a", jumps=True, precise="sign", torch="sign"),
    _function("floor", np.floor, ["0"], "sin(pi*a)", jumps=True, precise="floor", torch="floor"),
    Abbreviation("heaviside", "where(a > 0, 1, 0)"),
    Abbreviation("mod", "a - b*floor(a/b)", arguments=2),
]
