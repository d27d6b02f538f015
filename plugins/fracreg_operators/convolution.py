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
from fracreg.language.interference import following_along
from fracreg.language.landmarks import landmarks
from fracreg.language.named import KernelMemory, NamedOperator
from fracreg.language.sampling import pieces_along
from fracreg.language.survey import survey
from fracreg.language.switches import breakpoints
from fracreg.language.tree import walk
from fracreg.numerics.kernels import FORGOTTEN
from fracreg.numerics.quadrature import endpoint_rule

_PROBES = np.array([1e-60, 1e-70])
"""The lags between which its power is measured, as shares of the range."""
_DIGITS = 11
_INTEGRABLE = 0.98
"""The highest power of 1/lag that it may have. A quadrature in floats can tell nothing higher from 1/lag."""
_STEEP = 0.8
"""Above this power, lags below the reach of the usual rule hold more than a rounding of the integral."""
_LEAST_LAGS, _LARGER_LAGS = np.array([1e-280, 1e-290]), np.array([1e-240, 1e-250])
_INNER = 1e-6
"""The share of a length that counts as near lag 0."""
_DOUBT = 1e-10
"""The most by which the integral may depend on where the kernel is taken to become a power."""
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
        return round(self._power_between(_PROBES * self.lag.stop), _DIGITS)

    def _power_between(self, lags: Array) -> float:
        far, near = np.abs(evaluate(self.formula, {self.lag.name: lags})).tolist()
        return math.log(near / far, lags[0] / lags[1]) if near and far else 0.0

    def integral(self, lengths: Array) -> Array:
        if self.singularity < _STEEP:
            return super().integral(lengths)
        return self.integral_through(_LEAST_LAGS, lengths)

    def integral_through(self, least: Array, lengths: Array) -> Array:
        """The integral, with the kernel taken as a power only below the second of two `least` lags, which give it.

        A weight splits it. The part near lag 0 takes the end of the rule that is given by logarithms.
        """
        rule, lengths = endpoint_rule(), lengths[..., None]
        outer = lengths * self.values(lengths * rule.gaps) * -np.expm1(-rule.gaps / _INNER)
        logarithms = np.log(FORGOTTEN * _INNER * lengths) + rule.logarithms
        lags = np.maximum(np.exp(logarithms), least[1])
        inner = lags * self.values(lags) * np.exp((1 - self._power_between(least)) * (logarithms - np.log(lags)))
        return np.asarray(
            outer @ rule.weights + inner * np.exp(-FORGOTTEN * np.exp(rule.logarithms)) @ rule.log_weights
        )

    @cached_property
    def support(self) -> tuple[float, float]:
        found = survey(self.formula, [self.lag], narrow=True)
        lags = found.points.get(self.lag.name, self.lag.scan(2)).ravel()
        masses = np.abs(self.values(lags)) * lags
        # A kernel that grows may be slight at short lags, but there it may meet a solution that has grown as much.
        first, last = int((masses > 0).argmax()), np.flatnonzero(masses >= _NEGLIGIBLE * masses.max())[-1]
        return float(lags[max(first - 1, 0)]), float(np.append(lags, math.inf)[last + 1])

    @property
    def powers(self) -> tuple[float, ...]:
        roots = [node.args[1].value for node in walk(self.formula) if node.content is REAL_POWER and node.names]
        return 1.0, *(abs(each) for each in roots if math.isfinite(each) and abs(each) != abs(self.singularity))

    def landmarks(self, span: float) -> Array:
        return self._landmarks

    @cached_property
    def _landmarks(self) -> Array:
        calls = [node for node in walk(self.formula) if node.function and node.function.opaque]
        marks = np.union1d(landmarks([self.formula], [self.lag])[0], pieces_along(calls, [self.lag], self.lag).edges)
        return np.union1d(marks, following_along([self.formula], self.lag))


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
    if kernel.singularity >= _STEEP:
        best, rough = (kernel.integral_through(each, np.array(kernel.lag.stop)) for each in (_LEAST_LAGS, _LARGER_LAGS))
        if not abs(best - rough) <= _DOUBT * abs(best):
            raise StudyError(
                f"the kernel of convolution is so near 1/{name} that lags below the range of floats matter, and there "
                "it is no single power. If it is a sum, convolve with each part."
            )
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
