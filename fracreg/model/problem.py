"""A problem: pointwise residuals of linear operators applied to the unknowns, with conditions."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self

from fracreg.errors import StudyError
from fracreg.language.calculus import expand, partials
from fracreg.language.domain import Axis, Domain
from fracreg.language.operations import derivative_of_state, value_at_start
from fracreg.language.operators import Delayed, Derivative, Laplacian, Memory
from fracreg.language.scope import Scope
from fracreg.language.tree import ZERO, Expr, Term, rewrite, terms_of
from fracreg.language.vectors import WrongForm
from fracreg.model.analysis import Analysis, needed_levels
from fracreg.model.conditions import Condition, initial_values, with_formulas_on_wall, without_corners
from fracreg.model.delays import conditions_from_history
from fracreg.model.motion import Motion
from fracreg.model.riemann_liouville import restate

MOST_DIMENSIONS = 3
"""Of a grid. Only a problem with a `motion` may have more."""


class Eigenvalues(NamedTuple):
    """Asks for the lowest values of a constant for which a problem has a solution other than 0."""

    leaf: Expr
    """That constant, as it stands in the equations."""
    number: int


def _is_beyond(condition: Condition, levels: Mapping[tuple[str, int], int], time: int) -> bool:
    """Whether a condition gives only derivatives that the equations do not need."""
    orders = [(term.unknown, term.operators[time].local_order) for term in condition.factors]
    return all(order is not None and order >= levels[unknown, time] for unknown, order in orders)


class Problem:
    """The mathematics, and nothing else: what follows from it is in `analysis`.

    `residuals` are the equations, each as an expression that should be zero. `exact` gives closed forms by unknown.
    A `density` is an unknown whose equation keeps its mass, which must then be as accurate as its values.
    A `motion` is the random process that has that density.
    """

    def __init__(
        self,
        scope: Scope,
        residuals: Sequence[Expr],
        conditions: Sequence[Condition],
        exact: Mapping[str, Expr] | None = None,
        density: str = "",
        eigenvalues: Eigenvalues | None = None,
        motion: Motion | None = None,
    ) -> None:
        self.motion = motion
        self.scope, self.exact, self.density, self.eigenvalues = scope, dict(exact or {}), density, eigenvalues
        self.outputs = scope.unknowns
        """The unknowns that the user named, or their components if a vector is written out."""
        definitions = [self.term(name).expr - helper.meaning for name, helper in scope.helpers.items()]
        residuals, conditions, added = restate(scope, [*residuals, *definitions], conditions)
        self.unknowns = (*scope.unknowns, *scope.helpers, *added)
        """Those, and any that the language added. There is one equation for each."""
        self._state(residuals)
        if absent := set(self.unknowns) - {term.unknown for term in self.terms}:
            raise StudyError(f"equation.unknowns has {min(absent)}, which no equation mentions. Remove it.")

        given = [with_formulas_on_wall(scope, each) for each in conditions]
        conditions = [without_corners(each) for each in given]
        from_history = (
            conditions_from_history(scope, needed_levels(self.terms, self.axes), conditions) if scope.history else []
        )
        self.conditions = [*conditions, *from_history, *self._helper_conditions()]
        for condition in self.conditions:
            condition.check(self.names)
        self._check_name_of_time()
        self.domain = Domain(scope.axes, self._find_time(), scope.periodic, scope.ball)
        if self.time is not None:
            scope.time = self.names[self.time]
        self._check_impulses_at_ends()
        self.lapsed: list[Condition] = []
        """Initial slopes that a fitted order is too low to need, at its present value."""
        self.initial: Mapping[tuple[str, int], Expr] = {}
        """Each unknown's derivatives at the start of time, by its name and their order."""
        if self.time is not None:
            self._apply_initial_values(self.time)
        self._restore_corners({short: whole for short, whole in zip(conditions, given, strict=True) if short != whole})
        if scope.whole and (self.time is None or added or self.analysis.differentiates_jumps(0)):
            raise WrongForm(
                "so long a vector, or one in a Python function, needs an initial-value problem with a bounded start "
                "and no derivative of a jump."
            )

    def _state(self, residuals: Sequence[Expr]) -> None:
        self.conservative = list(residuals)
        """The equations with their fluxes kept whole, which also hold across jumps."""
        self.residuals = [expand(residual) for residual in residuals]
        self.terms = terms_of(self.residuals)

    @property
    def axes(self) -> tuple[Axis, ...]:
        """The coordinates and their ranges."""
        return self.scope.axes

    @property
    def names(self) -> list[str]:
        """The names of the coordinates."""
        return self.scope.coordinates

    @property
    def time(self) -> int | None:
        """The axis along which the solution evolves from initial values, or None."""
        return self.domain.time

    @property
    def space(self) -> int | None:
        """The first axis with conditions at its ends, or None."""
        region = self.domain.region
        return region.indices[0] if region else None

    @property
    def dimensions(self) -> int:
        """The number of its axes of space."""
        return len(self.axes) - (self.time is not None)

    @property
    def is_vast(self) -> bool:
        """Whether it has more dimensions than any grid could hold."""
        return self.dimensions > MOST_DIMENSIONS

    @property
    def saved_axes(self) -> tuple[Axis, ...]:
        """Those along which results are saved: all, or in many dimensions a plane through the origin, and time."""
        return (*self.axes[:2], *self.axes[self.dimensions :]) if self.is_vast else self.axes

    @cached_property
    def needs_grid(self) -> bool:
        """Whether its space is more than an interval: it has several axes, wraps, or has a spectral Laplacian."""
        region = self.domain.region
        if region is None:
            return False
        joint = any(isinstance(each, Laplacian) and each.across for term in self.terms for each in term.operators)
        return len(region.axes) > 1 or any(region.periodic) or joint

    @cached_property
    def analysis(self) -> Analysis:
        """Its orders, features and scales."""
        return Analysis(self)

    @cached_property
    def partials(self) -> list[Mapping[Term, Expr]]:
        """Each residual's derivative by each of its terms."""
        return [partials(residual) for residual in self.residuals]

    def term(self, unknown: str) -> Term:
        """An unknown itself."""
        return self.scope.term(unknown)

    def conditions_on(self, axis: int | None) -> list[Condition]:
        """The conditions that fix one coordinate."""
        return [condition for condition in self.conditions if condition.axis == axis]

    def restated(
        self, residuals: Sequence[Expr], added: Sequence[str] = (), initial: Mapping[tuple[str, int], Expr] = {}
    ) -> Self:
        """An equivalent problem with other equations, and more unknowns with their initial values."""
        other = copy.copy(self)
        for derived in ("analysis", "partials"):
            vars(other).pop(derived, None)
        other._state(residuals)
        other.unknowns, other.initial = (*self.unknowns, *added), {**self.initial, **initial}
        return other

    def without_initial_values(self) -> Self:
        """The same domain and equations, for a function that is not one of the unknowns."""
        other = copy.copy(self)
        other.initial = {}
        return other

    def _helper_conditions(self) -> list[Condition]:
        """A helper under a derivative starts from its formula's own values."""
        found = []
        for name, helper in self.scope.helpers.items():
            for level in range(needed_levels(self.terms, self.axes)[name, helper.axis]):
                if level and helper.meaning.is_opaque:
                    raise StudyError(
                        "a derivative of order above 1 needs the slope of a Python function at the start. Give that "
                        "slope as the function, and lower the order by 1."
                    )
                slope = self.scope.diff(helper.meaning, helper.axis, level)
                value = ZERO if helper.from_zero else value_at_start(self.scope, slope, helper.axis)
                term = self.term(name).along(helper.axis, Derivative(level, at=self.axes[helper.axis].start))
                found.append(Condition("the start of a formula under an operator", term.expr - value))
        return found

    def _evolves(self, index: int) -> bool:
        """Whether the solution along an axis follows from its start alone."""
        axis, operators = self.axes[index], [term.operators[index] for term in self.terms]
        causal = all(
            isinstance(each, Derivative | Memory | Delayed) and each.at in (None, axis.start) for each in operators
        )
        is_closed = axis.name in self.scope.periodic or (self.scope.ball and axis.name != "t")
        return (
            axis.bounded
            and causal
            and not is_closed
            and all(each.positions == {axis.start} for each in self.conditions_on(index))
        )

    def _check_name_of_time(self) -> None:
        """An operator on all of space has been read before time was known, and has taken in any that is not t."""
        if not self.scope.spans_space or len(self.axes) == 1 or self.scope.time in self.names:
            return
        for index, axis in enumerate(self.axes):
            given = self.conditions_on(index)
            if axis.bounded and given and all(each.positions == {axis.start} for each in given):
                unknown = next(iter(given[0].factors)).unknown
                raise StudyError(
                    f"equation.domain: if {axis.name} is time, name it t, since Laplacians and integrals act along all "
                    f"other coordinates. If not, equation.conditions is missing one for {unknown} on the "
                    f"wall {axis.name} = {axis.stop:g}."
                )

    def _check_impulses_at_ends(self) -> None:
        """Only a march carries an impulse at its start. Between two ends, nothing says if it lies inside."""
        for axis, unknown in self.scope.impulses_at_ends:
            is_drift = unknown and (len(self.axes) > 1 or needed_levels(self.terms, self.axes)[unknown, axis] > 1)
            if axis == self.time or is_drift:
                continue
            raise StudyError(
                f"equation: an impulse lies exactly on an end of {self.names[axis]}, which only an initial-value "
                "problem on a finite range can carry. Move it inside, or give its effect in equation.conditions."
            )

    def _find_time(self) -> int | None:
        if len(self.axes) == 1:
            return 0 if self._evolves(0) and not self.eigenvalues else None
        if "t" in self.names:
            if not self._evolves(time := self.names.index("t")):
                raise StudyError(
                    "equation.domain: t is time, and needs a finite range, conditions only at its start, and no "
                    "fractional Laplacian or right-sided operator. For a coordinate of space, choose another name."
                )
            return time
        # Any axis with no conditions at its end could be time. One that has none at all is more likely a slip.
        candidates = [index for index in range(len(self.axes)) if len(self.axes) == 2 or self.conditions_on(index)]
        found = next(filter(self._evolves, reversed(candidates)), None)
        if found is None and len(self.axes) > MOST_DIMENSIONS:
            raise StudyError(f"equation.domain takes {MOST_DIMENSIONS} coordinates of space, and a time named t.")
        return found if found is None or self._has_order_in_time(found) else None

    def _has_order_in_time(self, index: int) -> bool:
        """Whether an axis with no condition at its end is not rather one of space, whose wall was forgotten."""
        levels = needed_levels(self.terms, self.axes)
        given, needed = len(self.conditions_on(index)), sum(levels[name, index] for name in self.unknowns)
        return given >= needed or any(isinstance(term.operators[index], Memory) for term in self.terms)

    def _apply_initial_values(self, time: int) -> None:
        """Read the initial values, and put them in place of the terms that the equations take at the start."""
        levels = needed_levels(self.terms, self.axes)
        if self.scope.is_fitted:
            self.lapsed = [each for each in self.conditions_on(time) if _is_beyond(each, levels, time)]
            self.conditions = [each for each in self.conditions if each not in self.lapsed]
        orders = tuple((self.term(name), levels[name, time]) for name in self.unknowns)
        self.initial = initial_values(tuple(self.conditions_on(time)), self.axes, time, orders)
        if any(term.operators[time].at is not None for term in terms_of(self.conservative)):
            self._state([rewrite(residual, self.at_start) for residual in self.conservative])

    def _restore_corners(self, whole: Mapping[Condition, Condition]) -> None:
        """Give some conditions back their terms at the start of time, as initial values."""
        for short, condition in whole.items():
            is_initial = short.axis == self.time
            restored = (
                condition if is_initial else replace(condition, residual=rewrite(condition.residual, self.at_start))
            )
            restored.check(self.names)
            self.conditions[self.conditions.index(short)] = restored

    def at_start(self, node: Expr) -> Expr | None:
        """The value of a term that is taken at the start of time. None for any other node."""
        if self.time is None or node.kind != "term" or node.content.operators[self.time].at is None:
            return None
        term = node.content
        is_start = term.operators[self.time].at == self.axes[self.time].start
        value = self.initial.get((term.unknown, term.operators[self.time].local_order)) if is_start else None
        across = [(axis, each) for axis, each in enumerate(term.operators) if axis != self.time]
        if value is ZERO:
            return ZERO
        if value is None:
            raise StudyError("equation.equations may use only those values at the start that conditions give.")
        if words := [each.word for _, each in across if each.local_order is None]:
            raise StudyError(
                f"{words[0]} cannot act on an initial value, as it does under riemann_liouville in time. Name it "
                "as an unknown that starts from 0, under caputo. Or if that operator covers the whole right side, "
                "drop it, and write caputo(u, 1 - a) for diff(u, t)."
            )
        for axis, operator in across:
            for _ in range(operator.local_order or 0):
                value = derivative_of_state(self.scope, value, axis)  # A corner gives an impulse.
            value = value if operator.at is None else self.scope.fix(value, axis, operator.at)
        return value
