"""The convolution with a kernel that the user writes.

convolution(k, f)(t) = ∫ k(t - s) f(s) ds, from the start of the domain. In the formula k, t stands for the lag.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fracreg.api import Array, Axis, Expr, Kernel, Scope, StudyError, evaluate
from fracreg.language.functions import REAL_POWER
from fracreg.language.landmarks import landmarks
from fracreg.language.named import KernelMemory, NamedOperator
from fracreg.language.survey import survey
from fracreg.language.switches import breakpoints
from fracreg.language.tree import walk

_PROBES = np.array([1e-60, 1e-70])
"""The lags between which its power is measured, as shares of the range."""
_DIGITS = 11
_INTEGRABLE = 0.98
"""The highest power of 1/lag that it may have. A quadrature in floats can tell nothing higher from 1/lag."""
_NEGLIGIBLE = 1e-30
"""Of its largest share of the integral. It is far below rounding, since the past may be far larger than the present."""
_MOST_ELEMENTS = 20_000


@dataclass(frozen=True)
class _Formula(Kernel):
    formula: Expr
    lag: Axis

    def values(self, lags: Array) -> Array:
        # An element's rule has nodes so near lag 0 that their weight is nothing, and their value may overflow.
        return np.nan_to_num(evaluate(self.formula, {self.lag.name: lags}), nan=0, posinf=0, neginf=0)

    @cached_property
    def singularity(self) -> float:
        far, near = np.abs(evaluate(self.formula, {self.lag.name: _PROBES * self.lag.stop})).tolist()
        return round(math.log(near / far, _PROBES[0] / _PROBES[1]), _DIGITS) if near and far else 0.0

    @cached_property
    def support(self) -> tuple[float, float]:
        found = survey(self.formula, [self.lag], narrow=True)
        lags = found.points.get(self.lag.name, self.lag.scan(2)).ravel()
        masses = np.abs(self.values(lags)) * lags
        first, last = np.flatnonzero(masses >= _NEGLIGIBLE * masses.max())[[0, -1]]
        return float(lags[max(first - 1, 0)]), float(np.append(lags, math.inf)[last + 1])

    @property
    def powers(self) -> tuple[float, ...]:
        roots = [node.args[1].value for node in walk(self.formula) if node.content is REAL_POWER and node.names]
        return 1.0, *(abs(each) for each in roots if math.isfinite(each) and abs(each) != abs(self.singularity))

    def landmarks(self, span: float) -> Array:
        return landmarks([self.formula], [self.lag])[0]


@dataclass(frozen=True)
class _OwnConvolution(KernelMemory):
    own: _Formula

    @property
    def word(self) -> str:
        return OwnKernel.name

    @property
    def arguments(self) -> tuple[Expr, ...]:
        return tuple(node for node in walk(self.own.formula) if node.kind == "parameter")

    @property
    def own_kernel(self) -> Kernel:
        return self.own


def _check(kernel: _Formula) -> None:
    name, found = (
        kernel.lag.name,
        survey(kernel.formula, [kernel.lag._replace(start=_PROBES[0] * kernel.lag.stop)], narrow=True),
    )
    if not kernel.singularity <= _INTEGRABLE:
        raise StudyError(
            f"the kernel of convolution is not integrable: it grows like 1/{name}, or faster, toward lag 0."
        )
    if not np.isfinite(found.values).all():
        place = found.place(np.isfinite(found.values).argmin())
        raise StudyError(f"the kernel of convolution is not real, or not integrable{place}.")
    if len(corners := breakpoints(walk(kernel.formula), [], kernel.lag)):
        raise StudyError(
            f"the kernel of convolution must be smooth, but jumps or has a corner at lag {corners[0]:g}. For a window, "
            f"add an unknown with z' = f({name}) - f({name} - {corners[0]:g})."
        )


class OwnKernel(NamedOperator):
    """`convolution(k, f)`: the integral of k(t - s) f(s) from the start, with t standing for the lag in k."""

    name = "convolution"

    def call(self, scope: Scope, arguments: Sequence[Expr]) -> Expr:
        """It acts along the coordinate that the kernel mentions."""
        formula, *rest = arguments
        if formula.has_flux and not formula.has_terms:
            raise StudyError("a kernel may not hold the derivative of a jump. Write an impulse in it as a delay.")
        if not rest or formula.has_terms or len(formula.names) > 1:
            raise StudyError("convolution is called as convolution(k, f), where k is a formula in the lag alone.")
        axis = scope.coordinates.index(min(formula.names)) if formula.names else scope.axis_named(self.name, rest[1:])
        name, start, stop = scope.axes[axis]
        if (rest[1:] and scope.axis_named(self.name, rest[1:]) != axis) or math.isinf(stop - start):
            raise StudyError(f"convolution acts along {name}, which its kernel mentions, and needs a finite range.")
        if start and any(node.kind == "known" for node in walk(formula)):
            raise StudyError(
                f"an operator in a kernel is worked out from {name} = {start:g}, and not from lag 0. "
                f"Write its closed form, or count {name} from 0."
            )
        lag = Axis(name, 0, stop - start)
        if start:
            formula = scope.ruled.over(formula, [lag if each.name == name else each for each in scope.axes])
        operator = _OwnConvolution(0, _Formula(formula, lag))
        _check(operator.own)
        if operator.longest(stop - start)(start) * _MOST_ELEMENTS < stop - start:
            raise StudyError(
                "the kernel of convolution has a pole, or a feature too narrow for so long a range. Shorten the range, "
                "or write a narrow peak as a delay."
            )
        return scope.apply(operator, rest[0], axis)
