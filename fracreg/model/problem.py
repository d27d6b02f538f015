"""A problem: pointwise residuals of linear operators applied to the unknowns, with conditions."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from fracreg.arrays import Array
from fracreg.errors import StudyError
from fracreg.language.calculus import partials
from fracreg.language.domain import Axis, highest_value
from fracreg.language.program import evaluate
from fracreg.language.scope import Scope
from fracreg.language.switches import breakpoints
from fracreg.language.tree import IDENTITY, Expr, Term, substitute, terms_of, walk
from fracreg.model.conditions import Condition, initial_values


class Problem:
    """Equations in one variable, or in space and time.

    `residuals` are the equations, each as an expression that should be zero. `exact` gives closed forms,
    `integrals` names unknowns whose integral over space is reported, and `window` gives default output ranges.
    """

    def __init__(
        self,
        scope: Scope,
        residuals: Sequence[Expr],
        conditions: Sequence[Condition],
        exact: Mapping[str, Expr] | None = None,
        integrals: Mapping[str, str] | None = None,
        window: Mapping[str, tuple[float, float]] | None = None,
    ) -> None:
        self.scope, self.axes, self.names = scope, scope.axes, scope.coordinates
        self.outputs = scope.unknowns
        """The unknowns that the user named."""
        self.unknowns = (*scope.unknowns, *scope.helpers)
        self.residuals = [*residuals, *(self.term(name).expr - value for name, value in scope.helpers.items())]
        self.conditions, self.exact, self.integrals = list(conditions), dict(exact or {}), dict(integrals or {})
        self.window = [(window or {}).get(axis.name) or _default_window(axis) for axis in self.axes]
        self.terms = terms_of(self.residuals)
        if absent := set(self.unknowns) - {term.unknown for term in self.terms}:
            raise StudyError(f"equation.unknowns has {min(absent)}, which no equation mentions. Remove it.")

        for condition in self.conditions:
            condition.check(self.names)
        self.time = self._find_time()
        """The axis along which the solution evolves from initial values, or None."""
        self.space = next((i for i in range(len(self.axes)) if i != self.time), None)
        """The axis with conditions at its ends, or None."""
        self.initial: Mapping[tuple[str, int], Expr] = {}
        """Each unknown's derivatives at the start of time."""
        if self.time is not None:
            self._apply_initial_values(self.time)

    def term(self, unknown: str) -> Term:
        """An unknown itself."""
        return Term(unknown, (IDENTITY,) * len(self.axes))

    def conditions_on(self, axis: int | None) -> list[Condition]:
        """The conditions that fix one coordinate."""
        return [condition for condition in self.conditions if condition.axis == axis]

    def _find_time(self) -> int | None:
        def evolves(index: int) -> bool:
            axis, operators = self.axes[index], [term.operators[index] for term in self.terms]
            causal = all(each.kind == "derivative" and each.at in (None, axis.start) for each in operators)
            return causal and all(each.positions == {axis.start} for each in self.conditions_on(index))

        if len(self.axes) == 1:
            return 0 if evolves(0) and self.axes[0].bounded else None
        candidates = [self.names.index("t")] if "t" in self.names else [1, 0]
        time = next((index for index in candidates if evolves(index) and self.axes[index].bounded), None)
        if time is None:
            raise StudyError(
                "equation.domain: one of two coordinates must be time, with a finite range, conditions only at its "
                "start, and no fractional Laplacian. Two space dimensions are not supported."
            )
        return time

    def _apply_initial_values(self, time: int) -> None:
        orders = tuple((name, self.order(name, time)) for name in self.unknowns)
        self.initial = initial_values(tuple(self.conditions_on(time)), self.axes, time, orders)
        if any(term.operators[time].at is not None for term in self.terms):
            known = {}
            for term in self.terms:
                across, along = term.operators[1 - time] if len(self.axes) > 1 else IDENTITY, term.operators[time]
                value = self.initial.get((term.unknown, -1 if along.local_order is None else along.local_order))
                if along.at is not None and value is not None and across.local_order is not None and across.at is None:
                    known[term.expr] = self.scope.diff(value, 1 - time, across.local_order)
            self.residuals = [substitute(residual, known) for residual in self.residuals]
            self.terms = terms_of(self.residuals)
            if any(term.operators[time].at is not None for term in self.terms):
                raise StudyError("equation.equations may use only those values at the start that conditions give.")

    @cached_property
    def _highest(self) -> dict[tuple[str, int], float]:
        highest: dict[tuple[str, int], float] = {}
        for term in self.terms:
            for axis, operator in enumerate(term.operators):
                order = 2.0 if operator.kind == "laplacian" else highest_value(operator.order, self.axes)
                highest[term.unknown, axis] = max(highest.get((term.unknown, axis), 0.0), order)
        return highest

    def order(self, unknown: str, axis: int) -> int:
        """The ceiling of an unknown's highest order along an axis. A fractional Laplacian counts as 2."""
        order = math.ceil(self._highest[unknown, axis] - 1e-12)
        return order if self.axes[axis].bounded else order + order % 2

    def laplacian_order(self, unknown: str | None = None) -> float | None:
        """The lowest order below 2 of a fractional Laplacian, on one unknown or on any."""
        operators = [each for term in self.terms if unknown in (None, term.unknown) for each in term.operators]
        orders = [each.order.value for each in operators if each.kind == "laplacian" and each.order.value < 2]
        return min(orders, default=None)

    def has_memory(self, axis: int) -> bool:
        """Whether a fractional derivative or integral acts along an axis."""
        operators = [term.operators[axis] for term in self.terms]
        return any(each.kind == "derivative" and each.local_order is None for each in operators)

    def bulk(self, share: float) -> tuple[float, float]:
        """The range in space that holds the output, and wherever an initial value is above a share of its peak."""
        space = self.space or 0
        scan = self.axes[space].scan(2049)
        profiles = [
            np.abs(np.nan_to_num(evaluate(value, {self.names[space]: scan}))) for value in self.initial.values()
        ]
        inside = np.concatenate([self.window[space], *(scan[each > share * each.max()] for each in profiles)])
        return float(inside.min()), float(inside.max())

    @cached_property
    def partials(self) -> list[Mapping[Term, Expr]]:
        """Each residual's derivative by each of its terms."""
        return [partials(residual) for residual in self.residuals]

    @cached_property
    def is_linear(self) -> bool:
        """Whether the equations and conditions are linear in the unknowns."""
        rows = [*self.partials, *(condition.factors for condition in self.conditions)]
        return not self.state_switches and not any(factor.has_terms for row in rows for factor in row.values())

    @cached_property
    def nodes(self) -> list[Expr]:
        """Every part of the equations, conditions and orders."""
        orders = [operator.order for term in self.terms for operator in term.operators]
        return walk(*self.residuals, *(condition.residual for condition in self.conditions), *orders)

    @cached_property
    def state_switches(self) -> list[Expr]:
        """Expressions in the unknowns at whose zeros the equations jump or have a corner."""
        return [switch for node in walk(*self.residuals) if (switch := node.switch) is not None and switch.has_terms]

    @cached_property
    def radicands(self) -> list[Expr]:
        """Expressions in the unknowns that real powers need to be at least 0."""
        return list({node.args[0]: None for node in walk(*self.residuals) if node.op == "^clipped"})

    @cached_property
    def breakpoints(self) -> list[Array]:
        """For each axis, the inner points where a formula jumps or has a corner, or an order crosses an integer."""
        orders = {operator.order for term in self.terms for operator in term.operators}
        return [breakpoints(self.nodes, orders, axis) for axis in self.axes]

    @cached_property
    def normalisation(self) -> Condition | None:
        """An integral condition beyond the count of conditions, which sets the size of a homogeneous solution."""
        if self.time is not None or len(self.conditions) != self.boundary_count + 1:
            return None
        return next((condition for condition in self.conditions if condition.positions == {None}), None)

    @property
    def boundary_count(self) -> int:
        """How many conditions the space axis needs. Decay stands in for half of them at an infinite end."""
        if self.space is None:
            return 0
        axis = self.axes[self.space]
        finite_ends = math.isfinite(axis.start) + math.isfinite(axis.stop)
        return sum(self.order(name, self.space) for name in self.unknowns) * finite_ends // 2


def _default_window(axis: Axis) -> tuple[float, float]:
    if math.isfinite(axis.start):
        return axis.start, axis.stop if axis.bounded else axis.start + 10
    return (axis.stop - 10, axis.stop) if math.isfinite(axis.stop) else (-5.0, 5.0)
