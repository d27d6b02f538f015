"""Pointwise functions: what one must say of itself, and the arithmetic that the grammar builds in.

All functions that a formula calls by name come from plugins, through `fracreg_functions`.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from fracreg.registry import LOCAL, registry

ARGUMENTS = "abcd"
"""What a function's formulas call its arguments."""
TINY = 1e-300
"""Stands for a point just beside a pole at 0."""


@dataclass(frozen=True, eq=False)
class Function:
    """A function that formulas may call. Its `values` take NumPy arrays, and broadcast them."""

    kind: ClassVar[str] = "function"
    name: str
    values: Callable[..., Any]
    slopes: Sequence["str | Function | None"]
    """For each argument, the partial derivative as a formula in a, b, c and d, or as a function of them all.

    It is None for an argument that must be a constant.
    """
    _: KW_ONLY
    description: str = ""
    turns: Sequence[float] = (0.0,)
    """Where it peaks, dips, has a pole or begins to be real. Between these it is bounded by its values at the ends."""
    wavy: Callable[..., float] | None = None
    """How far from 0 it may have further turns, and is bounded from samples. It gets its arguments as `check` does."""
    period: float | None = None
    """With which the turns repeat."""
    tame: bool = False
    """Whether it is never flat next to a spike, so that its samples cannot miss a feature."""
    costly: bool = False
    """Whether it is too slow to evaluate at a thousand points just to check a study."""
    switch: str | None = None
    """A formula at whose zeros it has a corner or a jump."""
    knots: Any = None
    """An array of further arguments at which it has one."""
    jumps: bool = False
    """Whether it jumps there."""
    is_slope: bool = False
    """Whether it serves only as the slope of another, so that its value exactly at a jump means nothing."""
    opaque: bool = False
    """Whether nothing is known of it but its values, so that it may jump anywhere."""
    after: Mapping[str, str] = field(default_factory=dict)
    """By another function's name: this function of that one of a, as a formula that shows its corners."""
    defaults: Sequence[float] = ()
    """The values of its last arguments, if a call leaves them out."""
    associative: bool = False
    """Whether it takes any number of arguments, two at a time."""
    check: Callable[..., None] | None = None
    """Raises StudyError for arguments that it cannot take. It gets each as a number, or as None if it varies."""
    precise: str | Callable[..., Any] | None = None
    """Its name in mpmath, or a function of mpmath's numbers. It is used where floats overflow or cancel."""
    torch: str | Callable[..., Any] | None = None
    """Its name in torch, or a function of tensors. Without one, tensors make a round trip through NumPy."""

    @cached_property
    def on_tensors(self) -> Callable[..., Any]:
        """The same function for torch."""
        import torch

        if self.torch is not None:
            found: Callable[..., Any] = getattr(torch, self.torch) if isinstance(self.torch, str) else self.torch
            return found

        def through_numpy(*arguments: Any) -> Any:
            values = self.values(*(argument.detach().cpu().numpy() for argument in arguments))
            return arguments[0].new_tensor(values)

        return through_numpy

    def __reduce_ex__(self, protocol: Any) -> Any:
        """An installed function travels by its name, so that equal trees stay one object."""
        entry = registry().entry_of(self)
        if self in _ARITHMETIC.values() or (entry and entry.package != LOCAL):
            return _installed, (self.name,)
        return super().__reduce_ex__(protocol)


@dataclass(frozen=True, eq=False)
class Abbreviation:
    """A function that stands for a formula in a, b, c and d, and so needs to say nothing else."""

    kind: ClassVar[str] = "function"
    name: str
    formula: str
    arguments: int = 1
    description: str = ""


def _installed(name: str) -> Any:
    entry = registry().word(name)
    return entry.component if entry else _ARITHMETIC[name]


def _arithmetic(name: str, values: Callable[..., Any], slopes: Sequence[str | None], **more: Any) -> Function:
    """A function whose one implementation serves NumPy, torch and mpmath alike."""
    return replace(Function(name, values, slopes, turns=(), tame=True, precise=values, torch=values), **more)


def _comparison(name: str, values: Callable[..., Any], switch: str | None = "a - b") -> Function:
    return _arithmetic(name, values, ["0", "0"], switch=switch, jumps=True)


ROUNDED_BASE = 1e-13
"""A base this far below 0 is taken for a zero that rounding has moved, as in sqrt(1 - x^2) at the end of its range."""


def _real_power(base: Any, exponent: Any) -> Any:
    return np.where((base < 0) & (base > -ROUNDED_BASE), 0.0, base) ** exponent


def _clipped_power(base: Any, exponent: Any) -> Any:
    return np.maximum(base, 0.0) ** exponent


def _clipped_tensor_power(base: Any, exponent: Any) -> Any:
    return base.clamp(min=0) ** exponent


def _choose(condition: Any, first: Any, second: Any) -> Any:
    return first if condition else second


def _power(name: str, values: Callable[..., Any], **more: Any) -> Function:
    slopes = ["b*a^(b - 1)", "a^b*log(a)"]
    power = Function(name, values, slopes, turns=(-TINY, 0.0, TINY), precise=operator.pow, torch=operator.pow)
    return replace(power, **more)


ADD = _arithmetic("+", operator.add, ["1", "1"])
SUBTRACT = _arithmetic("-", operator.sub, ["1", "-1"])
MULTIPLY = _arithmetic("*", operator.mul, ["b", "a"])
DIVIDE = _arithmetic("/", operator.truediv, ["1/b", "-(a/b)/b"], turns=(-TINY, TINY), tame=False)
WHOLE_POWER = _power("^", operator.pow)
REAL_POWER = _power("^real", _real_power)
"""With a base that holds no unknowns."""
CLIPPED_POWER = _power("^clipped", _clipped_power, torch=_clipped_tensor_power)
"""With a base that holds unknowns, which iterations may carry below 0. Solvers check its sign afterwards."""
POWERS = (WHOLE_POWER, REAL_POWER, CLIPPED_POWER)
WHERE = _arithmetic("where", np.where, ["0", None, None], precise=_choose, torch="where")
COMPARISONS = {
    "<": _comparison("<", operator.lt),
    "<=": _comparison("<=", operator.le),
    "==": _comparison("==", operator.eq, None),
    "!=": _comparison("!=", operator.ne, None),
}
SIDE = Function("_side", np.sign, ["0"], tame=True, switch="a", jumps=True, is_slope=True, precise="sign", torch="sign")
"""The sign, in the slope of a function with a corner."""
UNKNOWN_SLOPE = _arithmetic("_unknown_slope", lambda a: a * np.nan, ["_unknown_slope(a)"])
"""Stands for a slope of which only this matters: that it depends on whatever its argument does."""

_ARITHMETIC = {
    function.name: function
    for function in (ADD, SUBTRACT, MULTIPLY, DIVIDE, *POWERS, WHERE, SIDE, UNKNOWN_SLOPE, *COMPARISONS.values())
}
